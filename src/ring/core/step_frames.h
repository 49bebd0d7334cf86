/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Storing each frame of an observation once.
 *
 * A frame is shared only if its bytes are equal, so any input comes back as it
 * was given. It counts the rows that name it, and is reused when none does. No
 * lock is taken, and a writer that dies leaks at most one frame.
 */

#ifndef UCX_REPLAY_RING_CORE_STEP_FRAMES_H_
#define UCX_REPLAY_RING_CORE_STEP_FRAMES_H_

#include "step_table.h"

/* What a writer remembers of one environment's last step */
typedef struct {
    uint64_t id; /* UCT_REPLAY_NO_ID at first */
    /* Its frames' numbers, and then the last stack of each array */
    uint32_t *frames;
} ring_env_t;

/* The environments of one writer */
typedef struct {
    ring_env_t *envs;
    unsigned count;
} ring_envs_t;

ucs_status_t ring_envs_init(ring_envs_t *envs, const ring_step_format_t *format,
                            unsigned count);

void ring_envs_cleanup(ring_envs_t *envs);

/* One step of an add */
typedef struct {
    const void *const *values; /* in the program's order of fields */
    size_t index;
} ring_step_t;

static inline const char *
ring_step_value(ring_step_t step, const uct_replay_field_t *field)
{
    return (const char *)step.values[field->index] + (step.index * field->size);
}

/* Copies consecutive steps' values, field after field, and returns the end */
static inline char *ring_steps_pack(const uct_replay_table_layout_t *layout,
                                    ring_step_t first, size_t count,
                                    char *packed)
{
    const uct_replay_field_t *field;

    ucs_carray_for_each(field, layout->fields, layout->num_fields) {
        packed = mempcpy(packed, ring_step_value(first, field),
                         count * field->size);
    }

    return packed;
}

/* Stores the bytes of a new frame, which is at this depth of this field */
typedef void (*ring_frame_put_t)(void *arg, const uct_replay_field_t *field,
                                 unsigned depth, uint32_t frame,
                                 const void *bytes);

/**
 * Replace the frames of a row, which the caller has claimed, with a step's.
 * The caller then sets env->id.
 */
ucs_status_t ring_frames_store(ring_step_table_t *table, uint32_t row,
                               ring_env_t *env, ring_step_t step,
                               ring_frame_put_t put, void *arg);

/* For restoring a table, which no writer has yet */

/**
 * Count the frames up to @a last as used.
 */
ucs_status_t
ring_frames_extend(ring_step_table_t *table, unsigned array, uint64_t last);

/**
 * Give a row the frames with these numbers.
 */
ucs_status_t ring_frames_adopt(ring_step_table_t *table, uint32_t row,
                               const uint32_t *numbers);

/**
 * Free the frames that no row has adopted.
 */
void ring_frames_collect(ring_step_table_t *table);

#endif
