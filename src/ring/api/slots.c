/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls with which a consumer acquires and releases slots */

#include "config.h"

#include "ring/core/check.h"
#include "ring/core/lock.h"
#include "ring/core/slots.h"
#include "ring/core/tickets.h"
#include "ring/progress/progress.h"
#include "ring/progress/wait.h"

static ucs_status_t ring_acquire(ring_t *ring, double timeout, unsigned *slot_p,
                                 ucx_replay_ticket_t *ticket_p)
{
    ring_wait_t wait = ring_wait_begin(ring, timeout);

    wait.events = RING_EVENT_SLOT;
    while (!ring_slots_acquire(ring, slot_p, ticket_p)) {
        if (ring_check_alive(ring) != UCS_OK) {
            return ring->fatal_status;
        }

        if (!ring_wait_step(ring, &wait)) {
            return UCS_ERR_TIMED_OUT;
        }
    }

    return UCS_OK;
}

ucs_status_t ucx_replay_acquire(ucx_replay_ring_h ring, double timeout,
                                unsigned *slot_p, ucx_replay_ticket_t *ticket_p)
{
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(ring_check_timeout(timeout, "the time-out"),
                              ring_check_pointer(slot_p, "slot_p"),
                              ring_check_pointer(ticket_p, "ticket_p"));
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_acquire(ring, timeout, slot_p, ticket_p);
    ring_leave(ring);
    return status;
}

static void ring_finish_release(ring_t *ring, unsigned slot)
{
    ring_slots_release(ring, slot);

    /* A producer's transfer may be waiting for the slot */
    if (ring->server != NULL) {
        ring_raise(ring, RING_EVENT_WORK);
        ring_progress(ring);
    }
}

static ucs_status_t ring_release(ring_t *ring, unsigned slot, void *stream)
{
    ring_wait_t wait = ring_wait_begin(ring, UCX_REPLAY_FOREVER);
    ucs_status_t status;

    do {
        /* Another thread may release the slot while this one waits */
        status = ring_slots_check_in_use(ring, slot);
        if (status != UCS_OK) {
            return status;
        }

        status = ring->plugin->cmd->set_wait_event(ring->cmdq, slot, stream);
    } while ((status == UCS_INPROGRESS) && ring_wait_step(ring, &wait));

    if (status == UCS_OK) {
        ring_finish_release(ring, slot);
    }

    return status;
}

ucs_status_t
ucx_replay_release(ucx_replay_ring_h ring, unsigned slot, void *stream)
{
    ucs_status_t status;

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_release(ring, slot, stream);
    ring_leave(ring);
    return status;
}

static ucs_status_t ring_release_at(ring_t *ring, unsigned slot,
                                    ucx_replay_timeline_t timeline,
                                    uint64_t value)
{
    ucs_status_t status;

    status = ring_slots_check_in_use(ring, slot);
    if (status != UCS_OK) {
        return status;
    }

    status = ring->plugin->timeline->set_wait_point(ring->cmdq, slot, timeline,
                                                    value);
    if (status == UCS_OK) {
        ring_finish_release(ring, slot);
    }

    return status;
}

ucs_status_t ucx_replay_release_at(ucx_replay_ring_h ring, unsigned slot,
                                   ucx_replay_timeline_t timeline,
                                   uint64_t value)
{
    ucs_status_t status;

    status = ring_check_timeline_value(value);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_release_at(ring, slot, timeline, value);
    ring_leave(ring);
    return status;
}
