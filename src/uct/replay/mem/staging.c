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
    *staging = (uct_replay_staging_t){.size = size};
    ucs_list_head_init(&staging->chunks);
}

void uct_replay_staging_cleanup(uct_replay_staging_t *staging)
{
    if (staging->is_registered) {
        uct_replay_pin_remove(&staging->pin);
    }

    if (staging->memory != NULL) {
        munmap(staging->memory, staging->size);
    }
}

ucs_status_t uct_replay_staging_prepare(uct_replay_staging_t *staging,
                                        const uct_replay_context_t *context)
{
    ucs_status_t status = UCS_OK;
    void *memory;

    if (staging->memory == NULL) {
        memory = mmap(NULL, staging->size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) {
            uct_replay_error("failed to map the staging ring of %zu bytes: %s",
                             staging->size, strerror(errno));
            return UCS_ERR_NO_MEMORY;
        }

        /* Only a hint: it spares the copy threads' TLBs */
        madvise(memory, staging->size, MADV_HUGEPAGE);
        staging->memory = memory;
    }

    if (!uct_replay_staging_is_prepared(staging, context)) {
        /* Deferred, so that a failure to pin slows copies and fails none */
        status = uct_replay_pin_add(&staging->pin, (uintptr_t)staging->memory,
                                    (uintptr_t)staging->memory + staging->size,
                                    NULL, UCS_LOG_LEVEL_ERROR);
        staging->is_registered = (status == UCS_OK);
    }

    return status;
}

static char *
uct_replay_staging_find_room(uct_replay_staging_t *staging, size_t size)
{
    char *const end = staging->memory + staging->size;
    char *oldest    = end;
    char *next      = end;

    if (!ucs_list_is_empty(&staging->chunks)) {
        oldest = ucs_list_head(&staging->chunks, uct_replay_chunk_t, link)
                         ->start;
        next = ucs_list_tail(&staging->chunks, uct_replay_chunk_t, link)->end;
        if (next <= oldest) {
            return ((size_t)(oldest - next) >= size) ? next : NULL;
        }
    }

    if ((size_t)(end - next) >= size) {
        return next;
    }

    return ((size_t)(oldest - staging->memory) >= size) ? staging->memory :
                                                          NULL;
}

int uct_replay_staging_alloc(uct_replay_staging_t *staging, size_t size,
                             uct_replay_chunk_t *chunk)
{
    size         = uct_replay_staging_align(size);
    chunk->start = uct_replay_staging_find_room(staging, size);
    if (chunk->start == NULL) {
        return 0;
    }

    chunk->end = chunk->start + size;
    ucs_list_add_tail(&staging->chunks, &chunk->link);
    return 1;
}

void uct_replay_staging_free(uct_replay_staging_t *staging,
                             uct_replay_chunk_t *chunk)
{
    if (chunk->start != NULL) {
        ucs_list_del(&chunk->link);
        chunk->start = NULL;
        ++staging->num_frees;
    }
}
