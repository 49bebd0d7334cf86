/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Issuing and completing tickets. The history has a record for each of the last
 * UCX_REPLAY_HISTORY tickets, and older records are evicted.
 *
 * A failure is "reported" once a call has returned it to the program. Closing
 * the ring returns the first failure that was never reported.
 */

#ifndef UCX_REPLAY_RING_CORE_TICKETS_H_
#define UCX_REPLAY_RING_CORE_TICKETS_H_

#include "state.h"

/**
 * Give the next ticket to a transfer that has been started.
 */
void ring_issue(ring_t *ring, const ring_transfer_t *transfer);

/**
 * Complete the oldest incomplete ticket. This is also the command queue's
 * callback, so @a arg is the ring.
 */
void ring_complete(void *arg, const uct_replay_outcome_t *outcome);

/**
 * Check that a ticket given by the program has been issued.
 */
ucs_status_t ring_ticket_check(const ring_t *ring, ucx_replay_ticket_t ticket);

/**
 * Get the status of an issued ticket. A failure counts as reported.
 *
 * @return UCS_ERR_NO_ELEM if the ticket was evicted and may have failed.
 */
ucs_status_t ring_ticket_status(ring_t *ring, ucx_replay_ticket_t ticket);

/**
 * Like ring_ticket_status, but checks the ticket first, and returns UCS_OK for
 * one that is still in progress.
 */
ucs_status_t
ring_ticket_known_failure(ring_t *ring, ucx_replay_ticket_t ticket);

/**
 * Find the record of an issued ticket, or log that it was evicted.
 */
ucs_status_t ring_ticket_get_record(ring_t *ring, ucx_replay_ticket_t ticket,
                                    ring_record_t **record_p);

/**
 * @return The record's status. A failure counts as reported.
 */
ucs_status_t ring_record_report(ring_record_t *record);

/**
 * @return The first failure that was never reported, or UCS_OK.
 */
ucs_status_t ring_unreported_failure(ring_t *ring);

/**
 * @return ring->fatal_status, which is logged if the device has failed.
 */
ucs_status_t ring_check_alive(const ring_t *ring);

#endif
