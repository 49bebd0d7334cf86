/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Deciding where each field of a sampler's steps is stored */

#ifndef UCX_REPLAY_RING_CORE_STEP_LAYOUT_H_
#define UCX_REPLAY_RING_CORE_STEP_LAYOUT_H_

#include "uct/replay/api/sampler.h"

#include <ucx_replay/sample.h>

/* All that a writer must know of a table. It crosses between processes. */
typedef struct {
    uct_replay_table_layout_t layout;
    uint32_t is_on_device;
    uint32_t step_size;  /* of all the fields' values */
    uint32_t num_frames; /* whose numbers a row holds, after its stamp */
    uint32_t unused;
} ring_step_format_t;

typedef struct {
    const ucx_replay_field_t *fields;
    unsigned num_fields;
    size_t capacity;
    unsigned num_envs;
    unsigned frame_stack;
    int is_on_device;
} ring_step_spec_t;

/**
 * Check a description, and log what is wrong with it.
 */
ucs_status_t
ring_step_format_make(const ring_step_spec_t *spec, ring_step_format_t *format);

/**
 * @return The bytes that the full table takes, if each step has one new frame
 *         of each observation.
 */
uint64_t ring_step_format_memory(const ring_step_format_t *format);

/**
 * @return The bytes of a slab, in whole pages. Only the last is shorter.
 */
size_t ring_slab_size(const uct_replay_array_t *array, unsigned slab);

static inline size_t ring_frame_size(const uct_replay_field_t *field)
{
    return field->size / field->depth;
}

/* A field's place among the numbers of a row's frames */
static inline unsigned ring_frame_index(const uct_replay_table_layout_t *layout,
                                        const uct_replay_field_t *field)
{
    return (field->offset - layout->stamp_offset - sizeof(uint64_t)) /
           sizeof(uint32_t);
}

#endif
