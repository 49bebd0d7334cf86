/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Copying a sampler's state, and its table on the device, to and from the host
 */

#include "config.h"

#include "sample.h"

#include "uct/gpu/kernels/priority_tree.h"

static ucs_status_t uct_replay_sampler_read(uct_replay_sampler_t *sampler,
                                            void *dst, uint64_t src,
                                            size_t length)
{
    return uct_replay_sampler_write(sampler, (uintptr_t)dst, (const void *)src,
                                    length);
}

#define UCT_REPLAY_STATE_READ(_member, _value) \
    uct_replay_sampler_read(sampler, &(_value), \
                            UCT_REPLAY_STATE_MEMBER(sampler, _member), \
                            sizeof(_value))

#define UCT_REPLAY_STATE_WRITE(_member, _value) \
    uct_replay_sampler_write(sampler, \
                             UCT_REPLAY_STATE_MEMBER(sampler, _member), \
                             &(_value), sizeof(_value))

ucs_status_t uct_replay_sampler_copy_items(uct_replay_sampler_t *sampler,
                                           unsigned number, uint32_t first,
                                           size_t count, void *items,
                                           int is_to_device)
{
    const uct_replay_array_t *array = &sampler->plan.layout.arrays[number];
    const uint64_t address = sampler->slabs[number][first >> array->slab_bits] +
                             uct_replay_slab_offset(array, first);

    return UCT_REPLAY_STEPS(
            uct_replay_sampler_follow_appends(sampler, sampler->own_stream),
            is_to_device ? uct_replay_sampler_write(sampler, address, items,
                                                    count * array->stride) :
                           uct_replay_sampler_read(sampler, items, address,
                                                   count * array->stride));
}

ucs_status_t uct_replay_sampler_get_draws(uct_replay_sampler_t *sampler,
                                          uct_replay_draws_t *draws)
{
    const uct_replay_sampler_plan_t *plan = &sampler->plan;
    /* The journals' ends come first, since an update may be running */
    ucs_status_t status = UCT_REPLAY_STEPS(
            UCT_REPLAY_STATE_READ(applied_ends, draws->journal_ends),
            UCT_REPLAY_STATE_READ(admitted, draws->admitted),
            UCT_REPLAY_STATE_READ(max_mass, draws->max_mass));
    unsigned i;

    draws->seed        = plan->seed;
    draws->num_samples = sampler->num_samples[0];
    if ((status == UCS_OK) && (draws->masses != NULL) && (plan->tree.top > 0)) {
        status = uct_replay_sampler_read(sampler, draws->masses,
                                         plan->tree.levels[0],
                                         plan->layout.capacity * sizeof(float));
    }

    if ((status == UCS_OK) && (draws->runs != NULL)) {
        status = uct_replay_sampler_read(sampler, draws->runs,
                                         UCT_REPLAY_STATE_MEMBER(sampler, runs),
                                         UCT_REPLAY_MAX_CAPTURES *
                                                 sizeof(uint64_t));
        for (i = 0; i < UCT_REPLAY_MAX_CAPTURES; ++i) {
            draws->runs[i] /= UCT_REPLAY_LAUNCH_UNITS;
        }
    }

    return status;
}

/* Computes the tree on the host, exactly as a kernel does */
static ucs_status_t
uct_replay_sampler_set_masses(uct_replay_sampler_t *sampler,
                              const uct_replay_draws_t *draws)
{
    const uint32_t capacity = sampler->plan.layout.capacity;
    uct_replay_tree_t tree  = sampler->plan.tree;
    const uint64_t start    = tree.levels[0];
    const size_t length     = tree.claims - start;
    float *leaves           = uct_replay_calloc(length, "a tree of priorities");
    ucs_status_t status;
    uint32_t level, i;

    if (leaves == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    for (i = 0; i < ucs_min(capacity, draws->admitted); ++i) {
        leaves[i] = ((draws->masses != NULL) && (draws->masses[i] >= FLT_MIN) &&
                     (draws->masses[i] <= FLT_MAX)) ?
                            draws->masses[i] :
                            draws->max_mass;
    }

    for (level = 0; level <= tree.top; ++level) {
        tree.levels[level] += (uintptr_t)leaves - start;
        for (i = 0; (level > 0) && (i < uct_replay_tree_width(capacity, level));
             ++i) {
            uct_replay_tree_compute(&tree, level, i);
        }
    }

    status = UCT_REPLAY_STEPS(
            uct_replay_sampler_write(sampler, start, leaves, length),
            UCT_REPLAY_STATE_WRITE(journal_ends, draws->journal_ends),
            UCT_REPLAY_STATE_WRITE(admitted, draws->admitted),
            UCT_REPLAY_STATE_WRITE(max_mass, draws->max_mass));
    free(leaves);
    return status;
}

ucs_status_t uct_replay_sampler_set_draws(uct_replay_sampler_t *sampler,
                                          const uct_replay_draws_t *draws,
                                          uint64_t head)
{
    uint64_t runs[UCT_REPLAY_MAX_CAPTURES];
    unsigned i;

    if (!(draws->max_mass >= FLT_MIN) || !(draws->max_mass <= FLT_MAX)) {
        uct_replay_error("the highest mass is %g", draws->max_mass);
        return UCS_ERR_INVALID_PARAM;
    }

    for (i = 0; i < UCT_REPLAY_MAX_CAPTURES; ++i) {
        runs[i] = (draws->runs != NULL) ?
                          (draws->runs[i] * UCT_REPLAY_LAUNCH_UNITS) :
                          0;
    }

    sampler->plan.seed      = draws->seed;
    sampler->num_samples[0] = draws->num_samples;
    return UCT_REPLAY_STEPS(UCT_REPLAY_STATE_WRITE(plan.seed, draws->seed),
                            UCT_REPLAY_STATE_WRITE(runs, runs),
                            UCT_REPLAY_STATE_WRITE(reserved, head),
                            UCT_REPLAY_STATE_WRITE(head, head),
                            (sampler->plan.tree.top > 0) ?
                                    uct_replay_sampler_set_masses(sampler,
                                                                  draws) :
                                    UCS_OK);
}
