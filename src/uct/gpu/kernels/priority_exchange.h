/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The kernel that passes priorities among the learners of one table. It runs
 * before each of a learner's updates, with a block for each learner's journal.
 * Each copies what is new in its journal to the device, where the update then
 * finds it. In this learner's own, that can only be what an earlier learner
 * with its number left. That block then writes the update to the journal.
 */

#ifndef UCT_REPLAY_PRIORITY_EXCHANGE_H_
#define UCT_REPLAY_PRIORITY_EXCHANGE_H_

#include "priority_tree.h"
#include "sample_head.h"

#define UCT_REPLAY_JOURNAL_MEMBER(_journal, _member) \
    ((_journal) + offsetof(uct_replay_journal_t, _member))

UCT_REPLAY_LANE_FUNC void
uct_replay_journal_write(uct_replay_sampler_state_t *state,
                         const uct_replay_update_t *args, uint64_t journal,
                         uint64_t *shared)
{
    uint64_t *count = UCT_REPLAY_POINTER(uint64_t,
                                         UCT_REPLAY_JOURNAL_MEMBER(journal,
                                                                   count));

    if (UCT_REPLAY_THREAD == 0) {
        shared[0] = state->journal_ends[args->learner];
        state->journal_ends[args->learner] += args->count;
        shared[1] = uct_replay_head_read(state, state->plan.head);
    }

    UCT_REPLAY_BARRIER();
    UCT_REPLAY_EACH(i, args->count) {
        const uint64_t id = UCT_REPLAY_ITEM(uint64_t, args->ids, i);
        /* The others skip a NaN, which stands for any entry that cannot count
         */
        const uint32_t bits =
                ((shared[1] - 1 - id) <
                 UCT_REPLAY_LESSER(shared[1], state->plan.layout.capacity)) ?
                        UCT_REPLAY_ITEM(uint32_t, args->priorities, i) :
                        UINT32_MAX;

        UCT_REPLAY_ITEM(uint64_t, UCT_REPLAY_JOURNAL_MEMBER(journal, entries),
                        (shared[0] + i) %
                                UCT_REPLAY_JOURNAL_ENTRIES) = (id << 32) | bits;
    }

    UCT_REPLAY_FENCE_HOST();
    UCT_REPLAY_BARRIER();
    if (UCT_REPLAY_THREAD == 0) {
        UCT_REPLAY_STORE(uint64_t, count, shared[0] + args->count);
    }
}

/* A learner that has fallen a whole journal behind loses the oldest entries */
UCT_REPLAY_LANE_FUNC void
uct_replay_journal_read(uct_replay_sampler_state_t *state,
                        const uct_replay_update_t *args, uint32_t learner,
                        uint64_t journal, uint64_t *shared)
{
    const uint64_t copy = args->imports + (learner * sizeof(uint64_t) *
                                           UCT_REPLAY_JOURNAL_ENTRIES);

    if (UCT_REPLAY_THREAD == 0) {
        const uint64_t end = UCT_REPLAY_LOAD(
                uint64_t,
                UCT_REPLAY_POINTER(uint64_t,
                                   UCT_REPLAY_JOURNAL_MEMBER(journal, count)));

        shared[1] = UCT_REPLAY_LESSER(end - state->journal_ends[learner],
                                      (uint64_t)UCT_REPLAY_JOURNAL_ENTRIES);
        shared[0] = end - shared[1];
        state->journal_ends[learner] = end;
        state->num_imports[learner]  = (uint32_t)shared[1];
        UCT_REPLAY_FENCE_HOST();
        /* So that the update knows of the steps that they name */
        if (shared[1] > 0) {
            UCT_REPLAY_MAX64(&state->seen,
                             uct_replay_head_read(state, state->plan.head));
        }
    }

    UCT_REPLAY_BARRIER();
    UCT_REPLAY_EACH(i, shared[1]) {
        UCT_REPLAY_ITEM(uint64_t, copy, i) =
                UCT_REPLAY_ITEM(uint64_t,
                                UCT_REPLAY_JOURNAL_MEMBER(journal, entries),
                                (shared[0] + i) % UCT_REPLAY_JOURNAL_ENTRIES);
    }
}

/**
 * @param shared  Two words that the block's threads share.
 */
UCT_REPLAY_LANE_FUNC void
uct_replay_exchange_block(const uct_replay_update_t *args, uint32_t learner,
                          uint64_t *shared)
{
    uct_replay_sampler_state_t *state =
            UCT_REPLAY_POINTER(uct_replay_sampler_state_t, args->state);
    const uint64_t journal = args->journals +
                             (learner * sizeof(uct_replay_journal_t));

    uct_replay_journal_read(state, args, learner, journal, shared);
    if (learner == args->learner) {
        UCT_REPLAY_BARRIER();
        uct_replay_journal_write(state, args, journal, shared);
    }
}

#endif
