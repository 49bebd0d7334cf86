/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A tree of address ranges, which may overlap. It never allocates, so the unmap
 * hook can use it. UCS's page table does allocate, and refuses overlaps. Each
 * call takes logarithmic time. The caller does the locking.
 */

#ifndef UCT_REPLAY_INTERVAL_H_
#define UCT_REPLAY_INTERVAL_H_

#include <ucs/sys/compiler_def.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

/* The range [start, end), which must not change while it is in a tree */
typedef struct uct_replay_interval {
    uint64_t start;
    uint64_t end;
    uint64_t max_end; /* Of this subtree */
    struct uct_replay_interval *children[2];
    unsigned epoch;
} uct_replay_interval_t;

/* All zero when empty */
typedef struct {
    uct_replay_interval_t *root;
    unsigned epoch;
} uct_replay_interval_tree_t;

void uct_replay_interval_insert(uct_replay_interval_tree_t *tree,
                                uct_replay_interval_t *interval);

/**
 * @return Zero if the tree has been cleared since the interval was inserted.
 */
int uct_replay_interval_remove(uct_replay_interval_tree_t *tree,
                               uct_replay_interval_t *interval);

/**
 * Empty the tree without reading it, as a forked child must.
 */
void uct_replay_interval_clear(uct_replay_interval_tree_t *tree);

/**
 * Find the next interval that overlaps [start, end), in the order of their
 * starts.
 *
 * @param previous The last result, or NULL to begin.
 */
uct_replay_interval_t *
uct_replay_interval_next(const uct_replay_interval_tree_t *tree,
                         const uct_replay_interval_t *previous, uint64_t start,
                         uint64_t end);

/**
 * Find an interval that contains an address. If there is none, narrow
 * [*start_p, *end_p) to the gap around the address, and return NULL.
 */
uct_replay_interval_t *
uct_replay_interval_at(const uct_replay_interval_tree_t *tree, uint64_t address,
                       uint64_t *start_p, uint64_t *end_p);

/* Visits the objects that overlap [_start, _end). Each has its interval as its
 * first member. The body may remove and free the current one. */
#define uct_replay_interval_for_each(_object, _tree, _start, _end) \
    for (uct_replay_interval_t *_next = \
                 uct_replay_interval_next(_tree, NULL, _start, _end); \
         ((_object) = (__typeof__(_object))_next) != NULL && \
         (_next = uct_replay_interval_next(_tree, _next, _start, _end), 1);)

END_C_DECLS

#endif
