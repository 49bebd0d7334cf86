/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Choosing the path for the pieces at the front of a queue's open batch */

#ifndef UCT_REPLAY_PLAN_H_
#define UCT_REPLAY_PLAN_H_

#include "queue.h"

#define UCT_REPLAY_PLAN_MAX_EXTENTS 4096

/* Neighbouring pieces, merged */
typedef struct {
    uct_replay_copy_t copy;
    uint64_t dev_offset; /* of its host side */
} uct_replay_extent_t;

typedef struct {
    unsigned count;
    uct_replay_extent_t items[UCT_REPLAY_PLAN_MAX_EXTENTS];
} uct_replay_extents_t;

/* In the runs of a staged batch, the ring's side is an offset into its chunk */
struct uct_replay_plan {
    uct_replay_cursor_t end;
    uint64_t last_entry;
    size_t length;
    int is_staged;
    int is_dma_only;
    uct_replay_extents_t extents[UCT_REPLAY_NUM_STAGES];
};

/**
 * Plan the next batch of a queue whose first open piece may start.
 */
ucs_status_t
uct_replay_plan_make(uct_replay_queue_t *queue, uct_replay_plan_t *plan);

/**
 * Give a batch the lists, and the room in the ring, that a plan calls for.
 *
 * @return UCS_ERR_NO_RESOURCE if the ring is full, and UCS_ERR_NOT_CONNECTED if
 *         it has yet to be prepared.
 */
ucs_status_t uct_replay_plan_fill_batch(uct_replay_queue_t *queue,
                                        const uct_replay_plan_t *plan,
                                        uct_replay_batch_t *batch);

#endif
