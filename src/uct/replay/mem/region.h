/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The memory registrations of this process. A region is a UCT memory handle.
 * Its key is a table index combined with a generation, so a stale key matches
 * no region.
 */

#ifndef UCT_REPLAY_REGION_H_
#define UCT_REPLAY_REGION_H_

#include "util/identity.h"
#include "share.h"
#include "pin.h"

#include <uct/api/uct.h>

#define UCT_REPLAY_REGION_CHUNK_SIZE 1024
#define UCT_REPLAY_REGION_MAX_CHUNKS 16384

typedef struct uct_replay_region {
    _Atomic uint64_t key; /* Zero while the region is free */
    uint64_t start;
    uint64_t end;
    /* The memory at start. UCP rounds ranges up, so it may end before the
     * region does. */
    uct_replay_mem_t mem;
    _Atomic uct_md_h md;
    /* The access that other processes have, and the number of their copies that
     * are using the region */
    atomic_uint peer_access;
    atomic_uint num_uses;
    /* A bit for each scheduler lock under which such a copy has ever run */
    _Atomic uint64_t users;
    int is_cached; /* UCP made it for a transfer, and may keep it */
    int is_pinned;
    int is_offered;
    int is_allocated;
    int is_invalidated;
    int file; /* The fd of an allocation that peers can map, or -1 */
    uct_replay_pin_range_t pin;
    uct_replay_share_offer_t offer;
    uint64_t next_key;
    struct uct_replay_region *next_free;
} uct_replay_region_t;

/* Chunks are never moved or freed, so lookups need no lock */
extern uct_replay_region_t
        *_Atomic uct_replay_region_chunks[UCT_REPLAY_REGION_MAX_CHUNKS];

/**
 * Allocate a region with a new key. The caller fills in the rest.
 */
ucs_status_t uct_replay_region_get(uct_md_h md, uct_replay_region_t **region_p);

/**
 * Let peers use a region that is filled in.
 *
 * @param flags UCT's registration flags. Flags that name no access allow all.
 */
void uct_replay_region_open(uct_replay_region_t *region, uint64_t flags);

void uct_replay_region_put(uct_replay_region_t *region);

/**
 * Call @a func for each region of @a md. It may release the region.
 *
 * @return The number of regions.
 */
unsigned
uct_replay_region_for_each(uct_md_h md,
                           ucs_status_t (*func)(uct_replay_region_t *));

static inline int uct_replay_key_is_possible(uint64_t key)
{
    return (key != 0) && (((uint32_t)key / UCT_REPLAY_REGION_CHUNK_SIZE) <
                          UCT_REPLAY_REGION_MAX_CHUNKS);
}

/**
 * @return The region that currently has this key, or NULL.
 */
static inline uct_replay_region_t *uct_replay_region_find(uint64_t key)
{
    const uint32_t index = (uint32_t)key;
    uct_replay_region_t *chunk, *region;

    if (!uct_replay_key_is_possible(key)) {
        return NULL;
    }

    chunk = uct_replay_region_chunks[index / UCT_REPLAY_REGION_CHUNK_SIZE];
    if (chunk == NULL) {
        return NULL;
    }

    region = &chunk[index % UCT_REPLAY_REGION_CHUNK_SIZE];
    return (region->key == key) ? region : NULL;
}

/**
 * An unpacked key is the region's key XOR this mask, which is zero for this
 * process's own keys. A key that is used on the wrong process therefore has a
 * wrong generation, and matches no region.
 */
static inline uint64_t uct_replay_key_mask(uint64_t process_id)
{
    const uint64_t difference = process_id ^ uct_replay_process_id();

    return (difference ^ (difference >> 32)) << 32;
}

#endif
