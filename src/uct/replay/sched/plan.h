/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The planner, which chooses the path for the segments that wait at the front
 * of a queue. Private to sched/. */

#ifndef UCT_REPLAY_PLAN_H_
#define UCT_REPLAY_PLAN_H_

#include "queue.h"

#define UCT_REPLAY_PLAN_MAX_EXTENTS 4096

/* Adjacent segments, merged into one copy */
typedef struct {
    uct_replay_copy_t copy;
    uint64_t dev_offset; /* from its host address to the device's */
} uct_replay_extent_t;

typedef struct {
    unsigned count;
    uct_replay_extent_t items[UCT_REPLAY_PLAN_MAX_EXTENTS];
} uct_replay_extents_t;

/* The next batch. If it is staged, an extent's address in the staging buffer is
 * an offset into a chunk that has yet to be allocated. */
struct uct_replay_plan {
    uct_replay_cursor_t end;
    uint64_t last_entry;
    size_t length;
    int is_staged;
    int is_pageable; /* staged, by us or by the driver */
    int is_dma_only;
    uct_replay_extents_t extents[UCT_REPLAY_NUM_STAGES];
};

/**
 * Plan the next batch. The queue's first waiting segment must be free to start.
 */
ucs_status_t
uct_replay_plan_make(uct_replay_queue_t *queue, uct_replay_plan_t *plan);

/**
 * Allocate a batch's chunk of the staging buffer, and write its lists of
 * copies.
 *
 * @return UCS_ERR_NO_RESOURCE if the staging buffer is full, or
 *         UCS_ERR_NOT_CONNECTED if it must be prepared first.
 */
ucs_status_t uct_replay_plan_fill_batch(uct_replay_queue_t *queue,
                                        const uct_replay_plan_t *plan,
                                        uct_replay_batch_t *batch);

#endif
