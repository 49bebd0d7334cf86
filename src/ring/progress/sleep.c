/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "sleep.h"
#include "progress.h"

#include "ring/core/lock.h"
#include "ring/remote/client.h"
#include "ring/remote/server.h"
#include "util/spin.h"
#include "util/util.h"

#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A GPU takes as long to wake a thread as to copy several megabytes. So a call
 * spins for as long as the bytes in flight would take on a slow link, up to a
 * time beside which waking up costs little. */
#define RING_SLOW_LINK_RATE     8e9
#define RING_SPIN_ON_DEVICE_SEC 10e-3

/* Where only polling can tell, each sleep is a fraction of the time spent idle,
 * which limits how late the wait can end */
#define RING_POLL_FRACTION (1.0 / 32)
#define RING_POLL_MAX_SEC  10e-3

/* Keeps UCX_REPLAY_FOREVER within the range of a timespec */
#define RING_SLEEP_MAX_SEC 1e6

static struct timespec ring_timespec(double seconds)
{
    const time_t whole = (time_t)seconds;

    return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

/* After a plain unlock, a spinning thread would take the lock back before one
 * that is blocked on it woke up */
static void ring_yield_lock(ring_t *ring)
{
    const unsigned handovers = ring->num_handovers;

    ring_unlock(ring);
    while ((ring->num_contenders > 0) && (ring->num_handovers == handovers)) {
        sched_yield();
    }

    ring_lock(ring);
}

/* Returns UCS_ERR_BUSY, without sleeping, if the channel has work */
static ucs_status_t
ring_watch(ring_t *ring, const ring_wait_t *wait, double seconds)
{
    const struct timespec delay = ring_timespec(seconds);
    const unsigned events       = wait->is_progress_thread ? 0 : RING_EVENT_ANY;
    struct pollfd fds[] = {{.fd = ring->sleep.wake_fd, .events = POLLIN},
                           {.fd = -1, .events = POLLIN}};
    eventfd_t wakes;

    if (((ring->server != NULL) &&
         (ring_server_arm(ring, &fds[1].fd) != UCS_OK)) ||
        ((ring->client != NULL) &&
         (ring_client_arm(ring, &fds[1].fd) != UCS_OK))) {
        return UCS_ERR_BUSY;
    }

    ring->sleep.has_watcher = 1;
    ring_unlock_to_sleep(ring, &ring->sleep.watcher_events,
                         events | RING_EVENT_WORK);
    ppoll(fds, ucs_static_array_size(fds), &delay, NULL);
    if (fds[0].revents != 0) {
        eventfd_read(ring->sleep.wake_fd, &wakes);
    }

    ring_lock(ring);
    ring->sleep.has_watcher    = 0;
    ring->sleep.watcher_events = 0;

    /* This call may now return, and then another must take its place */
    ring_raise(ring, events);
    return UCS_OK;
}

static void ring_await_events(ring_t *ring, unsigned events, double deadline)
{
    const struct timespec end = ring_timespec(deadline);
    const unsigned value =
            ring_unlock_to_sleep(ring, &ring->sleep.wanted_events, events);

    syscall(SYS_futex, &ring->sleep.futex, FUTEX_WAIT_BITSET_PRIVATE, value,
            &end, NULL, events);
    ring_lock(ring);
}

/* The device finishes launched commands unaided. Have it report that only to
 * those who wait for it, since the report has a cost. */
static ucs_status_t ring_arm_cmdq(ring_t *ring, const ring_wait_t *wait)
{
    return ((ring->cmdq != NULL) &&
            ((wait->events & RING_EVENT_TICKET) ||
             (wait->need != UCT_REPLAY_NEEDS_NOTHING))) ?
                   ring->plugin->cmd->arm(ring->cmdq, ring->sleep.wake_fd) :
                   UCS_OK;
}

/* Returns UCS_ERR_BUSY, without sleeping, if there is work */
static ucs_status_t
ring_sleep(ring_t *ring, const ring_wait_t *wait, double now)
{
    const ucs_status_t status = ring_arm_cmdq(ring, wait);
    double seconds = ucs_min(wait->deadline - now, RING_SLEEP_MAX_SEC);

    if (status == UCS_ERR_BUSY) {
        return status;
    }

    if (wait->must_poll || (status != UCS_OK)) {
        seconds = ucs_min(seconds,
                          ucs_min((now - wait->idle_since) * RING_POLL_FRACTION,
                                  RING_POLL_MAX_SEC));
    }

    if (wait->is_progress_thread || !ring_has_watcher(ring)) {
        return ring_watch(ring, wait, seconds);
    }

    ring_await_events(ring, wait->events, now + seconds);
    return UCS_OK;
}

static double ring_spin_time(const ring_t *ring, const ring_wait_t *wait)
{
    if ((ring->cmdq != NULL) && (ring->completed < ring->issued) &&
        (wait->events & RING_EVENT_TICKET)) {
        return ucs_min(UCT_REPLAY_SPIN_SEC + ((double)ring->bytes_in_flight /
                                              RING_SLOW_LINK_RATE),
                       RING_SPIN_ON_DEVICE_SEC);
    }

    return uct_replay_should_spin(wait->num_misses) ? UCT_REPLAY_SPIN_SEC : 0;
}

void ring_pause(ring_t *ring, ring_wait_t *wait, double now)
{
    unsigned *num_misses = &ring->sleep.num_misses[wait->is_progress_thread];

    if (wait->need == UCT_REPLAY_NEEDS_CPU) {
        wait->is_idle = 0;
        ring_yield_lock(ring);
        return;
    }

    if (!wait->is_idle) {
        wait->is_idle    = 1;
        wait->idle_since = now;
        wait->num_misses = *num_misses;
        wait->spin_until = now + ring_spin_time(ring, wait);
    }

    /* Any step may be the last, so each records how the wait has gone so far */
    if (now < wait->spin_until) {
        *num_misses = 0;
        ring_yield_lock(ring);
        return;
    }

    *num_misses = wait->num_misses + 1;
    if (ring_sleep(ring, wait, now) != UCS_OK) {
        ring_yield_lock(ring);
    }
}
