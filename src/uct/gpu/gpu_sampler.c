/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Launching a sampler's kernels */

#include "config.h"

#include "gpu.h"

#define UCT_REPLAY_GPU_UPDATE_BLOCKS 32

static ucs_status_t uct_replay_gpu_sample(uct_replay_device_t *base,
                                          void *stream,
                                          uct_replay_sample_t *args,
                                          uct_replay_direction_t direction)
{
    const uct_replay_gpu_device_t *device = uct_replay_gpu_device(base);
    /* Twice a copy's, since a block does not use the link while it draws */
    const unsigned blocks = (direction == UCT_REPLAY_DEVICE_TO_DEVICE) ?
                                    device->device_blocks :
                                    (2 * device->link_blocks);
    const unsigned share  = ucs_div_round_up(args->count, blocks);
    const unsigned most   = ucs_max(UCT_REPLAY_TILE_STEPS / args->length, 1u);
    void *arguments[]     = {args};

    /* Tiles of one size, so that the blocks finish together */
    args->tile_samples = ucs_div_round_up(share, ucs_div_round_up(share, most));
    return UCT_REPLAY_GPU_CALL(
            base, launch, device->sample_kernel,
            ucs_min(blocks, ucs_div_round_up(args->count, args->tile_samples)),
            1, stream, arguments);
}

static ucs_status_t uct_replay_gpu_update(uct_replay_device_t *device,
                                          void *stream,
                                          const uct_replay_update_t *args)
{
    void *arguments[]                  = {(void *)args};
    const uct_replay_gpu_device_t *gpu = uct_replay_gpu_device(device);
    const ucs_status_t status =
            (args->journals == 0) ?
                    UCS_OK :
                    UCT_REPLAY_GPU_CALL(device, launch, gpu->exchange_kernel,
                                        UCT_REPLAY_MAX_LEARNERS, 1, stream,
                                        arguments);

    return status ?:
                    UCT_REPLAY_GPU_CALL(device, launch, gpu->update_kernel,
                                        UCT_REPLAY_GPU_UPDATE_BLOCKS, 1, stream,
                                        arguments);
}

static ucs_status_t
uct_replay_gpu_append(uct_replay_device_t *base, void *stream,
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
