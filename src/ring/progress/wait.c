/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "wait.h"
#include "progress.h"

#include "ring/core/lock.h"
#include "util/util.h"

#include <sched.h>

/* A wait spins for RING_SPIN_SEC or, if the device has a transfer in flight,
 * for as long as a large batch may take. After that, each step sleeps for a
 * fraction of the time spent idle, which limits how late the wait can end. */
#define RING_SPIN_SEC           1e-3
#define RING_SPIN_ON_DEVICE_SEC 10e-3
#define RING_SLEEP_FRACTION     (1.0 / 32)
#define RING_SLEEP_MAX_SEC      1e-3

void ring_yield_lock(ring_t *ring, double seconds)
{
    const struct timespec delay = {0, (long)(seconds * 1e9)};
    const unsigned handovers    = ring->num_handovers;

    ring_unlock(ring);
    if (seconds > 0) {
        nanosleep(&delay, NULL);
    }

    while ((ring->num_contenders > 0) && (ring->num_handovers == handovers)) {
        sched_yield();
    }

    ring_lock(ring);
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

int ring_wait_for_ticket(ring_t *ring, ucx_replay_ticket_t ticket,
                         double timeout)
{
    ring_wait_t wait = ring_wait_begin(ring, timeout);

    while ((ring->completed < ticket) && ring_wait_step(ring, &wait)) {
    }

    return ring->completed >= ticket;
}

ucs_status_t ring_drain(ring_t *ring)
{
    const ucx_replay_ticket_t last = ring->issued;

    while (ring->completed < last) {
        if (!ring_wait_for_ticket(ring, ring->completed + 1, ring->patience)) {
            return UCS_ERR_TIMED_OUT;
        }
    }

    return UCS_OK;
}
