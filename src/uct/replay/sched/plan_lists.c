/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Turning a plan's extents into the lists of copies that engines take */

#include "config.h"

#include "plan.h"

#include "uct/replay/api/extension.h"

/* Launching a kernel costs about as much as starting this many DMAs */
#define UCT_REPLAY_KERNEL_MIN_EXTENTS 3

/* How the extents of one stage are divided between DMAs and the list */
typedef struct {
    const uct_replay_extents_t *extents;
    uct_replay_direction_t direction;
    size_t max_segment;
    size_t dma_thresh;
    unsigned num_dmas;
    unsigned list_length;
    /* Added to each extent, to turn an offset in the chunk into an address */
    uint64_t dst_base;
    uint64_t src_base;
    uint64_t chunk_dev_offset;
    uint64_t list_dev_offset;
} uct_replay_layout_t;

static void uct_replay_layout_count(uct_replay_layout_t *layout)
{
    unsigned num_dmas    = 0;
    unsigned list_length = 0;
    const uct_replay_extent_t *extent;

    ucs_carray_for_each(extent, layout->extents->items,
                        layout->extents->count) {
        if (extent->copy.length >= layout->dma_thresh) {
            ++num_dmas;
        } else if (extent->copy.length <= layout->max_segment) {
            ++list_length;
        } else {
            list_length += ucs_div_round_up(extent->copy.length,
                                            layout->max_segment);
        }
    }

    layout->num_dmas    = num_dmas;
    layout->list_length = list_length;
}

static void uct_replay_layout_use_dma(uct_replay_layout_t *layout)
{
    layout->dma_thresh  = 0;
    layout->num_dmas    = layout->extents->count;
    layout->list_length = 0;
}

static void uct_replay_layout_init(uct_replay_layout_t *layout,
                                   const uct_replay_queue_t *queue,
                                   const uct_replay_plan_t *plan,
                                   uct_replay_stage_t stage)
{
    const uct_replay_engine_t *engine = (stage == UCT_REPLAY_STAGE_QUEUE) ?
                                                queue->key.context.engine :
                                                uct_replay_host_context.engine;

    *layout = (uct_replay_layout_t){.extents     = &plan->extents[stage],
                                    .direction   = queue->direction,
                                    .max_segment = engine->max_segment,
                                    .dma_thresh  = SIZE_MAX};

    if (engine->gpu == NULL) {
        uct_replay_layout_count(layout);
        return;
    }

    layout->dma_thresh = queue->sched->settings.dma_thresh;
    uct_replay_layout_count(layout);
    if (plan->is_dma_only || ((layout->extents->count - layout->num_dmas) <
                              UCT_REPLAY_KERNEL_MIN_EXTENTS)) {
        uct_replay_layout_use_dma(layout);
    }
}

static unsigned uct_replay_layout_size(const uct_replay_layout_t *layout)
{
    return layout->num_dmas + layout->list_length;
}

/* A kernel reads its list from the staging buffer. If that is not pinned, use
 * DMA. */
static void uct_replay_layout_map_staging(uct_replay_layout_t *layout,
                                          const uct_replay_queue_t *queue,
                                          const uct_replay_plan_t *plan)
{
    const uct_replay_staging_t *staging = &queue->sched->staging;
    uct_replay_device_t *device         = queue->dev_ctx->device;
    uct_replay_mapping_t mapping;

    if ((device->engine->gpu->map(device, (uintptr_t)staging->arena.memory,
                                  &mapping) != UCS_OK) ||
        !mapping.is_writable ||
        (mapping.end <
         ((uintptr_t)staging->arena.memory + staging->arena.space.size))) {
        uct_replay_layout_use_dma(layout);
        return;
    }

    layout->list_dev_offset  = mapping.dev_offset;
    layout->chunk_dev_offset = plan->is_staged ? mapping.dev_offset : 0;
}

static uct_replay_copy_t *
uct_replay_layout_write(const uct_replay_layout_t *layout,
                        uct_replay_copy_t *restrict copies,
                        uct_replay_work_t *work)
{
    uct_replay_copy_t *dma  = copies;
    uct_replay_copy_t *list = copies + layout->num_dmas;
    const uct_replay_extent_t *extent;
    uct_replay_copy_t copy;

    *work = (uct_replay_work_t){.direction   = layout->direction,
                                .dmas        = dma,
                                .num_dmas    = layout->num_dmas,
                                .list        = (void *)((uintptr_t)list +
                                                 layout->list_dev_offset),
                                .list_length = layout->list_length};

    ucs_carray_for_each(extent, layout->extents->items,
                        layout->extents->count) {
        copy = (uct_replay_copy_t){extent->copy.dst + layout->dst_base,
                                   extent->copy.src + layout->src_base,
                                   extent->copy.length};
        if (copy.length >= layout->dma_thresh) {
            *(dma++) = copy;
            continue;
        }

        if (layout->direction == UCT_REPLAY_DEVICE_TO_HOST) {
            copy.dst += extent->dev_offset + layout->chunk_dev_offset;
        } else {
            copy.src += extent->dev_offset + layout->chunk_dev_offset;
        }

        while (copy.length > layout->max_segment) {
            *(list++)    = (uct_replay_copy_t){copy.dst, copy.src,
                                               layout->max_segment};
            copy.dst    += layout->max_segment;
            copy.src    += layout->max_segment;
            copy.length -= layout->max_segment;
        }
        *(list++) = copy;
    }

    return list;
}

static int uct_replay_list_is_kernel(uct_replay_direction_t direction,
                                     unsigned list_length)
{
    return (direction != UCT_REPLAY_HOST_TO_HOST) && (list_length > 0);
}

static void uct_replay_plan_count_paths(const uct_replay_queue_t *queue,
                                        const uct_replay_batch_t *batch)
{
    const uct_replay_work_t *work = &batch->work[UCT_REPLAY_STAGE_QUEUE];
    uct_replay_sched_t *sched     = queue->sched;
    const int has_kernel          = uct_replay_list_is_kernel(work->direction,
                                                              work->list_length);

    sched->counters[UCT_REPLAY_COUNTER_BATCHES]      += 1;
    sched->counters[UCT_REPLAY_COUNTER_DMAS]         += work->num_dmas;
    sched->counters[UCT_REPLAY_COUNTER_KERNELS]      += has_kernel;
    sched->counters[UCT_REPLAY_COUNTER_STAGED_BYTES] += batch->staged_bytes;

    sched->paths |= ((work->num_dmas > 0) ? UCT_REPLAY_PATH_DMA : 0) |
                    (has_kernel ? UCT_REPLAY_PATH_KERNEL : 0) |
                    ((batch->staged_bytes > 0) ? UCT_REPLAY_PATH_STAGED : 0) |
                    ((work->direction == UCT_REPLAY_HOST_TO_HOST) ?
                             UCT_REPLAY_PATH_CPU :
                             0);
}

static void uct_replay_plan_count_bytes(const uct_replay_queue_t *queue,
                                        const uct_replay_plan_t *plan)
{
    uct_replay_usage_t *usage = queue->sched->usage;

    if (queue->key.is_short) {
        return;
    }

    if (queue->direction == UCT_REPLAY_HOST_TO_HOST) {
        usage->on_host += plan->length;
    } else if (queue->direction == UCT_REPLAY_DEVICE_TO_DEVICE) {
        usage->on_device += plan->length;
    } else if (plan->is_pageable) {
        usage->pageable += plan->length;
    } else {
        usage->pinned += plan->length;
    }
}

ucs_status_t uct_replay_plan_fill_batch(uct_replay_queue_t *queue,
                                        const uct_replay_plan_t *plan,
                                        uct_replay_batch_t *batch)
{
    uct_replay_staging_t *staging = &queue->sched->staging;
    const int is_to_host      = (queue->direction == UCT_REPLAY_DEVICE_TO_HOST);
    const size_t data_size    = plan->is_staged ?
                                        uct_replay_chunk_align(plan->length) :
                                        0;
    uct_replay_copy_t *copies = batch->copies;
    uct_replay_layout_t own, host;
    size_t num_copies;
    int has_kernel;

    uct_replay_layout_init(&own, queue, plan, UCT_REPLAY_STAGE_QUEUE);
    uct_replay_layout_init(&host, queue, plan, UCT_REPLAY_STAGE_STAGING);
    num_copies = uct_replay_layout_size(&own) + uct_replay_layout_size(&host);
    has_kernel = uct_replay_list_is_kernel(own.direction, own.list_length);

    if (plan->is_staged || has_kernel ||
        (num_copies > UCT_REPLAY_BATCH_INLINE_COPIES)) {
        if (!uct_replay_staging_is_prepared(staging, &queue->key.context)) {
            return UCS_ERR_NOT_CONNECTED;
        }

        if (!uct_replay_arena_alloc(&staging->arena,
                                    data_size + (num_copies * sizeof(*copies)),
                                    &batch->chunk)) {
            return UCS_ERR_NO_RESOURCE;
        }

        copies = UCS_PTR_BYTE_OFFSET(batch->chunk.start, data_size);
    }

    if (has_kernel) {
        uct_replay_layout_map_staging(&own, queue, plan);
    }

    if (plan->is_staged) {
        (is_to_host ? &own : &host)->dst_base = (uintptr_t)batch->chunk.start;
        (is_to_host ? &host : &own)->src_base = (uintptr_t)batch->chunk.start;
    }

    copies = uct_replay_layout_write(&own, copies,
                                     &batch->work[UCT_REPLAY_STAGE_QUEUE]);
    uct_replay_layout_write(&host, copies,
                            &batch->work[UCT_REPLAY_STAGE_STAGING]);

    batch->work[UCT_REPLAY_STAGE_QUEUE].whole_length =
            uct_replay_queue_entry(queue, queue->issued.entry)
                    ->submitter->whole_length;
    batch->stage = (plan->is_staged && !is_to_host) ? UCT_REPLAY_STAGE_STAGING :
                                                      UCT_REPLAY_STAGE_QUEUE;
    batch->has_next_stage = plan->is_staged;
    batch->staged_bytes   = plan->is_staged ? plan->length : 0;
    uct_replay_plan_count_paths(queue, batch);
    uct_replay_plan_count_bytes(queue, plan);
    return UCS_OK;
}
