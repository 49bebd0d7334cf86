/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * An endpoint to an interface in the same process. Its puts and gets go
 * straight to its own worker's scheduler, and its messages to the peer's
 * mailbox.
 */

#ifndef UCT_REPLAY_SELF_EP_H_
#define UCT_REPLAY_SELF_EP_H_

#include "mailbox.h"

#include "uct/replay/base/ep.h"

typedef struct {
    uct_replay_ep_t super;
    uct_replay_mailbox_t *mailbox; /* the peer's */
    /* UCP opened the interface, so a copy with no key is one of UCP's staging
     * copies */
    int is_opened_by_ucp;
    int has_lost_peer;     /* the mailbox was found closed */
    int has_reported_loss; /* and the error handler has been called for that */
} uct_replay_self_ep_t;

static inline uct_replay_self_ep_t *uct_replay_self_ep(uct_replay_ep_t *ep)
{
    return ucs_derived_of(ep, uct_replay_self_ep_t);
}

/**
 * Check whether the peer has closed, and if so have progress call the error
 * handler.
 *
 * @return An error only after the handler has been called. Until then, a closed
 *         peer looks like one that reads no messages.
 */
static inline ucs_status_t
uct_replay_self_ep_check_peer(uct_replay_self_ep_t *ep)
{
    if (ucs_likely(!ep->mailbox->is_closed)) {
        return UCS_OK;
    }

    if (!ep->has_lost_peer) {
        ep->has_lost_peer = 1;
        uct_replay_submitter_announce(ep->super.sched, &ep->super.submitter,
                                      UCS_ERR_CONNECTION_RESET);
        uct_replay_ep_wake(&ep->super);
    }

    return ep->has_reported_loss ? UCS_ERR_CONNECTION_RESET : UCS_OK;
}

/**
 * @return The last operation that a new one must wait for.
 */
static inline uint64_t uct_replay_self_ep_fence_sn(const uct_replay_ep_t *ep)
{
    return uct_replay_sched_fence(ep->sched, &ep->submitter);
}

/**
 * @return UCS_OK, or the error with which every new operation fails.
 */
static inline ucs_status_t uct_replay_self_ep_status(uct_replay_ep_t *ep)
{
    if (ucs_unlikely(ep->is_closing)) {
        return UCS_ERR_CANCELED;
    }

    if (ucs_unlikely(uct_replay_self_ep_check_peer(uct_replay_self_ep(ep)) !=
                     UCS_OK)) {
        return UCS_ERR_CONNECTION_RESET;
    }

    return uct_replay_submitter_fence_status(&ep->submitter,
                                             uct_replay_self_ep_fence_sn(ep));
}

ucs_status_t uct_replay_self_ep_create(const uct_replay_ep_params_t *params,
                                       int is_opened_by_ucp,
                                       uct_replay_ep_t **ep_p);

#endif
