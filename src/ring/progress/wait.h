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

#include "sleep.h"

/**
 * Start a wait for any event, and make progress once.
 */
ring_wait_t ring_wait_begin(ring_t *ring, double timeout);

/**
 * Pause, as ring_pause does, and make progress.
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
