/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "ep.h"
#include "rma.h"

static void uct_replay_self_ep_destroy(uct_replay_ep_t *ep);

static int uct_replay_self_ep_is_fenced(const uct_replay_ep_t *ep)
{
    return !uct_replay_sched_is_done(ep->sched,
                                     uct_replay_self_ep_fence_sn(ep));
}

static ssize_t uct_replay_self_ep_am_bcopy(uct_replay_ep_t *ep, uint8_t id,
                                           uct_pack_callback_t pack, void *arg)
{
    uct_replay_mailbox_t *mailbox = uct_replay_self_ep(ep)->mailbox;
    uct_replay_message_t *message;
    ucs_status_t status;
    unsigned length;

    if (uct_replay_self_ep_is_fenced(ep)) {
        return UCS_ERR_NO_RESOURCE;
    }

    status = uct_replay_self_ep_status(ep);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    message = uct_replay_mailbox_reserve(mailbox);
    if (message == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    length          = pack(message->data, arg);
    message->id     = id;
    message->length = length;
    uct_replay_mailbox_post(mailbox, message);
    return length;
}

/* Copies within the process finish soon, so a cancelling flush waits for them
 * like any other */
static ucs_status_t uct_replay_self_ep_flush(uct_replay_ep_t *ep,
                                             unsigned flags,
                                             uct_completion_t *comp)
{
    return uct_replay_sched_flush(ep->sched, &ep->submitter, comp);
}

static void uct_replay_self_ep_fence(uct_replay_ep_t *ep)
{
    ep->submitter.fence_sn = ep->submitter.last_sn;
}

static ucs_status_t uct_replay_self_ep_check(uct_replay_ep_t *ep)
{
    return uct_replay_self_ep_check_peer(uct_replay_self_ep(ep));
}

static int uct_replay_self_ep_has_resources(uct_replay_ep_t *ep)
{
    uct_replay_self_ep_t *self = uct_replay_self_ep(ep);

    return ((uct_replay_self_ep_check_peer(self) != UCS_OK) ||
            uct_replay_mailbox_has_room(self->mailbox)) &&
           uct_replay_sched_has_room(ep->sched, UCT_REPLAY_MAX_OP_SEGMENTS) &&
           (ep->sched->num_flushes < UCT_REPLAY_MAX_FLUSHES) &&
           !uct_replay_self_ep_is_fenced(ep);
}

static void uct_replay_self_ep_on_arm(uct_replay_ep_t *ep)
{
    uct_replay_self_ep(ep)->mailbox->has_waiters = 1;
}

static void uct_replay_self_ep_on_error(uct_replay_ep_t *ep)
{
    uct_replay_self_ep_t *self = uct_replay_self_ep(ep);

    self->has_reported_loss = self->has_lost_peer;
}

static const uct_replay_ep_ops_t uct_replay_self_ep_ops = {
    .destroy       = uct_replay_self_ep_destroy,
    .rma_short     = uct_replay_self_rma_short,
    .rma_zcopy     = uct_replay_self_rma_zcopy,
    .rma_sgl       = uct_replay_self_rma_sgl,
    .put_bcopy     = uct_replay_ep_put_bcopy_blocking,
    .get_bcopy     = uct_replay_ep_get_bcopy_blocking,
    .amo           = uct_replay_self_amo,
    .am_bcopy      = uct_replay_self_ep_am_bcopy,
    .flush         = uct_replay_self_ep_flush,
    .fence         = uct_replay_self_ep_fence,
    .check         = uct_replay_self_ep_check,
    .has_resources = uct_replay_self_ep_has_resources,
    .on_pending    = UCT_REPLAY_EP_IGNORE,
    .on_arm        = uct_replay_self_ep_on_arm,
    .on_error      = uct_replay_self_ep_on_error};

static UCS_CLASS_INIT_FUNC(uct_replay_self_ep_t,
                           const uct_replay_ep_params_t *params,
                           int is_opened_by_ucp)
{
    UCS_CLASS_CALL_SUPER_INIT(uct_replay_ep_t, &uct_replay_self_ep_ops, params);

    self->mailbox = uct_replay_mailbox_get(params->peer_iface_id);
    if (self->mailbox == NULL) {
        return uct_replay_unreachable("the peer has closed");
    }

    self->is_opened_by_ucp  = is_opened_by_ucp;
    self->has_lost_peer     = 0;
    self->has_reported_loss = 0;
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(uct_replay_self_ep_t)
{
    uct_replay_sched_detach(self->super.sched, &self->super.submitter);
    uct_replay_mailbox_put(self->mailbox);
}

UCS_CLASS_DEFINE(uct_replay_self_ep_t, uct_replay_ep_t)
UCS_CLASS_DEFINE_NAMED_NEW_FUNC(uct_replay_self_ep_create, uct_replay_self_ep_t,
                                uct_replay_ep_t, const uct_replay_ep_params_t *,
                                int)
static UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(uct_replay_self_ep_destroy,
                                          uct_replay_self_ep_t, uct_replay_ep_t)
