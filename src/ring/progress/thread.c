/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "thread.h"
#include "progress.h"
#include "sleep.h"

#include "ring/core/check.h"
#include "ring/core/lock.h"

#include <string.h>

static void *ring_thread_run(void *arg)
{
    ring_t *ring     = arg;
    ring_wait_t wait = {.deadline           = UCX_REPLAY_FOREVER,
                        .is_progress_thread = 1};

    pthread_setname_np(pthread_self(), "ucx_replay");
    ring_lock(ring);
    while (!ring->thread.must_stop) {
        wait.need = ring_progress_all(ring);
        ring_pause(ring, &wait, uct_replay_seconds());
    }

    ring_unlock(ring);
    return NULL;
}

ucs_status_t ring_thread_start(ring_t *ring)
{
    const int error = uct_replay_thread_create(&ring->thread.id,
                                               ring_thread_run, ring);

    if (error != 0) {
        return ring_error(
                UCS_ERR_NO_MEMORY,
                "cannot start the progress thread: %s; there is no memory for its stack, or 'ulimit -u' is reached",
                strerror(error));
    }

    ring->thread.is_running = 1;
    return UCS_OK;
}

void ring_thread_stop(ring_t *ring)
{
    if (!ring->thread.is_running) {
        return;
    }

    ring->thread.must_stop = 1;
    ring_raise(ring, RING_EVENT_WORK);
    ring_unlock(ring);
    pthread_join(ring->thread.id, NULL);
    ring_lock(ring);
    ring->thread.is_running = 0;
}
