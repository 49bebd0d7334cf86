/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "client.h"
#include "handle.h"

#include "ring/core/check.h"
#include "ring/core/lock.h"
#include "ring/core/slots.h"
#include "ring/core/tickets.h"
#include "util/circbuf.h"

#include <stdlib.h>
#include <string.h>

/* What the producer keeps for a transfer in flight, besides its record */
typedef struct {
    const void *sources[UCX_REPLAY_MAX_TABLES];
    uint64_t position; /* of its range, in client->window */
} ring_tx_request_t;

struct ring_client {
    ring_channel_t channel;
    ring_address_t owner;
    ring_link_t link;     /* closed after a failure */
    ucs_status_t failure; /* an error, which the next progress handles */
    int is_hello_sent;
    int has_welcome;
    ring_welcome_msg_t welcome;
    uct_rkey_bundle_t key;
    int has_key;
    uct_replay_circbuf_t window; /* which ranges of the window are in use */

    ucx_replay_ticket_t sent; /* the newest ticket whose request was sent */
    /* Progress of the next transfer to send, whose ticket is sent + 1 */
    int has_window_range;
    unsigned num_put; /* its buffers that have been put */

    ring_tx_request_t tx_requests[UCX_REPLAY_MAX_IN_FLIGHT];
};

static ring_tx_request_t *
ring_client_tx_request(ring_client_t *client, ucx_replay_ticket_t ticket)
{
    return &client->tx_requests[ticket % UCX_REPLAY_MAX_IN_FLIGHT];
}

static ucs_status_t ring_client_on_welcome(ring_t *ring, const void *message)
{
    if (!ring->client->has_welcome) {
        memcpy(&ring->client->welcome, message, sizeof(ring_welcome_msg_t));
        ring->client->has_welcome = 1;
    }

    return UCS_OK;
}

static ucs_status_t ring_client_on_reply(ring_t *ring, const void *message)
{
    ring_reply_msg_t reply;

    if (ring->completed >= ring->client->sent) {
        return UCS_OK;
    }

    memcpy(&reply, message, sizeof(reply));
    if (reply.outcome.status != UCS_OK) {
        ucs_error(
                "ucx_replay: the owner failed ticket %lu: %s; its log has the cause",
                ring->completed + 1, ucs_status_string(reply.outcome.status));
    }

    ring_record(ring, ring->completed + 1)->request.slot = reply.slot;
    ring_complete(ring, &reply.outcome);
    return UCS_OK;
}

static ucs_status_t
ring_client_on_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    ((ring_t *)arg)->client->failure = status;
    return UCS_OK;
}

static ucs_status_t ring_client_connect(ring_t *ring)
{
    static const ring_handler_t handlers[] = {
        {RING_MESSAGE_WELCOME, sizeof(ring_welcome_msg_t),
         ring_client_on_welcome},
        {RING_MESSAGE_REPLY, sizeof(ring_reply_msg_t), ring_client_on_reply}};
    ring_client_t *client = ring->client;

    return UCT_REPLAY_STEPS(ring_channel_open(&client->channel, ring, handlers,
                                              ring_client_on_error),
                            ring_channel_connect(&client->channel,
                                                 &client->owner,
                                                 &client->link));
}

static void ring_client_close(ring_t *ring)
{
    ring_client_t *client = ring->client;

    ring_link_close(&client->link);
    ring_channel_close(&client->channel, ring);
    if (client->has_key) {
        uct_rkey_release(ring->plugin->component, &client->key);
    }

    client->has_key       = 0;
    client->has_welcome   = 0;
    client->is_hello_sent = 0;
}

/* After a shortage on either side, attaches again as a new producer. Transfers
 * are accepted at once, and sent when the owner has answered. */
static void ring_client_reattach(ring_t *ring)
{
    ring_client_t *client = ring->client;

    ring_client_fail(ring, client->failure);
    ring_client_close(ring);
    ring_raise(ring, RING_EVENT_WORK);

    client->has_window_range = 0;
    client->num_put          = 0;
    client->failure          = ring_client_connect(ring);
    if (client->failure != UCS_OK) {
        ring_client_close(ring);
    }
}

/* Allocates a contiguous range of the window for the next transfer. Returns
 * zero if there is no room. */
static int ring_client_alloc_window_range(ring_t *ring, size_t length)
{
    ring_client_t *client = ring->client;
    const ring_tx_request_t *oldest =
            ring_client_tx_request(client, ring->completed + 1);
    ring_tx_request_t *next = ring_client_tx_request(client, client->sent + 1);

    /* First free the ranges of the transfers that have completed */
    uct_replay_circbuf_free_to(&client->window,
                               (ring->completed < client->sent) ?
                                       oldest->position :
                                       client->window.tail);
    return uct_replay_circbuf_alloc(&client->window, length, &next->position);
}

/* Sends the next transfer. Returns UCS_ERR_NO_RESOURCE if it is not all sent,
 * in which case the next call continues with it. */
static ucs_status_t ring_client_send_next(ring_t *ring)
{
    ring_client_t *client = ring->client;
    const ring_tx_request_t *tx_request =
            ring_client_tx_request(client, client->sent + 1);
    const ring_request_t *request =
            &ring_record(ring, client->sent + 1)->request;
    ring_request_msg_t message;
    ucs_status_t status;
    uint64_t offset, address;
    uct_iov_t iov;
    unsigned i;

    if (!client->has_window_range &&
        !ring_client_alloc_window_range(ring, ring_request_bytes(request))) {
        return UCS_ERR_NO_RESOURCE;
    }

    client->has_window_range = 1;

    offset  = uct_replay_circbuf_offset(&client->window, tx_request->position);
    address = client->welcome.window_address + offset;
    for (i = 0; i < request->num_buffers; address += request->lengths[i++]) {
        if (i < client->num_put) {
            continue;
        }

        iov    = (uct_iov_t){.buffer = (void *)tx_request->sources[i],
                             .length = request->lengths[i],
                             .count  = 1};
        status = uct_ep_put_zcopy(client->link.ep, &iov, 1, address,
                                  client->key.rkey, NULL);
        if (UCS_STATUS_IS_ERR(status)) {
            return status;
        }

        ++client->num_put;
    }

    status = uct_ep_fence(client->link.ep, 0);
    if (status != UCS_OK) {
        return status;
    }

    message = (ring_request_msg_t){client->welcome.producer_id, offset,
                                   *request};
    return ring_link_send(&client->link, RING_MESSAGE_REQUEST, &message,
                          sizeof(message));
}

static void ring_client_send(ring_t *ring)
{
    ring_client_t *client = ring->client;
    ucs_status_t status;

    if (!client->has_key && (client->window.size > 0) &&
        (client->failure == UCS_OK) &&
        !ring_client_greet(ring, client->window.size)) {
        client->failure = ring_client_finish_attach(ring);
    }

    while (client->has_key && (client->sent < ring->issued) &&
           (client->failure == UCS_OK)) {
        status = ring_client_send_next(ring);
        if (status == UCS_ERR_NO_RESOURCE) {
            return;
        }

        client->failure          = status;
        client->has_window_range = 0;
        client->num_put          = 0;
        ++client->sent;
    }
}

ucs_status_t ring_client_start(ring_t *ring, ring_transfer_t *transfer)
{
    ring_client_t *client         = ring->client;
    const ring_request_t *request = &transfer->request;
    const size_t length           = ring_request_bytes(request);
    ucs_status_t status;

    if (uct_replay_status_is_shortage(client->failure)) {
        ring_client_reattach(ring);
    }

    if (client->failure != UCS_OK) {
        return ring_error(client->failure,
                          "the connection to the owner has failed");
    }

    if ((transfer->stream != UCX_REPLAY_NO_STREAM) ||
        (transfer->destination != NULL)) {
        return ring_error(
                UCS_ERR_UNSUPPORTED,
                "a producer's transfer takes no stream or destination");
    }

    status = (request->op == RING_OP_SUBMIT) ?
                     ring_slots_check(ring, request->slot, length) :
                     UCS_OK;
    if (status != UCS_OK) {
        return status;
    }

    if (length > client->window.size) {
        return ring_error(
                UCS_ERR_OUT_OF_RANGE,
                "a transfer of %zu bytes exceeds the producer's window of %lu; "
                "attach with a larger one",
                length, client->window.size);
    }

    if ((ring->issued - ring->completed) == UCX_REPLAY_MAX_IN_FLIGHT) {
        return UCS_ERR_NO_RESOURCE;
    }

    transfer->is_remote         = 1;
    transfer->request.is_timed |= !!(ring->flags & UCX_REPLAY_RING_FLAG_TIMED);
    ring_issue(ring, transfer);
    memcpy((void *)ring_client_tx_request(client, ring->issued)->sources,
           (const void *)transfer->sources, sizeof(transfer->sources));
    ring_client_send(ring);
    return UCS_OK;
}

int ring_client_has_sent_all(const ring_t *ring)
{
    return (ring->client->sent == ring->issued) &&
           (ring->client->failure == UCS_OK);
}

void ring_client_fail(ring_t *ring, ucs_status_t status)
{
    const uct_replay_outcome_t outcome = {.status = status};
    ring_client_t *client              = ring->client;

    /* Once the endpoint is destroyed, the owner reads none of the sources */
    ring_link_close(&client->link);
    ring_raise(ring, RING_EVENT_TICKET);
    client->failure = status;
    client->sent    = ring->issued;
    while (ring->completed < ring->issued) {
        ring_complete(ring, &outcome);
    }
}

uct_replay_need_t ring_client_progress(ring_t *ring)
{
    ring_client_t *client = ring->client;

    if (client->channel.iface == NULL) {
        return UCT_REPLAY_NEEDS_NOTHING;
    }

    if (client->link.ep == NULL) {
        uct_iface_progress(client->channel.iface);
        return UCT_REPLAY_NEEDS_NOTHING;
    }

    /* Without this check, an owner that has closed would go unnoticed */
    uct_ep_check(client->link.ep, 0, NULL);

    /* Receive all of the owner's last replies before handling its failure */
    if (uct_iface_progress(client->channel.iface) > 0) {
        ring_client_send(ring);
        return UCT_REPLAY_NEEDS_CPU;
    }

    /* The welcome cannot come if we had no means to accept the owner */
    if (!client->has_welcome && (client->failure == UCS_OK)) {
        client->failure = ring->plugin->iface_shortage(client->channel.iface);
    }

    ring_client_send(ring);
    if (client->failure != UCS_OK) {
        if (ring->completed < ring->issued) {
            ucs_error(
                    "ucx_replay: the connection to the owner has failed, and with it %lu transfers, which it may still carry out: %s",
                    ring->issued - ring->completed,
                    ucs_status_string(client->failure));
        }

        ring_client_fail(ring, client->failure);
    }

    return UCT_REPLAY_NEEDS_NOTHING;
}

void ring_client_disconnect(ring_t *ring, const ring_address_t *owner)
{
    ring_client_t *client = ring->client;

    if ((client->link.ep != NULL) &&
        !memcmp(&client->owner, owner, sizeof(*owner))) {
        client->failure = UCS_ERR_CONNECTION_RESET;
        while (client->link.ep != NULL) {
            ring_client_progress(ring);
        }
    }
}

ucs_status_t ring_client_create(ring_t *ring, const char *handle)
{
    ring_client_t *client = ring_calloc(1, sizeof(*client), "a producer");

    if (client == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ring->client = client;
    return UCT_REPLAY_STEPS(ring_handle_read(handle, &client->owner),
                            ring_client_connect(ring));
}

int ring_client_greet(ring_t *ring, size_t window)
{
    ring_client_t *client        = ring->client;
    const ring_hello_msg_t hello = {client->channel.address, window};
    ucs_status_t status;

    if (client->has_welcome || (client->failure != UCS_OK)) {
        return 0;
    }

    if (!client->is_hello_sent) {
        status = ring_link_send(&client->link, RING_MESSAGE_HELLO, &hello,
                                sizeof(hello));
        client->is_hello_sent = (status != UCS_ERR_NO_RESOURCE);
        client->failure       = client->is_hello_sent ? status : UCS_OK;
    }

    return 1;
}

ucs_status_t ring_client_finish_attach(ring_t *ring)
{
    ring_client_t *client = ring->client;
    ucs_status_t status;

    status = client->has_welcome ? client->welcome.status : client->failure;
    if ((status == UCS_OK) && (client->welcome.window == 0)) {
        status = UCS_ERR_IO_ERROR;
    }

    if (status != UCS_OK) {
        return ring_error(
                status,
                "the owner has gone, or its log says why it refused: %s",
                ucs_status_string(status));
    }

    status = uct_rkey_unpack(ring->plugin->component, client->welcome.key,
                             &client->key);
    if (status != UCS_OK) {
        return status;
    }

    client->has_key     = 1;
    client->window.size = client->welcome.window;
    ring->depth         = client->welcome.depth;
    ring->slot_size     = client->welcome.slot_size;
    return UCS_OK;
}

ucs_status_t ring_client_arm(ring_t *ring, int *fd_p)
{
    ring_client_t *client = ring->client;

    if (client->link.ep == NULL) {
        return (client->channel.iface != NULL) ?
                       ring_channel_arm(&client->channel, fd_p) :
                       UCS_OK;
    }

    if (client->failure != UCS_OK) {
        return UCS_ERR_BUSY;
    }

    /* For a transfer that waits for room in the window, a reply will come */
    return UCT_REPLAY_STEPS(((!client->is_hello_sent ||
                              client->has_window_range) ?
                                     ring_link_await_room(&client->link) :
                                     UCS_OK),
                            ring_channel_arm(&client->channel, fd_p));
}

void ring_client_destroy(ring_t *ring)
{
    ring_client_close(ring);
    free(ring->client);
}
