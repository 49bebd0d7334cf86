/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* An endpoint's lifetime, flush and fence */

#include "config.h"

#include "ep.h"

#include "uct/replay/peer/ep.h"
#include "uct/replay/self/ep.h"
#include "util/fork.h"

static ucs_status_t uct_replay_ep_connect(uct_replay_iface_t *iface,
                                          const uct_replay_iface_addr_t *peer,
                                          uct_replay_ep_t **ep_p)
{
    const uct_replay_ep_params_t params = {.iface     = &iface->super,
                                           .sched     = &iface->sched,
                                           .mem_cache = &iface->mem_cache,
                                           .wakeup    = &iface->mailbox->wakeup,
                                           .peer_process_id = peer->process_id,
                                           .peer_iface_id   = peer->iface_id};
    ucs_status_t status;

    if (peer->process_id == iface->address.process_id) {
        return uct_replay_self_ep_create(&params, iface->is_opened_by_ucp,
                                         ep_p);
    }

    uct_replay_sched_lock(&iface->sched);
    status = uct_replay_peer_ep_create(&params, &iface->poller, ep_p);
    uct_replay_sched_unlock(&iface->sched);
    return status;
}

ucs_status_t uct_replay_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    const uct_replay_iface_addr_t *addr =
            (params->field_mask & UCT_EP_PARAM_FIELD_IFACE_ADDR) ?
                    (const void *)params->iface_addr :
                    NULL;
    uct_replay_iface_t *iface = uct_replay_iface(params->iface);
    const char *problem;
    ucs_status_t status;
    uct_replay_ep_t *ep;

    problem = uct_replay_address_problem(&iface->address, addr, SIZE_MAX);
    if ((addr == NULL) || (problem != NULL)) {
        return uct_replay_unreachable(problem);
    }

    uct_replay_fork_block();
    status = uct_replay_ep_connect(iface, addr, &ep);
    uct_replay_fork_unblock();
    if (status != UCS_OK) {
        return status;
    }

    ucs_list_add_tail(&iface->eps, &ep->link);
    *ep_p = &ep->super.super;
    return UCS_OK;
}

static void uct_replay_ep_drop_request(uct_pending_req_t *req, void *ep)
{
    uct_replay_warn("endpoint %p is destroyed with pending request %p", ep,
                    req);
}

void uct_replay_ep_destroy(uct_ep_h tl_ep)
{
    uct_replay_ep_t *ep       = uct_replay_ep(tl_ep);
    uct_replay_iface_t *iface = uct_replay_ep_iface(ep);

    if (iface->resumed_ep == ep) {
        iface->resumed_ep = NULL;
    }

    uct_replay_sched_lock(&iface->sched);
    ep->is_closing = 1;
    ucs_list_del(&ep->link);
    uct_replay_ep_pending_purge(tl_ep, uct_replay_ep_drop_request, ep);
    ep->ops->destroy(ep);
    uct_replay_sched_unlock(&iface->sched);
}

int uct_replay_ep_is_connected(uct_ep_h tl_ep,
                               const uct_ep_is_connected_params_t *params)
{
    const uct_replay_ep_t *ep           = uct_replay_ep(tl_ep);
    const uct_replay_iface_addr_t *addr = (const void *)params->iface_addr;

    return (params->field_mask & UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR) &&
           (uct_replay_address_problem(&uct_replay_ep_iface(ep)->address, addr,
                                       SIZE_MAX) == NULL) &&
           (addr->process_id == ep->peer_process_id) &&
           (addr->iface_id == ep->peer_iface_id);
}

ucs_status_t
uct_replay_ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);
    ucs_status_t status;

    uct_replay_sched_lock(ep->sched);
    uct_replay_wakeup_end_burst(ep->wakeup);
    status = (uct_replay_ep_must_queue(ep) &&
              !(flags & UCT_FLUSH_FLAG_CANCEL)) ?
                     UCS_ERR_NO_RESOURCE :
                     ep->ops->flush(ep, flags, comp);
    uct_replay_sched_unlock(ep->sched);
    return status;
}

ucs_status_t uct_replay_ep_fence(uct_ep_h tl_ep, unsigned flags)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);

    uct_replay_sched_lock(ep->sched);
    ep->ops->fence(ep);
    ep->has_pending_fence |= uct_replay_ep_must_queue(ep);
    uct_replay_sched_issue(ep->sched);
    uct_replay_sched_unlock(ep->sched);
    return UCS_OK;
}

/* Progress reports a peer's death whether or not this is called. A peer that
 * closes normally is reported only if the endpoint is used or checked. */
ucs_status_t
uct_replay_ep_check(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);
    ucs_status_t status;

    uct_replay_sched_lock(ep->sched);
    status = ep->ops->check(ep);
    uct_replay_sched_unlock(ep->sched);
    return status;
}
