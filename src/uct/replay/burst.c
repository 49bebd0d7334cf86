/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * While one thread posts a burst of puts or gets, a progress thread would keep
 * taking the worker's lock from it. NIXL's does not even sleep when it has
 * armed the worker. So that thread naps in its call to arm, without the lock.
 */

#include "config.h"

#include "iface.h"
#include "uct/abi/compat.h"

#include <poll.h>

/* So many puts and gets within so many ns are a burst, and its first nap is as
 * long */
#define UCT_REPLAY_BURST_COUNT 16
#define UCT_REPLAY_NAP_NSEC    200000ul

/* Each further nap of a burst is twice as long, up to this */
#define UCT_REPLAY_LONGEST_NAP_NSEC (4 * UCT_REPLAY_NAP_NSEC)

/* How long there are no naps after one in which nothing was posted */
#define UCT_REPLAY_NAP_PAUSE_NSEC (100 * UCT_REPLAY_NAP_NSEC)

static int uct_replay_burst_is_on(uct_replay_burst_t *burst)
{
    const uint64_t now = uct_replay_nsec();
    const int is_on    = (burst->count >= UCT_REPLAY_BURST_COUNT) &&
                      (now >= burst->no_nap_until) &&
                      !pthread_equal(burst->thread, pthread_self());

    if (is_on || ((now - burst->counted_since) > UCT_REPLAY_NAP_NSEC)) {
        burst->count         = 0;
        burst->counted_since = now;
    }

    burst->last_nap = is_on ? ucs_min(ucs_max(2 * burst->last_nap,
                                              UCT_REPLAY_NAP_NSEC),
                                      UCT_REPLAY_LONGEST_NAP_NSEC) :
                              0;
    return is_on;
}

int uct_replay_iface_nap(uct_replay_iface_t *iface)
{
    uct_replay_wakeup_t *wakeup = &iface->mailbox->wakeup;
    uct_replay_burst_t *burst   = &wakeup->burst;
    struct pollfd watch         = {.fd = wakeup->fd, .events = POLLIN};
    ucs_recursive_spinlock_t *lock;
    struct timespec time;
    eventfd_t signals;

    /* Only ucp_worker_arm arms an interface that UCP polls. It needs nothing
     * that the lock protects once we have failed it. */
    lock = (iface->is_opened_by_ucp && iface->is_polled) ?
                   uct_replay_compat_held_lock(&iface->super) :
                   NULL;
    if ((lock == NULL) || burst->is_napping || !uct_replay_burst_is_on(burst)) {
        return 0;
    }

    eventfd_read(wakeup->fd, &signals);
    wakeup->reasons   = UCT_REPLAY_WAKE_WAS_ARMED | UCT_REPLAY_WAKE_ON_WORK;
    burst->is_napping = 1;
    time              = (struct timespec){.tv_nsec = (long)burst->last_nap};
    uct_replay_sched_unlock(&iface->sched);
    ucs_recursive_spin_unlock(lock);

    ppoll(&watch, 1, &time, NULL);

    ucs_recursive_spin_lock(lock);
    uct_replay_sched_lock(&iface->sched);

    /* The other thread may be waiting for this one, or for a lock that it holds
     */
    if (burst->is_napping && (burst->count == 0)) {
        burst->no_nap_until = uct_replay_nsec() + UCT_REPLAY_NAP_PAUSE_NSEC;
    }

    /* The nap has disarmed the interface, on which a third thread may sleep */
    eventfd_write(wakeup->fd, 1);
    burst->is_napping = 0;
    return 1;
}
