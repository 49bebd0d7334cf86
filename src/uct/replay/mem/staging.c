/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "staging.h"

#include "util/fork.h"
#include "util/util.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

void uct_replay_staging_init(uct_replay_staging_t *staging, size_t size)
{
    staging->is_registered = 0;
    uct_replay_arena_init(&staging->arena, size);
}

void uct_replay_staging_cleanup(uct_replay_staging_t *staging)
{
    if (staging->is_registered) {
        uct_replay_pin_remove(&staging->pin);
    }

    if (staging->arena.memory != NULL) {
        uct_replay_munmap(staging->arena.memory, staging->arena.space.size);
    }
}

ucs_status_t uct_replay_staging_prepare(uct_replay_staging_t *staging,
                                        const uct_replay_context_t *context)
{
    ucs_status_t status = UCS_OK;
    void *memory;

    if (staging->arena.memory == NULL) {
        memory = uct_replay_mmap(staging->arena.space.size,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) {
            uct_replay_error(
                    "failed to map the staging buffer of %zu bytes: %s",
                    staging->arena.space.size, strerror(errno));
            return UCS_ERR_NO_MEMORY;
        }

        /* Only a hint: huge pages save the copy threads TLB misses */
        madvise(memory, staging->arena.space.size, MADV_HUGEPAGE);
        staging->arena.memory = memory;
    }

    if (!uct_replay_staging_is_prepared(staging, context)) {
        /* Pin at the next transfer. A failure then slows copies down but does
         * not fail them. */
        status                 = uct_replay_pin_add(&staging->pin,
                                                    (uintptr_t)staging->arena.memory,
                                                    (uintptr_t)staging->arena.memory +
                                                            staging->arena.space.size,
                                                    NULL, UCS_LOG_LEVEL_ERROR);
        staging->is_registered = (status == UCS_OK);
    }

    return status;
}
