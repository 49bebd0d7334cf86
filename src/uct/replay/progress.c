/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Polling an interface, and sleeping on it */

#include "config.h"

#include "ep.h"

#include <sys/eventfd.h>

#define UCT_REPLAY_NUM_TURNS 3

/* How long after a peer's last activity we refuse to be armed, in ticks: about
 * 0.3 ms */
#define UCT_REPLAY_LINGER UCS_BIT(20)

/* The error handler may destroy any endpoint, so restart the search after each
 * call */
static void uct_replay_iface_announce_failures(uct_replay_iface_t *iface)
{
    uct_replay_ep_t *ep;
    ucs_status_t status;

    while (iface->sched.has_new_failures) {
        iface->sched.has_new_failures = 0;
        ucs_list_for_each(ep, &iface->eps, link) {
            status = ep->submitter.new_failure;
            if (status != UCS_OK) {
                ep->submitter.new_failure     = UCS_OK;
                iface->sched.has_new_failures = 1;
                ep->ops->on_error(ep);
                uct_iface_handle_ep_err(&iface->super.super, &ep->super.super,
                                        status);
                break;
            }
        }
    }
}

static unsigned
uct_replay_iface_complete(uct_replay_iface_t *iface, unsigned budget)
{
    uct_replay_sched_t *sched = &iface->sched;

    if (ucs_unlikely(sched->has_new_failures)) {
        uct_replay_iface_announce_failures(iface);
    }

    return uct_replay_sched_complete(sched, budget);
}

static unsigned
uct_replay_iface_poll_peers(uct_replay_iface_t *iface, unsigned budget)
{
    const unsigned count = uct_replay_poller_poll(&iface->poller, budget);

    if (ucs_unlikely(iface->sched.has_new_failures)) {
        uct_replay_iface_announce_failures(iface);
    }

    return count;
}

static UCS_F_ALWAYS_INLINE unsigned
uct_replay_iface_take_turn(uct_replay_iface_t *iface, unsigned turn,
                           unsigned budget)
{
    switch (turn % UCT_REPLAY_NUM_TURNS) {
    case 0:
        return uct_replay_iface_complete(iface, budget);
    case 1:
        return uct_replay_mailbox_deliver(iface->mailbox, iface->super.am,
                                          budget);
    default:
        return uct_replay_iface_poll_peers(iface, budget);
    }
}

/* Share the budget between completions, messages and other processes. Whichever
 * uses up the budget goes last in the next call, so that none is starved. */
static unsigned
uct_replay_iface_share_budget(uct_replay_iface_t *iface, unsigned budget)
{
    const unsigned first = iface->first_turn;
    unsigned count       = 0;
    unsigned turn, taken;

    for (turn = first; turn < (first + UCT_REPLAY_NUM_TURNS); ++turn) {
        taken  = uct_replay_iface_take_turn(iface, turn, budget - count);
        count += taken;
        if (ucs_unlikely(count == budget) && (taken > 0)) {
            iface->first_turn = (turn + 1) % UCT_REPLAY_NUM_TURNS;
        }
    }

    return count;
}

unsigned uct_replay_iface_progress(uct_iface_h tl_iface)
{
    uct_replay_iface_t *iface = uct_replay_iface(tl_iface);
    uct_replay_sched_t *sched = &iface->sched;
    const unsigned budget     = sched->settings.max_poll;
    unsigned count;

    uct_replay_sched_lock(&iface->sched);
    if (((sched->num_ops | sched->num_flushes) == 0) &&
        (uct_replay_mailbox_peek(iface->mailbox) == NULL)) {
        count = uct_replay_iface_poll_peers(iface, budget);
    } else {
        uct_replay_sched_poll(sched);
        count = uct_replay_iface_share_budget(iface, budget);
    }

    if (!ucs_list_is_empty(&iface->waiting_eps)) {
        /* Count resumed requests as progress, so that the caller does not sleep
         * after one has ended */
        count += uct_replay_iface_resume(iface);
        uct_replay_sched_issue(sched);
    }

    if (ucs_unlikely(!ucs_list_is_empty(&iface->waiting_flushes))) {
        count += uct_replay_iface_resume_flushes(iface);
    }
    uct_replay_sched_unlock(&iface->sched);

    return (count == 0) ? (unsigned)iface->poller.has_work :
                          ucs_min(count, budget);
}

static int uct_replay_iface_can_resume(uct_replay_iface_t *iface)
{
    uct_replay_ep_t *ep;

    ucs_list_for_each(ep, &iface->waiting_eps, waiting_link) {
        ep->ops->on_arm(ep);
        if (ep->ops->has_resources(ep)) {
            return 1;
        }
    }

    return uct_replay_iface_can_resume_flush(iface);
}

/*
 * Staged copies and fences advance only in progress. So the interface's own
 * work always wakes it, whichever events were asked for.
 */
static ucs_status_t
uct_replay_iface_arm(uct_replay_iface_t *iface, unsigned events)
{
    uct_replay_mailbox_t *mailbox = iface->mailbox;
    const int wants_messages = events & (UCT_EVENT_RECV | UCT_EVENT_RECV_SIG);
    eventfd_t signals;

    /* Clear old signals. The checks below find whatever caused them. */
    eventfd_read(mailbox->wakeup.fd, &signals);
    mailbox->wakeup.reasons =
            UCT_REPLAY_WAKE_WAS_ARMED | UCT_REPLAY_WAKE_ON_WORK |
            UCT_REPLAY_WAKE_ON_RMA |
            (wants_messages ? UCT_REPLAY_WAKE_ON_MESSAGE : 0) |
            (ucs_list_is_empty(&iface->waiting_eps) ? 0 :
                                                      UCT_REPLAY_WAKE_ON_ROOM);

    iface->poller.ignores_completions = !(events & UCT_EVENT_SEND_COMP);

    uct_replay_sched_poll(&iface->sched);
    if ((uct_replay_poller_arm(&iface->poller) != UCS_OK) ||
        uct_replay_sched_can_complete(&iface->sched) ||
        (wants_messages && (uct_replay_mailbox_peek(mailbox) != NULL)) ||
        uct_replay_iface_can_resume(iface)) {
        return UCS_ERR_BUSY;
    }

    return uct_replay_sched_notify(&iface->sched, mailbox->wakeup.fd);
}

ucs_status_t uct_replay_iface_event_arm(uct_iface_h tl_iface, unsigned events)
{
    uct_replay_iface_t *iface = uct_replay_iface(tl_iface);
    ucs_status_t status;

    /* Until a first message arrives, UCP polls an interface only while arming
     * it fails. Fail for a while after a peer's traffic, or a stream of puts
     * would wait for UCP's event thread at every pause. */
    if (iface->is_opened_by_ucp && !iface->is_polled &&
        ((uct_replay_ticks() - iface->poller.progressed_at) <
         UCT_REPLAY_LINGER)) {
        return UCS_ERR_BUSY;
    }

    uct_replay_sched_lock(&iface->sched);
    status = uct_replay_iface_nap(iface) ? UCS_ERR_BUSY :
                                           uct_replay_iface_arm(iface, events);
    uct_replay_sched_unlock(&iface->sched);
    return status;
}
