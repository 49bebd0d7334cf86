/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Pending requests, which wait for resources */

#include "config.h"

#include "ep.h"

_Static_assert(sizeof(ucs_list_link_t) <= UCT_PENDING_REQ_PRIV_LEN,
               "a pending request must hold a list element");

static ucs_list_link_t *uct_replay_pending_link(uct_pending_req_t *req)
{
    return (ucs_list_link_t *)req->priv;
}

static void uct_replay_pending_insert(uct_replay_ep_t *ep,
                                      ucs_list_link_t *after,
                                      uct_pending_req_t *req)
{
    if (ucs_list_is_empty(&ep->pending)) {
        ucs_list_add_tail(&uct_replay_ep_iface(ep)->waiting_eps,
                          &ep->waiting_link);
    }

    ucs_list_insert_after(after, uct_replay_pending_link(req));
}

static uct_pending_req_t *uct_replay_pending_pull(uct_replay_ep_t *ep)
{
    ucs_list_link_t *link = ep->pending.next;

    ucs_list_del(link);
    if (ucs_list_is_empty(&ep->pending)) {
        ucs_list_del(&ep->waiting_link);
    }

    return ucs_container_of(link, uct_pending_req_t, priv);
}

ucs_status_t uct_replay_ep_pending_add(uct_ep_h tl_ep, uct_pending_req_t *req,
                                       unsigned flags)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);
    ucs_status_t status = UCS_OK;

    /* UCS_ERR_BUSY makes the caller retry. On a closing endpoint, that retry
     * fails. */
    uct_replay_sched_lock(ep->sched);
    if (ep->is_closing ||
        (!uct_replay_ep_must_queue(ep) && ep->ops->has_resources(ep))) {
        status = UCS_ERR_BUSY;
    } else {
        uct_replay_pending_insert(ep, ep->pending.prev, req);
        ep->ops->on_pending(ep);
        uct_replay_wakeup_on_rma(ep->wakeup);
    }
    uct_replay_sched_unlock(ep->sched);

    return status;
}

void uct_replay_ep_pending_purge(uct_ep_h tl_ep,
                                 uct_pending_purge_callback_t cb, void *arg)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);
    uct_pending_req_t *req;

    ep->has_pending_fence = 0;
    while (!ucs_list_is_empty(&ep->pending)) {
        req = uct_replay_pending_pull(ep);
        if (cb != NULL) {
            cb(req, arg);
        }
    }
}

/* Returns zero if the request made no progress */
static int
uct_replay_ep_resume_one(uct_replay_iface_t *iface, uct_replay_ep_t *ep)
{
    uct_pending_req_t *req = uct_replay_pending_pull(ep);
    ucs_status_t status;

    iface->resumed_ep = ep;
    ep->is_resuming   = 1;
    status            = req->func(req);
    if (iface->resumed_ep == NULL) {
        return 1;
    }

    iface->resumed_ep = NULL;
    ep->is_resuming   = 0;
    if (status != UCS_OK) {
        uct_replay_pending_insert(ep, &ep->pending, req);
    } else if (ep->has_pending_fence) {
        ep->ops->fence(ep);
        ep->has_pending_fence = !ucs_list_is_empty(&ep->pending);
    }

    if (!ucs_list_is_empty(&ep->pending)) {
        ucs_list_del(&ep->waiting_link);
        ucs_list_add_tail(&iface->waiting_eps, &ep->waiting_link);
    }

    return !UCS_STATUS_IS_ERR(status);
}

unsigned uct_replay_iface_resume(uct_replay_iface_t *iface)
{
    unsigned count = 0;
    uct_replay_ep_t *ep;
    int has_resumed;

    if (iface->is_resuming) {
        return 0;
    }

    iface->is_resuming = 1;
    do {
        has_resumed = 0;
        ucs_list_for_each(ep, &iface->waiting_eps, waiting_link) {
            if (ep->ops->has_resources(ep)) {
                has_resumed = uct_replay_ep_resume_one(iface, ep);
                break;
            }
        }
        count += has_resumed;
    } while (has_resumed);
    iface->is_resuming = 0;

    return count;
}
