/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The memory of host slots and tables */

#ifndef UCX_REPLAY_RING_CORE_MEMORY_H_
#define UCX_REPLAY_RING_CORE_MEMORY_H_

#include "state.h"

/* Memory that the ring has registered, allocated or adopted */
typedef struct {
    ucs_list_link_t link;
    char *address;
    size_t length;
    int is_read_only;
    enum {
        RING_MEMORY_ADOPTED, /* the program's device memory, used as it is */
        RING_MEMORY_REGISTERED,
        RING_MEMORY_HOST_ALLOC,
        RING_MEMORY_DEVICE_ALLOC
    } kind;
    union {
        uct_mem_h memh;
        uct_allocated_memory_t allocation;
        char room[64]; /* for that, in a UCX that is newer than its headers */
    };
} ring_memory_t;

static inline int ring_memory_overlaps(const ring_memory_t *memory,
                                       const void *address, size_t length)
{
    return (((uintptr_t)address - (uintptr_t)memory->address) <
            memory->length) ||
           (((uintptr_t)memory->address - (uintptr_t)address) < length);
}

/**
 * Pin the host memory whose address and length are set in @a memory. This sets
 * memory->is_read_only if part of it cannot be written.
 */
ucs_status_t ring_memory_register(ring_t *ring, ring_memory_t *memory);

/**
 * Allocate memory->length bytes, and set memory->address.
 */
ucs_status_t
ring_memory_alloc(ring_t *ring, ring_memory_t *memory, int is_on_device);

/**
 * Free or unpin the memory, and free @a memory itself. This does not take it
 * off its list, and no transfer may still use it.
 */
void ring_memory_destroy(ring_t *ring, ring_memory_t *memory);

/**
 * Reject a source that starts in a host slot but is not all in host slots.
 */
ucs_status_t
ring_memory_check_source(ring_t *ring, const void *source, size_t length);

/**
 * Reject a destination that overlaps a read-only table or host slot.
 */
ucs_status_t
ring_memory_check_destination(ring_t *ring, const void *address, size_t length);

/**
 * Add a host slot. This pins the memory at *address_p or, if that is NULL,
 * allocates memory and stores its address there.
 */
ucs_status_t ring_host_add(ring_t *ring, void **address_p, size_t length);

/**
 * Find the host slot that starts at an address, or log that there is none.
 */
ucs_status_t
ring_host_get(ring_t *ring, const void *address, ring_memory_t **memory_p);

#endif
