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
    uct_replay_sched_t *sched;
    uint64_t bit; /* in a region's users. Guards may share one. */
    pthread_mutex_t mutex;
    _Atomic pthread_t holder; /* the worker's thread, while that has the lock */
    int is_locking;           /* changes only under the lock */
    unsigned depth;
    unsigned num_uses;
} uct_replay_sched_lock_t;

void uct_replay_sched_lock_init(uct_replay_sched_lock_t *lock,
                                uct_replay_sched_t *sched);

void uct_replay_sched_lock_cleanup(uct_replay_sched_lock_t *lock);

static inline void uct_replay_sched_lock_acquire(uct_replay_sched_lock_t *lock)
{
    pthread_mutex_lock(&lock->mutex);
    atomic_store_explicit(&lock->holder, pthread_self(), memory_order_relaxed);
}

static inline void uct_replay_sched_lock(uct_replay_sched_lock_t *lock)
{
    if ((lock->depth++ == 0) && ucs_unlikely(lock->is_locking)) {
        uct_replay_sched_lock_acquire(lock);
    }
}

static inline void uct_replay_sched_unlock(uct_replay_sched_lock_t *lock)
{
    if ((--lock->depth == 0) && ucs_unlikely(lock->is_locking)) {
        lock->is_locking = (lock->num_uses > 0);
        atomic_store_explicit(&lock->holder, 0, memory_order_relaxed);
        pthread_mutex_unlock(&lock->mutex);
    }
}

/**
 * Begin to use a region, within the guard. Only after this can a check of its
 * key be trusted, and only until the guard is left.
 */
void uct_replay_sched_use_region(uct_replay_sched_lock_t *lock,
                                 uct_replay_region_t *region);

static inline void uct_replay_sched_unuse_region(uct_replay_sched_lock_t *lock,
                                                 uct_replay_region_t *region)
{
    --region->num_uses;
    --lock->num_uses;
}

/**
 * Refuse peers a region from now on, and return when none of their copies can
 * touch it.
 */
void uct_replay_sched_revoke_region(uct_replay_region_t *region);

#endif
