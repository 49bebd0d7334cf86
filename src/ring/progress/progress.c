/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Making progress and waiting, under the lock */

#include "config.h"

#include "ring/remote/wire.h"

#include <sched.h>

/* A wait spins for this long, or for as long as a large batch may take if the
 * device has one. Then it sleeps for a share of its age, which bounds how late
 * it can end. */
#define RING_SPIN_SEC           1e-3
#define RING_SPIN_ON_DEVICE_SEC 10e-3
#define RING_SLEEP_FRACTION     (1.0 / 32)
#define RING_SLEEP_MAX_SEC      1e-3

static unsigned ring_num_forks;

static void ring_after_fork(void)
{
    ++ring_num_forks;
    ring_local_producers_reset();
}

static void ring_watch_forks(void)
{
    pthread_atfork(NULL, NULL, ring_after_fork);
}

unsigned ring_fork_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, ring_watch_forks);
    return ring_num_forks;
}

void ring_lock(ring_t *ring)
{
    if (pthread_mutex_trylock(&ring->lock) != 0) {
        ++ring->num_contenders;
        pthread_mutex_lock(&ring->lock);
        --ring->num_contenders;
        ++ring->num_handovers;
    }
}

void ring_yield_lock(ring_t *ring, double seconds)
{
    const struct timespec delay = {0, (long)(seconds * 1e9)};
    const unsigned handovers    = ring->num_handovers;

    pthread_mutex_unlock(&ring->lock);
    if (seconds > 0) {
        nanosleep(&delay, NULL);
    }

    while ((ring->num_contenders > 0) && (ring->num_handovers == handovers)) {
        sched_yield();
    }

    ring_lock(ring);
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

ucs_status_t ring_leave(ring_t *ring, ucs_status_t status)
{
    pthread_mutex_unlock(&ring->lock);
    return status;
}

static uct_replay_need_t ring_progress_cmdq(ring_t *ring)
{
    return (ring->cmdq != NULL) ? ring->plugin->cmd->progress(ring->cmdq) :
                                  UCT_REPLAY_NEEDS_NOTHING;
}

uct_replay_need_t ring_progress_all(ring_t *ring)
{
    const uct_replay_need_t own    = ring_progress_cmdq(ring);
    const uct_replay_need_t remote = (ring->server != NULL) ?
                                             ring_server_progress(ring) :
                                     (ring->client != NULL) ?
                                             ring_client_progress(ring) :
                                             UCT_REPLAY_NEEDS_NOTHING;

    return ucs_max(own, remote);
}

/* Only the thread polls the channel, or others would take its wake-ups */
uct_replay_need_t ring_progress(ring_t *ring)
{
    return (ring->thread.wake_fd < 0) ? ring_progress_all(ring) :
                                        ring_progress_cmdq(ring);
}

ucs_status_t ucx_replay_ring_progress(ucx_replay_ring_h ring)
{
    const ucs_status_t status = ring_enter(ring, RING_FOR_ANY, __func__);

    if (status != UCS_OK) {
        return status;
    }

    ring_progress(ring);
    return ring_leave(ring, UCS_OK);
}

ring_wait_t ring_wait_begin(ring_t *ring, double timeout)
{
    const double now = uct_replay_seconds();

    return (ring_wait_t){now + timeout, now, ring_progress(ring)};
}

int ring_wait_step(ring_t *ring, ring_wait_t *wait)
{
    const double now  = uct_replay_seconds();
    const double spin = ((ring->cmdq != NULL) &&
                         (ring->completed < ring->issued)) ?
                                RING_SPIN_ON_DEVICE_SEC :
                                RING_SPIN_SEC;
    double delay      = 0;

    if (now >= wait->deadline) {
        return 0;
    }

    if (wait->need == UCT_REPLAY_NEEDS_CPU) {
        wait->idle_since = now;
    } else if ((now - wait->idle_since) > spin) {
        delay = ucs_min((now - wait->idle_since) * RING_SLEEP_FRACTION,
                        RING_SLEEP_MAX_SEC);
    }

    ring_yield_lock(ring, ucs_min(delay, wait->deadline - now));
    wait->need = ring_progress(ring);
    return 1;
}
