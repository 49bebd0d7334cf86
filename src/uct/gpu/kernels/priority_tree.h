/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The tree of a sampler's priorities.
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

UCT_REPLAY_LANE_FUNC uct_replay_node_t uct_replay_tree_node(
        const uct_replay_tree_t *tree, uint32_t level, uint32_t index)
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
        const uct_replay_node_t child =
                uct_replay_tree_node(tree, level - 1,
                                     (index * UCT_REPLAY_TREE_FANOUT) + i);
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
            const double mass =
                    uct_replay_tree_node(tree, level, first + i).sum;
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

    UCT_REPLAY_EACH(i, tree->top * 2 * UCT_REPLAY_TREE_FANOUT) {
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

#endif
