/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The owner's side of the protocol in wire.h: serving producers */

#ifndef UCX_REPLAY_RING_REMOTE_SERVER_H_
#define UCX_REPLAY_RING_REMOTE_SERVER_H_

#include "channel.h"

/**
 * Create ring->server.
 */
ucs_status_t ring_server_create(ring_t *ring);

ring_channel_t *ring_server_channel(ring_t *ring);

/**
 * Receive messages, start the requests that can start, and send replies.
 */
uct_replay_need_t ring_server_progress(ring_t *ring);

/**
 * Like ring_channel_arm, right after progress.
 */
ucs_status_t ring_server_arm(ring_t *ring, int *fd_p);

unsigned ring_server_num_producers(const ring_t *ring);

/**
 * Stop accepting producers and starting requests. The requests that have been
 * started still get their replies.
 */
void ring_server_begin_close(ring_t *ring);

void ring_server_destroy(ring_t *ring);

#endif
