/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "arena.h"

void uct_replay_arena_init(uct_replay_arena_t *arena, size_t size)
{
    *arena = (uct_replay_arena_t){.space.size = size};
    ucs_list_head_init(&arena->chunks);
}

int uct_replay_arena_alloc(uct_replay_arena_t *arena, size_t size,
                           uct_replay_chunk_t *chunk)
{
    chunk->length = uct_replay_chunk_align(size);
    if (!uct_replay_circbuf_alloc(&arena->space, chunk->length,
                                  &chunk->position)) {
        chunk->start = NULL;
        return 0;
    }

    chunk->start = arena->memory +
                   uct_replay_circbuf_offset(&arena->space, chunk->position);
    ucs_list_add_tail(&arena->chunks, &chunk->link);
    return 1;
}

/* Space between two chunks is reclaimed when either end reaches it */
static void uct_replay_arena_reclaim(uct_replay_arena_t *arena)
{
    const uct_replay_chunk_t *oldest, *newest;

    if (ucs_list_is_empty(&arena->chunks)) {
        uct_replay_circbuf_free_to(&arena->space, arena->space.tail);
        return;
    }

    oldest = ucs_list_head(&arena->chunks, uct_replay_chunk_t, link);
    newest = ucs_list_tail(&arena->chunks, uct_replay_chunk_t, link);
    uct_replay_circbuf_free_to(&arena->space, oldest->position);
    uct_replay_circbuf_free_from(&arena->space,
                                 newest->position + newest->length);
}

void uct_replay_arena_trim(uct_replay_arena_t *arena, uct_replay_chunk_t *chunk,
                           size_t size)
{
    chunk->length = uct_replay_chunk_align(size);
    uct_replay_arena_reclaim(arena);
}

void uct_replay_arena_free(uct_replay_arena_t *arena, uct_replay_chunk_t *chunk)
{
    if (chunk->start == NULL) {
        return;
    }

    ucs_list_del(&chunk->link);
    chunk->start = NULL;
    ++arena->num_frees;
    uct_replay_arena_reclaim(arena);
}
