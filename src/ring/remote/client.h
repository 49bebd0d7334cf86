/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The producer's side of the protocol in wire.h: sending transfers */

#ifndef UCX_REPLAY_RING_REMOTE_CLIENT_H_
#define UCX_REPLAY_RING_REMOTE_CLIENT_H_

#include "channel.h"

/**
 * Create ring->client, and connect it to the owner that a handle names. If this
 * fails, ring->client may still be set, and must then be destroyed.
 */
ucs_status_t ring_client_create(ring_t *ring, const char *handle);

/**
 * Send the hello, unless it has been sent.
 *
 * @param window  The size to ask for, or 0 for the default.
 *
 * @return Nonzero if the caller must make progress and call this again. Zero
 *         once the welcome has arrived or the connection has failed.
 */
int ring_client_greet(ring_t *ring, size_t window);

/**
 * Finish attaching, after ring_client_greet has returned zero.
 *
 * @return An error if the owner has gone, or has refused this producer.
 */
ucs_status_t ring_client_finish_attach(ring_t *ring);

/**
 * Check a transfer, issue its ticket, and send as much of it as can be sent.
 *
 * @return UCS_ERR_NO_RESOURCE, which is not logged, if too many transfers are
 * in flight. The caller may retry.
 */
ucs_status_t ring_client_start(ring_t *ring, ring_transfer_t *transfer);

/**
 * Receive replies, continue sending, and handle a failure of the connection.
 */
uct_replay_need_t ring_client_progress(ring_t *ring);

/**
 * Whether the producer only waits for replies.
 */
int ring_client_has_sent_all(const ring_t *ring);

/**
 * Like ring_channel_arm, right after progress.
 */
ucs_status_t ring_client_arm(ring_t *ring, int *fd_p);

/**
 * Close the connection, and fail all incomplete tickets.
 */
void ring_client_fail(ring_t *ring, ucs_status_t status);

/**
 * If this producer is connected to @a owner, receive the replies that have
 * arrived, then fail the connection.
 */
void ring_client_disconnect(ring_t *ring, const ring_address_t *owner);

void ring_client_destroy(ring_t *ring);

#endif
