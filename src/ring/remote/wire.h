/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Producers. Each has a window of its own on the owner's device. It puts a
 * transfer's bytes there, and sends the order behind a fence. The owner starts
 * that as a transfer of its own, from the window, and answers when it has
 * ended. The answer frees that part of the window.
 *
 * Any change to the messages needs a new RING_WIRE_VERSION.
 */

#ifndef UCX_REPLAY_RING_REMOTE_H_
#define UCX_REPLAY_RING_REMOTE_H_

#include "ring/core/state.h"
#include "ucs/tls_name.h"

#include <ucs/async/async_fwd.h>

#define RING_WIRE_VERSION 1

typedef struct {
    uint8_t bytes[UCT_REPLAY_ADDRESS_ROOM];
} ring_address_t;

typedef enum {
    RING_MESSAGE_HELLO,
    RING_MESSAGE_WELCOME,
    RING_MESSAGE_REQUEST,
    RING_MESSAGE_REPLY
} ring_message_id_t;

typedef struct {
    ring_address_t producer;
    uint64_t window; /* 0 for the default */
} ring_hello_msg_t;

typedef struct {
    int64_t status;
    uint64_t producer_id;
    uint64_t depth;
    uint64_t slot_size;
    uint64_t window;
    uint64_t window_address;
    uint8_t key[UCT_REPLAY_KEY_ROOM];
} ring_welcome_msg_t;

/* Its parts lie back to back in the window */
typedef struct {
    uint64_t producer_id;
    uint64_t offset;
    ring_request_t request;
} ring_request_msg_t;

/* One for each request, in order */
typedef struct {
    uct_replay_outcome_t outcome;
    uint32_t slot;
} ring_reply_msg_t;

typedef struct {
    ring_message_id_t id;
    size_t length;
    void (*on_message)(ring_t *ring,
                       const void *message); /* which may be unaligned */
} ring_handler_t;

/* An interface of the transport. Each side takes two kinds of message. */
typedef struct {
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_iface_h iface;
    ring_address_t address;
    struct ring_listener {
        ring_t *ring;
        ring_handler_t handler;
    } listeners[2];
} ring_channel_t;

/* Both a server and a client begin with their channel */
static inline ring_channel_t *ring_channel(ring_t *ring)
{
    return (ring->server != NULL) ? (void *)ring->server : (void *)ring->client;
}

/* channel.c */

/**
 * Set up a zeroed channel, which must be closed even if this fails.
 *
 * @param on_error  Is given the ring.
 */
ucs_status_t ring_channel_open(ring_channel_t *channel, ring_t *ring,
                               const ring_handler_t *handlers,
                               uct_error_handler_t on_error);

void ring_channel_close(ring_channel_t *channel);

ucs_status_t ring_channel_connect(ring_channel_t *channel,
                                  const ring_address_t *address,
                                  uct_ep_h *ep_p);

ucs_status_t ring_channel_send(uct_ep_h ep, ring_message_id_t id,
                               const void *message, size_t length);

/**
 * @return UCS_OK if it is safe to sleep on the descriptor.
 */
ucs_status_t ring_channel_arm(ring_channel_t *channel, int *fd_p);

/* handle.c */

void ring_handle_write(const ring_address_t *address, char *handle);

ucs_status_t ring_handle_read(const char *handle, ring_address_t *address);

/* server.c */

uct_replay_need_t ring_server_progress(ring_t *ring);

unsigned ring_server_num_producers(const ring_t *ring);

/**
 * From now on, only answer the requests that have been started.
 */
void ring_server_begin_close(ring_t *ring);

void ring_server_destroy(ring_t *ring);

/* client.c */

/**
 * If this fails, ring->client may still be there to destroy.
 */
ucs_status_t
ring_client_create(ring_t *ring, const char *handle, size_t window);

/**
 * As ring_start.
 */
ucs_status_t ring_client_start(ring_t *ring, ring_transfer_t *transfer);

uct_replay_need_t ring_client_progress(ring_t *ring);

/**
 * Drop the link, and fail all tickets that are not complete.
 */
void ring_client_fail(ring_t *ring, ucs_status_t status);

/**
 * Fail the link, if it leads to this owner.
 */
void ring_client_disconnect(ring_t *ring, const ring_address_t *owner);

void ring_client_destroy(ring_t *ring);

/* roster.c: these are called without a producer's lock */

void ring_local_producers_add(ring_t *ring);

/**
 * Takes any ring.
 */
void ring_local_producers_remove(ring_t *ring);

/**
 * Returns when no producer of this process copies to the owner any more.
 */
void ring_local_producers_disconnect(const ring_address_t *owner);

/**
 * For a forked child.
 */
void ring_local_producers_reset(void);

#endif
