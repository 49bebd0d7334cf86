/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Active messages: sending them to any peer, and taking those of this process
 */

#include "config.h"

#include "ep.h"

#include <ucs/sys/math.h>

#include <string.h>

/* A message being written */
typedef struct {
    char *data;
    uct_replay_message_t *slot; /* in a mailbox; NULL for another process */
} uct_replay_draft_t;

static ucs_status_t
uct_replay_am_find_room(uct_replay_ep_t *ep, uct_replay_draft_t *draft)
{
    ucs_status_t status;

    if (ucs_unlikely(ep->is_closing)) {
        return UCS_ERR_CANCELED;
    }

    if (uct_replay_ep_must_queue(ep) ||
        ((ep->client == NULL) && uct_replay_ep_is_fenced(ep))) {
        return UCS_ERR_NO_RESOURCE;
    }

    status = uct_replay_ep_check_peer(ep);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    if (ep->client != NULL) {
        draft->slot = NULL;
        return uct_replay_client_reserve(ep->client, &draft->data);
    }

    status = uct_replay_ep_status(ep);
    if (status != UCS_OK) {
        return status;
    }

    draft->slot = uct_replay_mailbox_reserve(ep->mailbox);
    if (draft->slot == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    draft->data = draft->slot->data;
    return UCS_OK;
}

/* If this succeeds, the guard is not left until the message is posted */
static ucs_status_t uct_replay_am_reserve(uct_replay_ep_t *ep, uint8_t id,
                                          uct_replay_draft_t *draft)
{
    ucs_status_t status;

    if (id >= UCT_AM_ID_MAX) {
        uct_replay_error("active message id %u is not below %lu", id,
                         UCT_AM_ID_MAX);
        return UCS_ERR_INVALID_PARAM;
    }

    uct_replay_sched_lock(uct_replay_ep_sched(ep));
    status = uct_replay_am_find_room(ep, draft);
    if (ucs_unlikely(status != UCS_OK)) {
        uct_replay_sched_unlock(uct_replay_ep_sched(ep));
    }

    return status;
}

static void uct_replay_am_post(uct_replay_ep_t *ep,
                               const uct_replay_draft_t *draft, uint8_t id,
                               unsigned length)
{
    if (draft->slot == NULL) {
        uct_replay_client_post(ep->client, id, length);
    } else {
        draft->slot->id     = id;
        draft->slot->length = length;
        uct_replay_mailbox_post(ep->mailbox, draft->slot);
    }

    uct_replay_sched_unlock(uct_replay_ep_sched(ep));
}

ucs_status_t uct_replay_ep_am_short_iov(uct_ep_h tl_ep, uint8_t id,
                                        const uct_iov_t *iov, size_t iovcnt)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);
    size_t length       = 0;
    uct_replay_draft_t draft;
    ucs_status_t status;
    size_t i;

    for (i = 0; i < iovcnt; ++i) {
        if ((iov[i].count != 1) ||
            (iov[i].length > (UCT_REPLAY_MESSAGE_MAX - length))) {
            uct_replay_error("an active message takes up to %d bytes, in parts "
                             "whose count is 1; after %zu bytes comes one of "
                             "length %zu and count %u",
                             UCT_REPLAY_MESSAGE_MAX, length, iov[i].length,
                             iov[i].count);
            return UCS_ERR_INVALID_PARAM;
        }
        length += iov[i].length;
    }

    status = uct_replay_am_reserve(ep, id, &draft);
    if (status != UCS_OK) {
        return status;
    }

    for (i = 0; i < iovcnt; ++i) {
        if (iov[i].length > 0) {
            draft.data = mempcpy(draft.data, iov[i].buffer, iov[i].length);
        }
    }

    uct_replay_am_post(ep, &draft, id, length);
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
    uct_replay_draft_t draft;
    ucs_status_t status;
    unsigned length;

    status = uct_replay_am_reserve(ep, id, &draft);
    if (status != UCS_OK) {
        return status;
    }

    length = pack(draft.data, arg);
    uct_replay_am_post(ep, &draft, id, length);
    return length;
}

/* UCT aligns only messages that a handler may keep, and we give it none */
ucs_status_t uct_replay_am_check_alignment(const uct_iface_params_t *params)
{
    if (params->field_mask & UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT) {
        if (!ucs_is_pow2(params->am_alignment)) {
            uct_replay_error("the message alignment %zu is not a power of two",
                             params->am_alignment);
            return UCS_ERR_INVALID_PARAM;
        }
    } else if (params->field_mask & UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET) {
        uct_replay_error("a message alignment offset needs an alignment");
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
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
