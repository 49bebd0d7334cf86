/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The lifetime of a scheduler, and of its device contexts and queues */

#include "config.h"

#include "lock.h"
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

    ucs_carray_for_each(event, batch->events, UCT_REPLAY_NUM_STAGES) {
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

static ucs_status_t uct_replay_dev_ctx_open(uct_replay_sched_t *sched,
                                            const uct_replay_context_t *context,
                                            uct_replay_dev_ctx_t **dev_ctx_p)
{
    uct_replay_dev_ctx_t *dev_ctx = uct_replay_calloc(sizeof(*dev_ctx),
                                                      "a device context");
    ucs_mpool_params_t params;
    ucs_status_t status;

    if (dev_ctx == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = context->engine->device_open(context, &sched->device_config,
                                          &dev_ctx->device);
    if (status != UCS_OK) {
        goto err_free;
    }

    ucs_mpool_params_reset(&params);
    params.elem_size       = sizeof(uct_replay_batch_t);
    params.max_elems       = sched->settings.max_events;
    params.elems_per_chunk = ucs_min(params.max_elems,
                                     UCT_REPLAY_BATCHES_PER_CHUNK);
    params.ops             = &uct_replay_batch_pool_ops;
    params.name            = "replay_copy events";
    status                 = ucs_mpool_init(&params, &dev_ctx->batch_pool);
    if (status != UCS_OK) {
        goto err_close_device;
    }

    dev_ctx->context = *context;
    ucs_list_add_head(&sched->dev_ctxs, &dev_ctx->link);
    *dev_ctx_p = dev_ctx;
    return UCS_OK;

err_close_device:
    context->engine->device_close(dev_ctx->device);
err_free:
    free(dev_ctx);
    return status;
}

static void uct_replay_dev_ctx_close(uct_replay_sched_t *sched,
                                     uct_replay_dev_ctx_t *dev_ctx)
{
    const uct_replay_engine_t *engine = dev_ctx->context.engine;
    uct_replay_queue_t *queue, *next;

    ucs_list_for_each_safe(queue, next, &sched->issue_turns, issue_link) {
        if (queue->dev_ctx == dev_ctx) {
            ucs_list_del(&queue->issue_link);
            ucs_list_del(&queue->complete_link);
            if (queue->stream != dev_ctx->stream) {
                engine->stream_destroy(queue->stream);
            }
            free(queue);
        }
    }

    if (dev_ctx->stream != NULL) {
        engine->stream_destroy(dev_ctx->stream);
    }

    sched->last_queue = NULL;
    ucs_mpool_cleanup(&dev_ctx->batch_pool, 1);
    engine->device_close(dev_ctx->device);
    ucs_list_del(&dev_ctx->link);
    free(dev_ctx);
}

static int uct_replay_dev_ctx_is_obsolete(uct_replay_sched_t *sched,
                                          uct_replay_dev_ctx_t *dev_ctx)
{
    const uct_replay_gpu_ops_t *gpu = dev_ctx->context.engine->gpu;
    uct_replay_queue_t *queue;

    ucs_list_for_each(queue, &sched->issue_turns, issue_link) {
        if ((queue->dev_ctx == dev_ctx) &&
            ((queue->head != queue->tail) || (queue->num_reserved > 0))) {
            return 0;
        }
    }

    return (gpu != NULL) && !gpu->context_is_alive(&dev_ctx->context);
}

ucs_status_t uct_replay_dev_ctx_get(uct_replay_sched_t *sched,
                                    const uct_replay_context_t *context,
                                    uct_replay_dev_ctx_t **dev_ctx_p)
{
    uct_replay_dev_ctx_t *dev_ctx, *next;

    ucs_list_for_each(dev_ctx, &sched->dev_ctxs, link) {
        if (uct_replay_context_is_equal(&dev_ctx->context, context)) {
            *dev_ctx_p = dev_ctx;
            return UCS_OK;
        }
    }

    /* A new context often means that an old one was destroyed, so release what
     * belonged to dead ones. Not from inside a completion callback, whose
     * caller may still be using one of their queues. */
    uct_replay_pin_recheck();
    ucs_list_for_each_safe(dev_ctx, next, &sched->dev_ctxs, link) {
        if ((sched->complete_depth == 0) &&
            uct_replay_dev_ctx_is_obsolete(sched, dev_ctx)) {
            uct_replay_dev_ctx_close(sched, dev_ctx);
        }
    }

    return uct_replay_dev_ctx_open(sched, context, dev_ctx_p);
}

ucs_status_t
uct_replay_sched_use_one_stream(uct_replay_sched_t *sched,
                                const uct_replay_context_t *context,
                                uct_replay_stream_t **stream_p)
{
    uct_replay_dev_ctx_t *dev_ctx;
    ucs_status_t status;

    status = uct_replay_dev_ctx_get(sched, context, &dev_ctx);
    if (status != UCS_OK) {
        return status;
    }

    status = context->engine->stream_create(dev_ctx->device, &dev_ctx->stream);
    if (status != UCS_OK) {
        return status;
    }

    *stream_p = dev_ctx->stream;
    return UCS_OK;
}

static ucs_status_t uct_replay_queue_create(uct_replay_sched_t *sched,
                                            const uct_replay_queue_key_t *key,
                                            uct_replay_queue_t **queue_p)
{
    uct_replay_dev_ctx_t *dev_ctx;
    uct_replay_queue_t *queue;
    ucs_status_t status;

    status = uct_replay_dev_ctx_get(sched, &key->context, &dev_ctx);
    if (status != UCS_OK) {
        return status;
    }

    queue = uct_replay_calloc(sizeof(*queue), "a stream queue");
    if (queue == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    queue->direction = uct_replay_direction(key->src_type, key->dst_type);
    queue->stream    = dev_ctx->stream;
    if (queue->stream == NULL) {
        status = key->context.engine->stream_create(dev_ctx->device,
                                                    &queue->stream);
    }

    if (status != UCS_OK) {
        free(queue);
        return status;
    }

    queue->key     = *key;
    queue->sched   = sched;
    queue->dev_ctx = dev_ctx;
    ucs_list_head_init(&queue->batches);
    ucs_list_head_init(&queue->stages[UCT_REPLAY_STAGE_QUEUE]);
    ucs_list_head_init(&queue->stages[UCT_REPLAY_STAGE_STAGING]);
    ucs_list_add_tail(&sched->issue_turns, &queue->issue_link);
    ucs_list_add_tail(&sched->complete_turns, &queue->complete_link);

    *queue_p = queue;
    return UCS_OK;
}

ucs_status_t uct_replay_queue_get(uct_replay_sched_t *sched,
                                  const uct_replay_queue_key_t *key,
                                  uct_replay_queue_t **queue_p)
{
    uct_replay_queue_t *queue;

    ucs_list_for_each(queue, &sched->issue_turns, issue_link) {
        if (uct_replay_queue_key_is_equal(&queue->key, key)) {
            *queue_p = queue;
            return UCS_OK;
        }
    }

    return uct_replay_queue_create(sched, key, queue_p);
}

ucs_status_t uct_replay_sched_init(uct_replay_sched_t *sched,
                                   const uct_replay_settings_t *settings)
{
    uct_replay_dev_ctx_t *host;
    ucs_status_t status;

    *sched = (uct_replay_sched_t){
        .settings      = *settings,
        .device_config = uct_replay_settings_device_config(settings)};
    ucs_list_head_init(&sched->dev_ctxs);
    ucs_list_head_init(&sched->issue_turns);
    ucs_list_head_init(&sched->complete_turns);
    ucs_list_head_init(&sched->failed_submitters);
    ucs_list_head_init(&sched->flushes);
    uct_replay_staging_init(&sched->staging, settings->staging_size);

    sched->plan = uct_replay_calloc(sizeof(*sched->plan), "planning batches");
    if (sched->plan == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_replay_flush_pool_init(sched);
    if (status != UCS_OK) {
        goto err_free_plan;
    }

    status = uct_replay_dev_ctx_open(sched, &uct_replay_host_context, &host);
    if (status != UCS_OK) {
        goto err_cleanup_flush_pool;
    }

    status = host->context.engine->stream_create(host->device,
                                                 &sched->staging_stream);
    if (status != UCS_OK) {
        goto err_close_host;
    }

    uct_replay_sched_usage_open(sched);
    uct_replay_sched_lock_init(sched);
    return UCS_OK;

err_close_host:
    uct_replay_dev_ctx_close(sched, host);
err_cleanup_flush_pool:
    ucs_mpool_cleanup(&sched->flush_pool, 1);
err_free_plan:
    free(sched->plan);
    return status;
}

void uct_replay_sched_cleanup(uct_replay_sched_t *sched)
{
    uct_replay_dev_ctx_t *dev_ctx, *next;

    /* Drop entries that a detach completed early, and complete flushes of the
     * whole worker */
    uct_replay_sched_complete(sched, UINT_MAX);

    uct_replay_sched_lock_cleanup(sched);
    uct_replay_host_context.engine->stream_destroy(sched->staging_stream);

    ucs_list_for_each_safe(dev_ctx, next, &sched->dev_ctxs, link) {
        uct_replay_dev_ctx_close(sched, dev_ctx);
    }

    uct_replay_sched_usage_close(sched);
    uct_replay_staging_cleanup(&sched->staging);
    ucs_mpool_cleanup(&sched->flush_pool, 1);
    free(sched->plan);
}
