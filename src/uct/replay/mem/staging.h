/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A staging buffer is a circular buffer of pinned memory. It holds pageable
 * data on its way to or from a GPU, and the lists of copies that kernels read.
 * Chunks are allocated in order and may be freed in any order.
 */

#ifndef UCT_REPLAY_STAGING_H_
#define UCT_REPLAY_STAGING_H_

#include "pin.h"

#include "util/circbuf.h"
#include "util/util.h"

#define UCT_REPLAY_STAGING_ALIGN 128ul

/* A staged transfer is cut into about this many batches, each within these
 * sizes. That is enough for DMA to overlap with the copy threads, and leaves
 * each DMA large enough to be efficient. */
#define UCT_REPLAY_STAGED_STEPS 8
#define UCT_REPLAY_STAGED_MIN   (128 * UCS_KBYTE)
#define UCT_REPLAY_STAGED_MAX   (2 * UCS_MBYTE)

typedef struct {
    ucs_list_link_t link;
    char *start; /* NULL if the chunk is not allocated */
    size_t length;
    uint64_t position;
} uct_replay_chunk_t;

typedef struct {
    char *memory; /* NULL until first use */
    uct_replay_circbuf_t space;
    ucs_list_link_t chunks; /* oldest first */
    uint64_t num_frees;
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
    return (staging->memory != NULL) &&
           (staging->is_registered || (context->engine->gpu == NULL));
}

/**
 * @return Zero if there is no room until another chunk is freed.
 */
int uct_replay_staging_alloc(uct_replay_staging_t *staging, size_t size,
                             uct_replay_chunk_t *chunk);

void uct_replay_staging_free(uct_replay_staging_t *staging,
                             uct_replay_chunk_t *chunk);

static inline size_t uct_replay_staging_align(size_t size)
{
    return uct_replay_align_up(size, UCT_REPLAY_STAGING_ALIGN);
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
