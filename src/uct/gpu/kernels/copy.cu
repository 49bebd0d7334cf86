/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The kernels that run a list of copies */

#include "copy_lane.h"
#include "kernel.h"

enum {
    UCT_REPLAY_TILE_COPIES = 512,
    UCT_REPLAY_COPY_FIELDS = sizeof(uct_replay_copy_t) / sizeof(uint64_t)
};

/*
 * Each block takes an equal share of the list. The list is in host memory, so a
 * block fetches a tile of entries at a time, in whole cache lines. This avoids
 * a round trip over the PCIe link for each copy.
 */
template<bool wide_dst>
UCT_REPLAY_LANE_FUNC void
uct_replay_block_copy(const uct_replay_copy_t *copies, unsigned count)
{
    __shared__ uct_replay_copy_t tile[UCT_REPLAY_TILE_COPIES];
    const unsigned share = (count + gridDim.x - 1) / gridDim.x;
    const unsigned end   = min(count, (blockIdx.x + 1) * share);

    for (unsigned first  = blockIdx.x * share; first < end;
         first          += UCT_REPLAY_TILE_COPIES) {
        const unsigned used = min(end - first, UCT_REPLAY_TILE_COPIES);

        for (unsigned i  = threadIdx.x; i < (used * UCT_REPLAY_COPY_FIELDS);
             i          += UCT_REPLAY_KERNEL_BLOCK_SIZE) {
            reinterpret_cast<uint64_t *>(tile)[i] =
                    reinterpret_cast<const uint64_t *>(copies + first)[i];
        }
        __syncthreads();

        for (unsigned i  = threadIdx.x / UCT_REPLAY_KERNEL_GROUP_SIZE; i < used;
             i          += UCT_REPLAY_KERNEL_GROUPS) {
            const uct_replay_copy_t copy = tile[i];
            uct_replay_lane_copy<wide_dst>(copy,
                                           threadIdx.x %
                                                   UCT_REPLAY_KERNEL_GROUP_SIZE,
                                           UCT_REPLAY_KERNEL_GROUP_SIZE);
        }
        __syncthreads();
    }
}

extern "C" __global__ void __launch_bounds__(UCT_REPLAY_KERNEL_BLOCK_SIZE)
        UCT_REPLAY_KERNEL_TO_DEVICE(const uct_replay_copy_t *copies,
                                    unsigned count)
{
    uct_replay_block_copy<false>(copies, count);
}

extern "C" __global__ void __launch_bounds__(UCT_REPLAY_KERNEL_BLOCK_SIZE)
        UCT_REPLAY_KERNEL_TO_HOST(const uct_replay_copy_t *copies,
                                  unsigned count)
{
    uct_replay_block_copy<true>(copies, count);
}
