/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Flushing an interface. UCT has no pending queue for this call, so it may not
 * return UCS_ERR_NO_RESOURCE. A flush that cannot start yet waits here.
 */

#include "config.h"

#include "ep.h"

typedef struct {
    ucs_list_link_t link;
    uct_completion_t *comp;
} uct_replay_waiting_flush_t;

static int uct_replay_iface_can_flush(uct_replay_iface_t *iface)
{
    return ucs_list_is_empty(&iface->waiting_eps) &&
           (iface->sched.num_flushes < UCT_REPLAY_MAX_FLUSHES) &&
           uct_replay_client_can_flush_all(&iface->poller);
}

static ucs_status_t
uct_replay_iface_defer_flush(uct_replay_iface_t *iface, uct_completion_t *comp)
{
    uct_replay_waiting_flush_t *flush;

    uct_replay_sched_issue(&iface->sched);
    if (comp == NULL) {
        return UCS_INPROGRESS;
    }

    flush = uct_replay_calloc(sizeof(*flush), "a flush");
    if (flush == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    flush->comp = comp;
    ucs_list_add_tail(&iface->waiting_flushes, &flush->link);
    return UCS_INPROGRESS;
}

ucs_status_t uct_replay_iface_flush(uct_iface_h tl_iface, unsigned flags,
                                    uct_completion_t *comp)
{
    uct_replay_iface_t *iface = uct_replay_iface(tl_iface);
    ucs_status_t status;

    uct_replay_sched_lock(&iface->sched);
    uct_replay_wakeup_end_burst(&iface->mailbox->wakeup);

    status = uct_replay_iface_can_flush(iface) ?
                     uct_replay_client_flush_all(&iface->poller, comp) :
                     uct_replay_iface_defer_flush(iface, comp);
    uct_replay_sched_unlock(&iface->sched);
    return status;
}

int uct_replay_iface_can_resume_flush(uct_replay_iface_t *iface)
{
    return !ucs_list_is_empty(&iface->waiting_flushes) &&
           uct_replay_iface_can_flush(iface);
}

unsigned uct_replay_iface_resume_flushes(uct_replay_iface_t *iface)
{
    uct_replay_waiting_flush_t *flush;
    uct_completion_t *comp;
    ucs_status_t status;
    unsigned count;

    for (count = 0; uct_replay_iface_can_resume_flush(iface); ++count) {
        flush = ucs_list_extract_head(&iface->waiting_flushes,
                                      uct_replay_waiting_flush_t, link);
        comp  = flush->comp;
        free(flush);

        status = uct_replay_client_flush_all(&iface->poller, comp);
        if (status != UCS_INPROGRESS) {
            uct_completion_update_status(comp, status);
            uct_replay_invoke_completion(comp);
        }
    }

    return count;
}
