/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Completions, flushes and failures. A callback may start operations, destroy
 * its endpoint or call progress, so all state is settled before each one and
 * read again after it.
 */

#include "config.h"

#include "queue.h"

typedef struct {
    ucs_list_link_t link;
    uct_completion_t *comp;
    uct_replay_origin_t *origin; /* NULL for all */
    uint64_t sn;
} uct_replay_flush_t;

static const ucs_mpool_ops_t uct_replay_flush_pool_ops = {
    .chunk_alloc   = ucs_mpool_chunk_malloc,
    .chunk_release = ucs_mpool_chunk_free};

ucs_status_t uct_replay_flush_pool_init(uct_replay_mover_t *mover)
{
    ucs_mpool_params_t params;

    ucs_mpool_params_reset(&params);
    params.elem_size = sizeof(uct_replay_flush_t);
    params.ops       = &uct_replay_flush_pool_ops;
    params.name      = "replay_copy flushes";
    return ucs_mpool_init(&params, &mover->flush_pool);
}

static int uct_replay_flush_covers(const uct_replay_origin_t *flushed,
                                   const uct_replay_origin_t *origin)
{
    return (flushed == NULL) || (flushed == origin);
}

void uct_replay_origin_fail(uct_replay_mover_t *mover,
                            uct_replay_origin_t *origin, uint64_t sn,
                            ucs_status_t status)
{
    uct_replay_flush_t *flush;

    if (origin->error == UCS_OK) {
        origin->error          = status;
        origin->first_error_sn = sn;
        origin->last_error_sn  = sn;
        ucs_list_add_tail(&mover->failed_origins, &origin->error_link);
        uct_replay_origin_announce(mover, origin, status);
    }

    origin->first_error_sn = ucs_min(origin->first_error_sn, sn);
    origin->last_error_sn  = ucs_max(origin->last_error_sn, sn);

    ucs_list_for_each(flush, &mover->flushes, link) {
        if ((flush->sn >= sn) &&
            uct_replay_flush_covers(flush->origin, origin)) {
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

        if (!entry->origin->is_internal) {
            uct_replay_origin_fail(queue->mover, entry->origin, entry->sn,
                                   status);
        } else if (entry->origin->error == UCS_OK) {
            entry->origin->error = status;
        }
    }
}

/* Returns a failure of the flushed origins, and forgets those up to sn */
static ucs_status_t uct_replay_flush_errors(uct_replay_mover_t *mover,
                                            const uct_replay_origin_t *flushed,
                                            uint64_t sn)
{
    ucs_status_t status = UCS_OK;
    uct_replay_origin_t *origin, *next;

    ucs_list_for_each_safe(origin, next, &mover->failed_origins, error_link) {
        if (!uct_replay_flush_covers(flushed, origin)) {
            continue;
        }

        status = origin->error;
        if (origin->last_error_sn <= sn) {
            origin->error = UCS_OK;
            ucs_list_del(&origin->error_link);
        }
    }

    return status;
}

ucs_status_t uct_replay_mover_flush(uct_replay_mover_t *mover,
                                    uct_replay_origin_t *origin,
                                    uct_completion_t *comp)
{
    uct_replay_flush_t *flush;

    if (((origin != NULL) ? origin->num_ops : mover->num_flushable_ops) == 0) {
        return uct_replay_flush_errors(mover, origin, UINT64_MAX);
    }

    uct_replay_mover_issue(mover);
    if (comp == NULL) {
        return UCS_INPROGRESS;
    }

    if (mover->num_flushes == UCT_REPLAY_MAX_FLUSHES) {
        return UCS_ERR_NO_RESOURCE;
    }

    flush = ucs_mpool_get(&mover->flush_pool);
    if (flush == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    flush->comp   = comp;
    flush->origin = origin;
    flush->sn     = (origin != NULL) ? origin->last_sn : mover->last_sn;
    ucs_list_add_tail(&mover->flushes, &flush->link);
    ++mover->num_flushes;
    uct_completion_update_status(comp,
                                 uct_replay_flush_errors(mover, origin, 0));
    return UCS_INPROGRESS;
}

static void
uct_replay_flush_complete(uct_replay_mover_t *mover, uct_replay_flush_t *flush)
{
    uct_completion_t *comp = flush->comp;

    uct_replay_flush_errors(mover, flush->origin, flush->sn);
    ucs_list_del(&flush->link);
    ucs_mpool_put(flush);
    --mover->num_flushes;
    uct_replay_complete(comp);
}

/* The oldest flush, if every operation that it waits for is complete */
static uct_replay_flush_t *uct_replay_flush_ready(uct_replay_mover_t *mover)
{
    uct_replay_flush_t *flush;
    uct_replay_queue_t *queue;

    if (ucs_list_is_empty(&mover->flushes)) {
        return NULL;
    }

    flush = ucs_list_head(&mover->flushes, uct_replay_flush_t, link);
    ucs_list_for_each(queue, &mover->retire_turns, retire_link) {
        if ((queue->head != queue->tail) &&
            (uct_replay_queue_entry(queue, queue->head)->sn <= flush->sn)) {
            return NULL;
        }
    }

    return flush;
}

static int uct_replay_queue_can_retire(uct_replay_queue_t *queue)
{
    return queue->head != uct_replay_queue_landed(queue);
}

static void
uct_replay_entry_complete(uct_replay_mover_t *mover, uct_replay_entry_t *entry)
{
    if (entry->origin != NULL) {
        --entry->origin->num_ops;
        mover->num_flushable_ops -= !entry->origin->is_internal;
        entry->origin             = NULL;
        uct_replay_complete(entry->comp);
    }
}

static unsigned
uct_replay_queue_retire(uct_replay_queue_t *queue, unsigned budget)
{
    unsigned count;

    for (count = 0; (count < budget) && uct_replay_queue_can_retire(queue);
         ++count) {
        uct_replay_entry_complete(queue->mover, uct_replay_queue_pull(queue));
    }

    return count;
}

/* The queue whose turn it is, of those that have something to retire */
static uct_replay_queue_t *
uct_replay_mover_next_turn(uct_replay_mover_t *mover, unsigned *num_ready_p)
{
    uct_replay_queue_t *first = NULL;
    uct_replay_queue_t *queue;

    *num_ready_p = 0;
    ucs_list_for_each(queue, &mover->retire_turns, retire_link) {
        if (uct_replay_queue_can_retire(queue) && ((*num_ready_p)++ == 0)) {
            first = queue;
        }
    }

    return first;
}

unsigned uct_replay_mover_retire(uct_replay_mover_t *mover, unsigned budget)
{
    unsigned count = 0;
    unsigned share = 0;
    uct_replay_flush_t *flush;
    uct_replay_queue_t *queue;
    unsigned num_ready;

    ++mover->retire_depth;
    while (count < budget) {
        flush = uct_replay_flush_ready(mover);
        if (flush != NULL) {
            uct_replay_flush_complete(mover, flush);
            ++count;
            continue;
        }

        queue = uct_replay_mover_next_turn(mover, &num_ready);
        if (queue == NULL) {
            break;
        }

        if (share == 0) {
            share = ucs_max(budget / num_ready, 1u);
        }

        uct_replay_queue_end_turn(&mover->retire_turns, &queue->retire_link);
        count += uct_replay_queue_retire(queue, ucs_min(share, budget - count));
    }
    --mover->retire_depth;

    return count;
}

int uct_replay_mover_can_retire(uct_replay_mover_t *mover)
{
    unsigned num_ready;

    return mover->has_new_failures ||
           (uct_replay_mover_next_turn(mover, &num_ready) != NULL) ||
           (uct_replay_flush_ready(mover) != NULL);
}

static void uct_replay_queue_detach(uct_replay_queue_t *queue,
                                    const uct_replay_origin_t *origin)
{
    uct_replay_entry_t *entry;
    uint64_t index;

    for (index = queue->head; index < queue->tail;
         index = ucs_max(index + 1, queue->head)) {
        entry = uct_replay_queue_entry(queue, index);
        if (entry->origin == origin) {
            /* UCP has freed the endpoints that this callback would send on */
            if (entry->is_ucp_staging) {
                entry->comp = NULL;
            }

            uct_replay_entry_complete(queue->mover, entry);
        }
    }
}

static uct_replay_flush_t *
uct_replay_flush_find(uct_replay_mover_t *mover,
                      const uct_replay_origin_t *origin)
{
    uct_replay_flush_t *flush;

    ucs_list_for_each(flush, &mover->flushes, link) {
        if (flush->origin == origin) {
            return flush;
        }
    }

    return NULL;
}

void uct_replay_mover_detach(uct_replay_mover_t *mover,
                             uct_replay_origin_t *origin)
{
    uct_replay_flush_t *flush;
    uct_replay_queue_t *queue;

    uct_replay_mover_wait(mover, origin->last_sn);

    ++mover->retire_depth;
    /* A callback can reorder the queues, and so hide one from a pass */
    while (origin->num_ops > 0) {
        ucs_list_for_each(queue, &mover->retire_turns, retire_link) {
            uct_replay_queue_detach(queue, origin);
        }
    }

    while ((flush = uct_replay_flush_find(mover, origin)) != NULL) {
        uct_replay_flush_complete(mover, flush);
    }
    --mover->retire_depth;

    uct_replay_flush_errors(mover, origin, UINT64_MAX);
}
