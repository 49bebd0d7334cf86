/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "server.h"
#include "local_rings.h"

#include "ring/core/check.h"
#include "ring/core/start.h"

#include <stdlib.h>
#include <string.h>

/* Enough for the rows of one simulator tick, at the largest row size and row
 * count in use */
#define RING_DEFAULT_WINDOW (16 * UCS_MBYTE)

#define RING_APPENDS_IN_TURN 8

/* A request that has been received, and its reply until that is sent */
typedef struct {
    ring_request_msg_t message;
    ring_reply_msg_t reply; /* UCS_INPROGRESS until the ticket is complete */
} ring_rx_request_t;

/* The owner's state for one producer */
typedef struct {
    ucs_list_link_t list;
    ring_link_t link; /* closed once the producer has gone */
    int has_failed;
    int is_welcome_pending;
    ring_welcome_msg_t welcome;
    char *window;
    size_t capacity; /* allocated bytes, which may exceed welcome.window */
    uct_mem_h memh;
    /* Each request is received, started and replied to, always in order */
    uint64_t num_received;
    uint64_t num_started;
    uint64_t num_replied;
    ring_rx_request_t rx_requests[UCX_REPLAY_MAX_IN_FLIGHT];
} ring_producer_t;

struct ring_server {
    ring_channel_t channel;
    ucs_list_link_t producers; /* round-robin order: the head is served next */
    unsigned num_attached;
    uint64_t last_id;
    int is_closing;
};

static ring_rx_request_t *
ring_producer_rx_request(ring_producer_t *producer, uint64_t index)
{
    return &producer->rx_requests[index % UCX_REPLAY_MAX_IN_FLIGHT];
}

/*
 * Invalidates the window's key, so a producer that has gone cannot write to it
 */
static void ring_producer_revoke(ring_t *ring, ring_producer_t *producer)
{
    if (producer->memh != NULL) {
        uct_md_mem_dereg(ring->md, producer->memh);
        producer->memh = NULL;
    }
}

static void ring_producer_free_window(ring_t *ring, ring_producer_t *producer)
{
    if (producer->capacity > 0) {
        ring->plugin->mem->free(ring->cmdq, producer->window,
                                producer->capacity);
        producer->capacity = 0;
    }
}

static ucs_status_t
ring_producer_open_window(ring_t *ring, ring_producer_t *producer, size_t size)
{
    ucs_status_t status;

    ring_producer_revoke(ring, producer);
    status = ring_check_length(size, "a producer's window");
    if (status != UCS_OK) {
        return status;
    }

    if (producer->capacity < size) {
        ring_producer_free_window(ring, producer);
        status = ring->plugin->mem->alloc(ring->cmdq, size,
                                          (void **)&producer->window);
        if (status != UCS_OK) {
            return status;
        }

        producer->capacity = size;
    }

    status = uct_md_mem_reg(ring->md, producer->window, size,
                            UCT_MD_MEM_ACCESS_REMOTE_PUT, &producer->memh);
    if (status != UCS_OK) {
        return status;
    }

    return uct_md_mkey_pack(ring->md, producer->memh, producer->welcome.key);
}

static int ring_producer_is_over(const ring_producer_t *producer)
{
    return (producer->link.ep == NULL) &&
           (producer->num_replied == producer->num_received);
}

static void ring_producer_destroy(ring_t *ring, ring_producer_t *producer)
{
    ring_producer_revoke(ring, producer);
    ring_producer_free_window(ring, producer);
    ucs_list_del(&producer->list);
    free(producer);
}

/* Reuses the state of a producer that is over, preferably one whose window is
 * large enough, or else allocates new state */
static ring_producer_t *
ring_server_get_free_producer(ring_server_t *server, size_t window)
{
    ring_producer_t *found = NULL;
    ring_producer_t *producer;

    ucs_list_for_each(producer, &server->producers, list) {
        if (ring_producer_is_over(producer) &&
            ((found == NULL) || (found->capacity < window))) {
            found = producer;
        }
    }

    if (found == NULL) {
        found = ring_calloc(1, sizeof(*found), "a producer");
        if (found != NULL) {
            ucs_list_add_tail(&server->producers, &found->list);
        }
    }

    return found;
}

static ucs_status_t ring_producer_send_welcome(ring_producer_t *producer)
{
    const ucs_status_t status = ring_link_send(&producer->link,
                                               RING_MESSAGE_WELCOME,
                                               &producer->welcome,
                                               sizeof(producer->welcome));

    producer->is_welcome_pending = (status == UCS_ERR_NO_RESOURCE);
    producer->has_failed |= (status != UCS_OK) && !producer->is_welcome_pending;
    return producer->is_welcome_pending ? UCS_OK : status;
}

static ucs_status_t ring_server_on_hello(ring_t *ring, const void *message)
{
    ring_server_t *server = ring->server;
    ring_producer_t *producer;
    ring_hello_msg_t hello;
    ucs_status_t status;
    size_t window;

    if (server->is_closing) {
        return UCS_OK;
    }

    memcpy(&hello, message, sizeof(hello));
    window   = hello.window ?: ucs_max(ring->slot_size, RING_DEFAULT_WINDOW);
    producer = ring_server_get_free_producer(server, window);
    if (producer == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = ring_channel_connect(&server->channel, &hello.producer,
                                  &producer->link);
    if (status != UCS_OK) {
        return status;
    }

    producer->has_failed = 0;
    producer->welcome = (ring_welcome_msg_t){.producer_id = ++server->last_id,
                                             .depth       = ring->depth,
                                             .slot_size   = ring->slot_size};
    producer->welcome.status =
            (++server->num_attached > UCX_REPLAY_MAX_PRODUCERS) ?
                    ring_error(UCS_ERR_EXCEEDS_LIMIT,
                               "refusing a producer: the ring has %d",
                               UCX_REPLAY_MAX_PRODUCERS) :
                    ring_producer_open_window(ring, producer, window);
    if (producer->welcome.status == UCS_OK) {
        producer->welcome.window         = window;
        producer->welcome.window_address = (uintptr_t)producer->window;
    }

    return ring_producer_send_welcome(producer);
}

static ucs_status_t ring_server_on_request(ring_t *ring, const void *data)
{
    ring_producer_t *producer;
    ring_request_msg_t message;

    memcpy(&message, data, sizeof(message));
    ucs_list_for_each(producer, &ring->server->producers, list) {
        if (producer->welcome.producer_id != message.producer_id) {
            continue;
        }

        if ((producer->num_received - producer->num_replied) ==
            UCX_REPLAY_MAX_IN_FLIGHT) {
            producer->has_failed = ring_error(
                    1, "dropping a producer that sent too many transfers");
        } else {
            ring_producer_rx_request(producer, producer->num_received++)
                    ->message = message;
        }
    }

    return UCS_OK;
}

static ucs_status_t
ring_server_on_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    const ring_t *ring = arg;
    ring_producer_t *producer;

    ucs_list_for_each(producer, &ring->server->producers, list) {
        producer->has_failed |= (producer->link.ep == ep);
    }

    return UCS_OK;
}

/* Validates a request, which like all input from a peer may be corrupt, and
 * makes it into a transfer whose sources are in the window */
static ucs_status_t
ring_producer_read_request(const ring_producer_t *producer,
                           const ring_request_msg_t *message,
                           ring_transfer_t *transfer)
{
    const ring_request_t *request = &message->request;
    const size_t window           = producer->welcome.window;
    uint64_t offset               = message->offset;
    int is_valid = (offset <= window) && (request->num_buffers > 0) &&
                   (request->num_buffers <=
                    ((request->op == RING_OP_APPEND) ?
                             UCX_REPLAY_MAX_TABLES :
                             (request->op == RING_OP_SUBMIT)));
    unsigned i;

    *transfer = (ring_transfer_t){.request    = *request,
                                  .stream     = UCX_REPLAY_NO_STREAM,
                                  .is_remote  = 1,
                                  .start_time = uct_replay_seconds()};
    for (i = 0; is_valid && (i < request->num_buffers); ++i) {
        is_valid = (request->lengths[i] > 0) &&
                   (request->lengths[i] <= (window - offset));
        transfer->sources[i]  = producer->window + offset;
        offset               += request->lengths[i];
    }

    return is_valid ? UCS_OK :
                      ring_error(UCS_ERR_INVALID_PARAM,
                                 "a producer's request is corrupt");
}

/* Starts or fails the producer's next request. Returns zero if there is none,
 * or if it must wait for a slot or for room in the command queue. */
static int ring_producer_start_one(ring_t *ring, ring_producer_t *producer)
{
    ring_rx_request_t *rx_request =
            ring_producer_rx_request(producer, producer->num_started);
    ring_transfer_t transfer;
    ucs_status_t status;

    if (producer->num_started == producer->num_received) {
        return 0;
    }

    status = ring_producer_read_request(producer, &rx_request->message,
                                        &transfer);
    if (status == UCS_OK) {
        status = ring_start(ring, &transfer);
    }

    if ((status == UCS_ERR_BUSY) || (status == UCS_ERR_NO_RESOURCE)) {
        return 0;
    }

    rx_request->reply =
            (ring_reply_msg_t){.outcome.status = status ?: UCS_INPROGRESS,
                               .slot           = transfer.request.slot};
    if (status == UCS_OK) {
        ring_record(ring, ring->issued)->reply_outcome =
                &rx_request->reply.outcome;
        ++ring->num_remote_in_flight;
    }

    ++producer->num_started;
    return 1;
}

static int ring_producer_appends_next(ring_producer_t *producer)
{
    return ring_producer_rx_request(producer, producer->num_started)
                   ->message.request.op == RING_OP_APPEND;
}

/* Starts one request and moves its producer to the end of the list, so that
 * producers share the free slots fairly. Appends need no slot, so a few may
 * follow it. Their replies then wake the producer only once. */
static int ring_server_start_one(ring_t *ring)
{
    ring_producer_t *producer;
    unsigned count = 1;

    ucs_list_for_each(producer, &ring->server->producers, list) {
        if (ring_producer_start_one(ring, producer)) {
            while ((count++ < RING_APPENDS_IN_TURN) &&
                   ring_producer_appends_next(producer) &&
                   ring_producer_start_one(ring, producer)) {
            }

            ucs_list_del(&producer->list);
            ucs_list_add_tail(&ring->server->producers, &producer->list);
            return 1;
        }
    }

    return 0;
}

/* Returns zero if the send must be retried. A reply to a producer that has gone
 * counts as sent. */
static int
ring_producer_reply(ring_producer_t *producer, const ring_reply_msg_t *reply)
{
    return (producer->link.ep == NULL) ||
           (ring_link_send(&producer->link, RING_MESSAGE_REPLY, reply,
                           sizeof(*reply)) != UCS_ERR_NO_RESOURCE);
}

/* Returns NULL unless the next reply is ready to be sent */
static const ring_reply_msg_t *
ring_producer_next_reply(ring_producer_t *producer)
{
    const ring_reply_msg_t *reply =
            &ring_producer_rx_request(producer, producer->num_replied)->reply;

    return ((producer->num_replied < producer->num_started) &&
            (reply->outcome.status != UCS_INPROGRESS)) ?
                   reply :
                   NULL;
}

static void ring_producer_send_replies(ring_producer_t *producer)
{
    const ring_reply_msg_t *reply;

    if (producer->is_welcome_pending && (producer->link.ep != NULL)) {
        ring_producer_send_welcome(producer);
    }

    while (((reply = ring_producer_next_reply(producer)) != NULL) &&
           ring_producer_reply(producer, reply)) {
        ++producer->num_replied;
    }
}

static void ring_producer_drop(ring_server_t *server, ring_producer_t *producer)
{
    if (producer->link.ep != NULL) {
        ring_link_close(&producer->link);
        --server->num_attached;
    }
}

uct_replay_need_t ring_server_progress(ring_t *ring)
{
    ring_server_t *server = ring->server;
    int has_worked        = (uct_iface_progress(server->channel.iface) > 0);
    int has_pending       = 0;
    ring_producer_t *producer, *next;

    while (!server->is_closing && ring_server_start_one(ring)) {
        has_worked = 1;
    }

    ucs_list_for_each_safe(producer, next, &server->producers, list) {
        if (producer->has_failed) {
            ring_producer_drop(server, producer);
        } else if (producer->link.ep != NULL) {
            /*
             * Without this check, a producer that has closed would go unnoticed
             */
            uct_ep_check(producer->link.ep, 0, NULL);
        }

        ring_producer_send_replies(producer);
        has_pending |= (producer->num_replied < producer->num_received);

        /* Freeing a window waits for the whole device, which may be waiting for
         * a timeline. In that case the next producer reuses the window. */
        if (ring_producer_is_over(producer) && !ring->has_timelines) {
            ring_producer_destroy(ring, producer);
        }
    }

    return has_worked  ? UCT_REPLAY_NEEDS_CPU :
           has_pending ? UCT_REPLAY_NEEDS_PROGRESS :
                         UCT_REPLAY_NEEDS_NOTHING;
}

ucs_status_t ring_server_arm(ring_t *ring, int *fd_p)
{
    ring_producer_t *producer;

    ucs_list_for_each(producer, &ring->server->producers, list) {
        if ((producer->link.ep != NULL) &&
            (producer->is_welcome_pending ||
             (ring_producer_next_reply(producer) != NULL)) &&
            (ring_link_await_room(&producer->link) != UCS_OK)) {
            return UCS_ERR_BUSY;
        }
    }

    return ring_channel_arm(&ring->server->channel, fd_p);
}

unsigned ring_server_num_producers(const ring_t *ring)
{
    return ring->server->num_attached;
}

void ring_server_begin_close(ring_t *ring)
{
    ring->server->is_closing = 1;
}

void ring_server_destroy(ring_t *ring)
{
    ring_server_t *server = ring->server;
    ring_producer_t *producer, *next;

    /* Stop all copies into the windows before freeing them: first those of
     * producers in this process, then those of other processes */
    ring_local_rings_disconnect(&server->channel.address);
    ucs_list_for_each(producer, &server->producers, list) {
        ring_link_close(&producer->link);
    }

    ring_channel_close(&server->channel, ring);
    ucs_list_for_each_safe(producer, next, &server->producers, list) {
        ring_producer_destroy(ring, producer);
    }

    free(server);
    ring->server = NULL;
}

ucs_status_t ring_server_create(ring_t *ring)
{
    static const ring_handler_t handlers[] = {
        {RING_MESSAGE_HELLO, sizeof(ring_hello_msg_t), ring_server_on_hello},
        {RING_MESSAGE_REQUEST, sizeof(ring_request_msg_t),
         ring_server_on_request}};
    ucs_status_t status;

    ring->server = ring_calloc(1, sizeof(*ring->server), "serving producers");
    if (ring->server == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ucs_list_head_init(&ring->server->producers);
    status = ring_channel_open(&ring->server->channel, ring, handlers,
                               ring_server_on_error);
    if (status != UCS_OK) {
        ring_server_destroy(ring);
    }

    return status;
}

ring_channel_t *ring_server_channel(ring_t *ring)
{
    return &ring->server->channel;
}
