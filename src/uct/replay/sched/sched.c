/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The lifetime of a mover, and of the executors and queues that it opens */

#include "config.h"

#include "plan.h"

#define UCT_REPLAY_BATCHES_PER_CHUNK 32

static void uct_replay_batch_init(ucs_mpool_t *pool, void *object, void *chunk)
{
    *(uct_replay_batch_t *)object = (uct_replay_batch_t){0};
}

static void uct_replay_batch_cleanup(ucs_mpool_t *pool, void *object)
{
    uct_replay_batch_t *batch = object;
    uct_replay_event_t **event;

    ucs_carray_for_each(event, batch->events, UCT_REPLAY_NUM_LEGS) {
        if (*event != NULL) {
            (*event)->device->engine->event_destroy(*event);
        }
    }
}

static const ucs_mpool_ops_t uct_replay_batch_pool_ops = {
    .chunk_alloc   = ucs_mpool_chunk_malloc,
    .chunk_release = ucs_mpool_chunk_free,
    .obj_init      = uct_replay_batch_init,
    .obj_cleanup   = uct_replay_batch_cleanup};

static ucs_status_t
uct_replay_executor_open(uct_replay_mover_t *mover,
                         const uct_replay_context_t *context,
                         uct_replay_executor_t **executor_p)
{
    uct_replay_executor_t *executor = uct_replay_calloc(sizeof(*executor),
                                                        "an executor");
    ucs_mpool_params_t params;
    ucs_status_t status;

    if (executor == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = context->engine->device_open(context, &mover->device_config,
                                          &executor->device);
    if (status != UCS_OK) {
        goto err_free;
    }

    ucs_mpool_params_reset(&params);
    params.elem_size       = sizeof(uct_replay_batch_t);
    params.max_elems       = mover->settings.max_events;
    params.elems_per_chunk = ucs_min(params.max_elems,
                                     UCT_REPLAY_BATCHES_PER_CHUNK);
    params.ops             = &uct_replay_batch_pool_ops;
    params.name            = "replay_copy events";
    status                 = ucs_mpool_init(&params, &executor->batch_pool);
    if (status != UCS_OK) {
        goto err_close_device;
    }

    executor->context = *context;
    ucs_list_add_head(&mover->executors, &executor->link);
    *executor_p = executor;
    return UCS_OK;

err_close_device:
    context->engine->device_close(executor->device);
err_free:
    free(executor);
    return status;
}

static void uct_replay_executor_close(uct_replay_mover_t *mover,
                                      uct_replay_executor_t *executor)
{
    const uct_replay_engine_t *engine = executor->context.engine;
    uct_replay_queue_t *queue, *next;

    ucs_list_for_each_safe(queue, next, &mover->issue_turns, issue_link) {
        if (queue->executor == executor) {
            ucs_list_del(&queue->issue_link);
            ucs_list_del(&queue->retire_link);
            if (queue->stream != executor->stream) {
                engine->stream_destroy(queue->stream);
            }
            free(queue);
        }
    }

    if (executor->stream != NULL) {
        engine->stream_destroy(executor->stream);
    }

    mover->last_queue = NULL;
    ucs_mpool_cleanup(&executor->batch_pool, 1);
    engine->device_close(executor->device);
    ucs_list_del(&executor->link);
    free(executor);
}

static int uct_replay_executor_is_obsolete(uct_replay_mover_t *mover,
                                           uct_replay_executor_t *executor)
{
    const uct_replay_gpu_ops_t *gpu = executor->context.engine->gpu;
    uct_replay_queue_t *queue;

    ucs_list_for_each(queue, &mover->issue_turns, issue_link) {
        if ((queue->executor == executor) &&
            ((queue->head != queue->tail) || (queue->num_reserved > 0))) {
            return 0;
        }
    }

    return (gpu != NULL) && !gpu->context_is_alive(&executor->context);
}

ucs_status_t uct_replay_executor_get(uct_replay_mover_t *mover,
                                     const uct_replay_context_t *context,
                                     uct_replay_executor_t **executor_p)
{
    uct_replay_executor_t *executor, *next;

    ucs_list_for_each(executor, &mover->executors, link) {
        if (uct_replay_context_is_equal(&executor->context, context)) {
            *executor_p = executor;
            return UCS_OK;
        }
    }

    /* A new context often follows the end of an old one. A completion callback
     * cannot clear up, as its caller may be using a queue of the old one. */
    uct_replay_pin_recheck();
    ucs_list_for_each_safe(executor, next, &mover->executors, link) {
        if ((mover->retire_depth == 0) &&
            uct_replay_executor_is_obsolete(mover, executor)) {
            uct_replay_executor_close(mover, executor);
        }
    }

    return uct_replay_executor_open(mover, context, executor_p);
}

static ucs_status_t uct_replay_queue_create(uct_replay_mover_t *mover,
                                            const uct_replay_queue_key_t *key,
                                            uct_replay_queue_t **queue_p)
{
    uct_replay_executor_t *executor;
    uct_replay_queue_t *queue;
    ucs_status_t status;

    status = uct_replay_executor_get(mover, &key->context, &executor);
    if (status != UCS_OK) {
        return status;
    }

    queue = uct_replay_calloc(sizeof(*queue), "a stream queue");
    if (queue == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    queue->direction = uct_replay_direction(key->src_type, key->dst_type);
    queue->stream    = executor->stream;
    if (queue->stream == NULL) {
        status = key->context.engine->stream_create(executor->device,
                                                    &queue->stream);
    }

    if (status != UCS_OK) {
        free(queue);
        return status;
    }

    queue->key      = *key;
    queue->mover    = mover;
    queue->executor = executor;
    ucs_list_head_init(&queue->batches);
    ucs_list_head_init(&queue->legs[UCT_REPLAY_LEG_QUEUE]);
    ucs_list_head_init(&queue->legs[UCT_REPLAY_LEG_STAGING]);
    ucs_list_add_tail(&mover->issue_turns, &queue->issue_link);
    ucs_list_add_tail(&mover->retire_turns, &queue->retire_link);

    *queue_p = queue;
    return UCS_OK;
}

ucs_status_t uct_replay_queue_get(uct_replay_mover_t *mover,
                                  const uct_replay_queue_key_t *key,
                                  uct_replay_queue_t **queue_p)
{
    uct_replay_queue_t *queue;

    ucs_list_for_each(queue, &mover->issue_turns, issue_link) {
        if (uct_replay_queue_key_is_equal(&queue->key, key)) {
            *queue_p = queue;
            return UCS_OK;
        }
    }

    return uct_replay_queue_create(mover, key, queue_p);
}

ucs_status_t uct_replay_mover_init(uct_replay_mover_t *mover,
                                   const uct_replay_settings_t *settings)
{
    uct_replay_executor_t *host;
    ucs_status_t status;

    *mover = (uct_replay_mover_t){
        .settings      = *settings,
        .device_config = uct_replay_settings_device_config(settings)};
    ucs_list_head_init(&mover->executors);
    ucs_list_head_init(&mover->issue_turns);
    ucs_list_head_init(&mover->retire_turns);
    ucs_list_head_init(&mover->failed_origins);
    ucs_list_head_init(&mover->flushes);
    uct_replay_staging_init(&mover->staging, settings->staging_size);

    mover->plan = uct_replay_calloc(sizeof(*mover->plan), "planning batches");
    if (mover->plan == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_replay_flush_pool_init(mover);
    if (status != UCS_OK) {
        goto err_free_plan;
    }

    status = uct_replay_executor_open(mover, &uct_replay_host_context, &host);
    if (status != UCS_OK) {
        goto err_cleanup_flush_pool;
    }

    status = host->context.engine->stream_create(host->device,
                                                 &mover->staging_stream);
    if (status != UCS_OK) {
        goto err_close_host;
    }

    return UCS_OK;

err_close_host:
    uct_replay_executor_close(mover, host);
err_cleanup_flush_pool:
    ucs_mpool_cleanup(&mover->flush_pool, 1);
err_free_plan:
    free(mover->plan);
    return status;
}

void uct_replay_mover_cleanup(uct_replay_mover_t *mover)
{
    uct_replay_executor_t *executor, *next;

    /* Entries completed out of turn, and flushes of the whole worker */
    uct_replay_mover_retire(mover, UINT_MAX);

    uct_replay_host_context.engine->stream_destroy(mover->staging_stream);

    ucs_list_for_each_safe(executor, next, &mover->executors, link) {
        uct_replay_executor_close(mover, executor);
    }

    uct_replay_staging_cleanup(&mover->staging);
    ucs_mpool_cleanup(&mover->flush_pool, 1);
    free(mover->plan);
}
