/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Runs a sampler's kernels in the calling thread, as one block */

#include "config.h"

#include "host_sampler.h"

#include "uct/gpu/kernels/priority_exchange.h"
#include "uct/gpu/kernels/priority_update.h"
#include "uct/gpu/kernels/sample_tile.h"
#include "util/util.h"

/* Short enough that few writers come between a draw and its copy */
#define UCT_REPLAY_HOST_TILE_SIZE (256 * UCS_KBYTE)

/* How many steps ahead of the copy to prefetch, and how much of each */
#define UCT_REPLAY_HOST_PREFETCH_STEPS 4
#define UCT_REPLAY_HOST_PREFETCH_SIZE  512

static const uct_replay_block_t uct_replay_host_block = {0, 1};

static void uct_replay_host_fill(uint64_t dst, uint64_t src, size_t length)
{
    if (src != 0) {
        memcpy((void *)dst, (const void *)src, length);
    } else {
        memset((void *)dst, 0, length);
    }
}

static inline void uct_replay_sample_copy_rows(uct_replay_sample_tile_t *tile,
                                               const uct_replay_sample_t *args,
                                               uct_replay_pass_t pass,
                                               uint32_t begin, uint32_t end)
{
    const uct_replay_table_layout_t *layout = &tile->plan.layout;
    const uint32_t count                    = tile->count * pass.per_sample;
    uct_replay_step_t step;
    uint32_t i, j;

    for (i = 0; i < count; ++i) {
        step = uct_replay_pass_step(tile, args, pass,
                                    ucs_min(i + UCT_REPLAY_HOST_PREFETCH_STEPS,
                                            count - 1));
        for (j = begin; j < ucs_min(end, begin + UCT_REPLAY_HOST_PREFETCH_SIZE);
             j += UCT_REPLAY_CACHE_LINE) {
            __builtin_prefetch((const void *)(step.row + j));
        }

        step = uct_replay_pass_step(tile, args, pass, i);
        for (j = 0; step.draw->is_open && (j < layout->num_in_row); ++j) {
            const uct_replay_field_t *field = &layout->fields[j];

            if ((field->offset >= begin) && (field->offset < end) &&
                (tile->values[j] != 0)) {
                uct_replay_host_fill(tile->values[j] +
                                             (step.place * field->size),
                                     step.row ? (step.row + field->offset) : 0,
                                     field->size);
            }
        }
    }
}

static inline void
uct_replay_sample_copy_frames(uct_replay_sample_tile_t *tile,
                              const uct_replay_sample_t *args,
                              uct_replay_pass_t pass, uint32_t number)
{
    const uct_replay_field_t *field = &tile->plan.layout.fields[number];
    const size_t size               = field->size / field->depth;
    uct_replay_step_t step;
    uint32_t i, depth;

    for (i = 0; i < (tile->count * pass.per_sample); ++i) {
        step = uct_replay_pass_step(tile, args, pass, i);
        for (depth = 0; step.draw->is_open && (depth < field->depth); ++depth) {
            uct_replay_host_fill(
                    tile->values[number] + (step.place * field->size) +
                            (depth * size),
                    uct_replay_step_frame(tile, &step, field, depth), size);
        }
    }
}

static ucs_status_t uct_replay_host_sample(uct_replay_device_t *device,
                                           void *stream,
                                           uct_replay_sample_t *args,
                                           uct_replay_direction_t direction)
{
    const uct_replay_sampler_state_t *state = (void *)args->state;
    const uct_replay_table_layout_t *layout = &state->plan.layout;
    uct_replay_sample_tile_t tile;
    size_t size = 1;
    unsigned i;

    for (i = 0; i < layout->num_arrays; ++i) {
        size += (size_t)layout->arrays[i].stride * args->length;
    }

    args->tile_samples = ucs_max(ucs_min(UCT_REPLAY_HOST_TILE_SIZE / size,
                                         UCT_REPLAY_TILE_STEPS / args->length),
                                 1ul);
    uct_replay_sample_block(&tile, args, uct_replay_host_block);
    return UCS_OK;
}

static ucs_status_t uct_replay_host_update(uct_replay_device_t *device,
                                           void *stream,
                                           const uct_replay_update_t *args)
{
    uct_replay_updater_t updater;
    uint64_t shared[2];
    uint32_t i;

    for (i = 0; (args->journals != 0) && (i < UCT_REPLAY_MAX_LEARNERS); ++i) {
        uct_replay_exchange_block(args, i, shared);
    }

    uct_replay_update_block(&updater, args, uct_replay_host_block);
    return UCS_OK;
}

static ucs_status_t uct_replay_host_write(uct_replay_stream_t *stream,
                                          const uct_replay_copy_t *copy)
{
    uct_replay_host_fill(copy->dst, copy->src, copy->length);
    return UCS_OK;
}

const uct_replay_sampler_ops_t uct_replay_host_sampler_ops = {
    .sample = uct_replay_host_sample,
    .update = uct_replay_host_update,
    .write  = uct_replay_host_write};
