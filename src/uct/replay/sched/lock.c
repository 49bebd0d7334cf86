/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "lock.h"

#include <sched.h>

static pthread_rwlock_t uct_replay_sched_locks_rwlock =
        PTHREAD_RWLOCK_INITIALIZER;
static UCS_LIST_HEAD(uct_replay_sched_locks);

void uct_replay_sched_lock_init(uct_replay_sched_t *sched)
{
    static unsigned num_made;
    uct_replay_sched_lock_t *lock = &sched->lock;

    *lock = (uct_replay_sched_lock_t){.mutex = PTHREAD_MUTEX_INITIALIZER};

    pthread_rwlock_wrlock(&uct_replay_sched_locks_rwlock);
    lock->bit = UCS_BIT(num_made++ % 64);
    ucs_list_add_tail(&uct_replay_sched_locks, &lock->link);
    pthread_rwlock_unlock(&uct_replay_sched_locks_rwlock);
}

void uct_replay_sched_lock_cleanup(uct_replay_sched_t *sched)
{
    uct_replay_sched_lock_t *lock = &sched->lock;

    pthread_rwlock_wrlock(&uct_replay_sched_locks_rwlock);
    ucs_list_del(&lock->link);
    pthread_rwlock_unlock(&uct_replay_sched_locks_rwlock);
    pthread_mutex_destroy(&lock->mutex);
}

void uct_replay_sched_use_region(uct_replay_sched_t *sched,
                                 uct_replay_region_t *region)
{
    uct_replay_sched_lock_t *lock = &sched->lock;

    if (!lock->is_locking) {
        uct_replay_sched_lock_acquire(lock);
        lock->is_locking = 1;
    }

    if (!(region->users & lock->bit)) {
        region->users |= lock->bit;
    }

    ++lock->num_uses;
    ++region->num_uses;
}

/* Gives up on the lock if the worker ends the region's uses by itself */
static void uct_replay_sched_lock_drain(uct_replay_sched_lock_t *lock,
                                        const uct_replay_region_t *region)
{
    uct_replay_sched_t *sched = ucs_container_of(lock, uct_replay_sched_t,
                                                 lock);

    while ((region->users & lock->bit) && (region->num_uses > 0)) {
        if (pthread_mutex_trylock(&lock->mutex) != 0) {
            sched_yield();
            continue;
        }

        if (lock->is_locking) {
            uct_replay_sched_wait(sched, sched->last_sn);
        }

        pthread_mutex_unlock(&lock->mutex);
        return;
    }
}

/* Only a thread that drains can have it, and that waits for no lock meanwhile
 */
static int uct_replay_sched_lock_take_back(pthread_mutex_t *lock)
{
    while (pthread_mutex_trylock(lock) != 0) {
        sched_yield();
    }

    return 0;
}

/* Applies a lock function to the guards within whose callbacks this thread runs
 */
static void uct_replay_sched_lock_for_own(int (*function)(pthread_mutex_t *))
{
    uct_replay_sched_lock_t *lock;

    ucs_list_for_each(lock, &uct_replay_sched_locks, link) {
        if (pthread_equal(lock->holder, pthread_self())) {
            function(&lock->mutex);
        }
    }
}

void uct_replay_sched_revoke_region(uct_replay_region_t *region)
{
    uct_replay_sched_lock_t *lock;

    /* A user counts itself and then reads this, all sequentially consistent */
    region->peer_access = 0;
    if (ucs_likely(region->num_uses == 0)) {
        return;
    }

    /* A mover is settled during a callback, and another thread may be waiting
     * for ours while we wait for its */
    pthread_rwlock_rdlock(&uct_replay_sched_locks_rwlock);
    uct_replay_sched_lock_for_own(pthread_mutex_unlock);
    ucs_list_for_each(lock, &uct_replay_sched_locks, link) {
        uct_replay_sched_lock_drain(lock, region);
    }
    uct_replay_sched_lock_for_own(uct_replay_sched_lock_take_back);
    pthread_rwlock_unlock(&uct_replay_sched_locks_rwlock);
}
