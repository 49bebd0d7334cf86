/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "memory.h"
#include "check.h"

#include "util/maps.h"

#include <stdlib.h>

/* The ring never gives a peer a remote key for this memory */
#define RING_LOCAL_ACCESS \
    (UCT_MD_MEM_ACCESS_LOCAL_READ | UCT_MD_MEM_ACCESS_LOCAL_WRITE)

static int ring_memory_is_mapped(const ring_memory_t *memory)
{
    const uint64_t start = (uintptr_t)memory->address;
    uct_replay_map_t map = {.end = start};

    while ((map.end - start) < memory->length) {
        if (!uct_replay_map_find(map.end, &map)) {
            return 0;
        }
    }

    return 1;
}

ucs_status_t ring_memory_register(ring_t *ring, ring_memory_t *memory)
{
    ucs_memory_type_t type;
    ucs_status_t status;
    int refuses_writes;

    status = uct_md_detect_memory_type(ring->md, memory->address,
                                       memory->length, &type);
    if (status != UCS_OK) {
        return status;
    }

    /* Check the range here, because without a GPU nothing pins it, and so
     * nothing else would notice an invalid one */
    refuses_writes = uct_replay_maps_refuse_writes((uintptr_t)memory->address,
                                                   memory->length);
    if ((type != UCS_MEMORY_TYPE_HOST) ||
        (refuses_writes && !ring_memory_is_mapped(memory))) {
        return ring_error(
                UCS_ERR_INVALID_PARAM,
                "the %zu bytes at %p are not all readable host memory",
                memory->length, memory->address);
    }

    memory->kind          = RING_MEMORY_REGISTERED;
    memory->is_read_only |= refuses_writes;
    return uct_md_mem_reg(ring->md, memory->address, memory->length,
                          memory->is_read_only ? UCT_MD_MEM_ACCESS_LOCAL_READ :
                                                 RING_LOCAL_ACCESS,
                          &memory->memh);
}

ucs_status_t
ring_memory_alloc(ring_t *ring, ring_memory_t *memory, int is_on_device)
{
    const uct_alloc_method_t method     = UCT_ALLOC_METHOD_MD;
    const uct_mem_alloc_params_t params = {
        .field_mask = UCT_MEM_ALLOC_PARAM_FIELD_FLAGS |
                      UCT_MEM_ALLOC_PARAM_FIELD_MDS |
                      UCT_MEM_ALLOC_PARAM_FIELD_NAME,
        .flags = RING_LOCAL_ACCESS,
        .mds   = {&ring->md, 1},
        .name  = "ucx_replay"};
    ucs_status_t status;

    if (is_on_device) {
        memory->kind = RING_MEMORY_DEVICE_ALLOC;
        return ring->plugin->mem->alloc(ring->cmdq, memory->length,
                                        (void **)&memory->address);
    }

    memory->kind = RING_MEMORY_HOST_ALLOC;
    status = uct_mem_alloc(ucs_max(memory->length, UCT_REPLAY_SHAREABLE_MIN),
                           &method, 1, &params, &memory->allocation);
    memory->address = memory->allocation.address;
    return status;
}

void ring_memory_destroy(ring_t *ring, ring_memory_t *memory)
{
    switch (memory->kind) {
    case RING_MEMORY_REGISTERED:
        uct_md_mem_dereg(ring->md, memory->memh);
        break;
    case RING_MEMORY_HOST_ALLOC:
        uct_mem_free(&memory->allocation);
        break;
    case RING_MEMORY_DEVICE_ALLOC:
        ring->plugin->mem->free(ring->cmdq, memory->address, memory->length);
        break;
    case RING_MEMORY_ADOPTED:
        break;
    }

    free(memory);
}

/* Returns the number of bytes from an address to the end of its host slot, or 0
 * if it is in none. If it is in several, the one that ends last counts. */
static size_t ring_host_bytes_from(ring_t *ring, uintptr_t address)
{
    const ring_memory_t *memory;
    size_t offset, available = 0;

    ucs_list_for_each(memory, &ring->host_slots, link) {
        offset = address - (uintptr_t)memory->address;
        if (offset < memory->length) {
            available = ucs_max(available, memory->length - offset);
        }
    }

    return available;
}

ucs_status_t
ring_memory_check_source(ring_t *ring, const void *source, size_t length)
{
    size_t covered = 0;
    size_t available;

    do {
        available  = ring_host_bytes_from(ring, (uintptr_t)source + covered);
        covered   += available;
    } while ((available > 0) && (covered < length));

    return ((covered == 0) || (covered >= length)) ?
                   UCS_OK :
                   ring_error(
                           UCS_ERR_OUT_OF_RANGE,
                           "the source of %zu bytes at %p runs past the end of its host slot, after %zu",
                           length, source, covered);
}

static int ring_memory_list_protects(ucs_list_link_t *list, const void *address,
                                     size_t length)
{
    const ring_memory_t *memory;

    ucs_list_for_each(memory, list, link) {
        if (memory->is_read_only &&
            ring_memory_overlaps(memory, address, length)) {
            return 1;
        }
    }

    return 0;
}

ucs_status_t
ring_memory_check_destination(ring_t *ring, const void *address, size_t length)
{
    return (ring_memory_list_protects(&ring->tables, address, length) ||
            ring_memory_list_protects(&ring->host_slots, address, length)) ?
                   ring_error(
                           UCS_ERR_INVALID_PARAM,
                           "the destination at %p is in a read-only table or host slot",
                           address) :
                   UCS_OK;
}

ucs_status_t ring_host_add(ring_t *ring, void **address_p, size_t length)
{
    ring_memory_t *memory = ring_calloc(1, sizeof(*memory), "a host slot");
    ucs_status_t status;

    if (memory == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    memory->address = *address_p;
    memory->length  = length;
    status = (memory->address != NULL) ? ring_memory_register(ring, memory) :
                                         ring_memory_alloc(ring, memory, 0);
    if (status != UCS_OK) {
        free(memory);
        return status;
    }

    ucs_list_add_head(&ring->host_slots, &memory->link);
    *address_p = memory->address;
    return UCS_OK;
}

ucs_status_t
ring_host_get(ring_t *ring, const void *address, ring_memory_t **memory_p)
{
    ring_memory_t *memory;

    ucs_list_for_each(memory, &ring->host_slots, link) {
        if (memory->address == address) {
            *memory_p = memory;
            return UCS_OK;
        }
    }

    return ring_error(UCS_ERR_INVALID_PARAM, "%p is the start of no host slot",
                      address);
}
