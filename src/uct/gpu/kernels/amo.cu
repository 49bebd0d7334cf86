/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The kernel that carries out one atomic operation on device memory */

#include "kernel.h"
#include "uct/engine/amo.h"

template<typename word_t>
UCT_REPLAY_LANE_FUNC word_t uct_replay_amo_run(const uct_replay_amo_t &amo)
{
    word_t *word       = reinterpret_cast<word_t *>(amo.address);
    const word_t value = amo.value;

    switch (amo.op) {
    case UCT_REPLAY_AMO_ADD:
        return atomicAdd(word, value);
    case UCT_REPLAY_AMO_AND:
        return atomicAnd(word, value);
    case UCT_REPLAY_AMO_OR:
        return atomicOr(word, value);
    case UCT_REPLAY_AMO_XOR:
        return atomicXor(word, value);
    case UCT_REPLAY_AMO_SWAP:
        return atomicExch(word, value);
    default:
        return atomicCAS(word, word_t(amo.compare), value);
    }
}

extern "C" __global__ void __launch_bounds__(UCT_REPLAY_KERNEL_BLOCK_SIZE)
        UCT_REPLAY_KERNEL_AMO(uct_replay_amo_t amo, uct_replay_amo_word_t *old)
{
    if (threadIdx.x != 0) {
        return;
    }

    if (amo.size == sizeof(uint32_t)) {
        old->u32 = uct_replay_amo_run<unsigned>(amo);
    } else {
        old->u64 = uct_replay_amo_run<unsigned long long>(amo);
    }
}
