/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "resolve.h"

#include "util/util.h"

static ucs_status_t uct_replay_side_check(const uct_replay_side_t *side,
                                          const uct_replay_region_t *region,
                                          uint64_t address, size_t length)
{
    if (!uct_replay_range_is_valid(address, length)) {
        uct_replay_error(
                "the %s buffer of %zu bytes at %p is no possible range",
                side->name, length, (void *)address);
        return UCS_ERR_INVALID_PARAM;
    }

    if ((region != NULL) && (region->key == 0)) {
        uct_replay_error("the %s buffer's handle has been deregistered",
                         side->name);
        return UCS_ERR_INVALID_PARAM;
    }

    if ((region != NULL) &&
        !uct_replay_range_contains(region->start, region->end, address,
                                   length)) {
        uct_replay_error("the %s buffer of %zu bytes at %p is outside its "
                         "registration %p..%p",
                         side->name, length, (void *)address,
                         (void *)region->start, (void *)region->end);
        return UCS_ERR_OUT_OF_RANGE;
    }

    return UCS_OK;
}

static ucs_status_t
uct_replay_mem_cache_query(uct_replay_mem_cache_t *mem_cache, uint64_t address,
                           size_t length, uct_replay_mem_t *mem)
{
    const uint64_t generation = uct_replay_pin_generation();
    const uct_replay_mem_t *range;
    ucs_status_t status;

    if (mem_cache->generation != generation) {
        mem_cache->generation = generation;
        mem_cache->count      = 0;
    }

    ucs_carray_for_each(range, mem_cache->ranges,
                        ucs_min(mem_cache->count, UCT_REPLAY_MEM_CACHE_SIZE)) {
        if (uct_replay_mem_contains(range, address, length)) {
            *mem = *range;
            return UCS_OK;
        }
    }

    status = uct_replay_engine_mem_query(address, length, mem);
    if ((status != UCS_OK) || (mem->type != UCS_MEMORY_TYPE_HOST)) {
        return status;
    }

    if (mem->is_pinned && uct_replay_pin_is_ours(mem->start, mem->end, NULL)) {
        mem_cache->ranges[mem_cache->count++ % UCT_REPLAY_MEM_CACHE_SIZE] =
                *mem;
    }

    /* The range ends with the pin, but host memory continues past it */
    mem->end = ucs_max(mem->end, address + length);
    return UCS_OK;
}

ucs_status_t uct_replay_side_resolve_slow(uct_replay_side_t *side,
                                          const uct_replay_region_t *region,
                                          uint64_t address, size_t length,
                                          const uct_replay_mem_t **mem_p)
{
    ucs_status_t status;

    status = uct_replay_side_check(side, region, address, length);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_mem_cache_query(side->mem_cache, address, length,
                                        &side->mem);
    if (status != UCS_OK) {
        return status;
    }

    if (!uct_replay_mem_contains(&side->mem, address, length)) {
        uct_replay_error(
                "the %s buffer of %zu bytes at %p runs past the end of "
                "its %s allocation",
                side->name, length, (void *)address,
                ucs_memory_type_names[side->mem.type]);
        return UCS_ERR_OUT_OF_RANGE;
    }

    *mem_p = &side->mem;
    return UCS_OK;
}
