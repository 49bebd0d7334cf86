/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "lock.h"

#include <sched.h>

static pthread_rwlock_t uct_replay_guards_lock = PTHREAD_RWLOCK_INITIALIZER;
static UCS_LIST_HEAD(uct_replay_guards);

void uct_replay_guard_init(uct_replay_guard_t *guard, uct_replay_mover_t *mover)
{
    static unsigned num_made;

    *guard = (uct_replay_guard_t){.mover = mover,
                                  .lock  = PTHREAD_MUTEX_INITIALIZER};

    pthread_rwlock_wrlock(&uct_replay_guards_lock);
    guard->bit = UCS_BIT(num_made++ % 64);
    ucs_list_add_tail(&uct_replay_guards, &guard->link);
    pthread_rwlock_unlock(&uct_replay_guards_lock);
}

void uct_replay_guard_cleanup(uct_replay_guard_t *guard)
{
    pthread_rwlock_wrlock(&uct_replay_guards_lock);
    ucs_list_del(&guard->link);
    pthread_rwlock_unlock(&uct_replay_guards_lock);
    pthread_mutex_destroy(&guard->lock);
}

void uct_replay_guard_use(uct_replay_guard_t *guard,
                          uct_replay_region_t *region)
{
    if (!guard->is_locking) {
        uct_replay_guard_lock(guard);
        guard->is_locking = 1;
    }

    if (!(region->users & guard->bit)) {
        region->users |= guard->bit;
    }

    ++guard->num_uses;
    ++region->num_uses;
}

/* Gives up on the lock if the worker ends the region's uses by itself */
static void uct_replay_guard_drain(uct_replay_guard_t *guard,
                                   const uct_replay_region_t *region)
{
    while ((region->users & guard->bit) && (region->num_uses > 0)) {
        if (pthread_mutex_trylock(&guard->lock) != 0) {
            sched_yield();
            continue;
        }

        if (guard->is_locking) {
            uct_replay_mover_wait(guard->mover, guard->mover->last_sn);
        }

        pthread_mutex_unlock(&guard->lock);
        return;
    }
}

/* Only a thread that drains can have it, and that waits for no lock meanwhile
 */
static int uct_replay_guard_take_back(pthread_mutex_t *lock)
{
    while (pthread_mutex_trylock(lock) != 0) {
        sched_yield();
    }

    return 0;
}

/* Applies a lock function to the guards within whose callbacks this thread runs
 */
static void uct_replay_guard_for_own(int (*function)(pthread_mutex_t *))
{
    uct_replay_guard_t *guard;

    ucs_list_for_each(guard, &uct_replay_guards, link) {
        if (pthread_equal(guard->holder, pthread_self())) {
            function(&guard->lock);
        }
    }
}

void uct_replay_guard_revoke(uct_replay_region_t *region)
{
    uct_replay_guard_t *guard;

    /* A user counts itself and then reads this, all sequentially consistent */
    region->peer_access = 0;
    if (ucs_likely(region->num_uses == 0)) {
        return;
    }

    /* A mover is settled during a callback, and another thread may be waiting
     * for ours while we wait for its */
    pthread_rwlock_rdlock(&uct_replay_guards_lock);
    uct_replay_guard_for_own(pthread_mutex_unlock);
    ucs_list_for_each(guard, &uct_replay_guards, link) {
        uct_replay_guard_drain(guard, region);
    }
    uct_replay_guard_for_own(uct_replay_guard_take_back);
    pthread_rwlock_unlock(&uct_replay_guards_lock);
}
