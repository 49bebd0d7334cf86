/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The device's slots: free, filled, taken, and free again */

#include "config.h"

#include "ring/core/state.h"

#include <stdlib.h>
#include <string.h>

static int ring_compare_addresses(const void *a, const void *b)
{
    return (*(const uintptr_t *)a > *(const uintptr_t *)b) -
           (*(const uintptr_t *)a < *(const uintptr_t *)b);
}

static ucs_status_t ring_slots_adopt(ring_t *ring, void *const *adopted)
{
    void **addresses    = ring->slot_addresses;
    const size_t size   = ring->depth * sizeof(*addresses);
    ucs_status_t status = UCS_OK;
    int is_host;
    unsigned i;

    qsort(memcpy((void *)addresses, (const void *)adopted, size), ring->depth,
          sizeof(*addresses), ring_compare_addresses);
    for (i = 0; (i < ring->depth) && (status == UCS_OK); ++i) {
        status = ring->plugin->mem->locate(ring->cmdq, "a slot", addresses[i],
                                           ring->slot_size, 1, &is_host);
        if ((status == UCS_OK) && (i > 0) &&
            ((size_t)UCS_PTR_BYTE_DIFF(addresses[i - 1], addresses[i]) <
             ring->slot_size)) {
            status = ring_error(UCS_ERR_INVALID_PARAM,
                                "the slots of %zu bytes at %p and %p overlap",
                                ring->slot_size, addresses[i - 1],
                                addresses[i]);
        }
    }

    memcpy((void *)addresses, (const void *)adopted, size);
    return status;
}

ucs_status_t ring_slots_init(ring_t *ring, void *const *adopted)
{
    ucs_status_t status = UCS_OK;
    unsigned i;

    ring->slots = ring_calloc(ring->depth, sizeof(*ring->slots), "the slots");
    ring->slot_addresses = (void **)ring_calloc(ring->depth, sizeof(void *),
                                                "the slots");
    if ((ring->slots == NULL) || (ring->slot_addresses == NULL)) {
        return UCS_ERR_NO_MEMORY;
    }

    ucs_list_head_init(&ring->free_slots);
    ucs_list_head_init(&ring->unacquired_slots);
    for (i = 0; i < ring->depth; ++i) {
        ucs_list_add_tail(&ring->free_slots, &ring->slots[i].link);
    }

    if (adopted != NULL) {
        return ring_slots_adopt(ring, adopted);
    }

    /* The plugin frees these itself */
    if (ring->flags & UCX_REPLAY_RING_FLAG_EXPORTABLE) {
        for (i = 0; (i < ring->depth) && (status == UCS_OK); ++i) {
            status =
                    ring->plugin->mem->allocation_add(ring->cmdq, NULL,
                                                      ring->slot_size,
                                                      &ring->slot_addresses[i]);
        }

        return status;
    }

    while ((ring->num_allocated_slots < ring->depth) && (status == UCS_OK)) {
        status = ring->plugin->mem->alloc(
                ring->cmdq, ring->slot_size,
                &ring->slot_addresses[ring->num_allocated_slots]);
        ring->num_allocated_slots += (status == UCS_OK);
    }

    return status;
}

void ring_slots_cleanup(ring_t *ring)
{
    unsigned i;

    for (i = 0; i < ring->num_allocated_slots; ++i) {
        ring->plugin->mem->free(ring->cmdq, ring->slot_addresses[i],
                                ring->slot_size);
    }

    free((void *)ring->slot_addresses);
    free(ring->slots);
}

static ucs_status_t ring_slots_check_number(const ring_t *ring, unsigned slot)
{
    return (slot < ring->depth) ?
                   UCS_OK :
                   ring_error(UCS_ERR_INVALID_PARAM,
                              "there is no slot %u: the ring has %u", slot,
                              ring->depth);
}

ucs_status_t ring_slots_check(const ring_t *ring, unsigned slot, size_t length)
{
    const ucs_status_t status =
            ring_slots_check_number(ring,
                                    (slot == UCX_REPLAY_ANY_SLOT) ? 0 : slot);

    return ((status != UCS_OK) || (length <= ring->slot_size)) ?
                   status :
                   ring_error(UCS_ERR_OUT_OF_RANGE,
                              "the batch needs %zu bytes, and a slot has %zu",
                              length, ring->slot_size);
}

ucs_status_t ring_slots_choose(ring_t *ring, unsigned wanted, unsigned *slot_p)
{
    if ((wanted == UCX_REPLAY_ANY_SLOT) ? ucs_list_is_empty(&ring->free_slots) :
                                          (ring->slots[wanted].ticket != 0)) {
        return UCS_ERR_BUSY;
    }

    *slot_p = (wanted != UCX_REPLAY_ANY_SLOT) ?
                      wanted :
                      (ucs_list_head(&ring->free_slots, ring_slot_t, link) -
                       ring->slots);
    return UCS_OK;
}

void ring_slots_occupy(ring_t *ring, unsigned slot, ucx_replay_ticket_t ticket)
{
    ring->slots[slot].ticket = ticket;
    ucs_list_del(&ring->slots[slot].link);
    ucs_list_add_tail(&ring->unacquired_slots, &ring->slots[slot].link);
}

static ucs_status_t ring_acquire(ring_t *ring, double timeout, unsigned *slot_p,
                                 ucx_replay_ticket_t *ticket_p)
{
    ring_wait_t wait = ring_wait_begin(ring, timeout);
    ring_slot_t *slot;

    while (ucs_list_is_empty(&ring->unacquired_slots)) {
        if (ring_check_alive(ring) != UCS_OK) {
            return ring->fatal_status;
        }

        if (!ring_wait_step(ring, &wait)) {
            return UCS_ERR_TIMED_OUT;
        }
    }

    slot = ucs_list_extract_head(&ring->unacquired_slots, ring_slot_t, link);
    ucs_list_head_init(&slot->link);
    *slot_p   = slot - ring->slots;
    *ticket_p = slot->ticket;
    return UCS_OK;
}

ucs_status_t ucx_replay_acquire(ucx_replay_ring_h ring, double timeout,
                                unsigned *slot_p, ucx_replay_ticket_t *ticket_p)
{
    return UCT_REPLAY_STEPS(ring_check_timeout(timeout, "the time-out"),
                            ring_check_pointer(slot_p, "slot_p"),
                            ring_check_pointer(ticket_p, "ticket_p"),
                            ring_enter(ring, RING_FOR_OWNER, __func__),
                            ring_leave(ring, ring_acquire(ring, timeout, slot_p,
                                                          ticket_p)));
}

static ucs_status_t ring_slot_check_in_use(const ring_t *ring, unsigned index)
{
    return UCT_REPLAY_STEPS(ring_slots_check_number(ring, index),
                            ((ring->slots[index].ticket != 0) ?
                                     UCS_OK :
                                     ring_error(UCS_ERR_INVALID_PARAM,
                                                "slot %u is free already",
                                                index)));
}

/* Its gate is held by now */
static ucs_status_t ring_slot_free(ring_t *ring, unsigned index)
{
    ring_slot_t *slot = &ring->slots[index];

    slot->ticket = 0;
    ucs_list_del(&slot->link);
    ucs_list_add_tail(&ring->free_slots, &slot->link);

    /* A producer's transfer may be waiting for it */
    if (ring->server != NULL) {
        ring_thread_wake(ring);
        ring_progress(ring);
    }

    return UCS_OK;
}

static ucs_status_t ring_release(ring_t *ring, unsigned index, void *stream)
{
    ring_wait_t wait = ring_wait_begin(ring, UCX_REPLAY_FOREVER);
    ucs_status_t status;

    do {
        status = UCT_REPLAY_STEPS(ring_slot_check_in_use(ring, index),
                                  ring->plugin->cmd->set_wait_event(ring->cmdq,
                                                                    index,
                                                                    stream));
    } while ((status == UCS_INPROGRESS) && ring_wait_step(ring, &wait));

    return UCT_REPLAY_STEPS(status, ring_slot_free(ring, index));
}

ucs_status_t
ucx_replay_release(ucx_replay_ring_h ring, unsigned slot, void *stream)
{
    return UCT_REPLAY_STEPS(ring_enter(ring, RING_FOR_OWNER, __func__),
                            ring_leave(ring, ring_release(ring, slot, stream)));
}

static ucs_status_t ring_release_at(ring_t *ring, unsigned index,
                                    ucx_replay_timeline_t timeline,
                                    uint64_t value)
{
    return UCT_REPLAY_STEPS(ring_slot_check_in_use(ring, index),
                            ring->plugin->timeline->set_wait_point(
                                    ring->cmdq, index, timeline, value),
                            ring_slot_free(ring, index));
}

ucs_status_t ucx_replay_release_at(ucx_replay_ring_h ring, unsigned slot,
                                   ucx_replay_timeline_t timeline,
                                   uint64_t value)
{
    return UCT_REPLAY_STEPS(ring_check_timeline_value(value),
                            ring_enter(ring, RING_FOR_OWNER, __func__),
                            ring_leave(ring, ring_release_at(ring, slot,
                                                             timeline, value)));
}
