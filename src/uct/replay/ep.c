/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* An endpoint's lifetime, flush and fence */

#include "config.h"

#include "ep.h"

static ucs_status_t uct_replay_ep_connect(uct_replay_ep_t *ep)
{
    const uct_replay_iface_addr_t *peer = &ep->peer_address;
    uct_replay_iface_t *iface           = uct_replay_ep_iface(ep);
    ucs_status_t status;

    ep->mailbox = NULL;
    ep->client  = NULL;
    if (peer->process_id == iface->address.process_id) {
        ep->mailbox = uct_replay_mailbox_get(peer->iface_id);
        return (ep->mailbox != NULL) ?
                       UCS_OK :
                       uct_replay_unreachable("the peer has closed");
    }

    uct_replay_sched_lock(&iface->sched);
    status = uct_replay_client_create(&iface->poller, peer->process_id,
                                      peer->iface_id, &ep->submitter,
                                      &iface->mem_cache, &ep->client);
    uct_replay_sched_unlock(&iface->sched);
    return status;
}

static UCS_CLASS_INIT_FUNC(uct_replay_ep_t, const uct_ep_params_t *params)
{
    const uct_replay_iface_addr_t *addr =
            (params->field_mask & UCT_EP_PARAM_FIELD_IFACE_ADDR) ?
                    (const void *)params->iface_addr :
                    NULL;
    uct_replay_iface_t *iface = uct_replay_iface(params->iface);
    const char *problem;
    ucs_status_t status;

    UCS_CLASS_CALL_SUPER_INIT(uct_base_ep_t, &iface->super);

    problem = uct_replay_address_problem(&iface->address, addr, SIZE_MAX);
    if ((addr == NULL) || (problem != NULL)) {
        return uct_replay_unreachable(problem);
    }

    self->peer_address = *addr;
    status             = uct_replay_ep_connect(self);
    if (status != UCS_OK) {
        return status;
    }

    self->has_lost_mailbox  = 0;
    self->has_reported_loss = 0;
    self->submitter         = (uct_replay_submitter_t){0};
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

    uct_replay_sched_lock(&iface->sched);
    self->is_closing = 1;
    ucs_list_del(&self->link);
    uct_replay_ep_pending_purge(&self->super.super, uct_replay_ep_drop_request,
                                self);
    if (self->client != NULL) {
        uct_replay_client_destroy(self->client);
    }

    uct_replay_sched_detach(&iface->sched, &self->submitter);
    if (self->mailbox != NULL) {
        uct_replay_mailbox_put(self->mailbox);
    }
    uct_replay_sched_unlock(&iface->sched);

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
    const uct_replay_iface_addr_t *peer = &uct_replay_ep(ep)->peer_address;
    const uct_replay_iface_addr_t *addr = (const void *)params->iface_addr;

    return (params->field_mask & UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR) &&
           (uct_replay_address_problem(peer, addr, SIZE_MAX) == NULL) &&
           (addr->process_id == peer->process_id) &&
           (addr->iface_id == peer->iface_id);
}

ucs_status_t
uct_replay_ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);
    ucs_status_t status;

    if (uct_replay_ep_must_queue(ep) && !(flags & UCT_FLUSH_FLAG_CANCEL)) {
        return UCS_ERR_NO_RESOURCE;
    }

    /* A copy within the process ends soon, so cancelling waits for it as well
     */
    uct_replay_sched_lock(uct_replay_ep_sched(ep));
    status = (ep->client != NULL) ?
                     uct_replay_client_flush(ep->client, flags, comp) :
                     uct_replay_sched_flush(&uct_replay_ep_iface(ep)->sched,
                                            &ep->submitter, comp);
    uct_replay_sched_unlock(uct_replay_ep_sched(ep));

    if ((ep->client != NULL) && (status != UCS_OK)) {
        uct_replay_ep_wake(ep);
    }

    return status;
}

ucs_status_t uct_replay_ep_fence(uct_ep_h tl_ep, unsigned flags)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);

    uct_replay_sched_lock(uct_replay_ep_sched(ep));
    uct_replay_ep_set_fence(ep);
    ep->has_pending_fence |= uct_replay_ep_must_queue(ep);
    uct_replay_sched_issue(&uct_replay_ep_iface(ep)->sched);
    uct_replay_sched_unlock(uct_replay_ep_sched(ep));
    return UCS_OK;
}

void uct_replay_ep_lose_mailbox(uct_replay_ep_t *ep)
{
    if (!ep->has_lost_mailbox) {
        ep->has_lost_mailbox = 1;
        uct_replay_submitter_announce(&uct_replay_ep_iface(ep)->sched,
                                      &ep->submitter, UCS_ERR_CONNECTION_RESET);
        uct_replay_ep_wake(ep);
    }
}

ucs_status_t uct_replay_ep_check_peer(uct_replay_ep_t *ep)
{
    ucs_status_t status;

    if (ep->client == NULL) {
        return uct_replay_ep_check_mailbox(ep);
    }

    status = uct_replay_client_check(ep->client);
    if (ucs_unlikely(status != UCS_OK)) {
        uct_replay_ep_wake(ep);
    }

    return status;
}

/* Progress watches every peer anyway, but keeps quiet about a plain close */
ucs_status_t
uct_replay_ep_check(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);

    uct_replay_sched_lock(uct_replay_ep_sched(ep));
    uct_replay_ep_check_peer(ep);
    if (ep->client != NULL) {
        uct_replay_client_doubt(ep->client);
    }
    uct_replay_sched_unlock(uct_replay_ep_sched(ep));
    return UCS_OK;
}
