/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Requests that wait for resources */

#include "config.h"

#include "ep.h"

_Static_assert(sizeof(ucs_list_link_t) <= UCT_PENDING_REQ_PRIV_LEN,
               "a pending request must hold a link");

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

int uct_replay_ep_has_resources(uct_replay_ep_t *ep)
{
    const uct_replay_sched_t *sched = &uct_replay_ep_iface(ep)->sched;

    if (ep->client != NULL) {
        return uct_replay_client_has_resources(ep->client);
    }

    return ((uct_replay_ep_check_mailbox(ep) != UCS_OK) ||
            uct_replay_mailbox_has_room(ep->mailbox)) &&
           uct_replay_sched_has_room(sched, UCT_REPLAY_MAX_OP_SEGMENTS) &&
           (sched->num_flushes < UCT_REPLAY_MAX_FLUSHES) &&
           !uct_replay_ep_is_fenced(ep);
}

ucs_status_t uct_replay_ep_pending_add(uct_ep_h tl_ep, uct_pending_req_t *req,
                                       unsigned flags)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);
    int must_retry;

    /* On a closing endpoint, the retry fails for good */
    uct_replay_sched_lock(uct_replay_ep_sched(ep));
    must_retry = ep->is_closing || (!uct_replay_ep_must_queue(ep) &&
                                    uct_replay_ep_has_resources(ep));
    uct_replay_sched_unlock(uct_replay_ep_sched(ep));
    if (must_retry) {
        return UCS_ERR_BUSY;
    }

    uct_replay_pending_insert(ep, ep->pending.prev, req);
    if (ep->client != NULL) {
        uct_replay_client_await(ep->client);
    }

    uct_replay_ep_wake(ep);
    return UCS_OK;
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

/* Returns zero if the request did not get on */
static int
uct_replay_ep_resume_one(uct_replay_iface_t *iface, uct_replay_ep_t *ep)
{
    uct_pending_req_t *req = uct_replay_pending_pull(ep);
    ucs_status_t status;

    iface->resumed_ep = ep;
    status            = req->func(req);
    if (iface->resumed_ep == NULL) {
        return 1;
    }

    iface->resumed_ep = NULL;
    if (status != UCS_OK) {
        uct_replay_pending_insert(ep, &ep->pending, req);
    } else if (ep->has_pending_fence) {
        uct_replay_ep_set_fence(ep);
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
            if (uct_replay_ep_has_resources(ep)) {
                has_resumed = uct_replay_ep_resume_one(iface, ep);
                break;
            }
        }
        count += has_resumed;
    } while (has_resumed);
    iface->is_resuming = 0;

    return count;
}
