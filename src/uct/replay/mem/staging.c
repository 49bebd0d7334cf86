/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "staging.h"

#include "util/util.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

void uct_replay_staging_init(uct_replay_staging_t *staging, size_t size)
{
    *staging = (uct_replay_staging_t){.space.size = size};
    ucs_list_head_init(&staging->chunks);
}

void uct_replay_staging_cleanup(uct_replay_staging_t *staging)
{
    if (staging->is_registered) {
        uct_replay_pin_remove(&staging->pin);
    }

    if (staging->memory != NULL) {
        munmap(staging->memory, staging->space.size);
    }
}

ucs_status_t uct_replay_staging_prepare(uct_replay_staging_t *staging,
                                        const uct_replay_context_t *context)
{
    ucs_status_t status = UCS_OK;
    void *memory;

    if (staging->memory == NULL) {
        memory = mmap(NULL, staging->space.size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) {
            uct_replay_error(
                    "failed to map the staging buffer of %zu bytes: %s",
                    staging->space.size, strerror(errno));
            return UCS_ERR_NO_MEMORY;
        }

        /* Only a hint: huge pages save the copy threads TLB misses */
        madvise(memory, staging->space.size, MADV_HUGEPAGE);
        staging->memory = memory;
    }

    if (!uct_replay_staging_is_prepared(staging, context)) {
        /* Pin at the next transfer. A failure then slows copies down but does
         * not fail them. */
        status = uct_replay_pin_add(&staging->pin, (uintptr_t)staging->memory,
                                    (uintptr_t)staging->memory +
                                            staging->space.size,
                                    NULL, UCS_LOG_LEVEL_ERROR);
        staging->is_registered = (status == UCS_OK);
    }

    return status;
}

int uct_replay_staging_alloc(uct_replay_staging_t *staging, size_t size,
                             uct_replay_chunk_t *chunk)
{
    chunk->length = uct_replay_staging_align(size);
    if (!uct_replay_circbuf_alloc(&staging->space, chunk->length,
                                  &chunk->position)) {
        chunk->start = NULL;
        return 0;
    }

    chunk->start = staging->memory +
                   uct_replay_circbuf_offset(&staging->space, chunk->position);
    ucs_list_add_tail(&staging->chunks, &chunk->link);
    return 1;
}

void uct_replay_staging_free(uct_replay_staging_t *staging,
                             uct_replay_chunk_t *chunk)
{
    const uct_replay_chunk_t *oldest, *newest;

    if (chunk->start == NULL) {
        return;
    }

    ucs_list_del(&chunk->link);
    chunk->start = NULL;
    ++staging->num_frees;
    if (ucs_list_is_empty(&staging->chunks)) {
        uct_replay_circbuf_free_to(&staging->space, staging->space.tail);
        return;
    }

    /* A chunk between two others is reclaimed when either end reaches it */
    oldest = ucs_list_head(&staging->chunks, uct_replay_chunk_t, link);
    newest = ucs_list_tail(&staging->chunks, uct_replay_chunk_t, link);
    uct_replay_circbuf_free_to(&staging->space, oldest->position);
    uct_replay_circbuf_free_from(&staging->space,
                                 newest->position + newest->length);
}
