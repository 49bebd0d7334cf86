/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The UCT worker and interface over which an owner and its producers talk */

#ifndef UCX_REPLAY_RING_REMOTE_CHANNEL_H_
#define UCX_REPLAY_RING_REMOTE_CHANNEL_H_

#include "wire.h"

#include "ring/core/state.h"

#include <ucs/async/async_fwd.h>

typedef struct {
    ring_message_id_t id;
    size_t length; /* a message of any other length is dropped */
    /* The message may be unaligned. A shortage that this returns ends the
     * sender's connection with that status. */
    ucs_status_t (*on_message)(ring_t *ring, const void *message);
} ring_handler_t;

typedef struct {
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_iface_h iface;
    ring_address_t address;
    struct ring_listener {
        ring_t *ring;
        ring_handler_t handler;
    } listeners[2]; /* each side receives two kinds of message */
} ring_channel_t;

/* An endpoint of a channel */
typedef struct {
    uct_ep_h ep; /* NULL unless it is connected */
    uct_pending_req_t wakeup;
    int awaits_room; /* the endpoint has the request above */
} ring_link_t;

/**
 * Open a zeroed channel. Call ring_channel_close even if this fails.
 *
 * @param handlers  One for each element of channel->listeners.
 * @param on_error  Called with the ring as its argument when an endpoint fails.
 */
ucs_status_t ring_channel_open(ring_channel_t *channel, ring_t *ring,
                               const ring_handler_t *handlers,
                               uct_error_handler_t on_error);

void ring_channel_close(ring_channel_t *channel, const ring_t *ring);

ucs_status_t ring_channel_connect(ring_channel_t *channel,
                                  const ring_address_t *address,
                                  ring_link_t *link);

/**
 * Get a file descriptor that becomes readable when the channel needs progress.
 *
 * @return UCS_OK if it is safe to sleep on that file descriptor.
 */
ucs_status_t ring_channel_arm(ring_channel_t *channel, int *fd_p);

ucs_status_t ring_link_send(ring_link_t *link, ring_message_id_t id,
                            const void *message, size_t length);

/**
 * After a send has found no room, make room a reason for the channel to need
 * progress.
 *
 * @return UCS_ERR_BUSY if there is room already.
 */
ucs_status_t ring_link_await_room(ring_link_t *link);

/**
 * Destroy the endpoint, if there is one.
 */
void ring_link_close(ring_link_t *link);

#endif
