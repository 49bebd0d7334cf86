/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The base class of endpoints. An endpoint's peer is in this process (self/) or
 * in another (peer/), and each of those folders has a subclass with its own
 * table of operations.
 */

#ifndef UCT_REPLAY_BASE_EP_H_
#define UCT_REPLAY_BASE_EP_H_

#include "amo.h"
#include "rma.h"
#include "wakeup.h"

#include "uct/replay/mem/resolve.h"
#include "uct/replay/sched/sched.h"

typedef struct uct_replay_ep uct_replay_ep_t;

/*
 * The caller has checked UCT's arguments, and holds the scheduler lock. Unless
 * a comment says otherwise, an operation behaves as UCT's of the same name.
 */
typedef struct {
    /* End the endpoint's operations, complete them, and free it */
    void (*destroy)(uct_replay_ep_t *ep);

    ucs_status_t (*rma_short)(uct_replay_ep_t *ep, uct_replay_verb_t verb,
                              const uct_replay_iov_t *iov);
    ucs_status_t (*rma_zcopy)(uct_replay_ep_t *ep,
                              const uct_replay_zcopy_t *zcopy);
    ucs_status_t (*rma_sgl)(uct_replay_ep_t *ep, const uct_replay_sgl_t *sgl,
                            uct_completion_t *comp);
    /* The iov has no local address, and no length yet */
    ssize_t (*put_bcopy)(uct_replay_ep_t *ep, uct_replay_iov_t iov,
                         uct_pack_callback_t pack, void *arg);
    /* The iov has no local address */
    ucs_status_t (*get_bcopy)(uct_replay_ep_t *ep, uct_replay_iov_t iov,
                              uct_unpack_callback_t unpack, void *arg,
                              uct_completion_t *comp);
    ucs_status_t (*amo)(uct_replay_ep_t *ep,
                        const uct_replay_amo_request_t *request);
    /* Sends short messages too. The caller has called uct_replay_ep_admit. */
    ssize_t (*am_bcopy)(uct_replay_ep_t *ep, uint8_t id,
                        uct_pack_callback_t pack, void *arg);

    ucs_status_t (*flush)(uct_replay_ep_t *ep, unsigned flags,
                          uct_completion_t *comp);
    /* Order later operations after the ones accepted so far */
    void (*fence)(uct_replay_ep_t *ep);
    /* Return the endpoint's failure, if it is known. If the peer has gone, have
     * progress call the error handler. */
    ucs_status_t (*check)(uct_replay_ep_t *ep);

    /* Whether no operation would return UCS_ERR_NO_RESOURCE, if there were no
     * pending requests ahead of it */
    int (*has_resources)(uct_replay_ep_t *ep);
    /* A pending request was added */
    void (*on_pending)(uct_replay_ep_t *ep);
    /* The interface is about to sleep while this endpoint has pending requests
     */
    void (*on_arm)(uct_replay_ep_t *ep);
    /* The error handler is about to be called for this endpoint */
    void (*on_error)(uct_replay_ep_t *ep);
} uct_replay_ep_ops_t;

/* For a notification that a subclass has no use for */
#define UCT_REPLAY_EP_IGNORE ((void (*)(uct_replay_ep_t *))ucs_empty_function)

/* What an endpoint uses of its interface, and which interface it connects to */
typedef struct {
    uct_base_iface_t *iface;
    uct_replay_sched_t *sched;
    uct_replay_mem_cache_t *mem_cache;
    uct_replay_wakeup_t *wakeup;
    uint64_t peer_process_id;
    uint64_t peer_iface_id;
} uct_replay_ep_params_t;

struct uct_replay_ep {
    uct_base_ep_t super;
    const uct_replay_ep_ops_t *ops;
    uct_replay_sched_t *sched;
    uct_replay_mem_cache_t *mem_cache;
    uct_replay_wakeup_t *wakeup;
    uct_replay_submitter_t submitter;
    ucs_list_link_t pending;
    int is_resuming; /* one of its pending requests is running */
    /* A fence was called while requests were pending, so it also applies to
     * each of them once that has run */
    int has_pending_fence;
    int is_closing;
    uint64_t peer_process_id;
    uint64_t peer_iface_id;
    ucs_list_link_t link;
    ucs_list_link_t waiting_link;
};

UCS_CLASS_DECLARE(uct_replay_ep_t, const uct_replay_ep_ops_t *,
                  const uct_replay_ep_params_t *)

static inline ucs_status_t uct_replay_unreachable(const char *problem)
{
    uct_replay_error("cannot connect: %s", problem);
    return UCS_ERR_UNREACHABLE;
}

/**
 * Call this after creating work for progress. Once UCP has armed an interface,
 * it does not poll it until its file descriptor fires.
 */
static inline void uct_replay_ep_wake(const uct_replay_ep_t *ep)
{
    uct_replay_wakeup_on_work(ep->wakeup);
}

/**
 * Whether a new operation would overtake pending requests.
 */
static inline int uct_replay_ep_must_queue(const uct_replay_ep_t *ep)
{
    return !ucs_list_is_empty(&ep->pending) && !ep->is_resuming;
}

/**
 * Check that the endpoint is not closing, and that a new operation would
 * overtake no pending request.
 */
static inline ucs_status_t uct_replay_ep_admit(const uct_replay_ep_t *ep)
{
    if (ucs_unlikely(ep->is_closing)) {
        return UCS_ERR_CANCELED;
    }

    return uct_replay_ep_must_queue(ep) ? UCS_ERR_NO_RESOURCE : UCS_OK;
}

/**
 * Carry out put_bcopy as a short put, which blocks.
 */
ssize_t uct_replay_ep_put_bcopy_blocking(uct_replay_ep_t *ep,
                                         uct_replay_iov_t iov,
                                         uct_pack_callback_t pack, void *arg);

/**
 * Carry out get_bcopy as a short get, which blocks.
 */
ucs_status_t
uct_replay_ep_get_bcopy_blocking(uct_replay_ep_t *ep, uct_replay_iov_t iov,
                                 uct_unpack_callback_t unpack, void *arg,
                                 uct_completion_t *comp);

#endif
