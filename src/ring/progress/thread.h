/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The progress thread, which makes progress between the program's calls */

#ifndef UCX_REPLAY_RING_PROGRESS_THREAD_H_
#define UCX_REPLAY_RING_PROGRESS_THREAD_H_

#include "ring/core/state.h"

ucs_status_t ring_thread_start(ring_t *ring);

/**
 * Stop and join the thread, if there is one. This drops the lock meanwhile.
 */
void ring_thread_stop(ring_t *ring);

#endif
