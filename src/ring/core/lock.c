/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "lock.h"
#include "check.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

static unsigned ring_num_forks;

unsigned ring_fork_count(void)
{
    return ring_num_forks;
}

void ring_fork_count_increment(void)
{
    ++ring_num_forks;
}

/* Contention is counted so that ring_yield_lock can hand the lock over */
void ring_lock(ring_t *ring)
{
    if (pthread_mutex_trylock(&ring->lock) != 0) {
        ++ring->num_contenders;
        pthread_mutex_lock(&ring->lock);
        --ring->num_contenders;
        ++ring->num_handovers;
    }
}

unsigned ring_unlock_to_sleep(ring_t *ring, unsigned *wanted_p, unsigned events)
{
    const unsigned raised    = ring->sleep.raised_events;
    const int wakes_watcher  = !!(raised & ring->sleep.watcher_events);
    const int wakes_sleepers = !!(raised & ring->sleep.wanted_events);
    const unsigned futex     = (ring->sleep.futex += wakes_sleepers);

    if (wakes_watcher) {
        ring->sleep.watcher_events = 0;
    }

    ring->sleep.raised_events  = 0;
    ring->sleep.wanted_events &= ~raised;
    *wanted_p                 |= events;
    pthread_mutex_unlock(&ring->lock);

    if (wakes_watcher) {
        eventfd_write(ring->sleep.wake_fd, 1);
    }

    if (wakes_sleepers) {
        syscall(SYS_futex, &ring->sleep.futex, FUTEX_WAKE_BITSET_PRIVATE,
                INT_MAX, NULL, NULL, raised);
    }

    return futex;
}

void ring_unlock(ring_t *ring)
{
    ring_unlock_to_sleep(ring, &ring->sleep.wanted_events, 0);
}

ucs_status_t ring_enter(ring_t *ring, ring_access_t access, const char *call)
{
    if (ring == NULL) {
        return ring_error(UCS_ERR_INVALID_PARAM, "%s: the ring is NULL", call);
    }

    if (ring->fork_count != ring_num_forks) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "%s: this ring is the parent process's; attach to it",
                          call);
    }

    if ((access == RING_FOR_OWNER) && (ring->cmdq == NULL)) {
        return ring_error(UCS_ERR_UNSUPPORTED, "%s is not for a producer",
                          call);
    }

    ring_lock(ring);
    return UCS_OK;
}
