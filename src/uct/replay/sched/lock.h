/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A peer's copy may be under way when its region is deregistered, and by any
 * thread. That thread must see the copy land, without the help of the worker's.
 * So while a worker uses regions for its peers, and only then, a lock guards
 * its mover. Every entry from UCT that touches the mover enters the guard.
 */

#ifndef UCT_REPLAY_LOCK_H_
#define UCT_REPLAY_LOCK_H_

#include "sched.h"
#include "uct/replay/mem/region.h"

#include <pthread.h>

typedef struct {
    ucs_list_link_t link;
    uct_replay_mover_t *mover;
    uint64_t bit; /* in a region's users. Guards may share one. */
    pthread_mutex_t lock;
    _Atomic pthread_t holder; /* the worker's thread, while that has the lock */
    int is_locking;           /* changes only under the lock */
    unsigned depth;
    unsigned num_uses;
} uct_replay_guard_t;

void uct_replay_guard_init(uct_replay_guard_t *guard,
                           uct_replay_mover_t *mover);

void uct_replay_guard_cleanup(uct_replay_guard_t *guard);

static inline void uct_replay_guard_lock(uct_replay_guard_t *guard)
{
    pthread_mutex_lock(&guard->lock);
    atomic_store_explicit(&guard->holder, pthread_self(), memory_order_relaxed);
}

static inline void uct_replay_guard_enter(uct_replay_guard_t *guard)
{
    if ((guard->depth++ == 0) && ucs_unlikely(guard->is_locking)) {
        uct_replay_guard_lock(guard);
    }
}

static inline void uct_replay_guard_leave(uct_replay_guard_t *guard)
{
    if ((--guard->depth == 0) && ucs_unlikely(guard->is_locking)) {
        guard->is_locking = (guard->num_uses > 0);
        atomic_store_explicit(&guard->holder, 0, memory_order_relaxed);
        pthread_mutex_unlock(&guard->lock);
    }
}

/**
 * Begin to use a region, within the guard. Only after this can a check of its
 * key be trusted, and only until the guard is left.
 */
void uct_replay_guard_use(uct_replay_guard_t *guard,
                          uct_replay_region_t *region);

static inline void
uct_replay_guard_unuse(uct_replay_guard_t *guard, uct_replay_region_t *region)
{
    --region->num_uses;
    --guard->num_uses;
}

/**
 * Refuse peers a region from now on, and return when none of their copies can
 * touch it.
 */
void uct_replay_guard_revoke(uct_replay_region_t *region);

#endif
