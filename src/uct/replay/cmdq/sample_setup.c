/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Preparing a sampler: its state and its tree, and the table's slabs */

#include "config.h"

#include "sample.h"

#include "uct/gpu/kernels/priority_tree.h"
#include "util/fork.h"

#include <sys/mman.h>
#include <unistd.h>

#define UCT_REPLAY_ZEROS_SIZE   (4 * UCS_MBYTE)
#define UCT_REPLAY_BUFFERS_SIZE (8 * UCS_MBYTE)

/* One block computes all that is above a level of at most this many nodes */
#define UCT_REPLAY_TREE_SPLIT_WIDTH 1024

/* An allocation on the device, or a pin */
typedef struct {
    ucs_list_link_t link;
    void *address; /* NULL for a pin */
    size_t length;
    uct_replay_pinning_t pinning;
} uct_replay_holding_t;

static ucs_status_t uct_replay_sampler_alloc(uct_replay_sampler_t *sampler,
                                             size_t length, uint64_t *address_p)
{
    uct_replay_holding_t *holding = uct_replay_calloc(sizeof(*holding),
                                                      "a sampler");
    const ucs_status_t status =
            (holding == NULL) ? UCS_ERR_NO_MEMORY :
                                uct_replay_cmdq_alloc(sampler->cmdq, length,
                                                      &holding->address);

    if (status != UCS_OK) {
        free(holding);
        return status;
    }

    holding->length = length;
    *address_p      = (uintptr_t)holding->address;
    ucs_list_add_tail(&sampler->holdings, &holding->link);
    return UCS_OK;
}

/* Gives the device's address for shared host memory, which it pins for a GPU */
static ucs_status_t uct_replay_sampler_reach(uct_replay_sampler_t *sampler,
                                             void *address, size_t length,
                                             uint64_t *address_p)
{
    const uct_replay_gpu_ops_t *gpu = sampler->cmdq->context.engine->gpu;
    uct_replay_holding_t *holding;
    uct_replay_mapping_t mapping;
    ucs_status_t status;

    *address_p = (uintptr_t)address;
    if (gpu == NULL) {
        return UCS_OK;
    }

    holding = uct_replay_calloc(sizeof(*holding), "a sampler");
    if (holding == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    holding->pinning =
            (uct_replay_pinning_t){.start   = *address_p,
                                   .end     = *address_p + length,
                                   .context = sampler->cmdq->context};
    status = gpu->pin(&holding->pinning, UCS_LOG_LEVEL_ERROR);
    if (status != UCS_OK) {
        free(holding);
        return status;
    }

    status = gpu->map(sampler->cmdq->device, *address_p, &mapping);
    if ((status != UCS_OK) || !mapping.is_writable) {
        uct_replay_error("%s cannot reach pinned host memory",
                         sampler->cmdq->device_name);
        gpu->unpin(&holding->pinning);
        free(holding);
        return UCS_ERR_UNSUPPORTED;
    }

    *address_p += mapping.dev_offset;
    ucs_list_add_tail(&sampler->holdings, &holding->link);
    return UCS_OK;
}

ucs_status_t uct_replay_sampler_write(uct_replay_sampler_t *sampler,
                                      uint64_t dst, const void *src,
                                      size_t length)
{
    const uct_replay_copy_t copy = {dst, (uintptr_t)src, length};

    return sampler->ops->write(sampler->cmdq->stream, &copy);
}

static ucs_status_t
uct_replay_sampler_alloc_zeroed(uct_replay_sampler_t *sampler, size_t length,
                                uint64_t *address_p)
{
    ucs_status_t status = uct_replay_sampler_alloc(sampler, length, address_p);
    void *zeros;
    size_t done;

    /* New host memory is zero already, and stays uncommitted */
    if ((status != UCS_OK) || (sampler->cmdq->stream_ops == NULL)) {
        return status;
    }

    zeros  = uct_replay_calloc(UCT_REPLAY_ZEROS_SIZE, "a sampler");
    status = (zeros == NULL) ? UCS_ERR_NO_MEMORY : UCS_OK;
    for (done  = 0; (done < length) && (status == UCS_OK);
         done += UCT_REPLAY_ZEROS_SIZE) {
        status = uct_replay_sampler_write(sampler, *address_p + done, zeros,
                                          ucs_min(length - done,
                                                  UCT_REPLAY_ZEROS_SIZE));
    }

    free(zeros);
    return status;
}

static ucs_status_t uct_replay_sampler_make_tree(uct_replay_sampler_t *sampler)
{
    const uint32_t capacity = sampler->plan.layout.capacity;
    uct_replay_tree_t *tree = &sampler->plan.tree;
    size_t length           = 0;
    ucs_status_t status;
    uint32_t level;

    for (level = 0; tree->top == 0; ++level) {
        const uint32_t width = uct_replay_tree_width(capacity, level);

        tree->levels[level] = length;
        length += uct_replay_align_up(width, UCT_REPLAY_TREE_FANOUT) *
                  ((level == 0) ? sizeof(float) : sizeof(uct_replay_node_t));
        if ((tree->split == 0) && (width <= UCT_REPLAY_TREE_SPLIT_WIDTH)) {
            tree->split = level;
        }

        tree->top = (width == 1) ? level : 0;
    }

    status = uct_replay_sampler_alloc_zeroed(
            sampler, length + (capacity * sizeof(uint32_t)), &tree->claims);
    for (level = 0; level <= tree->top; ++level) {
        tree->levels[level] += tree->claims;
    }

    tree->claims += length;
    return status;
}

static ucs_status_t uct_replay_sampler_make_area(uct_replay_sampler_t *sampler)
{
    ucs_status_t status;
    unsigned i;

    if (sampler->is_on_device) {
        sampler->num_buffers = ucs_min(
                ucs_max(UCT_REPLAY_BUFFERS_SIZE / sampler->buffer_size, 2ul),
                UCT_REPLAY_MAX_BUFFERS);
    }

    /* Shared, for the reasons in gpu_area.c */
    sampler->area_size = getpagesize() +
                         (sampler->num_buffers * sampler->buffer_size);
    sampler->area = uct_replay_mmap(sampler->area_size,
                                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (sampler->area == MAP_FAILED) {
        sampler->area = NULL;
        return uct_replay_system_error("map a sampler's buffers", errno);
    }

    status              = uct_replay_sampler_reach(sampler, sampler->area,
                                                   sampler->area_size, &sampler->plan.error);
    sampler->dev_offset = sampler->plan.error - (uintptr_t)sampler->area;
    for (i = 0; (i < sampler->num_buffers) && (status == UCS_OK); ++i) {
        status = sampler->cmdq->stream_ops->event_create(
                sampler->cmdq->device, 0, &sampler->buffer_events[i]);
    }

    return status;
}

static ucs_status_t
uct_replay_sampler_find_head(uct_replay_sampler_t *sampler, uint64_t *head)
{
    uct_replay_sampler_plan_t *plan = &sampler->plan;
    ucs_status_t status;

    if (head == NULL) {
        plan->reserved = UCT_REPLAY_STATE_MEMBER(sampler, reserved);
        plan->head     = UCT_REPLAY_STATE_MEMBER(sampler, head);
        return UCS_OK;
    }

    status         = uct_replay_sampler_reach(sampler, head, getpagesize(),
                                              &plan->head);
    plan->reserved = plan->head;
    return status;
}

static ucs_status_t
uct_replay_sampler_prepare(uct_replay_sampler_t *sampler,
                           const uct_replay_sampler_params_t *params)
{
    const uct_replay_cmdq_t *cmdq = sampler->cmdq;
    /* The highest priority so far starts at 1 */
    const float mass = uct_replay_tree_mass(&sampler->plan.tree, 1);

    if ((cmdq->stream_ops != NULL) && !cmdq->device->runs_lists) {
        uct_replay_error("a sampler on %s needs our kernels; ucx_replay_info "
                         "says why there are none",
                         cmdq->device_name);
        return UCS_ERR_UNSUPPORTED;
    }

    /* The state is the first holding: see uct_replay_sampler_close */
    return UCT_REPLAY_STEPS(
            (cmdq->stream_ops == NULL) ?
                    UCS_OK :
                    cmdq->stream_ops->stream_handle(cmdq->stream,
                                                    &sampler->own_stream),
            uct_replay_sampler_alloc_zeroed(sampler,
                                            sizeof(uct_replay_sampler_state_t),
                                            &sampler->state),
            params->has_priorities ? uct_replay_sampler_make_tree(sampler) :
                                     UCS_OK,
            uct_replay_sampler_make_area(sampler),
            uct_replay_sampler_find_head(sampler, params->head),
            uct_replay_sampler_write(sampler, sampler->state, &sampler->plan,
                                     sizeof(sampler->plan)),
            uct_replay_sampler_write(sampler,
                                     UCT_REPLAY_STATE_MEMBER(sampler, max_mass),
                                     &mass, sizeof(mass)));
}

ucs_status_t uct_replay_sampler_open(uct_replay_cmdq_t *cmdq,
                                     const uct_replay_sampler_params_t *params,
                                     uct_replay_sampler_t **sampler_p)
{
    uct_replay_sampler_t *sampler = uct_replay_calloc(sizeof(*sampler),
                                                      "a sampler");
    ucs_status_t status;

    if (sampler == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    sampler->cmdq            = cmdq;
    sampler->ops             = cmdq->context.engine->sampler_ops;
    sampler->is_on_device    = (params->head == NULL);
    sampler->buffer_size     = params->buffer_size;
    sampler->plan.seed       = params->seed;
    sampler->plan.tree.alpha = params->alpha;
    sampler->plan.tree.eps   = params->eps;
    sampler->plan.layout     = *params->layout;
    ucs_list_head_init(&sampler->holdings);

    status = uct_replay_sampler_prepare(sampler, params);
    if (status != UCS_OK) {
        uct_replay_sampler_close(sampler);
        return status;
    }

    *sampler_p = sampler;
    return UCS_OK;
}

/* We cannot name the streams on which a graph may have launched our kernels.
 * But freeing the state waits for the whole device, so it goes first. */
void uct_replay_sampler_close(uct_replay_sampler_t *sampler)
{
    const uct_replay_engine_t *engine = sampler->cmdq->context.engine;
    uct_replay_holding_t *holding, *next;
    uct_replay_event_t **event;

    ucs_list_for_each_safe(holding, next, &sampler->holdings, link) {
        if (holding->address != NULL) {
            uct_replay_cmdq_free(sampler->cmdq, holding->address,
                                 holding->length);
        } else {
            engine->gpu->unpin(&holding->pinning);
        }
        free(holding);
    }

    ucs_carray_for_each(event, sampler->buffer_events, sampler->num_buffers) {
        if (*event != NULL) {
            engine->event_destroy(*event);
        }
    }

    if (sampler->area != NULL) {
        uct_replay_munmap(sampler->area, sampler->area_size);
    }

    free(sampler);
}

ucs_status_t uct_replay_sampler_add_slab(uct_replay_sampler_t *sampler,
                                         unsigned array, unsigned slab,
                                         void *address, size_t length)
{
    uint64_t *start = &sampler->slabs[array][slab];

    return UCT_REPLAY_STEPS(
            (address == NULL) ?
                    uct_replay_sampler_alloc(sampler, length, start) :
                    uct_replay_sampler_reach(sampler, address, length, start),
            uct_replay_sampler_write(
                    sampler,
                    UCT_REPLAY_STATE_MEMBER(sampler, slabs[array][slab]), start,
                    sizeof(*start)));
}

ucs_status_t uct_replay_sampler_join(uct_replay_sampler_t *sampler,
                                     uct_replay_journal_t *journals,
                                     unsigned learner)
{
    const size_t length = UCT_REPLAY_MAX_LEARNERS * sizeof(*journals);
    uint64_t address;
    ucs_status_t status;

    if (sampler->journals != 0) {
        return UCS_OK;
    }

    status = UCT_REPLAY_STEPS(
            (sampler->imports != 0) ?
                    UCS_OK :
                    uct_replay_sampler_alloc(sampler, length,
                                             &sampler->imports),
            uct_replay_sampler_reach(sampler, journals, length, &address));
    sampler->journals = (status == UCS_OK) ? address : 0;
    sampler->learner  = learner;
    return status;
}
