/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_REPLAY_GATHER_H_
#define UCT_REPLAY_GATHER_H_

#include <stdint.h>

#define UCT_REPLAY_GATHER_MAX_COLUMNS 32

/* One table, and where its rows go, back to back */
typedef struct {
    uint64_t dst;
    uint64_t src;
    uint64_t row_size;
} uct_replay_column_t;

/*
 * For each index, a run of rows from each column. A run wraps at the last row.
 * Kernels take this as it is, so it holds no UCX type.
 */
typedef struct {
    uint64_t indices;
    /* Of a word that becomes one more than the position of some index that is
     * not below num_rows. Such an index copies nothing. */
    uint64_t error_index;
    uint32_t index_size; /* 4 or 8 */
    uint32_t count;
    uint32_t run_length; /* at most num_rows */
    uint32_t num_rows;
    uint32_t num_columns;
    uct_replay_column_t columns[UCT_REPLAY_GATHER_MAX_COLUMNS];
} uct_replay_gather_t;

#endif
