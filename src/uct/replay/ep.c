/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* An endpoint's lifetime, flush and fence */

#include "config.h"

#include "ep.h"

/* Returns NULL, or why there is none */
static const char *uct_replay_ep_find_peer(uct_replay_ep_t *ep,
                                           const uct_replay_iface_addr_t *addr)
{
    const char *problem = uct_replay_iface_addr_problem(addr);

    if (problem != NULL) {
        return problem;
    }

    ep->peer = uct_replay_mailbox_get(addr->mailbox_id);
    return (ep->peer == NULL) ? "the peer has closed" : NULL;
}

static UCS_CLASS_INIT_FUNC(uct_replay_ep_t, const uct_ep_params_t *params)
{
    uct_replay_iface_t *iface = uct_replay_iface(params->iface);
    const char *problem;

    UCS_CLASS_CALL_SUPER_INIT(uct_base_ep_t, &iface->super);

    problem =
            (params->field_mask & UCT_EP_PARAM_FIELD_IFACE_ADDR) ?
                    uct_replay_ep_find_peer(self,
                                            (const void *)params->iface_addr) :
                    "the peer's interface address was not given";
    if (problem != NULL) {
        uct_replay_error("cannot connect: %s", problem);
        return UCS_ERR_UNREACHABLE;
    }

    self->origin            = (uct_replay_origin_t){0};
    self->has_pending_fence = 0;
    self->is_closing        = 0;
    ucs_list_head_init(&self->pending);
    ucs_list_add_tail(&iface->eps, &self->link);
    return UCS_OK;
}

static void uct_replay_ep_drop_request(uct_pending_req_t *req, void *ep)
{
    uct_replay_warn("endpoint %p is destroyed with pending request %p", ep,
                    req);
}

static UCS_CLASS_CLEANUP_FUNC(uct_replay_ep_t)
{
    uct_replay_iface_t *iface = uct_replay_ep_iface(self);

    self->is_closing = 1;
    ucs_list_del(&self->link);
    uct_replay_ep_pending_purge(&self->super.super, uct_replay_ep_drop_request,
                                self);
    uct_replay_mover_detach(&iface->mover, &self->origin);
    uct_replay_mailbox_put(self->peer);

    if (iface->resumed_ep == self) {
        iface->resumed_ep = NULL;
    }
}

UCS_CLASS_DEFINE(uct_replay_ep_t, uct_base_ep_t)
UCS_CLASS_DEFINE_NAMED_NEW_FUNC(uct_replay_ep_create, uct_replay_ep_t, uct_ep_t,
                                const uct_ep_params_t *)
UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(uct_replay_ep_destroy, uct_replay_ep_t,
                                   uct_ep_t)

int uct_replay_ep_is_connected(uct_ep_h ep,
                               const uct_ep_is_connected_params_t *params)
{
    const uct_replay_iface_addr_t *addr = (const void *)params->iface_addr;

    return (params->field_mask & UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR) &&
           (uct_replay_iface_addr_problem(addr) == NULL) &&
           (addr->mailbox_id == uct_replay_ep(ep)->peer->id);
}

ucs_status_t
uct_replay_ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);

    /* Cancelling is best effort, and a copy ends soon, so it waits as well */
    if (uct_replay_ep_must_queue(ep) && !(flags & UCT_FLUSH_FLAG_CANCEL)) {
        return UCS_ERR_NO_RESOURCE;
    }

    return uct_replay_mover_flush(&uct_replay_ep_iface(ep)->mover, &ep->origin,
                                  comp);
}

ucs_status_t uct_replay_ep_fence(uct_ep_h tl_ep, unsigned flags)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);

    ep->origin.fence_sn    = ep->origin.last_sn;
    ep->has_pending_fence |= uct_replay_ep_must_queue(ep);
    uct_replay_mover_issue(&uct_replay_ep_iface(ep)->mover);
    return UCS_OK;
}
