/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_REPLAY_EP_H_
#define UCT_REPLAY_EP_H_

#include "iface.h"

struct uct_replay_ep {
    uct_base_ep_t super;
    uct_replay_submitter_t submitter;
    /* The peer: one of this process, or else of another */
    uct_replay_mailbox_t *mailbox;
    uct_replay_client_t *client;
    uct_replay_iface_addr_t peer_address;
    /* The mailbox was found closed, and then the error handler was told */
    int has_lost_mailbox;
    int has_reported_loss;
    ucs_list_link_t link;
    ucs_list_link_t waiting_link;
    ucs_list_link_t pending;
    /* A fence came while requests were pending, so it stands behind them too */
    int has_pending_fence;
    int is_closing;
};

static inline uct_replay_ep_t *uct_replay_ep(uct_ep_h ep)
{
    return ucs_derived_of(ep, uct_replay_ep_t);
}

static inline uct_replay_iface_t *uct_replay_ep_iface(const uct_replay_ep_t *ep)
{
    return uct_replay_iface(ep->super.super.iface);
}

static inline uct_replay_sched_t *uct_replay_ep_sched(const uct_replay_ep_t *ep)
{
    return &uct_replay_ep_iface(ep)->sched;
}

/**
 * UCP polls no interface that it has armed, until the descriptor fires.
 */
static inline void uct_replay_ep_wake(const uct_replay_ep_t *ep)
{
    uct_replay_mailbox_wake(uct_replay_ep_iface(ep)->mailbox,
                            UCT_REPLAY_WAKE_ON_WORK);
}

/**
 * Put a fence behind the operations that have been accepted.
 */
static inline void uct_replay_ep_set_fence(uct_replay_ep_t *ep)
{
    ep->submitter.fence_sn = ep->submitter.last_sn;
    if (ep->client != NULL) {
        ep->client->wants_fence = 1;
    }
}

/**
 * Whether a new operation would overtake pending requests.
 */
static inline int uct_replay_ep_must_queue(const uct_replay_ep_t *ep)
{
    return !ucs_list_is_empty(&ep->pending) &&
           (uct_replay_ep_iface(ep)->resumed_ep != ep);
}

/**
 * Have the error handler told, once, that the peer in this process has closed.
 */
void uct_replay_ep_lose_mailbox(uct_replay_ep_t *ep);

/**
 * Look whether the peer in this process has closed.
 *
 * @return An error only once the error handler has heard of it. Until then, the
 *         peer is like one that reads nothing.
 */
static inline ucs_status_t uct_replay_ep_check_mailbox(uct_replay_ep_t *ep)
{
    if (ucs_likely(!ep->mailbox->is_closed)) {
        return UCS_OK;
    }

    uct_replay_ep_lose_mailbox(ep);
    return ep->has_reported_loss ? UCS_ERR_CONNECTION_RESET : UCS_OK;
}

/**
 * @return UCS_OK, or the error with which every new operation within the
 *         process fails.
 */
static inline ucs_status_t uct_replay_ep_status(uct_replay_ep_t *ep)
{
    if (ucs_unlikely(ep->is_closing)) {
        return UCS_ERR_CANCELED;
    }

    if (ucs_unlikely(uct_replay_ep_check_mailbox(ep) != UCS_OK)) {
        return UCS_ERR_CONNECTION_RESET;
    }

    return uct_replay_submitter_fence_status(
            &ep->submitter,
            uct_replay_sched_fence(&uct_replay_ep_iface(ep)->sched,
                                   &ep->submitter));
}

static inline int uct_replay_ep_is_fenced(const uct_replay_ep_t *ep)
{
    uct_replay_sched_t *sched = &uct_replay_ep_iface(ep)->sched;

    return !uct_replay_sched_is_done(sched,
                                     uct_replay_sched_fence(sched,
                                                            &ep->submitter));
}

/* ep.c */

ucs_status_t
uct_replay_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p);

void uct_replay_ep_destroy(uct_ep_h ep);

int uct_replay_ep_is_connected(uct_ep_h ep,
                               const uct_ep_is_connected_params_t *params);

ucs_status_t
uct_replay_ep_flush(uct_ep_h ep, unsigned flags, uct_completion_t *comp);

ucs_status_t uct_replay_ep_fence(uct_ep_h ep, unsigned flags);

/**
 * @return UCS_OK, or the peer's failure, which the error handler is then due.
 */
ucs_status_t uct_replay_ep_check_peer(uct_replay_ep_t *ep);

ucs_status_t
uct_replay_ep_check(uct_ep_h ep, unsigned flags, uct_completion_t *comp);

/* pending.c */

/**
 * Whether no operation on the endpoint would get UCS_ERR_NO_RESOURCE, pending
 * requests aside.
 */
int uct_replay_ep_has_resources(uct_replay_ep_t *ep);

ucs_status_t
uct_replay_ep_pending_add(uct_ep_h ep, uct_pending_req_t *req, unsigned flags);

void uct_replay_ep_pending_purge(uct_ep_h ep, uct_pending_purge_callback_t cb,
                                 void *arg);

/**
 * Resume pending requests, the endpoints taking turns, while resources last.
 *
 * @return How many got on.
 */
unsigned uct_replay_iface_resume(uct_replay_iface_t *iface);

/* am.c */

ucs_status_t uct_replay_ep_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                                    const void *payload, unsigned length);

ucs_status_t uct_replay_ep_am_short_iov(uct_ep_h ep, uint8_t id,
                                        const uct_iov_t *iov, size_t iovcnt);

ssize_t uct_replay_ep_am_bcopy(uct_ep_h ep, uint8_t id,
                               uct_pack_callback_t pack, void *arg,
                               unsigned flags);

ucs_status_t uct_replay_am_check_alignment(const uct_iface_params_t *params);

/**
 * Deliver up to @a budget active messages, and return their number.
 */
unsigned uct_replay_iface_receive(uct_replay_iface_t *iface, unsigned budget);

/* rma.c */

ucs_status_t uct_replay_ep_put_short(uct_ep_h ep, const void *buffer,
                                     unsigned length, uint64_t remote_addr,
                                     uct_rkey_t rkey);

ucs_status_t uct_replay_ep_get_short(uct_ep_h ep, void *buffer, unsigned length,
                                     uint64_t remote_addr, uct_rkey_t rkey);

ssize_t uct_replay_ep_put_bcopy(uct_ep_h ep, uct_pack_callback_t pack,
                                void *arg, uint64_t remote_addr,
                                uct_rkey_t rkey);

ucs_status_t uct_replay_ep_get_bcopy(uct_ep_h ep, uct_unpack_callback_t unpack,
                                     void *arg, size_t length,
                                     uint64_t remote_addr, uct_rkey_t rkey,
                                     uct_completion_t *comp);

ucs_status_t uct_replay_ep_put_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                     size_t iovcnt, uint64_t remote_addr,
                                     uct_rkey_t rkey, uct_completion_t *comp);

ucs_status_t uct_replay_ep_get_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                     size_t iovcnt, uint64_t remote_addr,
                                     uct_rkey_t rkey, uct_completion_t *comp);

ucs_status_t
uct_replay_ep_put_sgl_zcopy(uct_ep_h ep, void *const *buffers,
                            const size_t *lengths, uct_mem_h const *memhs,
                            const uint64_t *remote_addrs,
                            uct_rkey_t const *rkeys, const size_t *counts,
                            const size_t *strides, size_t count,
                            uct_completion_t *comp);

#endif
