/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The bounce buffer carries data that another process cannot read in place. All
 * the connections of an interface share one, so its size follows the data in
 * flight and not the number of peers. It is made of blocks. Each is a shared
 * file, created when the others are full and mapped by the peers that need it.
 */

#ifndef UCT_REPLAY_BOUNCE_H_
#define UCT_REPLAY_BOUNCE_H_

#include "wire.h"

#include "uct/replay/mem/shm.h"
#include "uct/replay/mem/staging.h"

#define UCT_REPLAY_BLOCK_SIZE UCT_REPLAY_STAGED_MAX

typedef struct {
    uint64_t id; /* never reused */
    unsigned index;
    unsigned num_readers;
    /* A reader that we no longer hear from may still read it, so it is not
     * written again */
    int is_retired;
    uct_replay_shm_t shm;
    uct_replay_arena_t arena;
} uct_replay_block_t;

/* A zeroed one is empty */
typedef struct {
    uct_replay_block_t *blocks[UCT_REPLAY_MAX_BLOCKS];
    unsigned end; /* no block has an index from here on */
    uint64_t num_made;
    int is_short; /* the last attempt to make a block failed */
} uct_replay_bounce_t;

typedef struct {
    uct_replay_block_t *block;
    uct_replay_chunk_t chunk;
} uct_replay_lease_t;

/**
 * Allocate a chunk of @a size bytes, up to the size of a block.
 *
 * @param must_succeed  The caller holds no chunk whose return it could wait
 *         for. If the buffer is at its limit, it gets a small chunk anyway, so
 *         that stopped peers cannot block the others.
 * @return UCS_ERR_NO_RESOURCE if the caller must wait.
 */
ucs_status_t uct_replay_bounce_alloc(uct_replay_bounce_t *bounce, size_t size,
                                     int must_succeed,
                                     uct_replay_lease_t *lease);

void uct_replay_bounce_free(uct_replay_bounce_t *bounce,
                            uct_replay_lease_t *lease);

/**
 * Free the blocks that are empty and that no peer has mapped.
 */
void uct_replay_bounce_shrink(uct_replay_bounce_t *bounce);

/**
 * @return The block at @a index, unless it is gone or has another id.
 */
static inline uct_replay_block_t *
uct_replay_bounce_find(const uct_replay_bounce_t *bounce, unsigned index,
                       uint64_t id)
{
    uct_replay_block_t *block = bounce->blocks[index];

    return ((block != NULL) && (block->id == id)) ? block : NULL;
}

#endif
