/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Launching a sampler's kernels */

#include "config.h"

#include "gpu.h"

/* A block alternates between drawing a tile and copying it. Small tiles put the
 * blocks out of step, so that some are always using the link. */
#define UCT_REPLAY_GPU_TILE_SIZE (32 * UCS_KBYTE)

#define UCT_REPLAY_GPU_UPDATE_BLOCKS 32

static ucs_status_t uct_replay_gpu_sample(uct_replay_device_t *base,
                                          void *stream,
                                          uct_replay_sample_t *args,
                                          size_t size,
                                          uct_replay_direction_t direction)
{
    const uct_replay_gpu_device_t *device = uct_replay_gpu_device(base);
    const int is_local = (direction == UCT_REPLAY_DEVICE_TO_DEVICE);
    const size_t blocks = getenv("TB") ? (size_t)atoi(getenv("TB")) : is_local ? device->device_blocks :
                                     (2 * device->link_blocks);
    size_t samples = ucs_min(ucs_div_round_up(args->count, blocks),
                             UCT_REPLAY_TILE_STEPS / args->length);
    void *arguments[] = {args};

    if (!is_local) {
        samples = ucs_min(samples, (getenv("TT") ? (size_t)atoi(getenv("TT")) : UCT_REPLAY_GPU_TILE_SIZE) / size);
    }

    args->tile_samples = ucs_max(samples, 1ul);
    return UCT_REPLAY_GPU_CALL(base, launch, device->sample_kernel,
                               ucs_min(blocks,
                                       ucs_div_round_up(args->count,
                                                        args->tile_samples)),
                               1, stream, arguments);
}

static ucs_status_t uct_replay_gpu_update(uct_replay_device_t *device,
                                          void *stream,
                                          const uct_replay_update_t *args)
{
    void *arguments[] = {(void *)args};

    return UCT_REPLAY_GPU_CALL(device, launch,
                               uct_replay_gpu_device(device)->update_kernel,
                               UCT_REPLAY_GPU_UPDATE_BLOCKS, 1, stream,
                               arguments);
}

static ucs_status_t uct_replay_gpu_append(uct_replay_device_t *base,
                                          void *stream,
                                          const uct_replay_append_t *args,
                                          const uct_replay_table_layout_t *layout)
{
    const uct_replay_gpu_device_t *device = uct_replay_gpu_device(base);
    void *arguments[]                     = {(void *)args};
    const uct_replay_field_t *field;
    size_t widest = sizeof(uint64_t);

    ucs_carray_for_each(field, layout->fields, layout->num_fields) {
        widest = ucs_max(widest, field->size);
    }

    /* About 16 bytes of the widest field for each thread */
    return UCT_REPLAY_GPU_CALL(
            base, launch, device->append_kernel,
            ucs_min(ucs_div_round_up(args->count * widest,
                                     16ul * UCT_REPLAY_KERNEL_BLOCK_SIZE),
                    device->device_blocks / 2),
            layout->num_fields + 1, stream, arguments);
}

static ucs_status_t
uct_replay_gpu_write(uct_replay_stream_t *stream, const uct_replay_copy_t *copy)
{
    ucs_status_t status;
    void *handle;

    status = UCT_REPLAY_STEPS(uct_replay_gpu_stream_handle(stream, &handle),
                              UCT_REPLAY_GPU_CALL(stream->device, copy, copy,
                                                  handle));
    uct_replay_gpu_stream_drain(stream);
    return status;
}

static ucs_status_t uct_replay_gpu_is_capturing(uct_replay_device_t *device,
                                                void *stream,
                                                int *is_capturing_p)
{
    return UCT_REPLAY_GPU_CALL(device, stream_is_capturing, stream,
                               is_capturing_p);
}

const uct_replay_sampler_ops_t uct_replay_gpu_sampler_ops = {
    .sample       = uct_replay_gpu_sample,
    .update       = uct_replay_gpu_update,
    .write        = uct_replay_gpu_write,
    .append       = uct_replay_gpu_append,
    .is_capturing = uct_replay_gpu_is_capturing};
