/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* One round of progress on a ring's command queue and channel */

#ifndef UCX_REPLAY_RING_PROGRESS_PROGRESS_H_
#define UCX_REPLAY_RING_PROGRESS_PROGRESS_H_

#include "ring/core/state.h"

/**
 * Whether some thread has the job of watching the channel: see sleep.h.
 */
static inline int ring_has_watcher(const ring_t *ring)
{
    return ring->thread.is_running || ring->sleep.has_watcher;
}

/**
 * Progress the command queue and the channel. In a ring that has a watcher,
 * only that thread may call this.
 */
uct_replay_need_t ring_progress_all(ring_t *ring);

/**
 * Make progress from a public call. If the ring has a watcher, this
 * leaves the channel to it: polling here would consume the events that wake it.
 */
uct_replay_need_t ring_progress(ring_t *ring);

#endif
