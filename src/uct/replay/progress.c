/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Polling an interface, and sleeping on it */

#include "config.h"

#include "ep.h"

#include <sys/eventfd.h>

/* The handler may destroy any endpoint, so each call starts the search anew */
static void uct_replay_iface_announce_failures(uct_replay_iface_t *iface)
{
    uct_replay_ep_t *ep;
    ucs_status_t status;

    while (iface->mover.has_new_failures) {
        iface->mover.has_new_failures = 0;
        ucs_list_for_each(ep, &iface->eps, link) {
            status = ep->origin.new_failure;
            if (status != UCS_OK) {
                ep->origin.new_failure        = UCS_OK;
                iface->mover.has_new_failures = 1;
                uct_iface_handle_ep_err(&iface->super.super, &ep->super.super,
                                        status);
                break;
            }
        }
    }
}

unsigned uct_replay_iface_progress(uct_iface_h tl_iface)
{
    uct_replay_iface_t *iface = uct_replay_iface(tl_iface);
    uct_replay_mover_t *mover = &iface->mover;
    const unsigned budget     = mover->settings.max_poll;
    unsigned count            = 0;

    if ((mover->num_ops > 0) || (mover->num_flushes > 0)) {
        uct_replay_mover_pump(mover);
        if (ucs_unlikely(mover->has_new_failures)) {
            uct_replay_iface_announce_failures(iface);
        }

        /* Messages and completions take turns at being first to the budget */
        iface->receives_first = !iface->receives_first;
        if (iface->receives_first) {
            count = uct_replay_iface_receive(iface, budget);
        }

        count += uct_replay_mover_retire(mover, budget - count);
    }

    count += uct_replay_iface_receive(iface, budget - count);

    if (!ucs_list_is_empty(&iface->waiting_eps)) {
        /* A request may have ended, so the caller must not go to sleep */
        count += uct_replay_iface_resume(iface);
        uct_replay_mover_issue(mover);
    }

    return ucs_min(count, budget);
}

static int uct_replay_iface_can_resume(uct_replay_iface_t *iface)
{
    uct_replay_ep_t *ep;

    ucs_list_for_each(ep, &iface->waiting_eps, waiting_link) {
        ep->peer->has_waiters = 1;
        if (uct_replay_ep_has_resources(ep)) {
            return 1;
        }
    }

    return 0;
}

/*
 * Staged copies and fences need progress to go on, so the descriptor fires for
 * the interface's own work whichever events were asked for.
 */
ucs_status_t uct_replay_iface_event_arm(uct_iface_h tl_iface, unsigned events)
{
    uct_replay_iface_t *iface     = uct_replay_iface(tl_iface);
    uct_replay_mailbox_t *mailbox = iface->mailbox;
    const int wants_messages = events & (UCT_EVENT_RECV | UCT_EVENT_RECV_SIG);
    eventfd_t signals;

    /* Whatever caused a signal so far is found by the checks below */
    eventfd_read(mailbox->fd, &signals);
    mailbox->wake_reasons = UCT_REPLAY_WAKE_ON_WORK |
                            (wants_messages ? UCT_REPLAY_WAKE_ON_MESSAGE : 0) |
                            (ucs_list_is_empty(&iface->waiting_eps) ?
                                     0 :
                                     UCT_REPLAY_WAKE_ON_ROOM);

    uct_replay_mover_pump(&iface->mover);
    if (uct_replay_mover_can_retire(&iface->mover) ||
        (wants_messages && (uct_replay_mailbox_peek(mailbox) != NULL)) ||
        uct_replay_iface_can_resume(iface)) {
        return UCS_ERR_BUSY;
    }

    return uct_replay_mover_notify(&iface->mover, mailbox->fd);
}
