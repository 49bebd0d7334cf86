/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The kernel that updates priorities. Each block reads all the entries, and
 * acts on those in its own subtrees, so no block waits for another. The last to
 * finish computes the top of the tree.
 */

#ifndef UCT_REPLAY_PRIORITY_UPDATE_H_
#define UCT_REPLAY_PRIORITY_UPDATE_H_

#include "priority_tree.h"
#include "sample_head.h"

enum {
    UCT_REPLAY_UPDATE_ROUND = 4096 /* entries that a block reads at a time */
};

/* What the threads of a block share in an update */
typedef struct {
    uct_replay_tree_t tree;
    uct_replay_block_t block;
    uint64_t begin; /* the ids in the table */
    uint64_t end;
    uint32_t begin_leaf;
    uint32_t capacity;
    uct_replay_leaves_t fresh;
    float fresh_mass;
    float mean_mass;
    uint32_t max_bits;
    uint32_t is_last;
    uint32_t num_changes;
    struct {
        uint32_t leaf;
        uint32_t entry;
    } changes[UCT_REPLAY_UPDATE_ROUND]; /* this block's in this round */
} uct_replay_updater_t;

#define UCT_REPLAY_NO_LEAF UINT32_MAX

UCT_REPLAY_LANE_FUNC void
uct_replay_update_begin(uct_replay_updater_t *updater,
                        uct_replay_sampler_state_t *state, uint64_t head)
{
    const uct_replay_sampler_plan_t *plan = &state->plan;
    const uint32_t capacity               = plan->layout.capacity;
    uint64_t agreed, fresh;

    if (head == UCT_REPLAY_NO_ID) {
        head = uct_replay_head_read(state, plan->head);
    }

    /* A writer may move the head, so the first block decides for all */
    head   = UCT_REPLAY_GREATER(head, state->seen);
    head   = UCT_REPLAY_GREATER(head, state->admitted);
    agreed = UCT_REPLAY_CSWAP64(&state->admitting, 0u, head + 1);

    updater->tree        = plan->tree;
    updater->capacity    = capacity;
    updater->num_changes = 0;
    updater->end         = (agreed == 0) ? head : (agreed - 1);
    updater->begin = updater->end - UCT_REPLAY_LESSER(updater->end, capacity);
    fresh          = UCT_REPLAY_GREATER(updater->begin, state->admitted);

    updater->begin_leaf  = (uint32_t)(updater->begin % capacity);
    updater->fresh.first = (uint32_t)(fresh % capacity);
    updater->fresh.count = (uint32_t)(updater->end - fresh);
    updater->fresh_mass  = uct_replay_mass_from_bits(state->max_mass);
    updater->max_bits    = state->max_mass;
    updater->mean_mass   = (float)
            fmax(uct_replay_tree_node(&plan->tree, plan->tree.top, 0).sum /
                         (double)(updater->end - updater->begin + 1),
                 (double)FLT_MIN);
}

/* Returns the leaf if this block owns it */
UCT_REPLAY_LANE_FUNC uint32_t uct_replay_update_own(
        const uct_replay_updater_t *updater, uint32_t first, uint32_t distance)
{
    const uint32_t leaf = uct_replay_leaf_after(first, distance,
                                                updater->capacity);

    return ((uct_replay_tree_ancestor(leaf, updater->tree.split) %
             updater->block.count) == updater->block.index) ?
                   leaf :
                   UCT_REPLAY_NO_LEAF;
}

/* Gives the fresh steps their leaves */
UCT_REPLAY_LANE_FUNC void
uct_replay_update_admit(const uct_replay_updater_t *updater)
{
    const uct_replay_tree_t *tree = &updater->tree;

    for (uint32_t level = 0;
         (level <= tree->split) && (updater->fresh.count > 0); ++level) {
        const uint32_t below = (1u << (level * UCT_REPLAY_TREE_BITS)) - 1;

        UCT_REPLAY_EACH(i, updater->fresh.count) {
            const uint32_t leaf =
                    uct_replay_update_own(updater, updater->fresh.first, i);

            if ((leaf == UCT_REPLAY_NO_LEAF) || ((i > 0) && (leaf & below))) {
                continue;
            }

            if (level == 0) {
                UCT_REPLAY_ITEM(float, tree->levels[0],
                                leaf) = updater->fresh_mass;
            } else {
                uct_replay_tree_compute(tree, level,
                                        uct_replay_tree_ancestor(leaf, level));
            }
        }
        UCT_REPLAY_BARRIER();
    }
}

/* Lists an entry, unless its step is gone or is another block's. Of those for
 * one leaf, the last claims it. */
UCT_REPLAY_LANE_FUNC void uct_replay_update_list(uct_replay_updater_t *updater,
                                                 uint64_t id, uint32_t entry)
{
    const uint32_t leaf =
            ((id < updater->begin) || (id >= updater->end)) ?
                    UCT_REPLAY_NO_LEAF :
                    uct_replay_update_own(updater, updater->begin_leaf,
                                          (uint32_t)(id - updater->begin));

    if (leaf != UCT_REPLAY_NO_LEAF) {
        const uint32_t index = UCT_REPLAY_ADD32(&updater->num_changes, 1u);

        updater->changes[index].leaf  = leaf;
        updater->changes[index].entry = entry;
        UCT_REPLAY_MAX32(&UCT_REPLAY_ITEM(uint32_t, updater->tree.claims, leaf),
                         entry + 1);
    }
}

/* Carries out the listed changes. An entry's priority is "spacing" floats after
 * the one before. With no priorities, they get the mean mass. */
UCT_REPLAY_LANE_FUNC void uct_replay_update_apply(uct_replay_updater_t *updater,
                                                  uint64_t priorities,
                                                  uint64_t spacing)
{
    const uct_replay_tree_t *tree = &updater->tree;
    uint32_t count;

    UCT_REPLAY_BARRIER();
    count = updater->num_changes;
    UCT_REPLAY_EACH(i, count) {
        const uint32_t leaf  = updater->changes[i].leaf;
        const uint32_t entry = updater->changes[i].entry;
        const float mass =
                (priorities == 0) ?
                        updater->mean_mass :
                        uct_replay_tree_mass(tree,
                                             UCT_REPLAY_ITEM(float, priorities,
                                                             entry *spacing));

        UCT_REPLAY_MAX32(&updater->max_bits, uct_replay_mass_bits(mass));
        if (UCT_REPLAY_LOAD(uint32_t, &UCT_REPLAY_ITEM(uint32_t, tree->claims,
                                                       leaf)) == (entry + 1)) {
            UCT_REPLAY_ITEM(float, tree->levels[0], leaf) = mass;
        }
    }

    for (uint32_t level = 1; (level <= tree->split) && (count > 0); ++level) {
        UCT_REPLAY_BARRIER();
        UCT_REPLAY_EACH(i, count) {
            const uint32_t leaf = updater->changes[i].leaf;

            UCT_REPLAY_ITEM(uint32_t, tree->claims, leaf) = 0;
            uct_replay_tree_compute(tree, level,
                                    uct_replay_tree_ancestor(leaf, level));
        }
    }

    if ((UCT_REPLAY_THREAD == 0) && (count > 0)) {
        updater->num_changes = 0;
    }
    UCT_REPLAY_BARRIER();
}

UCT_REPLAY_LANE_FUNC void
uct_replay_update_entries(uct_replay_updater_t *updater,
                          const uct_replay_update_t *args, uint64_t error)
{
    for (uint32_t first  = 0; first < args->count;
         first          += UCT_REPLAY_UPDATE_ROUND) {
        UCT_REPLAY_EACH(i,
                        UCT_REPLAY_LESSER(args->count - first,
                                          (uint32_t)UCT_REPLAY_UPDATE_ROUND)) {
            const uint64_t id = UCT_REPLAY_ITEM(uint64_t, args->ids, first + i);
            const float priority = UCT_REPLAY_ITEM(float, args->priorities,
                                                   first + i);

            if ((id < updater->end) & (fabsf(priority) <= FLT_MAX)) {
                uct_replay_update_list(updater, id, first + i);
            } else if (updater->block.index == 0) {
                *UCT_REPLAY_POINTER(uint32_t, error) =
                        (id >= updater->end) ? UCT_REPLAY_SAMPLER_BAD_ID :
                                               UCT_REPLAY_SAMPLER_BAD_PRIORITY;
            }
        }

        uct_replay_update_apply(updater, args->priorities, 1);
    }
}

/* Applies entries from another learner's journal */
UCT_REPLAY_LANE_FUNC void
uct_replay_update_imports(uct_replay_updater_t *updater, uint64_t entries,
                          uint32_t count)
{
    for (uint32_t first = 0; first < count; first += UCT_REPLAY_UPDATE_ROUND) {
        UCT_REPLAY_EACH(i,
                        UCT_REPLAY_LESSER(count - first,
                                          (uint32_t)UCT_REPLAY_UPDATE_ROUND)) {
            const uint64_t entry = UCT_REPLAY_ITEM(uint64_t, entries,
                                                   first + i);

            if (fabsf(uct_replay_mass_from_bits((uint32_t)entry)) <= FLT_MAX) {
                uct_replay_update_list(updater,
                                       updater->begin +
                                               (uint32_t)((entry >> 32) -
                                                          updater->begin),
                                       first + i);
            }
        }

        uct_replay_update_apply(updater, entries, 2);
    }
}

UCT_REPLAY_LANE_FUNC void
uct_replay_update_end(const uct_replay_updater_t *updater,
                      uct_replay_sampler_state_t *state)
{
    const uct_replay_tree_t *tree = &updater->tree;

    for (uint32_t level = tree->split + 1; level <= tree->top; ++level) {
        UCT_REPLAY_EACH(i, uct_replay_tree_width(updater->capacity, level)) {
            uct_replay_tree_compute(tree, level, i);
        }
        UCT_REPLAY_BARRIER();
    }

    UCT_REPLAY_EACH(i, UCT_REPLAY_NUM_HOLES) {
        state->holes[i] = 0;
    }

    UCT_REPLAY_EACH(i, UCT_REPLAY_MAX_LEARNERS) {
        state->applied_ends[i] = state->journal_ends[i];
    }

    if (UCT_REPLAY_THREAD == 0) {
        state->max_mass  = UCT_REPLAY_LOAD(uint32_t, &state->next_max_mass);
        state->admitted  = updater->end;
        state->admitting = 0;
    }
}

UCT_REPLAY_LANE_FUNC void
uct_replay_update_block(uct_replay_updater_t *updater,
                        const uct_replay_update_t *args,
                        uct_replay_block_t block)
{
    uct_replay_sampler_state_t *state =
            UCT_REPLAY_POINTER(uct_replay_sampler_state_t, args->state);

    if (UCT_REPLAY_THREAD == 0) {
        updater->block = block;
        uct_replay_update_begin(updater, state, args->head);
    }

    UCT_REPLAY_BARRIER();
    uct_replay_update_admit(updater);
    UCT_REPLAY_EACH(i, UCT_REPLAY_NUM_HOLES) {
        uct_replay_update_list(updater, state->holes[i] - 1, i);
    }

    uct_replay_update_apply(updater, 0, 0);
    for (uint32_t i = 0; (args->imports != 0) && (i < UCT_REPLAY_MAX_LEARNERS);
         ++i) {
        uct_replay_update_imports(updater,
                                  args->imports + (i * sizeof(uint64_t) *
                                                   UCT_REPLAY_JOURNAL_ENTRIES),
                                  state->num_imports[i]);
    }

    uct_replay_update_entries(updater, args, state->plan.error);
    if (UCT_REPLAY_THREAD == 0) {
        UCT_REPLAY_MAX32(&state->next_max_mass, updater->max_bits);
    }

    uct_replay_block_finish(&state->update_blocks, block.count,
                            &updater->is_last);
    if (updater->is_last) {
        uct_replay_update_end(updater, state);
    }
}

#endif
