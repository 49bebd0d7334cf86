/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Launching batches and polling them. Nothing here calls the user's callbacks.
 */

#include "config.h"

#include "plan.h"

static uct_replay_stream_t *
uct_replay_queue_stream(const uct_replay_queue_t *queue,
                        uct_replay_stage_t stage)
{
    return (stage == UCT_REPLAY_STAGE_QUEUE) ? queue->stream :
                                               queue->sched->staging_stream;
}

static uct_replay_batch_t *
uct_replay_queue_stage_head(uct_replay_queue_t *queue, uct_replay_stage_t stage)
{
    return ucs_list_is_empty(&queue->stages[stage]) ?
                   NULL :
                   ucs_list_head(&queue->stages[stage], uct_replay_batch_t,
                                 stage_link);
}

static ucs_status_t
uct_replay_batch_launch(uct_replay_queue_t *queue, uct_replay_batch_t *batch)
{
    uct_replay_stream_t *stream = uct_replay_queue_stream(queue, batch->stage);
    const uct_replay_engine_t *engine = stream->device->engine;
    uct_replay_event_t **event        = &batch->events[batch->stage];
    ucs_status_t status;

    if (ucs_unlikely(*event == NULL)) {
        status = engine->event_create(stream->device, event);
        if (status != UCS_OK) {
            return status;
        }
    }

    batch->is_notified = 0;
    return engine->launch(stream, &batch->work[batch->stage], *event);
}

/* Given the status of a batch's current stage, launches its next stage, leaves
 * it in flight, or frees it */
static void uct_replay_batch_advance(uct_replay_queue_t *queue,
                                     uct_replay_batch_t *batch,
                                     ucs_status_t status)
{
    if ((status == UCS_OK) && batch->has_next_stage) {
        batch->has_next_stage = 0;
        batch->stage          = (batch->stage == UCT_REPLAY_STAGE_QUEUE) ?
                                        UCT_REPLAY_STAGE_STAGING :
                                        UCT_REPLAY_STAGE_QUEUE;
        status                = uct_replay_batch_launch(queue, batch);
    }

    if (status == UCS_INPROGRESS) {
        ucs_list_add_tail(&queue->stages[batch->stage], &batch->stage_link);
        return;
    }

    if (ucs_unlikely(status != UCS_OK)) {
        uct_replay_queue_fail(queue, batch->first, batch->end, status);
    }

    queue->staged_bytes -= batch->staged_bytes;
    --queue->sched->num_batches;
    uct_replay_arena_free(&queue->sched->staging.arena, &batch->chunk);
    ucs_list_del(&batch->link);
    ucs_mpool_put(batch);
}

static void
uct_replay_queue_poll(uct_replay_queue_t *queue, uct_replay_stage_t stage)
{
    uct_replay_stream_t *stream = uct_replay_queue_stream(queue, stage);
    uct_replay_batch_t *batch;
    ucs_status_t status;

    while ((batch = uct_replay_queue_stage_head(queue, stage)) != NULL) {
        status = stream->device->engine->event_query(stream,
                                                     batch->events[stage]);
        if (status == UCS_INPROGRESS) {
            return;
        }

        ucs_list_del(&batch->stage_link);
        uct_replay_batch_advance(queue, batch, status);

        /* Asking about the next batch would copy it too, while a peer waits
         * for this one */
        if ((queue->direction == UCT_REPLAY_HOST_TO_HOST) &&
            stream->has_used_caller) {
            return;
        }
    }
}

/* Removes the segments before the cursor from the open batch */
static void uct_replay_queue_advance(uct_replay_queue_t *queue,
                                     uct_replay_cursor_t to, size_t length)
{
    queue->sched->num_open_segments -= to.segment - queue->issued.segment;
    queue->open_bytes               -= length;
    if (to.segment == queue->segments_tail) {
        to.segment           = uct_replay_index_restart(to.segment,
                                                        UCT_REPLAY_MAX_SEGMENTS);
        queue->segments_tail = to.segment;
    }

    queue->issued = to;
}

/* Fails the rest of the first entry in the open batch */
static void
uct_replay_queue_skip(uct_replay_queue_t *queue, ucs_status_t status)
{
    const uct_replay_cursor_t from = queue->issued;
    const uint64_t end =
            uct_replay_queue_entry(queue, from.entry)->segments_end;
    size_t length = 0;
    uint64_t index;

    for (index = from.segment; index < end; ++index) {
        length += uct_replay_queue_segment(queue, index)->copy.length;
    }

    uct_replay_queue_fail(queue, from.entry, from.entry + 1, status);
    uct_replay_queue_advance(queue,
                             (uct_replay_cursor_t){from.entry + 1, end, 0},
                             length - from.offset);
}

/* When a small get is the only batch, this thread will copy it out of the
 * staging buffer itself. Prefetch the destination while the DMA runs. */
static void uct_replay_batch_prefetch(const uct_replay_queue_t *queue,
                                      const uct_replay_batch_t *batch)
{
    const uct_replay_work_t *work = &batch->work[UCT_REPLAY_STAGE_STAGING];
    const uct_replay_copy_t *copy;
    size_t offset;

    if ((queue->direction != UCT_REPLAY_DEVICE_TO_HOST) ||
        (queue->sched->num_batches > 1) ||
        (batch->staged_bytes > uct_replay_host_context.engine->max_segment)) {
        return;
    }

    ucs_carray_for_each(copy, work->list, work->list_length) {
        for (offset  = 0; offset < copy->length;
             offset += UCT_REPLAY_CACHE_LINE) {
            __builtin_prefetch((const void *)(copy->dst + offset), 1, 2);
        }
    }
}

/* The batch belongs to the queue if this succeeds, even if its launch failed */
static ucs_status_t
uct_replay_batch_start(uct_replay_queue_t *queue, uct_replay_batch_t *batch)
{
    const int is_gpu        = (queue->key.context.engine->gpu != NULL);
    uct_replay_plan_t *plan = queue->sched->plan;
    ucs_status_t status, launch_status;

    if (is_gpu) {
        uct_replay_pin_hold(&queue->key.context);
    }

    status = uct_replay_plan_make(queue, plan);
    if (status == UCS_OK) {
        status = uct_replay_plan_fill_batch(queue, plan, batch);
    }

    if (status == UCS_OK) {
        batch->first = queue->issued.entry;
        batch->end   = plan->last_entry + 1;
        uct_replay_queue_advance(queue, plan->end, plan->length);
        queue->staged_bytes += batch->staged_bytes;
        ++queue->sched->num_batches;
        ucs_list_add_tail(&queue->batches, &batch->link);
        launch_status = uct_replay_batch_launch(queue, batch);
        uct_replay_batch_prefetch(queue, batch);
        uct_replay_batch_advance(queue, batch, launch_status);
    }

    if (is_gpu) {
        uct_replay_pin_release();
    }

    return status;
}

/* Returns zero if the queue has nothing to start, or has to wait */
static int uct_replay_queue_issue_one(uct_replay_queue_t *queue)
{
    uct_replay_sched_t *sched = queue->sched;
    const uct_replay_entry_t *entry;
    uct_replay_batch_t *batch;
    ucs_status_t status;

    if ((queue->issued.entry == queue->tail) ||
        (sched->num_batches == sched->settings.max_events) ||
        (queue->retry_at > sched->staging.arena.num_frees)) {
        return 0;
    }

    entry = uct_replay_queue_entry(queue, queue->issued.entry);
    if (!uct_replay_sched_is_done(sched, entry->fence_sn)) {
        return 0;
    }

    status = uct_replay_submitter_fence_status(entry->submitter,
                                               entry->fence_sn);
    if (status != UCS_OK) {
        goto err_skip;
    }

    batch = ucs_mpool_get(&queue->dev_ctx->batch_pool);
    if (batch == NULL) {
        status = UCS_ERR_NO_MEMORY;
        goto err_skip;
    }

    status = uct_replay_batch_start(queue, batch);
    if (ucs_likely(status == UCS_OK)) {
        return 1;
    }

    ucs_mpool_put(batch);
    if (status == UCS_ERR_NO_RESOURCE) {
        queue->retry_at = sched->staging.arena.num_frees + 1;
        return 0;
    }

    if (status == UCS_ERR_NOT_CONNECTED) {
        status = uct_replay_staging_prepare(&sched->staging,
                                            &queue->key.context);
        if (status == UCS_OK) {
            return 1;
        }
    }

err_skip:
    uct_replay_queue_skip(queue, status);
    return 1;
}

void uct_replay_queue_issue(uct_replay_queue_t *queue)
{
    while (uct_replay_queue_issue_one(queue)) {
    }
}

void uct_replay_sched_issue(uct_replay_sched_t *sched)
{
    uct_replay_queue_t *queue;
    int has_issued;

    /* Issue one batch from each queue in turn, so that they share the events
     * and the staging buffer fairly */
    do {
        has_issued = 0;
        ucs_list_for_each(queue, &sched->issue_turns, issue_link) {
            has_issued = uct_replay_queue_issue_one(queue);
            if (has_issued) {
                uct_replay_queue_end_turn(&sched->issue_turns,
                                          &queue->issue_link);
                break;
            }
        }
    } while (has_issued);
}

void uct_replay_sched_issue_idle(uct_replay_sched_t *sched)
{
    uct_replay_queue_t *queue;

    if (sched->num_open_segments == 0) {
        return;
    }

    ucs_list_for_each(queue, &sched->issue_turns, issue_link) {
        if (ucs_list_is_empty(&queue->batches)) {
            uct_replay_queue_issue(queue);
        }
    }
}

void uct_replay_sched_poll(uct_replay_sched_t *sched)
{
    uct_replay_queue_t *queue;

    ucs_list_for_each(queue, &sched->issue_turns, issue_link) {
        uct_replay_queue_poll(queue, UCT_REPLAY_STAGE_QUEUE);
        uct_replay_queue_poll(queue, UCT_REPLAY_STAGE_STAGING);
    }

    uct_replay_sched_issue(sched);
}

int uct_replay_sched_uses_cpu(uct_replay_sched_t *sched)
{
    uct_replay_queue_t *queue;

    ucs_list_for_each(queue, &sched->issue_turns, issue_link) {
        if (!ucs_list_is_empty(
                    (queue->key.context.engine->gpu == NULL) ?
                            &queue->batches :
                            &queue->stages[UCT_REPLAY_STAGE_STAGING])) {
            return 1;
        }
    }

    return 0;
}

int uct_replay_sched_is_launched(uct_replay_sched_t *sched)
{
    return (sched->num_open_segments == 0) && !uct_replay_sched_uses_cpu(sched);
}

void uct_replay_sched_wait(uct_replay_sched_t *sched, uint64_t sn)
{
    while (!uct_replay_sched_is_done(sched, sn)) {
        uct_replay_sched_poll(sched);
    }
}

ucs_status_t uct_replay_sched_notify(uct_replay_sched_t *sched, int fd)
{
    uct_replay_stream_t *stream;
    uct_replay_queue_t *queue;
    uct_replay_batch_t *batch;
    uct_replay_stage_t stage;

    ucs_list_for_each(queue, &sched->issue_turns, issue_link) {
        for (stage = 0; stage < UCT_REPLAY_NUM_STAGES; ++stage) {
            stream = uct_replay_queue_stream(queue, stage);
            batch  = uct_replay_queue_stage_head(queue, stage);
            if ((batch == NULL) || batch->is_notified) {
                continue;
            }

            if (stream->device->engine->event_notify(stream,
                                                     batch->events[stage],
                                                     fd) != UCS_OK) {
                return UCS_ERR_BUSY;
            }

            batch->is_notified = 1;
        }
    }

    return UCS_OK;
}
