/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* How a kernel learns where the writers of a table are */

#ifndef UCT_REPLAY_SAMPLE_HEAD_H_
#define UCT_REPLAY_SAMPLE_HEAD_H_

#include "block.h"

#include "uct/engine/sample.h"

/*
 * Returns a value that one of the plan's two counts had during this call. Only
 * one thread of a block may call it.
 *
 * A GPU reads one line of host memory for one block after another, a round trip
 * each. So the blocks that ask at the same time share one read. head_reads is
 * odd while a block is making it, and only such a running block is waited for.
 */
UCT_REPLAY_LANE_FUNC uint64_t
uct_replay_head_read(uct_replay_sampler_state_t *state, uint64_t address)
{
    uint64_t *word = UCT_REPLAY_POINTER(uint64_t, address);
    uint64_t reads, wanted;

    if (state->plan.head != state->plan.reserved) {
        return UCT_REPLAY_LOAD(uint64_t, word);
    }

    reads  = UCT_REPLAY_LOAD(uint64_t, &state->head_reads);
    wanted = (reads + 3) & ~1ull;
    while (reads < wanted) {
        if (((reads % 2) == 0) && (UCT_REPLAY_CSWAP64(&state->head_reads, reads,
                                                      reads + 1) == reads)) {
            const uint64_t head = UCT_REPLAY_LOAD(uint64_t, word);

            UCT_REPLAY_MAX64(&state->head_read, head);
            UCT_REPLAY_FENCE();
            UCT_REPLAY_ADD64(&state->head_reads, 1u);
            return head;
        }

        reads = UCT_REPLAY_LOAD(uint64_t, &state->head_reads);
    }

    UCT_REPLAY_FENCE();
    return UCT_REPLAY_LOAD(uint64_t, &state->head_read);
}

#endif
