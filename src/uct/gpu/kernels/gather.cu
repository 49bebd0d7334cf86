/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The kernel that gathers rows by index */

#include "gather_row.h"

enum {
    UCT_REPLAY_TILE_ROWS   = 4096,
    UCT_REPLAY_THREAD_ROWS = UCT_REPLAY_TILE_ROWS /
                             UCT_REPLAY_KERNEL_BLOCK_SIZE,
    UCT_REPLAY_THREAD_BUCKETS = 4,
    UCT_REPLAY_TILE_BUCKETS   = UCT_REPLAY_THREAD_BUCKETS *
                              UCT_REPLAY_KERNEL_BLOCK_SIZE
};

/* The valid indices of one part of a gather, in roughly ascending order */
struct uct_replay_tile_t {
    uint32_t rows[UCT_REPLAY_TILE_ROWS];
    /* Relative to the tile's first index */
    uint16_t positions[UCT_REPLAY_TILE_ROWS];
    uint32_t buckets[UCT_REPLAY_TILE_BUCKETS];
    uint32_t sums[UCT_REPLAY_KERNEL_BLOCK_SIZE];
};

/* Turns each bucket's count into its start, and returns the total */
UCT_REPLAY_LANE_FUNC unsigned uct_replay_tile_scan(uct_replay_tile_t &tile)
{
    uint32_t *own = &tile.buckets[threadIdx.x * UCT_REPLAY_THREAD_BUCKETS];
    uint32_t sum  = 0;

    for (unsigned i = 0; i < UCT_REPLAY_THREAD_BUCKETS; ++i) {
        sum += own[i];
    }

    for (unsigned step = 1; step < UCT_REPLAY_KERNEL_BLOCK_SIZE; step *= 2) {
        tile.sums[threadIdx.x] = sum;
        __syncthreads();
        sum += (threadIdx.x >= step) ? tile.sums[threadIdx.x - step] : 0;
        __syncthreads();
    }

    tile.sums[threadIdx.x] = sum;
    for (unsigned i = UCT_REPLAY_THREAD_BUCKETS; i-- > 0;) {
        sum    -= own[i];
        own[i]  = sum;
    }

    __syncthreads();
    return tile.sums[UCT_REPLAY_KERNEL_BLOCK_SIZE - 1];
}

/* Loads a tile by counting sort, and returns the number of valid indices. Each
 * index is read only once, so it cannot change after its range check. */
UCT_REPLAY_LANE_FUNC unsigned
uct_replay_tile_load(uct_replay_tile_t &tile, const uct_replay_gather_t &gather,
                     unsigned first, unsigned count)
{
    const uint32_t width = (gather.num_rows / UCT_REPLAY_TILE_BUCKETS) + 1;
    uint32_t rows[UCT_REPLAY_THREAD_ROWS];

    UCT_REPLAY_UNROLL
    for (unsigned i = 0; i < UCT_REPLAY_THREAD_ROWS; ++i) {
        const unsigned position = (i * UCT_REPLAY_KERNEL_BLOCK_SIZE) +
                                  threadIdx.x;

        rows[i] = (position < count) ?
                          uct_replay_row_index(gather, first + position) :
                          gather.num_rows;
    }

    for (unsigned i = 0; i < UCT_REPLAY_THREAD_BUCKETS; ++i) {
        tile.buckets[(i * UCT_REPLAY_KERNEL_BLOCK_SIZE) + threadIdx.x] = 0;
    }
    __syncthreads();

    UCT_REPLAY_UNROLL
    for (unsigned i = 0; i < UCT_REPLAY_THREAD_ROWS; ++i) {
        if (rows[i] < gather.num_rows) {
            atomicAdd(&tile.buckets[rows[i] / width], 1);
        }
    }
    __syncthreads();

    const unsigned num_valid = uct_replay_tile_scan(tile);

    UCT_REPLAY_UNROLL
    for (unsigned i = 0; i < UCT_REPLAY_THREAD_ROWS; ++i) {
        if (rows[i] < gather.num_rows) {
            const unsigned place = atomicAdd(&tile.buckets[rows[i] / width], 1);

            tile.rows[place]      = rows[i];
            tile.positions[place] = (i * UCT_REPLAY_KERNEL_BLOCK_SIZE) +
                                    threadIdx.x;
        }
    }
    __syncthreads();

    return num_valid;
}

UCT_REPLAY_LANE_FUNC void uct_replay_tile_copy(const uct_replay_tile_t &tile,
                                               const uct_replay_cut_t &cut,
                                               unsigned first, unsigned count)
{
    const unsigned num_groups = UCT_REPLAY_KERNEL_BLOCK_SIZE / cut.num_lanes;
    const unsigned num_items  = count * cut.num_segments;

    for (unsigned item =
                 (blockIdx.y * num_groups) + (threadIdx.x / cut.num_lanes);
         item < num_items; item += gridDim.y * num_groups) {
        const unsigned place = item / cut.num_segments;

        uct_replay_row_copy(cut, first + tile.positions[place],
                            tile.rows[place], item % cut.num_segments,
                            threadIdx.x % cut.num_lanes);
    }
}

/*
 * Random rows of a large table miss the GPU's TLBs. Each block therefore sorts
 * its own indices, so that all blocks sweep the table together.
 */
extern "C" __global__ void __launch_bounds__(UCT_REPLAY_KERNEL_BLOCK_SIZE)
        UCT_REPLAY_KERNEL_GATHER(const uct_replay_gather_t gather)
{
    __shared__ uct_replay_tile_t tile;
    const unsigned share = (gather.count + gridDim.x - 1) / gridDim.x;
    const unsigned end   = min(gather.count, (blockIdx.x + 1) * share);

    for (unsigned first  = blockIdx.x * share; first < end;
         first          += UCT_REPLAY_TILE_ROWS) {
        const unsigned count = uct_replay_tile_load(tile, gather, first,
                                                    min(end - first,
                                                        UCT_REPLAY_TILE_ROWS));

        for (unsigned column = 0; column < gather.num_columns; ++column) {
            uct_replay_tile_copy(tile, uct_replay_row_cut(gather, column),
                                 first, count);
        }
        __syncthreads();
    }
}
