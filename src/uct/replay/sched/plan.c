/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Choosing the segments of the next batch, and whether it is staged */

#include "config.h"

#include "plan.h"

#include "uct/replay/mem/resolve.h"

/* The size of the first staged batch; later ones double. It is small because
 * the link is idle until that batch has been staged. */
#define UCT_REPLAY_STAGED_FIRST (512 * UCS_KBYTE)

/* Below this size, staging a segment is faster than a DMA of its own, and costs
 * little more than asking the driver whether it is pinned */
#define UCT_REPLAY_SMALL_SEGMENT (32 * UCS_KBYTE)

typedef struct {
    uct_replay_queue_t *queue;
    uct_replay_plan_t *plan;
    /* The next segment to plan, less any part that is already planned */
    uct_replay_copy_t copy;
    unsigned flags;
    /* Pins that are not ours, and so are cached only for this batch */
    uct_replay_mappings_t mappings;
} uct_replay_planner_t;

static int uct_replay_planner_is_to_host(const uct_replay_planner_t *planner)
{
    return planner->queue->direction == UCT_REPLAY_DEVICE_TO_HOST;
}

static uint64_t
uct_replay_planner_host_side(const uct_replay_planner_t *planner)
{
    return uct_replay_planner_is_to_host(planner) ? planner->copy.dst :
                                                    planner->copy.src;
}

/* Returns the number of extents left. Each segment may need one, and a segment
 * that crosses pins needs one for each. */
static unsigned uct_replay_plan_room(const uct_replay_plan_t *plan)
{
    return UCT_REPLAY_PLAN_MAX_EXTENTS -
           ucs_max(plan->extents[UCT_REPLAY_STAGE_QUEUE].count,
                   plan->extents[UCT_REPLAY_STAGE_STAGING].count);
}

/* Loads the next segment. Returns zero if there is none, the plan is full, or
 * the segment is behind a fence that is not done or has failed. */
static int uct_replay_planner_peek(uct_replay_planner_t *planner)
{
    const uct_replay_cursor_t *at   = &planner->plan->end;
    uct_replay_queue_t *queue       = planner->queue;
    const uct_replay_entry_t *entry = uct_replay_queue_entry(queue, at->entry);
    const uct_replay_segment_t *segment = uct_replay_queue_segment(queue,
                                                                   at->segment);

    if ((at->segment == queue->segments_tail) ||
        (uct_replay_plan_room(planner->plan) == 0)) {
        return 0;
    }

    planner->copy  = (uct_replay_copy_t){segment->copy.dst + at->offset,
                                         segment->copy.src + at->offset,
                                         segment->copy.length - at->offset};
    planner->flags = segment->flags;
    return uct_replay_sched_is_done(queue->sched, entry->fence_sn) &&
           (uct_replay_submitter_fence_status(entry->submitter,
                                              entry->fence_sn) == UCS_OK);
}

static void
uct_replay_planner_take(uct_replay_planner_t *planner, size_t length)
{
    uct_replay_plan_t *plan = planner->plan;
    uct_replay_cursor_t *at = &plan->end;

    plan->length     += length;
    plan->last_entry  = at->entry;
    at->offset       += length;
    if (length == planner->copy.length) {
        at->offset  = 0;
        at->entry  += (++at->segment ==
                      uct_replay_queue_entry(planner->queue, at->entry)
                              ->segments_end);
    }
}

static int uct_replay_copy_follows(const uct_replay_copy_t *before,
                                   const uct_replay_copy_t *copy)
{
    return ((before->src + before->length) == copy->src) &&
           ((before->dst + before->length) == copy->dst);
}

static void uct_replay_extents_add(uct_replay_extents_t *extents,
                                   uct_replay_copy_t copy, uint64_t dev_offset,
                                   int may_merge)
{
    if (may_merge && (extents->count > 0) &&
        uct_replay_copy_follows(&extents->items[extents->count - 1].copy,
                                &copy)) {
        extents->items[extents->count - 1].copy.length += copy.length;
    } else {
        extents->items[extents->count++] = (uct_replay_extent_t){copy,
                                                                 dev_offset};
    }
}

static const uct_replay_mapping_t *
uct_replay_mappings_find(const uct_replay_mappings_t *mappings,
                         uint64_t address)
{
    const uct_replay_mapping_t *mapping;

    ucs_carray_for_each(mapping, mappings->items,
                        ucs_min(mappings->count, UCT_REPLAY_CACHED_MAPPINGS)) {
        if ((address >= mapping->start) && (address < mapping->end)) {
            return mapping;
        }
    }

    return NULL;
}

/* Finds the pin under the segment's host side. Returns UCS_ERR_NO_ELEM if that
 * is pageable. */
static ucs_status_t
uct_replay_planner_map(uct_replay_planner_t *planner,
                       const uct_replay_mapping_t **mapping_p)
{
    const uint64_t address        = uct_replay_planner_host_side(planner);
    const uint64_t generation     = uct_replay_pin_generation();
    uct_replay_dev_ctx_t *dev_ctx = planner->queue->dev_ctx;
    uct_replay_mappings_t *cache  = &dev_ctx->pins;
    uct_replay_mapping_t found;
    ucs_status_t status;

    if (dev_ctx->pin_generation != generation) {
        dev_ctx->pin_generation = generation;
        cache->count            = 0;
    }

    *mapping_p = uct_replay_mappings_find(cache, address);
    if (*mapping_p == NULL) {
        *mapping_p = uct_replay_mappings_find(&planner->mappings, address);
    }

    if (*mapping_p != NULL) {
        return UCS_OK;
    }

    status = dev_ctx->context.engine->gpu->map(dev_ctx->device, address,
                                               &found);
    if (status != UCS_OK) {
        return status;
    }

    if (!uct_replay_pin_is_ours(found.start, found.end, &dev_ctx->context)) {
        cache = &planner->mappings;
    }

    cache->items[cache->count % UCT_REPLAY_CACHED_MAPPINGS] = found;
    *mapping_p = &cache->items[cache->count++ % UCT_REPLAY_CACHED_MAPPINGS];
    return UCS_OK;
}

static int uct_replay_planner_is_alone(const uct_replay_planner_t *planner)
{
    const uct_replay_queue_t *queue = planner->queue;

    return ucs_list_is_empty(&queue->batches) &&
           ((queue->issued.segment + 1) == queue->segments_tail) &&
           (planner->plan->length == 0);
}

/* Without a kernel, small segments of pinned memory are staged too: that packs
 * them, so that those which are adjacent on the device merge into one DMA */
static int
uct_replay_plan_packs(const uct_replay_device_t *device, size_t length)
{
    return !device->runs_lists && (length < UCT_REPLAY_SMALL_SEGMENT);
}

int uct_replay_sched_may_stage(const uct_replay_device_t *device,
                               const uct_replay_mem_t *src, uint64_t address,
                               size_t length, size_t min_length)
{
    return (src->type == UCS_MEMORY_TYPE_HOST) &&
           (!src->is_pinned || !uct_replay_mem_contains(src, address, length) ||
            uct_replay_plan_packs(device, min_length));
}

/* Whether the device will access the segment's pinned host side directly */
static int uct_replay_planner_is_in_place(const uct_replay_planner_t *planner,
                                          const uct_replay_mapping_t *mapping)
{
    return (uct_replay_planner_is_to_host(planner) ? mapping->is_writable :
                                                     mapping->is_readable) &&
           (!uct_replay_plan_packs(planner->queue->dev_ctx->device,
                                   planner->copy.length) ||
            uct_replay_planner_is_alone(planner));
}

/* Whether to let the driver stage a pageable segment. For a small put that is
 * alone, the driver finishes before our copy threads could wake. For a get it
 * blocks, and is slower than our staging at any size. */
static int uct_replay_planner_suits_driver(const uct_replay_planner_t *planner)
{
    return uct_replay_planner_is_alone(planner) &&
           (planner->copy.length <
            planner->queue->sched->settings.staging_thresh) &&
           !uct_replay_planner_is_to_host(planner);
}

/* Finds the host range around the segment that needs no staging. Returns
 * UCS_ERR_NO_ELEM if the segment must be staged. */
static ucs_status_t uct_replay_planner_reach(uct_replay_planner_t *planner,
                                             uct_replay_mapping_t *reach)
{
    const uct_replay_queue_t *queue = planner->queue;
    const uct_replay_mapping_t *mapping;
    ucs_status_t status;

    *reach = (uct_replay_mapping_t){.end = UINT64_MAX};
    if ((queue->direction == UCT_REPLAY_HOST_TO_HOST) ||
        (queue->direction == UCT_REPLAY_DEVICE_TO_DEVICE)) {
        return UCS_OK;
    }

    status = uct_replay_planner_map(planner, &mapping);
    if (status == UCS_OK) {
        *reach = *mapping;
        return uct_replay_planner_is_in_place(planner, mapping) ?
                       UCS_OK :
                       UCS_ERR_NO_ELEM;
    }

    if ((status == UCS_ERR_NO_ELEM) &&
        uct_replay_planner_suits_driver(planner)) {
        planner->plan->is_pageable = 1;
        planner->plan->is_dma_only = 1;
        return UCS_OK;
    }

    return status;
}

/* The driver refuses a copy that crosses the edge of an allocation or a pin */
static int uct_replay_may_merge(unsigned flags, uint64_t host,
                                const uct_replay_mapping_t *reach)
{
    return ucs_test_all_flags(flags, UCT_REPLAY_SEGMENT_DST_INTERIOR |
                                             UCT_REPLAY_SEGMENT_SRC_INTERIOR) &&
           (host > reach->start);
}

/*
 * Adds the following segments for as long as they have the same submitter,
 * fence and pin as the last one, and so need no decision of their own. Replay
 * rows go through this loop, so it keeps its state in local variables.
 */
static void uct_replay_plan_take_alike(uct_replay_planner_t *planner,
                                       uct_replay_mapping_t reach,
                                       size_t budget)
{
    uct_replay_queue_t *queue     = planner->queue;
    uct_replay_plan_t *plan       = planner->plan;
    uct_replay_extents_t *extents = &plan->extents[UCT_REPLAY_STAGE_QUEUE];
    const int is_to_host          = uct_replay_planner_is_to_host(planner);
    const uint64_t stop           = ucs_min(queue->segments_tail,
                                            plan->end.segment +
                                                    uct_replay_plan_room(plan));
    const uct_replay_entry_t like = *uct_replay_queue_entry(queue,
                                                            plan->last_entry);
    uct_replay_cursor_t at        = plan->end;
    uint64_t last_entry           = plan->last_entry;
    uct_replay_extent_t *extent   = &extents->items[extents->count - 1];
    uct_replay_copy_t last        = extent->copy;
    size_t length                 = plan->length;
    const uct_replay_entry_t *entry;
    const uct_replay_segment_t *segment;
    uint64_t host;

    while (at.segment < stop) {
        entry   = uct_replay_queue_entry(queue, at.entry);
        segment = uct_replay_queue_segment(queue, at.segment);
        host    = is_to_host ? segment->copy.dst : segment->copy.src;
        if ((entry->submitter != like.submitter) ||
            (entry->fence_sn != like.fence_sn) || (host < reach.start) ||
            ((host + segment->copy.length) > reach.end) ||
            ((length + segment->copy.length) > budget)) {
            break;
        }

        if (uct_replay_copy_follows(&last, &segment->copy) &&
            uct_replay_may_merge(segment->flags, host, &reach)) {
            last.length += segment->copy.length;
        } else {
            last = segment->copy;
            ++extent;
        }

        length     += segment->copy.length;
        last_entry  = at.entry;
        if (++at.segment == entry->segments_end) {
            ++at.entry;
        }
        *extent = (uct_replay_extent_t){last, reach.dev_offset};
    }

    extents->count   = (extent - extents->items) + 1;
    plan->end        = at;
    plan->last_entry = last_entry;
    plan->length     = length;
}

static ucs_status_t uct_replay_plan_direct(uct_replay_planner_t *planner)
{
    const uct_replay_queue_t *queue   = planner->queue;
    const uct_replay_engine_t *engine = queue->key.context.engine;
    const size_t dma_thresh           = (engine->gpu == NULL) ?
                                                SIZE_MAX :
                                                queue->sched->settings.dma_thresh;
    /*
     * This limits the length of the list after extents are cut to max_segment
     */
    const size_t budget     = engine->max_segment * UCT_REPLAY_PLAN_MAX_EXTENTS;
    uct_replay_plan_t *plan = planner->plan;
    uct_replay_mapping_t reach;
    uct_replay_copy_t copy;
    ucs_status_t status;
    uint64_t host;

    while ((plan->length < budget) && uct_replay_planner_peek(planner)) {
        status = uct_replay_planner_reach(planner, &reach);
        if (status != UCS_OK) {
            return (plan->length > 0) ? UCS_OK : status;
        }

        host        = uct_replay_planner_host_side(planner);
        copy        = planner->copy;
        copy.length = ucs_min(copy.length, reach.end - host);
        if (copy.length < dma_thresh) {
            copy.length = ucs_min(copy.length, budget - plan->length);
        }

        uct_replay_extents_add(&plan->extents[UCT_REPLAY_STAGE_QUEUE], copy,
                               reach.dev_offset,
                               uct_replay_may_merge(planner->flags, host,
                                                    &reach));
        uct_replay_planner_take(planner, copy.length);
        if ((plan->end.offset == 0) && !plan->is_dma_only) {
            uct_replay_plan_take_alike(planner, reach, budget);
        }
    }

    return UCS_OK;
}

static size_t uct_replay_plan_staged_budget(const uct_replay_queue_t *queue)
{
    const size_t ramp = ucs_max(queue->staged_bytes, UCT_REPLAY_STAGED_FIRST);
    const size_t most = ucs_min(ucs_min(ramp, UCT_REPLAY_STAGED_MAX),
                                queue->sched->staging.arena.space.size / 4);

    return uct_replay_staged_step(queue->staged_bytes + queue->open_bytes,
                                  most);
}

static int uct_replay_planner_is_large_and_pinned(uct_replay_planner_t *planner)
{
    const uct_replay_mapping_t *mapping;

    return (planner->copy.length >= UCT_REPLAY_SMALL_SEGMENT) &&
           (uct_replay_planner_map(planner, &mapping) == UCS_OK) &&
           uct_replay_planner_is_in_place(planner, mapping);
}

/* Packs segments back to back in the staging buffer, so that those which are
 * adjacent on the device merge */
static void uct_replay_plan_staged(uct_replay_planner_t *planner)
{
    const size_t budget     = uct_replay_plan_staged_budget(planner->queue);
    const int is_to_host    = uct_replay_planner_is_to_host(planner);
    const unsigned interior = is_to_host ? UCT_REPLAY_SEGMENT_SRC_INTERIOR :
                                           UCT_REPLAY_SEGMENT_DST_INTERIOR;
    uct_replay_plan_t *plan = planner->plan;
    uct_replay_copy_t in, out;
    size_t length;

    while ((plan->length < budget) && uct_replay_planner_peek(planner) &&
           ((plan->length == 0) ||
            !uct_replay_planner_is_large_and_pinned(planner))) {
        length = ucs_min(planner->copy.length, budget - plan->length);
        in     = (uct_replay_copy_t){plan->length, planner->copy.src, length};
        out    = (uct_replay_copy_t){planner->copy.dst, plan->length, length};

        uct_replay_extents_add(&plan->extents[UCT_REPLAY_STAGE_QUEUE],
                               is_to_host ? in : out, 0,
                               planner->flags & interior);
        uct_replay_extents_add(&plan->extents[UCT_REPLAY_STAGE_STAGING],
                               is_to_host ? out : in, 0, 1);
        uct_replay_planner_take(planner, length);
    }

    plan->is_staged   = 1;
    plan->is_pageable = 1;
}

ucs_status_t
uct_replay_plan_make(uct_replay_queue_t *queue, uct_replay_plan_t *plan)
{
    uct_replay_planner_t planner;
    ucs_status_t status;

    planner.queue          = queue;
    planner.plan           = plan;
    planner.mappings.count = 0;

    plan->end         = queue->issued;
    plan->length      = 0;
    plan->is_staged   = 0;
    plan->is_pageable = 0;
    plan->is_dma_only = queue->key.is_foreign ||
                        !queue->dev_ctx->device->runs_lists;
    plan->extents[UCT_REPLAY_STAGE_QUEUE].count   = 0;
    plan->extents[UCT_REPLAY_STAGE_STAGING].count = 0;

    status = uct_replay_plan_direct(&planner);
    if (status == UCS_ERR_NO_ELEM) {
        uct_replay_plan_staged(&planner);
        return UCS_OK;
    }

    return status;
}
