/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Completions and flushes. A callback may start operations, destroy its
 * endpoint or call progress. So all state is consistent before each callback,
 * and is read again after it.
 */

#include "config.h"

#include "queue.h"

static const ucs_mpool_ops_t uct_replay_flush_pool_ops = {
    .chunk_alloc   = ucs_mpool_chunk_malloc,
    .chunk_release = ucs_mpool_chunk_free};

ucs_status_t uct_replay_flush_pool_init(uct_replay_sched_t *sched)
{
    ucs_mpool_params_t params;

    ucs_mpool_params_reset(&params);
    params.elem_size = sizeof(uct_replay_flush_t);
    params.ops       = &uct_replay_flush_pool_ops;
    params.name      = "replay_copy flushes";
    return ucs_mpool_init(&params, &sched->flush_pool);
}

/* Returns an unreported error of the flushed submitters, and clears the errors
 * of operations up to sn */
static ucs_status_t
uct_replay_flush_errors(uct_replay_sched_t *sched,
                        const uct_replay_submitter_t *flushed, uint64_t sn)
{
    ucs_status_t status = UCS_OK;
    uct_replay_submitter_t *submitter, *next;

    ucs_list_for_each_safe(submitter, next, &sched->failed_submitters,
                           error_link) {
        if (!uct_replay_flush_covers(flushed, submitter)) {
            continue;
        }

        status = submitter->error;
        if (submitter->last_error_sn <= sn) {
            submitter->error = UCS_OK;
            ucs_list_del(&submitter->error_link);
        }
    }

    return status;
}

ucs_status_t uct_replay_sched_flush(uct_replay_sched_t *sched,
                                    uct_replay_submitter_t *submitter,
                                    uct_completion_t *comp)
{
    uct_replay_flush_t *flush;

    if (((submitter != NULL) ? submitter->num_ops : sched->num_flushable_ops) ==
        0) {
        return uct_replay_flush_errors(sched, submitter, UINT64_MAX);
    }

    uct_replay_sched_issue(sched);
    if (comp == NULL) {
        return UCS_INPROGRESS;
    }

    if (sched->num_flushes == UCT_REPLAY_MAX_FLUSHES) {
        return UCS_ERR_NO_RESOURCE;
    }

    flush = ucs_mpool_get(&sched->flush_pool);
    if (flush == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    flush->comp      = comp;
    flush->submitter = submitter;
    flush->sn = (submitter != NULL) ? submitter->last_sn : sched->last_sn;
    ucs_list_add_tail(&sched->flushes, &flush->link);
    ++sched->num_flushes;
    uct_completion_update_status(comp,
                                 uct_replay_flush_errors(sched, submitter, 0));
    return UCS_INPROGRESS;
}

static void
uct_replay_flush_complete(uct_replay_sched_t *sched, uct_replay_flush_t *flush)
{
    uct_completion_t *comp = flush->comp;

    uct_replay_flush_errors(sched, flush->submitter, flush->sn);
    ucs_list_del(&flush->link);
    ucs_mpool_put(flush);
    --sched->num_flushes;
    uct_replay_invoke_completion(comp);
}

/* The oldest flush, if every operation that it waits for is complete */
static uct_replay_flush_t *uct_replay_flush_ready(uct_replay_sched_t *sched)
{
    uct_replay_flush_t *flush;
    uct_replay_queue_t *queue;

    if (ucs_list_is_empty(&sched->flushes)) {
        return NULL;
    }

    flush = ucs_list_head(&sched->flushes, uct_replay_flush_t, link);
    ucs_list_for_each(queue, &sched->complete_turns, complete_link) {
        if ((queue->head != queue->tail) &&
            (uct_replay_queue_entry(queue, queue->head)->sn <= flush->sn)) {
            return NULL;
        }
    }

    return flush;
}

static int uct_replay_queue_can_complete(uct_replay_queue_t *queue)
{
    return queue->head != uct_replay_queue_done_end(queue);
}

static void
uct_replay_entry_complete(uct_replay_sched_t *sched, uct_replay_entry_t *entry)
{
    if (entry->submitter != NULL) {
        --entry->submitter->num_ops;
        sched->num_flushable_ops -= !entry->submitter->is_internal;
        entry->submitter          = NULL;
        uct_replay_invoke_completion(entry->comp);
    }
}

static unsigned
uct_replay_queue_complete(uct_replay_queue_t *queue, unsigned budget)
{
    unsigned count;

    for (count = 0; (count < budget) && uct_replay_queue_can_complete(queue);
         ++count) {
        uct_replay_entry_complete(queue->sched, uct_replay_queue_pull(queue));
    }

    return count;
}

/*
 * Returns the next queue, in round-robin order, that has something to complete
 */
static uct_replay_queue_t *
uct_replay_sched_next_turn(uct_replay_sched_t *sched, unsigned *num_ready_p)
{
    uct_replay_queue_t *first = NULL;
    uct_replay_queue_t *queue;

    *num_ready_p = 0;
    ucs_list_for_each(queue, &sched->complete_turns, complete_link) {
        if (uct_replay_queue_can_complete(queue) && ((*num_ready_p)++ == 0)) {
            first = queue;
        }
    }

    return first;
}

unsigned uct_replay_sched_complete(uct_replay_sched_t *sched, unsigned budget)
{
    unsigned count = 0;
    unsigned share = 0;
    uct_replay_flush_t *flush;
    uct_replay_queue_t *queue;
    unsigned num_ready;

    ++sched->complete_depth;
    while (count < budget) {
        flush = uct_replay_flush_ready(sched);
        if (flush != NULL) {
            uct_replay_flush_complete(sched, flush);
            ++count;
            continue;
        }

        queue = uct_replay_sched_next_turn(sched, &num_ready);
        if (queue == NULL) {
            break;
        }

        if (share == 0) {
            share = ucs_max(budget / num_ready, 1u);
        }

        uct_replay_queue_end_turn(&sched->complete_turns,
                                  &queue->complete_link);
        count += uct_replay_queue_complete(queue,
                                           ucs_min(share, budget - count));
    }
    --sched->complete_depth;

    return count;
}

int uct_replay_sched_can_complete(uct_replay_sched_t *sched)
{
    unsigned num_ready;

    return sched->has_new_failures ||
           (uct_replay_sched_next_turn(sched, &num_ready) != NULL) ||
           (uct_replay_flush_ready(sched) != NULL);
}

static void uct_replay_queue_detach(uct_replay_queue_t *queue,
                                    const uct_replay_submitter_t *submitter)
{
    uct_replay_entry_t *entry;
    uint64_t index;

    for (index = queue->head; index < queue->tail;
         index = ucs_max(index + 1, queue->head)) {
        entry = uct_replay_queue_entry(queue, index);
        if (entry->submitter == submitter) {
            /* UCP has freed the endpoints that this callback would send on */
            if (entry->is_ucp_staging) {
                entry->comp = NULL;
            }

            uct_replay_entry_complete(queue->sched, entry);
        }
    }
}

static uct_replay_flush_t *
uct_replay_flush_find(uct_replay_sched_t *sched,
                      const uct_replay_submitter_t *submitter)
{
    uct_replay_flush_t *flush;

    ucs_list_for_each(flush, &sched->flushes, link) {
        if (flush->submitter == submitter) {
            return flush;
        }
    }

    return NULL;
}

void uct_replay_sched_detach(uct_replay_sched_t *sched,
                             uct_replay_submitter_t *submitter)
{
    uct_replay_flush_t *flush;
    uct_replay_queue_t *queue;

    uct_replay_sched_wait(sched, submitter->last_sn);

    ++sched->complete_depth;
    /* A callback can reorder the queues and so make a pass skip one. Repeat
     * until nothing is left. */
    while (submitter->num_ops > 0) {
        ucs_list_for_each(queue, &sched->complete_turns, complete_link) {
            uct_replay_queue_detach(queue, submitter);
        }
    }

    while ((flush = uct_replay_flush_find(sched, submitter)) != NULL) {
        uct_replay_flush_complete(sched, flush);
    }
    --sched->complete_depth;

    uct_replay_flush_errors(sched, submitter, UINT64_MAX);
}
