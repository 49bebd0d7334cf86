/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "slots.h"
#include "check.h"
#include "lock.h"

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

    /* The plugin frees exportable slots itself when the command queue closes */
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
    ring_raise(ring, RING_EVENT_SLOT);
}

ucs_status_t ring_slots_check_in_use(const ring_t *ring, unsigned slot)
{
    const ucs_status_t status = ring_slots_check_number(ring, slot);

    if ((status == UCS_OK) && (ring->slots[slot].ticket == 0)) {
        return ring_error(UCS_ERR_INVALID_PARAM, "slot %u is free already",
                          slot);
    }

    return status;
}

int ring_slots_acquire(ring_t *ring, unsigned *slot_p,
                       ucx_replay_ticket_t *ticket_p)
{
    ring_slot_t *slot;

    if (ucs_list_is_empty(&ring->unacquired_slots)) {
        return 0;
    }

    /* Linked to itself, so that ring_slots_release can unlink it either way */
    slot = ucs_list_extract_head(&ring->unacquired_slots, ring_slot_t, link);
    ucs_list_head_init(&slot->link);
    *slot_p   = slot - ring->slots;
    *ticket_p = slot->ticket;
    return 1;
}

void ring_slots_release(ring_t *ring, unsigned slot)
{
    ring->slots[slot].ticket = 0;
    ucs_list_del(&ring->slots[slot].link);
    ucs_list_add_tail(&ring->free_slots, &ring->slots[slot].link);
    ring_raise(ring, RING_EVENT_SLOT);
}
