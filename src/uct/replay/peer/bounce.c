/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "bounce.h"

#include "uct/replay/mem/share.h"

/* The blocks from here on hold only the small chunks that must succeed */
#define UCT_REPLAY_BOUNCE_LIMIT (64 * UCS_MBYTE / UCT_REPLAY_BLOCK_SIZE)

static ucs_status_t
uct_replay_bounce_add(uct_replay_bounce_t *bounce, unsigned index)
{
    uct_replay_block_t *block = uct_replay_calloc(sizeof(*block),
                                                  "a bounce buffer");
    ucs_status_t status;

    if (block == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    /* Callers keep trying during a shortage, so warn only when it begins */
    status           = uct_replay_shm_create(&block->shm, "replay_copy bounce",
                                             UCT_REPLAY_BLOCK_SIZE, UCT_REPLAY_MEMFD_FULL,
                                   bounce->is_short ? UCS_LOG_LEVEL_DEBUG :
                                                                UCS_LOG_LEVEL_WARN);
    bounce->is_short = (status != UCS_OK);
    if (status != UCS_OK) {
        free(block);
        return status;
    }

    uct_replay_arena_init(&block->arena, UCT_REPLAY_BLOCK_SIZE);
    block->arena.memory   = block->shm.start;
    block->id             = ++bounce->num_made;
    block->index          = index;
    bounce->blocks[index] = block;
    bounce->end           = ucs_max(bounce->end, index + 1);
    return UCS_OK;
}

static void
uct_replay_bounce_remove(uct_replay_bounce_t *bounce, uct_replay_block_t *block)
{
    /* This makes the connections tell its readers to unmap it */
    if (block->num_readers > 0) {
        ++uct_replay_share_generation;
    }

    bounce->blocks[block->index] = NULL;
    uct_replay_shm_close(&block->shm);
    free(block);
}

static int uct_replay_block_alloc(uct_replay_block_t *block, size_t size,
                                  uct_replay_lease_t *lease)
{
    lease->block = block;
    return (block != NULL) && !block->is_retired &&
           uct_replay_arena_alloc(&block->arena, size, &lease->chunk);
}

/* Prefers low indices, which keeps light traffic in few blocks */
static ucs_status_t uct_replay_bounce_alloc_below(uct_replay_bounce_t *bounce,
                                                  unsigned limit, size_t size,
                                                  uct_replay_lease_t *lease)
{
    ucs_status_t status;
    unsigned index;

    for (index = 0; index < ucs_min(bounce->end, limit); ++index) {
        if (uct_replay_block_alloc(bounce->blocks[index], size, lease)) {
            return UCS_OK;
        }
    }

    for (index = 0; index < limit; ++index) {
        if (bounce->blocks[index] == NULL) {
            status = uct_replay_bounce_add(bounce, index);
            uct_replay_block_alloc(bounce->blocks[index], size, lease);
            return status;
        }
    }

    if (limit == UCT_REPLAY_MAX_BLOCKS) {
        uct_replay_log(
                UCS_LOG_LEVEL_DIAG,
                "thousands of peers that do not read have filled the bounce buffer");
    }

    return UCS_ERR_EXCEEDS_LIMIT;
}

ucs_status_t uct_replay_bounce_alloc(uct_replay_bounce_t *bounce, size_t size,
                                     int must_succeed,
                                     uct_replay_lease_t *lease)
{
    if (uct_replay_bounce_alloc_below(bounce, UCT_REPLAY_BOUNCE_LIMIT, size,
                                      lease) == UCS_OK) {
        return UCS_OK;
    }

    return must_succeed ?
                   uct_replay_bounce_alloc_below(bounce, UCT_REPLAY_MAX_BLOCKS,
                                                 ucs_min(size,
                                                         UCT_REPLAY_STAGED_MIN),
                                                 lease) :
                   UCS_ERR_NO_RESOURCE;
}

void uct_replay_bounce_free(uct_replay_bounce_t *bounce,
                            uct_replay_lease_t *lease)
{
    uct_replay_block_t *block = lease->block;

    uct_replay_arena_free(&block->arena, &lease->chunk);
    if (ucs_unlikely(block->is_retired) &&
        ucs_list_is_empty(&block->arena.chunks)) {
        uct_replay_bounce_remove(bounce, block);
    }
}

void uct_replay_bounce_shrink(uct_replay_bounce_t *bounce)
{
    uct_replay_block_t *block;
    unsigned index;

    for (index = 0; index < bounce->end; ++index) {
        block = bounce->blocks[index];
        if ((block != NULL) && (block->num_readers == 0) &&
            ucs_list_is_empty(&block->arena.chunks)) {
            uct_replay_bounce_remove(bounce, block);
        }
    }
}
