/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The mock's lingering kernel. Each step is one poll of all the lanes. */

#include "mock.h"

#include "uct/gpu/kernels/linger_lane.h"

namespace {

using std::chrono::steady_clock;

/* Longer than a GPU's, because the steps share a core with the test */
constexpr auto IDLE_TIME = std::chrono::microseconds(200);
constexpr auto LIFE_TIME = std::chrono::milliseconds(5);

struct lingerer {
    const context *ctx;
    uint64_t area_address;
    uint32_t tag;
    steady_clock::time_point started_at = {}, heard_at = {};

    /* Returns false if there is no complete request */
    bool serve(uct_replay_linger_area_t &area) const
    {
        uint64_t words[UCT_REPLAY_LINGER_WORDS];

        for (int lane = 0; lane < UCT_REPLAY_LINGER_WORDS; ++lane) {
            words[lane] = __atomic_load_n(&area.words[lane], __ATOMIC_ACQUIRE);
        }

        auto request     = uct_replay_linger_decode(words, tag);
        bool is_complete = (request.length > 0) &&
                           (request.ready == request.length);

        for (int lane = 0; lane < UCT_REPLAY_LINGER_WORDS; ++lane) {
            is_complete &= (uct_replay_linger_word_offset(request, lane) < 0) ||
                           uct_replay_linger_has_tag(words[lane], tag);
        }

        if (!is_complete) {
            return false;
        }

        request.address = kernel_address(ctx, request.address, request.length,
                                         !request.is_get);
        if (request.address == 0) {
            driver().violation(
                    "a kernel touched memory that the device cannot reach");
            return true;
        }

        for (int lane = 0; lane < UCT_REPLAY_LINGER_WORDS; ++lane) {
            if (request.is_inline) {
                uct_replay_linger_store_word(request, lane, words[lane]);
            } else {
                uct_replay_linger_copy(request, uint64_t(area.buffer), 0,
                                       request.length, lane,
                                       UCT_REPLAY_LINGER_WORDS);
            }
        }

        return true;
    }

    /* Returns true when the kernel has left */
    bool operator()()
    {
        const auto now = steady_clock::now();
        auto *area     = reinterpret_cast<uct_replay_linger_area_t *>(
                kernel_address(ctx, area_address,
                                   sizeof(uct_replay_linger_area_t), true));

        if (driver().is_broken) {
            return true;
        }

        if (area == nullptr) {
            driver().violation("unpinned memory under the lingering kernel");
            return true;
        }

        if (started_at == steady_clock::time_point()) {
            started_at = heard_at = now;
            __atomic_store_n(&area->state, UCT_REPLAY_LINGER_RUNNING,
                             __ATOMIC_RELEASE);
        }

        if (serve(*area)) {
            __atomic_store_n(&area->done_tag, tag, __ATOMIC_RELEASE);
            tag      = uct_replay_linger_next_tag(tag);
            heard_at = now;
        }

        if (((now - heard_at) < IDLE_TIME) &&
            ((now - started_at) < LIFE_TIME)) {
            return false;
        }

        __atomic_store_n(&area->state, UCT_REPLAY_LINGER_LEFT,
                         __ATOMIC_RELEASE);
        return true;
    }
};

} // namespace

task linger_kernel(const launch &call)
{
    return {lingerer{call.ctx, *static_cast<uint64_t *>(call.arguments[0]),
                     *static_cast<uint32_t *>(call.arguments[1])},
            [] {}, false, true};
}
