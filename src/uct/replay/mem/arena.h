/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * An arena divides a buffer into chunks. They are allocated in circular order,
 * and may be freed in any order.
 */

#ifndef UCT_REPLAY_ARENA_H_
#define UCT_REPLAY_ARENA_H_

#include "util/circbuf.h"
#include "util/util.h"

#include <ucs/datastruct/list.h>

#define UCT_REPLAY_CHUNK_ALIGN 128ul

typedef struct {
    ucs_list_link_t link;
    char *start; /* NULL if the chunk is not allocated */
    size_t length;
    uint64_t position;
} uct_replay_chunk_t;

typedef struct {
    char *memory; /* Its user sets this before the first allocation */
    uct_replay_circbuf_t space;
    ucs_list_link_t chunks; /* oldest first */
    uint64_t num_frees;
} uct_replay_arena_t;

void uct_replay_arena_init(uct_replay_arena_t *arena, size_t size);

/**
 * @return Zero if there is no room until another chunk is freed.
 */
int uct_replay_arena_alloc(uct_replay_arena_t *arena, size_t size,
                           uct_replay_chunk_t *chunk);

/**
 * Give back all of a chunk but its first @a size bytes.
 */
void uct_replay_arena_trim(uct_replay_arena_t *arena, uct_replay_chunk_t *chunk,
                           size_t size);

void uct_replay_arena_free(uct_replay_arena_t *arena,
                           uct_replay_chunk_t *chunk);

static inline size_t uct_replay_chunk_align(size_t size)
{
    return uct_replay_align_up(size, UCT_REPLAY_CHUNK_ALIGN);
}

#endif
