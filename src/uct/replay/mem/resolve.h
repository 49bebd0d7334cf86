/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Checking one side of a copy, and finding out what memory it is */

#ifndef UCT_REPLAY_RESOLVE_H_
#define UCT_REPLAY_RESOLVE_H_

#include "region.h"

#include "uct/replay/api/bounds.h"

#define UCT_REPLAY_MEM_CACHE_SIZE 8

/*
 * A worker's cache of pinned host ranges. UCP passes no handle for a local
 * buffer, and asking the driver takes longer than moving a row. The cache is
 * emptied whenever the generation of the pin table changes.
 */
typedef struct {
    uint64_t generation;
    unsigned count;
    uct_replay_mem_t ranges[UCT_REPLAY_MEM_CACHE_SIZE];
} uct_replay_mem_cache_t;

/* The local or the remote side of one call */
typedef struct {
    const char *name;
    uct_replay_mem_cache_t *mem_cache;
    /* The result of the last look-up, valid until the call returns */
    uct_replay_mem_t mem;
} uct_replay_side_t;

static inline void uct_replay_side_init(uct_replay_side_t *side,
                                        const char *name,
                                        uct_replay_mem_cache_t *mem_cache)
{
    side->name      = name;
    side->mem_cache = mem_cache;
    side->mem.start = 0;
    side->mem.end   = 0;
}

static inline int uct_replay_range_is_valid(uint64_t address, size_t length)
{
    return (address != 0) && (length <= UCT_REPLAY_MAX_LENGTH) &&
           (address <= (UINT64_MAX - length));
}

static inline int uct_replay_range_contains(uint64_t start, uint64_t end,
                                            uint64_t address, size_t length)
{
    return (address >= start) && (address <= end) &&
           (length <= (end - address));
}

static inline int uct_replay_mem_contains(const uct_replay_mem_t *mem,
                                          uint64_t address, size_t length)
{
    return uct_replay_range_contains(mem->start, mem->end, address, length);
}

ucs_status_t uct_replay_side_resolve_slow(uct_replay_side_t *side,
                                          const uct_replay_region_t *region,
                                          uint64_t address, size_t length,
                                          const uct_replay_mem_t **mem_p);

/**
 * Check a range, and describe the memory that it is in.
 *
 * @param region  The registration that the range must lie in, or NULL.
 * @param length  At least 1.
 */
static inline ucs_status_t
uct_replay_side_resolve(uct_replay_side_t *side,
                        const uct_replay_region_t *region, uint64_t address,
                        size_t length, const uct_replay_mem_t **mem_p)
{
    if (region == NULL) {
        *mem_p = &side->mem;
    } else if (ucs_likely((region->key != 0) &&
                          uct_replay_range_contains(region->start, region->end,
                                                    address, length))) {
        *mem_p = &region->mem;
    } else {
        return uct_replay_side_resolve_slow(side, region, address, length,
                                            mem_p);
    }

    return ucs_likely(uct_replay_mem_contains(*mem_p, address, length)) ?
                   UCS_OK :
                   uct_replay_side_resolve_slow(side, region, address, length,
                                                mem_p);
}

#endif
