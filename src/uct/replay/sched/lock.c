/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "lock.h"

#include "util/fork.h"

#include <sched.h>

static pthread_rwlock_t uct_replay_sched_locks_rwlock =
        PTHREAD_RWLOCK_INITIALIZER;
static UCS_LIST_HEAD(uct_replay_sched_locks);

/* The parent's workers do not run here, so nothing may wait for them */
UCT_REPLAY_IN_CHILD(uct_replay_sched_lock_in_child)
{
    uct_replay_sched_lock_t *lock, *next;

    ucs_list_for_each_safe(lock, next, &uct_replay_sched_locks, link) {
        ucs_list_head_init(&lock->link);
    }

    ucs_list_head_init(&uct_replay_sched_locks);
    uct_replay_sched_locks_rwlock =
            (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
}

static void uct_replay_sched_locks_begin_change(void)
{
    uct_replay_fork_block();
    pthread_rwlock_wrlock(&uct_replay_sched_locks_rwlock);
}

static void uct_replay_sched_locks_end_change(void)
{
    pthread_rwlock_unlock(&uct_replay_sched_locks_rwlock);
    uct_replay_fork_unblock();
}

void uct_replay_sched_lock_init(uct_replay_sched_t *sched)
{
    static unsigned num_made;
    uct_replay_sched_lock_t *lock = &sched->lock;

    *lock = (uct_replay_sched_lock_t){.mutex = PTHREAD_MUTEX_INITIALIZER};

    uct_replay_sched_locks_begin_change();
    lock->bit = UCS_BIT(num_made++ % 64);
    ucs_list_add_tail(&uct_replay_sched_locks, &lock->link);
    uct_replay_sched_locks_end_change();
}

void uct_replay_sched_lock_cleanup(uct_replay_sched_t *sched)
{
    uct_replay_sched_lock_t *lock = &sched->lock;

    uct_replay_sched_locks_begin_change();
    ucs_list_del(&lock->link);
    uct_replay_sched_locks_end_change();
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

/* Waits for one scheduler's copies. It stops trying for the mutex if the worker
 * ends its uses of the region first. */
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

/* Only a thread that is draining can hold the mutex now, and that thread waits
 * for no other lock */
static int uct_replay_sched_lock_take_back(pthread_mutex_t *lock)
{
    while (pthread_mutex_trylock(lock) != 0) {
        sched_yield();
    }

    return 0;
}

/* Applies a function to each mutex that this thread holds because it is inside
 * that worker's callback */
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

    /* A worker increments num_uses and then reads peer_access. We do the
     * reverse. All are sequentially consistent, so one of us sees the other. */
    region->peer_access = 0;
    /* A peer that reads the memory in place checks afterwards. If it has seen
     * what the program writes next, it must see that the region is gone. */
    uct_replay_keep_order();
    if (ucs_likely(region->num_uses == 0)) {
        return;
    }

    /* Release the locks that we hold, or two threads could deadlock waiting for
     * each other's. That is safe, since a scheduler's state is consistent
     * during a callback. */
    pthread_rwlock_rdlock(&uct_replay_sched_locks_rwlock);
    uct_replay_sched_lock_for_own(pthread_mutex_unlock);
    ucs_list_for_each(lock, &uct_replay_sched_locks, link) {
        uct_replay_sched_lock_drain(lock, region);
    }
    uct_replay_sched_lock_for_own(uct_replay_sched_lock_take_back);
    pthread_rwlock_unlock(&uct_replay_sched_locks_rwlock);
}
