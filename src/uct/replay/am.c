/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Active messages between the workers of one process */

#include "config.h"

#include "ep.h"

#include <string.h>

static ucs_status_t uct_replay_am_reserve(uct_replay_ep_t *ep, uint8_t id,
                                          uct_replay_message_t **message_p)
{
    uct_replay_message_t *message;
    ucs_status_t status;

    if (id >= UCT_AM_ID_MAX) {
        uct_replay_error("active message id %u is not below %lu", id,
                         UCT_AM_ID_MAX);
        return UCS_ERR_INVALID_PARAM;
    }

    if (!ep->is_closing &&
        (uct_replay_ep_must_queue(ep) || uct_replay_ep_is_fenced(ep))) {
        return UCS_ERR_NO_RESOURCE;
    }

    status = ep->peer->is_closed ? UCS_ERR_CONNECTION_RESET :
                                   uct_replay_ep_status(ep);
    if (status != UCS_OK) {
        return status;
    }

    message = uct_replay_mailbox_reserve(ep->peer);
    if (message == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    message->id = id;
    *message_p  = message;
    return UCS_OK;
}

ucs_status_t uct_replay_ep_am_short_iov(uct_ep_h tl_ep, uint8_t id,
                                        const uct_iov_t *iov, size_t iovcnt)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);
    size_t length       = 0;
    uct_replay_message_t *message;
    ucs_status_t status;
    size_t i;

    for (i = 0; i < iovcnt; ++i) {
        if ((iov[i].count != 1) ||
            (iov[i].length > (UCT_REPLAY_MESSAGE_MAX - length))) {
            uct_replay_error("an active message takes up to %d bytes, in parts "
                             "whose count is 1",
                             UCT_REPLAY_MESSAGE_MAX);
            return UCS_ERR_INVALID_PARAM;
        }
        length += iov[i].length;
    }

    status = uct_replay_am_reserve(ep, id, &message);
    if (status != UCS_OK) {
        return status;
    }

    message->length = 0;
    for (i = 0; i < iovcnt; ++i) {
        if (iov[i].length > 0) {
            memcpy(message->data + message->length, iov[i].buffer,
                   iov[i].length);
            message->length += iov[i].length;
        }
    }

    uct_replay_mailbox_post(ep->peer, message);
    return UCS_OK;
}

ucs_status_t uct_replay_ep_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                                    const void *payload, unsigned length)
{
    const uct_iov_t iov[] = {
        {.buffer = &header, .length = sizeof(header), .count = 1},
        {.buffer = (void *)payload, .length = length, .count = 1}};

    return uct_replay_ep_am_short_iov(ep, id, iov, ucs_static_array_size(iov));
}

ssize_t uct_replay_ep_am_bcopy(uct_ep_h tl_ep, uint8_t id,
                               uct_pack_callback_t pack, void *arg,
                               unsigned flags)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);
    uct_replay_message_t *message;
    ucs_status_t status;
    unsigned length;

    status = uct_replay_am_reserve(ep, id, &message);
    if (status != UCS_OK) {
        return status;
    }

    length          = pack(message->data, arg);
    message->length = length;
    uct_replay_mailbox_post(ep->peer, message);
    return length;
}

unsigned uct_replay_iface_receive(uct_replay_iface_t *iface, unsigned budget)
{
    const uct_am_handler_t *handler;
    uct_replay_message_t *message;
    unsigned count = 0;

    /* A handler that calls progress must not be given its own message again */
    if (iface->is_receiving) {
        return 0;
    }

    iface->is_receiving = 1;
    while ((count < budget) &&
           ((message = uct_replay_mailbox_peek(iface->mailbox)) != NULL)) {
        handler = &iface->super.am[message->id];
        handler->cb(handler->arg, message->data, message->length, 0);
        uct_replay_mailbox_pop(iface->mailbox);
        ++count;
    }
    iface->is_receiving = 0;

    return count;
}
