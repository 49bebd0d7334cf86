/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The mock's runs of a sampler's kernels. It checks each address they use. */

#include "mock.h"

static thread_local const context *kernel_context;

static void *checked_pointer(uint64_t address, size_t size, size_t alignment)
{
    const uint64_t translated = kernel_address(kernel_context, address, size,
                                               false);

    if ((translated == 0) || ((address % alignment) != 0)) {
        throw address;
    }

    return reinterpret_cast<void *>(translated);
}

#define UCT_REPLAY_POINTER(_type, _address) \
    static_cast<_type *>( \
            checked_pointer(_address, sizeof(_type), alignof(_type)))

#include "uct/gpu/kernels/append_lane.h"
#include "uct/gpu/kernels/priority_exchange.h"
#include "uct/gpu/kernels/priority_update.h"
#include "uct/gpu/kernels/sample_lane.h"

/* Runs the blocks from last to first, since a GPU promises no order */
template<typename args_t, typename block_t>
static task each_block(const launch &call, block_t run_block)
{
    return {{},
            [call, run_block,
             args = *static_cast<args_t *>(call.arguments[0])] {
                kernel_context = call.ctx;
                try {
                    for (unsigned y = call.grid_y; y-- > 0;) {
                        for (unsigned x = call.grid_x; x-- > 0;) {
                            run_block(&args, uct_replay_block_t{x, call.grid_x},
                                      y);
                        }
                    }
                } catch (uint64_t) {
                    driver().violation("a sampler's kernel used a bad address");
                }
            }};
}

task sample_kernel(const launch &call)
{
    return each_block<uct_replay_sample_t>(call, [](auto *args, auto block,
                                                    unsigned) {
        uct_replay_sample_tile_t tile;
        uct_replay_sample_block(&tile, args, block);
    });
}

task update_kernel(const launch &call)
{
    return each_block<uct_replay_update_t>(call, [](auto *args, auto block,
                                                    unsigned) {
        uct_replay_updater_t updater;
        uct_replay_update_block(&updater, args, block);
    });
}

task exchange_kernel(const launch &call)
{
    return each_block<uct_replay_update_t>(call, [](auto *args, auto block,
                                                    unsigned) {
        uint64_t shared[2];
        uct_replay_exchange_block(args, block.index, shared);
    });
}

task append_kernel(const launch &call)
{
    return each_block<uct_replay_append_t>(call, [](auto *args, auto block,
                                                    unsigned field) {
        uint32_t is_last;
        uct_replay_append_block(args, block, field, &is_last);
    });
}
