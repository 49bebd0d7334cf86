/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "wait.h"
#include "progress.h"

#include "ring/core/lock.h"
#include "util/util.h"

ring_wait_t ring_wait_begin(ring_t *ring, double timeout)
{
    const double deadline = uct_replay_seconds() + timeout;

    return (ring_wait_t){.deadline = deadline,
                         .need     = ring_progress(ring),
                         .events   = RING_EVENT_ANY};
}

int ring_wait_step(ring_t *ring, ring_wait_t *wait)
{
    const double now = uct_replay_seconds();

    if (now >= wait->deadline) {
        return 0;
    }

    ring_pause(ring, wait, now);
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
