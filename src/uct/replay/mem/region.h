/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The registrations of this process. A region is a memory handle, and its key
 * is a slot number with a generation, so that a stale key finds nothing.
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
    _Atomic uint64_t key; /* zero while the slot is free */
    uint64_t start;
    uint64_t end;
    /* What is at start. UCP rounds ranges up, so this may end sooner. */
    uct_replay_mem_t mem;
    _Atomic uct_md_h md;
    /* What other processes may do, and how many of their copies use it */
    atomic_uint peer_access;
    atomic_uint num_uses;
    _Atomic uint64_t users; /* a bit for the guard of each that ever did */
    int is_pinned;
    int is_offered;
    int is_allocated;
    int file; /* behind an allocation that peers can map, or -1 */
    uct_replay_pin_range_t pin;
    uct_replay_share_offer_t offer;
    uint64_t next_key;
    struct uct_replay_region *next_free;
} uct_replay_region_t;

/* A chunk never moves or goes, so that look-ups need no lock */
extern uct_replay_region_t
        *_Atomic uct_replay_region_chunks[UCT_REPLAY_REGION_MAX_CHUNKS];

/**
 * Take a region with a new key, for the caller to fill in.
 */
ucs_status_t uct_replay_region_get(uct_md_h md, uct_replay_region_t **region_p);

void uct_replay_region_put(uct_replay_region_t *region);

/**
 * Call @a func, which may put the region, for each one that @a md holds.
 *
 * @return Their number.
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
 * @return The region that has this key now, or NULL.
 */
static inline uct_replay_region_t *uct_replay_region_find(uint64_t key)
{
    const uint32_t slot = (uint32_t)key;
    uct_replay_region_t *chunk, *region;

    if (!uct_replay_key_is_possible(key)) {
        return NULL;
    }

    chunk = uct_replay_region_chunks[slot / UCT_REPLAY_REGION_CHUNK_SIZE];
    if (chunk == NULL) {
        return NULL;
    }

    region = &chunk[slot % UCT_REPLAY_REGION_CHUNK_SIZE];
    return (region->key == key) ? region : NULL;
}

/**
 * An unpacked key is its region's key xor this mask, which is zero for our own.
 * Used on the wrong process, it then has a generation that finds nothing.
 */
static inline uint64_t uct_replay_key_mask(uint64_t process_id)
{
    const uint64_t difference = process_id ^ uct_replay_process_id();

    return (difference ^ (difference >> 32)) << 32;
}

#endif
