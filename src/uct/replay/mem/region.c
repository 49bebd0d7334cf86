/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "region.h"

#include "util/fork.h"
#include "util/util.h"

#include <pthread.h>

#define UCT_REPLAY_KEY_GENERATION UCS_BIT(32)

uct_replay_region_t
        *_Atomic uct_replay_region_chunks[UCT_REPLAY_REGION_MAX_CHUNKS];

static uct_replay_region_t *uct_replay_free_regions;
static atomic_uint uct_replay_num_chunks;

static ucs_status_t uct_replay_region_grow(void)
{
    const unsigned index = uct_replay_num_chunks;
    uct_replay_region_t *chunk;
    unsigned i;

    if (index == UCT_REPLAY_REGION_MAX_CHUNKS) {
        uct_replay_error("a process may hold at most %u registrations",
                         index * UCT_REPLAY_REGION_CHUNK_SIZE);
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    chunk = uct_replay_calloc(UCT_REPLAY_REGION_CHUNK_SIZE * sizeof(*chunk),
                              "registrations");
    if (chunk == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    for (i = 0; i < UCT_REPLAY_REGION_CHUNK_SIZE; ++i) {
        chunk[i].next_key = UCT_REPLAY_KEY_GENERATION +
                            ((uint64_t)index * UCT_REPLAY_REGION_CHUNK_SIZE) +
                            i;
        chunk[i].next_free      = uct_replay_free_regions;
        uct_replay_free_regions = &chunk[i];
    }

    uct_replay_region_chunks[index] = chunk;
    uct_replay_num_chunks           = index + 1;
    return UCS_OK;
}

ucs_status_t uct_replay_region_get(uct_md_h md, uct_replay_region_t **region_p)
{
    ucs_status_t status = UCS_OK;
    uct_replay_region_t *region;

    uct_replay_lock(UCT_REPLAY_LOCK_REGIONS);
    if (uct_replay_free_regions == NULL) {
        status = uct_replay_region_grow();
    }

    region = uct_replay_free_regions;
    if (region != NULL) {
        uct_replay_free_regions = region->next_free;
        region->key             = region->next_key;
        region->md              = md;
        region->is_pinned       = 0;
        region->is_offered      = 0;
        region->is_allocated    = 0;
        region->users           = 0;
        region->file            = -1;
        *region_p               = region;
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_REGIONS);

    return status;
}

void uct_replay_region_open(uct_replay_region_t *region, uint64_t flags)
{
    region->peer_access = (flags & UCT_MD_MEM_ACCESS_ALL) ?
                                  flags :
                                  UCT_MD_MEM_ACCESS_ALL;
}

void uct_replay_region_put(uct_replay_region_t *region)
{
    uct_replay_lock(UCT_REPLAY_LOCK_REGIONS);
    do {
        region->next_key += UCT_REPLAY_KEY_GENERATION;
    } while (region->next_key == 0);

    region->key             = 0;
    region->md              = NULL;
    region->next_free       = uct_replay_free_regions;
    uct_replay_free_regions = region;
    uct_replay_unlock(UCT_REPLAY_LOCK_REGIONS);
}

unsigned uct_replay_region_for_each(uct_md_h md,
                                    ucs_status_t (*func)(uct_replay_region_t *))
{
    unsigned count = 0;
    uct_replay_region_t *chunk;
    unsigned index, i;

    for (index = 0; index < uct_replay_num_chunks; ++index) {
        chunk = uct_replay_region_chunks[index];
        for (i = 0; i < UCT_REPLAY_REGION_CHUNK_SIZE; ++i) {
            if (chunk[i].md == md) {
                func(&chunk[i]);
                ++count;
            }
        }
    }

    return count;
}
