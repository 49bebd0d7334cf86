/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The scheduler lock.
 *
 * Any thread may deregister a region while a worker is copying it for a peer.
 * That thread must wait for the copy, and cannot count on the worker's thread
 * to poll, so it polls the worker's scheduler itself. The mutex makes that
 * safe. To keep other traffic fast, a worker takes the mutex only while it uses
 * regions for peers; at other times, locking just counts the nesting depth.
 *
 * Every UCT call that touches the scheduler holds this lock.
 */

#ifndef UCT_REPLAY_SCHED_LOCK_H_
#define UCT_REPLAY_SCHED_LOCK_H_

#include "sched.h"

#include "uct/replay/mem/region.h"

void uct_replay_sched_lock_init(uct_replay_sched_t *sched);

void uct_replay_sched_lock_cleanup(uct_replay_sched_t *sched);

static inline void uct_replay_sched_lock_acquire(uct_replay_sched_lock_t *lock)
{
    pthread_mutex_lock(&lock->mutex);
    atomic_store_explicit(&lock->holder, pthread_self(), memory_order_relaxed);
}

/**
 * Only the worker's thread calls this. Calls may nest.
 */
static inline void uct_replay_sched_lock(uct_replay_sched_t *sched)
{
    uct_replay_sched_lock_t *lock = &sched->lock;

    if ((lock->depth++ == 0) && ucs_unlikely(lock->is_locking)) {
        uct_replay_sched_lock_acquire(lock);
    }
}

static inline void uct_replay_sched_unlock(uct_replay_sched_t *sched)
{
    uct_replay_sched_lock_t *lock = &sched->lock;

    if ((--lock->depth == 0) && ucs_unlikely(lock->is_locking)) {
        lock->is_locking = (lock->num_uses > 0);
        atomic_store_explicit(&lock->holder, 0, memory_order_relaxed);
        pthread_mutex_unlock(&lock->mutex);
    }
}

/**
 * Start using a region for a peer, with the lock held. Check the region's key
 * only after this call, and check it again whenever the lock has been released.
 */
void uct_replay_sched_use_region(uct_replay_sched_t *sched,
                                 uct_replay_region_t *region);

static inline void uct_replay_sched_unuse_region(uct_replay_sched_t *sched,
                                                 uct_replay_region_t *region)
{
    --region->num_uses;
    --sched->lock.num_uses;
}

/**
 * Deny peers access to a region, and wait until none of their copies can touch
 * it. Any thread may call this.
 */
void uct_replay_sched_revoke_region(uct_replay_region_t *region);

#endif
