/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls for host slots */

#include "config.h"

#include "memory.h"

#include "ring/core/check.h"
#include "ring/core/lock.h"
#include "ring/progress/wait.h"

ucs_status_t
ring_memory_remove(ring_t *ring, ucs_list_link_t *list, ring_memory_t *memory)
{
    ucs_status_t status;

    ucs_list_del(&memory->link);
    status = ring_drain(ring);
    if (status == UCS_OK) {
        ring_memory_destroy(ring, memory);
    } else {
        ucs_list_add_tail(list, &memory->link);
    }

    return status;
}

ucs_status_t
ucx_replay_host_register(ucx_replay_ring_h ring, void *address, size_t length)
{
    ucs_status_t status;

    status = ring_check_range(address, length, "the host slot");
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_ANY, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_host_add(ring, &address, length);
    ring_leave(ring);
    return status;
}

ucs_status_t
ucx_replay_host_alloc(ucx_replay_ring_h ring, size_t length, void **address_p)
{
    void *address = NULL;
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(ring_check_pointer(address_p, "address_p"),
                              ring_check_length(length, "the host slot"));
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_ANY, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_host_add(ring, &address, length);
    ring_leave(ring);
    if (status == UCS_OK) {
        *address_p = address;
    }

    return status;
}

static ucs_status_t ring_host_release(ring_t *ring, const void *address)
{
    ring_memory_t *memory;
    ucs_status_t status;

    status = ring_host_get(ring, address, &memory);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_memory_remove(ring, &ring->host_slots, memory);

    /* A producer's next progress tells the owner to unmap the memory too */
    ring_raise(ring, RING_EVENT_WORK);
    return status;
}

ucs_status_t ucx_replay_host_release(ucx_replay_ring_h ring, void *address)
{
    ucs_status_t status;

    status = ring_enter(ring, RING_FOR_ANY, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_host_release(ring, address);
    ring_leave(ring);
    return status;
}
