/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Writing a ring's transfers to its trace file */

#ifndef UCX_REPLAY_RING_CORE_TRACE_H_
#define UCX_REPLAY_RING_CORE_TRACE_H_

#include "state.h"

ucs_status_t ring_trace_open(ring_t *ring, const char *path);

/**
 * Write a completed ticket. An error is kept for ring_trace_close to return.
 */
void ring_trace_write(ring_t *ring, ucx_replay_ticket_t ticket);

/**
 * Close the trace file, if there is one.
 *
 * @return The first error in writing it.
 */
ucs_status_t ring_trace_close(ring_t *ring);

#endif
