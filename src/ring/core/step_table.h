/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A sampler's table, as its owner and its writers map it. It is one sparse
 * shared file. For a table on the device, the file has only the counters and
 * the numbers of each row's frames, and only the owner maps it.
 */

#ifndef UCX_REPLAY_RING_CORE_STEP_TABLE_H_
#define UCX_REPLAY_RING_CORE_STEP_TABLE_H_

#include "step_layout.h"

#include "util/fd.h"
#include "util/util.h"

#include <stdatomic.h>

/* Frame 0 is never used, so that zero can mean "none" */
typedef struct {
    /* The first free frame, below a count of changes that prevents ABA */
    _Alignas(UCT_REPLAY_CACHE_LINE) _Atomic uint64_t free_list;
    _Atomic uint32_t last; /* the highest that was ever used */
} ring_frame_pool_t;

typedef struct {
    _Atomic uint32_t num_refs;
    _Atomic uint32_t next_free;
} ring_frame_info_t;

/* The file's first page */
typedef struct {
    _Atomic uint64_t head; /* the first id that no writer has reserved */
    _Atomic uint64_t num_added;
    _Atomic uint32_t is_closed;
    ring_frame_pool_t pools[UCT_REPLAY_MAX_ARRAYS];
} ring_step_control_t;

typedef struct {
    ring_step_format_t format;
    uct_replay_fd_t file; /* only the owner keeps it open */
    size_t size;
    ring_step_control_t *control;
    char *arrays[UCT_REPLAY_MAX_ARRAYS];
    size_t slab_pitches[UCT_REPLAY_MAX_ARRAYS];
    ring_frame_info_t *frame_infos[UCT_REPLAY_MAX_ARRAYS];
    /* For several learners. A new one finds the owner's masses here. */
    uct_replay_journal_t *journals;
    float *masses;
} ring_step_table_t;

/**
 * Create the file for table->format, and map it.
 */
ucs_status_t ring_step_table_create(ring_step_table_t *table);

/**
 * Map an owner's file. The caller sets table->format, and closes the file.
 */
ucs_status_t ring_step_table_map(ring_step_table_t *table, int file);

/**
 * Undo either of those, even if it failed.
 */
void ring_step_table_cleanup(ring_step_table_t *table);

/**
 * @return How many of an array's items have been used so far.
 */
uint64_t ring_step_table_extent(const ring_step_table_t *table, unsigned array);

/**
 * Commit the pages of some items of one slab at once, which is quicker than a
 * fault for each.
 */
void ring_step_table_commit(const ring_step_table_t *table, unsigned array,
                            uint32_t first, size_t count);

/**
 * Free the row that a writer was writing when it died.
 */
void ring_step_table_reclaim(ring_step_table_t *table, uint32_t writer);

static inline char *
ring_step_item(const ring_step_table_t *table, unsigned number, uint32_t item)
{
    const uct_replay_array_t *array = &table->format.layout.arrays[number];

    return table->arrays[number] +
           ((item >> array->slab_bits) * table->slab_pitches[number]) +
           uct_replay_slab_offset(array, item);
}

static inline _Atomic uint64_t *
ring_step_stamp(const ring_step_table_t *table, uint32_t row)
{
    return (_Atomic uint64_t *)(ring_step_item(table, 0, row) +
                                table->format.layout.stamp_offset);
}

/* The numbers of a row's frames */
static inline uint32_t *
ring_step_frames(const ring_step_table_t *table, uint32_t row)
{
    return table->format.is_on_device ?
                   ((uint32_t *)table->arrays[0] +
                    ((size_t)row * table->format.num_frames)) :
                   (uint32_t *)(ring_step_stamp(table, row) + 1);
}

#endif
