/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The tree of a sampler's priorities, and the kernel that updates it.
 *
 * A step's leaf is its id modulo the capacity. Writers never touch the tree, so
 * the newest steps have no leaf yet: they are "fresh", and each has the highest
 * mass so far. An update first admits them to the tree. Until then, their
 * leaves are "stale", and hold the masses of the steps that they replaced.
 */

#ifndef UCT_REPLAY_PRIORITY_TREE_H_
#define UCT_REPLAY_PRIORITY_TREE_H_

#include "block.h"

#include "uct/engine/sample.h"

#include <float.h>

/* Positive floats are in the order of their bits, for which there are atomics
 */
typedef union {
    float value;
    uint32_t bits;
} uct_replay_mass_t;

UCT_REPLAY_LANE_FUNC float uct_replay_mass_from_bits(uint32_t bits)
{
    uct_replay_mass_t mass;

    mass.bits = bits;
    return mass.value;
}

UCT_REPLAY_LANE_FUNC uint32_t uct_replay_mass_bits(float value)
{
    uct_replay_mass_t mass;

    mass.value = value;
    return mass.bits;
}

/* Never zero, so that every step can be drawn and has a finite weight */
UCT_REPLAY_LANE_FUNC float
uct_replay_tree_mass(const uct_replay_tree_t *tree, float priority)
{
    const double mass = pow(fabs((double)priority) + tree->eps, tree->alpha);

    return (mass < FLT_MIN) ? FLT_MIN : (float)UCT_REPLAY_LESSER(mass, FLT_MAX);
}

/* The number of nodes in a level. Zeroed ones follow, to fill their parent. */
UCT_REPLAY_LANE_FUNC uint32_t uct_replay_tree_width(uint32_t capacity,
                                                    uint32_t level)
{
    return (uint32_t)((capacity - 1ull) >> (level * UCT_REPLAY_TREE_BITS)) + 1;
}

UCT_REPLAY_LANE_FUNC uint32_t uct_replay_tree_ancestor(uint32_t leaf,
                                                       uint32_t level)
{
    return (uint32_t)((uint64_t)leaf >> (level * UCT_REPLAY_TREE_BITS));
}

UCT_REPLAY_LANE_FUNC uct_replay_node_t
uct_replay_tree_node(const uct_replay_tree_t *tree, uint32_t level,
                     uint32_t index)
{
    uct_replay_node_t leaf = {0, 0, 0};

    if (level > 0) {
        return UCT_REPLAY_ITEM(uct_replay_node_t, tree->levels[level], index);
    }

    leaf.least = UCT_REPLAY_ITEM(float, tree->levels[0], index);
    leaf.sum   = leaf.least;
    return leaf;
}

UCT_REPLAY_LANE_FUNC void uct_replay_tree_compute(const uct_replay_tree_t *tree,
                                                  uint32_t level,
                                                  uint32_t index)
{
    uct_replay_node_t node = {0, FLT_MAX, 0};

    UCT_REPLAY_UNROLL
    for (uint32_t i = 0; i < UCT_REPLAY_TREE_FANOUT; ++i) {
        const uct_replay_node_t child = uct_replay_tree_node(
                tree, level - 1, (index * UCT_REPLAY_TREE_FANOUT) + i);
        const float least = (child.least > 0) ? child.least : FLT_MAX;

        node.sum   += child.sum;
        node.least  = UCT_REPLAY_LESSER(node.least, least);
    }

    UCT_REPLAY_ITEM(uct_replay_node_t, tree->levels[level], index) = node;
}

/* Finds the leaf at a point of the total mass. Rounding cannot lead it to a
 * leaf that has none. */
UCT_REPLAY_LANE_FUNC uint32_t
uct_replay_tree_find(const uct_replay_tree_t *tree, double point)
{
    uint32_t index = 0;

    for (uint32_t level = tree->top; level-- > 0;) {
        const uint32_t first = index * UCT_REPLAY_TREE_FANOUT;
        double sum = 0, before = 0;

        index = first;
        UCT_REPLAY_UNROLL
        for (uint32_t i = 0; i < UCT_REPLAY_TREE_FANOUT; ++i) {
            const double mass = uct_replay_tree_node(tree, level, first + i).sum;
            const int is_reached = (mass > 0) & (sum <= point);

            index   = is_reached ? (first + i) : index;
            before  = is_reached ? sum : before;
            sum    += mass;
        }

        point -= before;
    }

    return index;
}

/* Leaves that follow one another, and may wrap round */
typedef struct {
    uint32_t first;
    uint32_t count;
} uct_replay_leaves_t;

UCT_REPLAY_LANE_FUNC uint32_t uct_replay_leaf_after(uint32_t leaf,
                                                    uint32_t distance,
                                                    uint32_t capacity)
{
    return leaf + distance - (((leaf + distance) >= capacity) ? capacity : 0);
}

/*
 * Lowers *least_bits to the least mass outside the stale leaves. Each subtree
 * that is wholly outside them hangs from an ancestor of their first or last.
 */
UCT_REPLAY_LANE_FUNC void
uct_replay_tree_least(const uct_replay_tree_t *tree, uint32_t capacity,
                      uct_replay_leaves_t stale, uint32_t *least_bits)
{
    const uint64_t end  = (uint64_t)stale.first + stale.count;
    const uint32_t last = (uint32_t)((end + capacity - 1) % capacity);

    UCT_REPLAY_EACH (i, tree->top * 2 * UCT_REPLAY_TREE_FANOUT) {
        const uint32_t level = i / (2 * UCT_REPLAY_TREE_FANOUT);
        const uint32_t edge = (i & UCT_REPLAY_TREE_FANOUT) ? last : stale.first;
        const uint32_t index = (uct_replay_tree_ancestor(edge, level + 1) *
                                UCT_REPLAY_TREE_FANOUT) +
                               (i % UCT_REPLAY_TREE_FANOUT);
        const uint64_t low  = (uint64_t)index << (level * UCT_REPLAY_TREE_BITS);
        const uint64_t high = (index + 1ull) << (level * UCT_REPLAY_TREE_BITS);
        const int is_stale  = (stale.count > 0) &&
                             (((low < end) && (high > stale.first)) ||
                              ((low + capacity) < end));
        const float least = uct_replay_tree_node(tree, level, index).least;

        if (!is_stale && (least > 0)) {
            UCT_REPLAY_MIN32(least_bits, uct_replay_mass_bits(least));
        }
    }
}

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
        head = UCT_REPLAY_LOAD(uint64_t,
                               UCT_REPLAY_POINTER(uint64_t, plan->head));
    }

    /* A writer may move the head, so the first block decides for all */
    head   = UCT_REPLAY_GREATER(head, state->seen);
    head   = UCT_REPLAY_GREATER(head, state->admitted);
    agreed = UCT_REPLAY_SET_IF_ZERO64(&state->admitting, head + 1);

    updater->tree     = plan->tree;
    updater->capacity = capacity;
    updater->end      = (agreed == 0) ? head : (agreed - 1);
    updater->begin    = updater->end - UCT_REPLAY_LESSER(updater->end, capacity);
    fresh             = UCT_REPLAY_GREATER(updater->begin, state->admitted);

    updater->begin_leaf  = (uint32_t)(updater->begin % capacity);
    updater->fresh.first = (uint32_t)(fresh % capacity);
    updater->fresh.count = (uint32_t)(updater->end - fresh);
    updater->fresh_mass  = uct_replay_mass_from_bits(state->max_mass);
    updater->max_bits    = state->max_mass;
    updater->mean_mass   = (float)fmax(
            uct_replay_tree_node(&plan->tree, plan->tree.top, 0).sum /
                    (double)(updater->end - updater->begin + 1),
            (double)FLT_MIN);
}

/* Returns the leaf if this block owns it */
UCT_REPLAY_LANE_FUNC uint32_t
uct_replay_update_own(const uct_replay_updater_t *updater, uint32_t first,
                      uint32_t distance)
{
    const uint32_t leaf = uct_replay_leaf_after(first, distance,
                                                updater->capacity);

    return ((uct_replay_tree_ancestor(leaf, updater->tree.split) %
             updater->block.count) == updater->block.index) ?
                   leaf :
                   UCT_REPLAY_NO_LEAF;
}

/*
 * The entries of an update are the program's, and then the holes. Returns an
 * entry's leaf, unless it is bad, its step is gone or it is another block's.
 */
UCT_REPLAY_LANE_FUNC uint32_t
uct_replay_update_leaf(const uct_replay_updater_t *updater,
                       const uct_replay_sampler_state_t *state,
                       const uct_replay_update_t *args, uint32_t entry)
{
    const int is_hole = entry >= args->count;
    const uint64_t id = is_hole ? (state->holes[entry - args->count] - 1) :
                                  UCT_REPLAY_ITEM(uint64_t, args->ids, entry);
    const float priority = is_hole ? 0 :
                                     UCT_REPLAY_ITEM(float, args->priorities,
                                                     entry);

    if (!is_hole && ((id >= updater->end) || !(fabsf(priority) <= FLT_MAX))) {
        *UCT_REPLAY_POINTER(uint32_t, state->plan.error) =
                (id >= updater->end) ? UCT_REPLAY_SAMPLER_BAD_ID :
                                       UCT_REPLAY_SAMPLER_BAD_PRIORITY;
        return UCT_REPLAY_NO_LEAF;
    }

    return ((id < updater->begin) || (id >= updater->end)) ?
                   UCT_REPLAY_NO_LEAF :
                   uct_replay_update_own(updater, updater->begin_leaf,
                                         (uint32_t)(id - updater->begin));
}

UCT_REPLAY_LANE_FUNC void
uct_replay_update_leaves(uct_replay_updater_t *updater,
                         const uct_replay_sampler_state_t *state,
                         const uct_replay_update_t *args)
{
    const uct_replay_tree_t *tree = &updater->tree;
    uint32_t max_bits             = 0;

    UCT_REPLAY_EACH (i, updater->fresh.count) {
        const uint32_t leaf = uct_replay_update_own(updater,
                                                    updater->fresh.first, i);
        if (leaf != UCT_REPLAY_NO_LEAF) {
            UCT_REPLAY_ITEM(float, tree->levels[0], leaf) = updater->fresh_mass;
        }
    }

    /* Of the entries for one leaf, the last wins */
    UCT_REPLAY_EACH (i, args->count + UCT_REPLAY_NUM_HOLES) {
        const uint32_t leaf = uct_replay_update_leaf(updater, state, args, i);
        if (leaf != UCT_REPLAY_NO_LEAF) {
            UCT_REPLAY_MAX32(&UCT_REPLAY_ITEM(uint32_t, tree->claims, leaf),
                             i + 1);
        }
    }

    UCT_REPLAY_BARRIER();
    UCT_REPLAY_EACH (i, args->count + UCT_REPLAY_NUM_HOLES) {
        const uint32_t leaf = uct_replay_update_leaf(updater, state, args, i);
        float mass          = updater->mean_mass;

        if (leaf == UCT_REPLAY_NO_LEAF) {
            continue;
        }

        if (i < args->count) {
            mass     = uct_replay_tree_mass(tree,
                                            UCT_REPLAY_ITEM(float,
                                                            args->priorities, i));
            max_bits = UCT_REPLAY_GREATER(max_bits, uct_replay_mass_bits(mass));
        }

        if (UCT_REPLAY_LOAD(uint32_t, &UCT_REPLAY_ITEM(uint32_t, tree->claims,
                                                       leaf)) == (i + 1)) {
            UCT_REPLAY_ITEM(float, tree->levels[0], leaf) = mass;
        }
    }

    UCT_REPLAY_MAX32(&updater->max_bits, max_bits);
}

/* Computes the ancestors, in one level, of this block's leaves that changed */
UCT_REPLAY_LANE_FUNC void
uct_replay_update_level(const uct_replay_updater_t *updater,
                        const uct_replay_sampler_state_t *state,
                        const uct_replay_update_t *args, uint32_t level)
{
    const uct_replay_tree_t *tree = &updater->tree;
    const uint32_t below          = (1u << (level * UCT_REPLAY_TREE_BITS)) - 1;

    UCT_REPLAY_EACH (i, updater->fresh.count) {
        const uint32_t leaf = uct_replay_update_own(updater,
                                                    updater->fresh.first, i);
        if ((leaf != UCT_REPLAY_NO_LEAF) && ((i == 0) || !(leaf & below))) {
            uct_replay_tree_compute(tree, level,
                                    uct_replay_tree_ancestor(leaf, level));
        }
    }

    UCT_REPLAY_EACH (i, args->count + UCT_REPLAY_NUM_HOLES) {
        const uint32_t leaf = uct_replay_update_leaf(updater, state, args, i);
        if (leaf != UCT_REPLAY_NO_LEAF) {
            UCT_REPLAY_ITEM(uint32_t, tree->claims, leaf) = 0;
            uct_replay_tree_compute(tree, level,
                                    uct_replay_tree_ancestor(leaf, level));
        }
    }
}

UCT_REPLAY_LANE_FUNC void
uct_replay_update_end(const uct_replay_updater_t *updater,
                      uct_replay_sampler_state_t *state)
{
    const uct_replay_tree_t *tree = &updater->tree;

    for (uint32_t level = tree->split + 1; level <= tree->top; ++level) {
        UCT_REPLAY_EACH (i, uct_replay_tree_width(updater->capacity, level)) {
            uct_replay_tree_compute(tree, level, i);
        }
        UCT_REPLAY_BARRIER();
    }

    UCT_REPLAY_EACH (i, UCT_REPLAY_NUM_HOLES) {
        state->holes[i] = 0;
    }

    if (UCT_REPLAY_THREAD == 0) {
        state->max_mass  = UCT_REPLAY_LOAD(uint32_t, &state->next_max_mass);
        state->admitted  = updater->end;
        state->admitting = 0;
    }
}

/* Each block reads all the entries, and acts on those in its own subtrees. So
 * no block waits for another. */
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
    uct_replay_update_leaves(updater, state, args);
    for (uint32_t level = 1; level <= updater->tree.split; ++level) {
        UCT_REPLAY_BARRIER();
        uct_replay_update_level(updater, state, args, level);
    }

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
