/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The mock's modules and kernels, and its stream operations on 32-bit words */

#include "mock.h"

#include "uct/engine/amo.h"
#include "uct/gpu/kernels/gather_row.h"

#include <ucs/sys/preprocessor.h>

#include <cstring>

using lane_function = void (*)(const uct_replay_copy_t &, int, int);

int cuModuleLoadData(void **handle, const void *image)
{
    MOCK_CALL
    if ((current_context() == nullptr) ||
        (memcmp(image, &FATBIN_MAGIC, sizeof(FATBIN_MAGIC)) != 0)) {
        return driver().violation(
                "loaded what is no fatbin, or with no context");
    }

    *handle                   = new_handle();
    driver().modules[*handle] = current_context();
    return 0;
}

int cuModuleUnload(void *handle)
{
    MOCK_FINAL_CALL;
    return (driver().modules.erase(handle) == 0) ?
                   driver().violation("unloaded a module that is gone") :
                   outcome;
}

/* Returns start if pins cover the whole range, and otherwise zero. Unlike a
 * DMA, a kernel may cross from one pin into the next. */
static uint64_t pinned_address(uint64_t start, size_t length, bool writes)
{
    for (uint64_t at = start; at < (start + length);) {
        const memory_entry *pin = find_memory(at);

        if ((pin == nullptr) || !pin->second.is_host() ||
            (writes && pin->second.is_read_only) ||
            (find_backing(at, 1) == nullptr)) {
            return 0;
        }

        at = pin->first + pin->second.size;
    }

    return start;
}

/* A kernel can access its own context's memory, and pinned host memory at the
 * device's address for it */
uint64_t
kernel_address(const context *ctx, uint64_t address, size_t length, bool writes)
{
    const memory_entry *pinned = find_memory(address -
                                             dev_offset(ctx->ordinal));
    const memory_entry *entry  = find_memory(address);

    if ((pinned != nullptr) && pinned->second.is_host()) {
        return pinned_address(address - dev_offset(ctx->ordinal), length,
                              writes);
    }

    if ((entry == nullptr) || entry->second.is_host() ||
        (entry->second.ordinal != ctx->ordinal) ||
        ((entry->second.owner != nullptr) && (entry->second.owner != ctx))) {
        return 0;
    }

    return uint64_t(find_backing(address, length));
}

static void run_list(const context *ctx, lane_function lane_copy, uint64_t list,
                     unsigned count)
{
    const auto *copies = reinterpret_cast<const uct_replay_copy_t *>(
            kernel_address(ctx, list, count * sizeof(uct_replay_copy_t),
                           false));

    for (unsigned i = 0; i < count; ++i) {
        uct_replay_copy_t copy = (copies != nullptr) ? copies[i] :
                                                       uct_replay_copy_t{};

        copy.dst = kernel_address(ctx, copy.dst, copy.length, true);
        copy.src = kernel_address(ctx, copy.src, copy.length, false);
        if ((copy.dst == 0) || (copy.src == 0)) {
            driver().violation(
                    "a kernel touched memory that the device cannot reach");
            return;
        }

        for (int lane = 0; lane < UCT_REPLAY_KERNEL_GROUP_SIZE; ++lane) {
            lane_copy(copy, lane, UCT_REPLAY_KERNEL_GROUP_SIZE);
        }
    }
}

/* Translates a gather's addresses to the CPU's. All of each table and
 * destination must be accessible, whichever rows the indices name. */
static bool translate_gather(const context *ctx, uct_replay_gather_t &gather)
{
    const uint64_t num_rows = uint64_t(gather.count) * gather.run_length;

    gather.indices     = kernel_address(ctx, gather.indices,
                                        uint64_t(gather.count) * gather.index_size,
                                        false);
    gather.error_index = kernel_address(ctx, gather.error_index,
                                        sizeof(uint32_t), true);
    bool is_accessible = (gather.indices != 0) && (gather.error_index != 0);

    for (unsigned i = 0; i < gather.num_columns; ++i) {
        uct_replay_column_t &column = gather.columns[i];

        column.dst = kernel_address(ctx, column.dst, num_rows * column.row_size,
                                    true);
        column.src = kernel_address(ctx, column.src,
                                    gather.num_rows * column.row_size, false);
        is_accessible &= (column.dst != 0) && (column.src != 0);
    }

    return is_accessible;
}

static void run_gather(const context *ctx, uct_replay_gather_t gather)
{
    if (!translate_gather(ctx, gather)) {
        driver().violation(
                "a gather named memory that the device cannot reach");
        return;
    }

    for (uint32_t position = 0; position < gather.count; ++position) {
        const uint32_t row = uct_replay_row_index(gather, position);

        for (unsigned i = 0;
             (i < gather.num_columns) && (row < gather.num_rows); ++i) {
            const uct_replay_cut_t cut = uct_replay_row_cut(gather, i);

            for (uint32_t item = 0; item < (cut.num_segments * cut.num_lanes);
                 ++item) {
                uct_replay_row_copy(cut, position, row, item / cut.num_lanes,
                                    int(item % cut.num_lanes));
            }
        }
    }
}

/* A mock kernel copies its arguments at launch, and returns the work for the
 * stream to run later */
using kernel = task (*)(const launch &call);

template<bool wide_dst> static task list_kernel(const launch &call)
{
    return {{},
            [ctx = call.ctx, list = *static_cast<uint64_t *>(call.arguments[0]),
             count = *static_cast<unsigned *>(call.arguments[1])] {
                run_list(ctx, uct_replay_lane_copy<wide_dst>, list, count);
            }};
}

static task gather_kernel(const launch &call)
{
    return {{},
            [ctx    = call.ctx,
             gather = *static_cast<uct_replay_gather_t *>(call.arguments[0])] {
                run_gather(ctx, gather);
            }};
}

static void
run_amo(const context *ctx, const uct_replay_amo_t &amo, uint64_t result)
{
    const uint64_t word = kernel_address(ctx, amo.address, amo.size, true);
    auto *old           = reinterpret_cast<uct_replay_amo_word_t *>(
            kernel_address(ctx, result, sizeof(uct_replay_amo_word_t), true));

    if ((word == 0) || (old == nullptr) || !uct_replay_amo_is_valid(&amo)) {
        driver().violation(
                "an atomic named memory that the device cannot reach");
    } else {
        *old = uct_replay_amo_apply(&amo, reinterpret_cast<void *>(word));
    }
}

static task amo_kernel(const launch &call)
{
    return {{},
            [ctx    = call.ctx,
             amo    = *static_cast<uct_replay_amo_t *>(call.arguments[0]),
             result = *static_cast<uint64_t *>(call.arguments[1])] {
                run_amo(ctx, amo, result);
            }};
}

int cuModuleGetFunction(void **function, void *, const char *name)
{
    MOCK_CALL
    static const std::map<std::string, kernel> kernels = {
        {UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_TO_DEVICE), list_kernel<false>},
        {UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_TO_HOST), list_kernel<true>},
        {UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_GATHER), gather_kernel},
        {UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_AMO), amo_kernel},
        {UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_LINGER), linger_kernel},
        {UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_SAMPLE), sample_kernel},
        {UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_UPDATE), update_kernel},
        {UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_APPEND), append_kernel},
        {UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_EXCHANGE), exchange_kernel}};

    if (kernels.count(name) == 0) {
        return ERROR_NOT_FOUND;
    }

    *function = reinterpret_cast<void *>(kernels.at(name));
    return 0;
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned,
                   unsigned threads, unsigned, unsigned, unsigned, void *handle,
                   void **arguments, void **)
{
    MOCK_CALL
    if ((grid_x == 0) || (grid_y == 0) ||
        (threads != UCT_REPLAY_KERNEL_BLOCK_SIZE)) {
        return driver().violation("launched a kernel in the wrong shape");
    }

    return enqueue(allow_default_stream(handle),
                   reinterpret_cast<kernel>(function)(
                           {current_context(), arguments, grid_x, grid_y}));
}

int cuStreamWriteValue32_v2(void *handle, uint64_t address, uint32_t value,
                            unsigned)
{
    MOCK_CALL
    const context *ctx = current_context();

    return enqueue(
            handle,
            {{}, [=] {
                 auto *word = reinterpret_cast<uint32_t *>(
                         kernel_address(ctx, address, sizeof(value), true));
                 if (word == nullptr) {
                     driver().violation(
                             "a stream wrote where the device cannot reach");
                 } else {
                     __atomic_store_n(word, value, __ATOMIC_RELEASE);
                 }
             }});
}

int cuStreamWaitValue32_v2(void *handle, uint64_t address, uint32_t value,
                           unsigned)
{
    MOCK_CALL
    const auto *word = reinterpret_cast<uint32_t *>(
            kernel_address(current_context(), address, sizeof(value), false));

    return enqueue(allow_default_stream(handle),
                   {[=] {
                        return __atomic_load_n(word, __ATOMIC_ACQUIRE) >= value;
                    },
                    [] {}});
}
