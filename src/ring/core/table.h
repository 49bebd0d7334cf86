/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Tables of rows, and the counts of rows appended to them */

#ifndef UCX_REPLAY_RING_CORE_TABLE_H_
#define UCX_REPLAY_RING_CORE_TABLE_H_

#include "memory.h"

typedef struct {
    ring_memory_t memory; /* first, so ring_memory_destroy frees the table */
    ucx_replay_table_t id;
    size_t num_rows;
    size_t row_size;
    uint64_t num_issued; /* rows of all appends that have a ticket */
    uint64_t num_done;   /* rows of all appends that have succeeded */
} ring_table_t;

/**
 * Add a copy of @a model. Its rows are allocated if it has no address.
 *
 * @param flags  Bits of ucx_replay_table_flags.
 */
ucs_status_t ring_table_add(ring_t *ring, const ring_table_t *model,
                            uint64_t flags, ucx_replay_table_t *table_p);

/**
 * Find a table, or log that there is none.
 */
ucs_status_t
ring_table_get(ring_t *ring, ucx_replay_table_t id, ring_table_t **table_p);

/**
 * Count the rows of an append that has succeeded.
 */
void ring_table_commit(ring_t *ring, const ring_request_t *append);

/**
 * Take back the rows of all the appends in flight, because they fail.
 */
void ring_tables_rewind(ring_t *ring);

#endif
