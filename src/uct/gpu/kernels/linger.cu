/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The kernel that waits for the next of a burst of blocking copies */

#include "kernel.h"
#include "linger_lane.h"

/* In the GPU's clock cycles: about 8 us and 0.5 ms at 2 GHz */
enum : unsigned long long {
    UCT_REPLAY_LINGER_IDLE_CYCLES = 1 << 14,
    UCT_REPLAY_LINGER_LIFE_CYCLES = 1 << 20
};

UCT_REPLAY_LANE_FUNC bool
uct_replay_linger_is_past(unsigned long long since, unsigned long long cycles)
{
    return (threadIdx.x == 0) && ((clock64() - since) > cycles);
}

/*
 * A poll that comes just too early costs a whole round trip over the link. So
 * the kernel learns how many cycles to wait before it first polls for a
 * request. With these steps, four polls in five find it.
 */
UCT_REPLAY_LANE_FUNC int uct_replay_linger_next_delay(int delay, bool has_come)
{
    const int step = 48, most = 128 * step;

    return has_come ? max(delay - step, 0) : min(delay + (4 * step), most);
}

/* Returns false if the CPU went quiet before the request was complete */
UCT_REPLAY_LANE_FUNC bool
uct_replay_linger_serve(volatile uct_replay_linger_area_t *area, uint32_t tag,
                        int *delay)
{
    __shared__ uint64_t header[UCT_REPLAY_LINGER_HEADER_WORDS];
    const uint64_t buffer = reinterpret_cast<uint64_t>(area->buffer);
    const int lane        = threadIdx.x;
    uct_replay_linger_request_t request = {};
    unsigned long long heard_at         = clock64();
    int copied                          = 0;
    uint64_t word;

    while ((clock64() - heard_at) < unsigned(*delay)) {
    }

    for (bool is_first = true;; is_first = false) {
        /* Poll first, so that this load crosses the link with the data's */
        word = (lane < (request.is_inline || (request.length == 0) ?
                                UCT_REPLAY_LINGER_WORDS :
                                UCT_REPLAY_LINGER_HEADER_WORDS)) ?
                       area->words[lane] :
                       0;
        if (!request.is_inline && (copied < request.ready)) {
            uct_replay_linger_copy(request, buffer, copied, request.ready, lane,
                                   UCT_REPLAY_KERNEL_BLOCK_SIZE);
            copied   = request.ready;
            heard_at = clock64();
        }

        if (lane < UCT_REPLAY_LINGER_HEADER_WORDS) {
            header[lane] = word;
#ifdef __aarch64__
            /* Pairs with the CPU's release of the header. PCIe needs none: the
             * loads of the data start only after this one has returned. */
            __threadfence_system();
#endif
        }

        const bool is_idle = __syncthreads_or(
                uct_replay_linger_is_past(heard_at,
                                          UCT_REPLAY_LINGER_IDLE_CYCLES));

        request = uct_replay_linger_decode(header, tag);

        const bool has_come = __syncthreads_and(
                (request.length > 0) &&
                ((uct_replay_linger_word_offset(request, lane) < 0) ||
                 uct_replay_linger_has_tag(word, tag)));

        if (is_first) {
            *delay = uct_replay_linger_next_delay(*delay, has_come);
        }

        if (has_come && (request.ready == request.length)) {
            break;
        }

        if (is_idle) {
            return false;
        }
    }

    if (request.is_inline) {
        uct_replay_linger_store_word(request, lane, word);
    } else {
        uct_replay_linger_copy(request, buffer, copied, request.length, lane,
                               UCT_REPLAY_KERNEL_BLOCK_SIZE);
    }

    /* Everyone reads device memory through this GPU's last cache, so a put
     * needs only the cheaper fence. Pairs with the CPU's load of done_tag. */
    __syncthreads();
    if (lane == 0) {
        request.is_get ? __threadfence_system() : __threadfence();
        area->done_tag = tag;
    }

    return true;
}

extern "C" __global__ void __launch_bounds__(UCT_REPLAY_KERNEL_BLOCK_SIZE)
        UCT_REPLAY_KERNEL_LINGER(volatile uct_replay_linger_area_t *area,
                                 uint32_t tag, int delay)
{
    const unsigned long long started_at = clock64();

    if (threadIdx.x == 0) {
        area->state = UCT_REPLAY_LINGER_RUNNING;
    }

    while (uct_replay_linger_serve(area, tag, &delay) &&
           !__syncthreads_or(
                   uct_replay_linger_is_past(started_at,
                                             UCT_REPLAY_LINGER_LIFE_CYCLES))) {
        tag = uct_replay_linger_next_tag(tag);
    }

    /* The CPU will repeat an unfinished request, so its stores must be over */
    if (threadIdx.x == 0) {
        area->delay = delay;
        __threadfence_system();
        area->state = UCT_REPLAY_LINGER_LEFT;
    }
}
