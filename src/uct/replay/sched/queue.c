/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Finding out which operations are done, and recording which have failed */

#include "config.h"

#include "queue.h"

int uct_replay_sched_is_done(uct_replay_sched_t *sched, uint64_t sn)
{
    uct_replay_queue_t *queue;
    uint64_t index;

    if (sn <= sched->done_sn) {
        return 1;
    }

    sched->done_sn = sched->last_sn;
    ucs_list_for_each(queue, &sched->issue_turns, issue_link) {
        index = uct_replay_queue_done_end(queue);
        if (index != queue->tail) {
            sched->done_sn = ucs_min(sched->done_sn,
                                     uct_replay_queue_entry(queue, index)->sn -
                                             1);
        }
    }

    return sn <= sched->done_sn;
}

void uct_replay_submitter_fail(uct_replay_sched_t *sched,
                               uct_replay_submitter_t *submitter, uint64_t sn,
                               ucs_status_t status)
{
    uct_replay_flush_t *flush;

    if (submitter->error == UCS_OK) {
        submitter->error          = status;
        submitter->first_error_sn = sn;
        submitter->last_error_sn  = sn;
        ucs_list_add_tail(&sched->failed_submitters, &submitter->error_link);
        uct_replay_submitter_announce(sched, submitter, status);
    }

    submitter->first_error_sn = ucs_min(submitter->first_error_sn, sn);
    submitter->last_error_sn  = ucs_max(submitter->last_error_sn, sn);

    ucs_list_for_each(flush, &sched->flushes, link) {
        if ((flush->sn >= sn) &&
            uct_replay_flush_covers(flush->submitter, submitter)) {
            uct_completion_update_status(flush->comp, status);
        }
    }
}

void uct_replay_ucp_staging_check(ucs_status_t status)
{
    if (UCS_STATUS_IS_ERR(status)) {
        ucs_log_fatal_error(
                "replay_copy: aborting: a staging copy of UCP failed (%s), and "
                "UCP would deliver its message regardless",
                ucs_status_string(status));
        abort();
    }
}

void uct_replay_queue_fail(uct_replay_queue_t *queue, uint64_t first,
                           uint64_t end, ucs_status_t status)
{
    const uct_replay_entry_t *entry;

    for (; first < end; ++first) {
        entry = uct_replay_queue_entry(queue, first);
        if (entry->is_ucp_staging) {
            uct_replay_ucp_staging_check(status);
        }

        if (entry->comp != NULL) {
            uct_completion_update_status(entry->comp, status);
        }

        if (!entry->submitter->is_internal) {
            uct_replay_submitter_fail(queue->sched, entry->submitter, entry->sn,
                                      status);
        } else if (entry->submitter->error == UCS_OK) {
            entry->submitter->error = status;
        }
    }
}
