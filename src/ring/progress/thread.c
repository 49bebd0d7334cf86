/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "thread.h"
#include "progress.h"
#include "wait.h"

#include "ring/core/check.h"
#include "ring/core/lock.h"
#include "ring/remote/client.h"
#include "ring/remote/server.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/*
 * How long the thread spins after it has had work, since more tends to follow
 */
#define RING_THREAD_SPIN_SEC 100e-6

/* How long it sleeps while there is work that needs polling */
#define RING_THREAD_POLL_SEC 100e-6

/* The longest sleep of a thread that has a channel. A producer in the same
 * process causes no event when it closes, so the thread must check for that. */
#define RING_THREAD_CHECK_SEC 0.1

/* Returns NULL for an owner that is not shared */
static ring_channel_t *ring_thread_channel(ring_t *ring)
{
    if (ring->server != NULL) {
        return ring_server_channel(ring);
    }

    return (ring->client != NULL) ? ring_client_channel(ring) : NULL;
}

/* Sleeps until the channel or a public call wakes the thread, or it is time to
 * poll again */
static void ring_thread_sleep(ring_t *ring, int must_poll)
{
    const double seconds        = must_poll ? RING_THREAD_POLL_SEC :
                                              RING_THREAD_CHECK_SEC;
    const struct timespec delay = {0, (long)(seconds * 1e9)};
    ring_channel_t *channel     = ring_thread_channel(ring);
    struct pollfd fds[] = {{.fd = ring->thread.wake_fd, .events = POLLIN},
                           {.fd = -1, .events = POLLIN}};
    eventfd_t wakes;

    if ((channel != NULL) &&
        (ring_channel_arm(channel, &fds[1].fd) != UCS_OK)) {
        ring_yield_lock(ring, 0);
        return;
    }

    ring->thread.is_asleep = 1;
    ring_unlock(ring);
    ppoll(fds, ucs_static_array_size(fds),
          (must_poll || (channel != NULL)) ? &delay : NULL, NULL);
    eventfd_read(ring->thread.wake_fd, &wakes);
    ring_lock(ring);
    ring->thread.is_asleep = 0;
}

static void *ring_thread_run(void *arg)
{
    ring_t *ring     = arg;
    double worked_at = 0;
    uct_replay_need_t need;

    pthread_setname_np(pthread_self(), "ucx_replay");
    ring_lock(ring);
    while (!ring->thread.must_stop) {
        need = ring_progress_all(ring);
        if (need == UCT_REPLAY_NEEDS_CPU) {
            worked_at = uct_replay_seconds();
        }

        if ((uct_replay_seconds() - worked_at) < RING_THREAD_SPIN_SEC) {
            ring_yield_lock(ring, 0);
        } else {
            ring_thread_sleep(ring, need != UCT_REPLAY_NEEDS_NOTHING);
        }
    }

    ring_unlock(ring);
    return NULL;
}

ucs_status_t ring_thread_start(ring_t *ring)
{
    int error;

    ring->thread.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (ring->thread.wake_fd < 0) {
        return ring_error(UCS_ERR_IO_ERROR,
                          "cannot make the thread's eventfd: %s",
                          strerror(errno));
    }

    error = uct_replay_thread_create(&ring->thread.id, ring_thread_run, ring);
    if (error == 0) {
        return UCS_OK;
    }

    close(ring->thread.wake_fd);
    ring->thread.wake_fd = -1;
    return ring_error(UCS_ERR_IO_ERROR, "cannot start the progress thread: %s",
                      strerror(error));
}

void ring_thread_wake(ring_t *ring)
{
    if (ring->thread.is_asleep) {
        ring->thread.is_asleep = 0;
        eventfd_write(ring->thread.wake_fd, 1);
    }
}

void ring_thread_stop(ring_t *ring)
{
    if (ring->thread.wake_fd < 0) {
        return;
    }

    ring->thread.must_stop = 1;
    ring_thread_wake(ring);
    ring_unlock(ring);
    pthread_join(ring->thread.id, NULL);
    ring_lock(ring);
    close(ring->thread.wake_fd);
    ring->thread.wake_fd = -1;
}
