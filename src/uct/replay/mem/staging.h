/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A staging buffer is a circular buffer of pinned memory. It holds pageable
 * data on its way to or from a GPU, and the lists of copies that kernels read.
 */

#ifndef UCT_REPLAY_STAGING_H_
#define UCT_REPLAY_STAGING_H_

#include "arena.h"
#include "pin.h"

/* A staged transfer is cut into about this many batches, each within these
 * sizes. That is enough for DMA to overlap with the copy threads, and leaves
 * each DMA large enough to be efficient. */
#define UCT_REPLAY_STAGED_STEPS 8
#define UCT_REPLAY_STAGED_MIN   (128 * UCS_KBYTE)
#define UCT_REPLAY_STAGED_MAX   (2 * UCS_MBYTE)

typedef struct {
    uct_replay_arena_t arena; /* its memory is NULL until first use */
    int is_registered;
    uct_replay_pin_range_t pin;
} uct_replay_staging_t;

void uct_replay_staging_init(uct_replay_staging_t *staging, size_t size);

void uct_replay_staging_cleanup(uct_replay_staging_t *staging);

/**
 * Map the buffer and, if @a context is a GPU's, have it pinned at the next GPU
 * transfer. Do not call this between uct_replay_pin_hold and its release.
 */
ucs_status_t uct_replay_staging_prepare(uct_replay_staging_t *staging,
                                        const uct_replay_context_t *context);

static inline int
uct_replay_staging_is_prepared(const uct_replay_staging_t *staging,
                               const uct_replay_context_t *context)
{
    return (staging->arena.memory != NULL) &&
           (staging->is_registered || (context->engine->gpu == NULL));
}

/**
 * @return The size of the batches in which to stage @a length bytes.
 */
static inline size_t uct_replay_staged_step(size_t length, size_t most)
{
    /*
     * A round size keeps each batch as well aligned as the start of the segment
     */
    return ucs_max(ucs_min(length / UCT_REPLAY_STAGED_STEPS, most) /
                           UCT_REPLAY_STAGED_MIN,
                   1) *
           UCT_REPLAY_STAGED_MIN;
}

#endif
