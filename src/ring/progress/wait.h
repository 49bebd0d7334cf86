/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Waiting while making progress. A wait drops the ring's lock at each step, so
 * other threads may change the ring in the meantime.
 */

#ifndef UCX_REPLAY_RING_PROGRESS_WAIT_H_
#define UCX_REPLAY_RING_PROGRESS_WAIT_H_

#include "ring/core/state.h"

typedef struct {
    double deadline;
    double idle_since;      /* when progress last had work for the CPU */
    uct_replay_need_t need; /* the result of the last progress */
} ring_wait_t;

/**
 * Drop the lock for at least @a seconds, and until a thread that is blocked on
 * it has taken it. After a plain unlock, a spinning thread would take the lock
 * back before the blocked one woke up.
 */
void ring_yield_lock(ring_t *ring, double seconds);

/**
 * Start a wait, and make progress once.
 */
ring_wait_t ring_wait_begin(ring_t *ring, double timeout);

/**
 * Yield the lock, sleep if the wait has been idle for long, and make progress.
 *
 * @return Zero, without doing any of that, if the deadline has passed.
 */
int ring_wait_step(ring_t *ring, ring_wait_t *wait);

/**
 * Wait until a ticket is complete.
 *
 * @return Zero on a time-out.
 */
int ring_wait_for_ticket(ring_t *ring, ucx_replay_ticket_t ticket,
                         double timeout);

/**
 * Wait until all the tickets issued so far are complete.
 *
 * @return UCS_ERR_TIMED_OUT if none completes for ring->patience seconds, which
 *         can happen only in a producer.
 */
ucs_status_t ring_drain(ring_t *ring);

#endif
