/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The sampler's kernels */

#include "append_lane.h"
#include "priority_exchange.h"
#include "priority_update.h"
#include "sample_lane.h"

extern "C" __global__ void __launch_bounds__(UCT_REPLAY_KERNEL_BLOCK_SIZE, 2)
        UCT_REPLAY_KERNEL_SAMPLE(const uct_replay_sample_t args)
{
    __shared__ uct_replay_sample_tile_t tile;

    uct_replay_sample_block(&tile, &args, {blockIdx.x, gridDim.x});
}

extern "C" __global__ void __launch_bounds__(UCT_REPLAY_KERNEL_BLOCK_SIZE)
        UCT_REPLAY_KERNEL_UPDATE(const uct_replay_update_t args)
{
    __shared__ uct_replay_updater_t updater;

    uct_replay_update_block(&updater, &args, {blockIdx.x, gridDim.x});
}

extern "C" __global__ void __launch_bounds__(UCT_REPLAY_KERNEL_BLOCK_SIZE)
        UCT_REPLAY_KERNEL_APPEND(const uct_replay_append_t args)
{
    __shared__ uint32_t is_last;

    uct_replay_append_block(&args, {blockIdx.x, gridDim.x}, blockIdx.y,
                            &is_last);
}

extern "C" __global__ void __launch_bounds__(UCT_REPLAY_KERNEL_BLOCK_SIZE)
        UCT_REPLAY_KERNEL_EXCHANGE(const uct_replay_update_t args)
{
    __shared__ uint64_t shared[2];

    uct_replay_exchange_block(&args, blockIdx.x, shared);
}
