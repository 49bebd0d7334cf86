/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A treap. A node's priority is a hash of its address, and its key is its start
 * and then its address. */

#include "config.h"

#include "interval.h"

#include <ucs/sys/math.h>

static uint64_t uct_replay_interval_priority(const uct_replay_interval_t *node)
{
    uint64_t hash = (uintptr_t)node;

    hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9ul;
    hash = (hash ^ (hash >> 27)) * 0x94d049bb133111ebul;
    return hash ^ (hash >> 31);
}

static int uct_replay_interval_outranks(const uct_replay_interval_t *a,
                                        const uct_replay_interval_t *b)
{
    return uct_replay_interval_priority(a) > uct_replay_interval_priority(b);
}

static int uct_replay_interval_follows(const uct_replay_interval_t *a,
                                       const uct_replay_interval_t *b)
{
    return (a->start != b->start) ? (a->start > b->start) :
                                    ((uintptr_t)a > (uintptr_t)b);
}

static uint64_t uct_replay_interval_max_end(const uct_replay_interval_t *node)
{
    return (node != NULL) ? node->max_end : 0;
}

/* Returns the node */
static uct_replay_interval_t *
uct_replay_interval_set_child(uct_replay_interval_t *node, int side,
                              uct_replay_interval_t *child)
{
    const uint64_t below =
            ucs_max(uct_replay_interval_max_end(child),
                    uct_replay_interval_max_end(node->children[!side]));

    node->children[side] = child;
    node->max_end        = ucs_max(node->end, below);
    return node;
}

/* This and the next two return the subtree's new root */
static uct_replay_interval_t *
uct_replay_interval_add(uct_replay_interval_t *root,
                        uct_replay_interval_t *node)
{
    uct_replay_interval_t *child;
    int side;

    if (root == NULL) {
        return node;
    }

    side  = uct_replay_interval_follows(node, root);
    child = uct_replay_interval_add(root->children[side], node);
    if (!uct_replay_interval_outranks(child, root)) {
        return uct_replay_interval_set_child(root, side, child);
    }

    uct_replay_interval_set_child(root, side, child->children[!side]);
    return uct_replay_interval_set_child(child, !side, root);
}

static uct_replay_interval_t *
uct_replay_interval_join(uct_replay_interval_t *low,
                         uct_replay_interval_t *high)
{
    if ((low == NULL) || (high == NULL)) {
        return (low != NULL) ? low : high;
    }

    if (uct_replay_interval_outranks(low, high)) {
        return uct_replay_interval_set_child(
                low, 1, uct_replay_interval_join(low->children[1], high));
    }

    return uct_replay_interval_set_child(
            high, 0, uct_replay_interval_join(low, high->children[0]));
}

static uct_replay_interval_t *
uct_replay_interval_cut(uct_replay_interval_t *root,
                        const uct_replay_interval_t *node)
{
    const int side = uct_replay_interval_follows(node, root);

    if (root == node) {
        return uct_replay_interval_join(root->children[0], root->children[1]);
    }

    return uct_replay_interval_set_child(
            root, side, uct_replay_interval_cut(root->children[side], node));
}

void uct_replay_interval_insert(uct_replay_interval_tree_t *tree,
                                uct_replay_interval_t *interval)
{
    interval->max_end     = interval->end;
    interval->children[0] = NULL;
    interval->children[1] = NULL;
    interval->epoch       = tree->epoch;
    tree->root            = uct_replay_interval_add(tree->root, interval);
}

int uct_replay_interval_remove(uct_replay_interval_tree_t *tree,
                               uct_replay_interval_t *interval)
{
    if (interval->epoch != tree->epoch) {
        return 0;
    }

    tree->root = uct_replay_interval_cut(tree->root, interval);
    return 1;
}

void uct_replay_interval_clear(uct_replay_interval_tree_t *tree)
{
    tree->root = NULL;
    ++tree->epoch;
}

static uct_replay_interval_t *
uct_replay_interval_search(uct_replay_interval_t *node,
                           const uct_replay_interval_t *previous,
                           uint64_t start, uint64_t end)
{
    uct_replay_interval_t *found;

    for (; uct_replay_interval_max_end(node) > start;
         node = node->children[1]) {
        if ((previous != NULL) &&
            !uct_replay_interval_follows(node, previous)) {
            continue;
        }

        found = uct_replay_interval_search(node->children[0], previous, start,
                                           end);
        if ((found != NULL) || (node->start >= end)) {
            return found;
        }

        if (node->end > start) {
            return node;
        }
    }

    return NULL;
}

uct_replay_interval_t *
uct_replay_interval_next(const uct_replay_interval_tree_t *tree,
                         const uct_replay_interval_t *previous, uint64_t start,
                         uint64_t end)
{
    return uct_replay_interval_search(tree->root, previous, start, end);
}

uct_replay_interval_t *
uct_replay_interval_at(const uct_replay_interval_tree_t *tree, uint64_t address,
                       uint64_t *start_p, uint64_t *end_p)
{
    uct_replay_interval_t *node = uct_replay_interval_next(tree, NULL, address,
                                                           address + 1);

    if (node != NULL) {
        return node;
    }

    for (node = tree->root; node != NULL;
         node = node->children[node->start <= address]) {
        if (node->start > address) {
            *end_p = ucs_min(*end_p, node->start);
        } else {
            *start_p = ucs_max(*start_p, node->end);
            *start_p = ucs_max(*start_p,
                               uct_replay_interval_max_end(node->children[0]));
        }
    }

    return NULL;
}
