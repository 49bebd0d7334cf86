/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The arguments of a gather, shared by host code and kernels */

#ifndef UCT_REPLAY_GATHER_H_
#define UCT_REPLAY_GATHER_H_

#include <stdint.h>

#define UCT_REPLAY_GATHER_MAX_COLUMNS 32

/* A source table, and the buffer that receives its rows back to back */
typedef struct {
    uint64_t dst;
    uint64_t src;
    uint64_t row_size;
} uct_replay_column_t;

/*
 * For each index, copy a run of consecutive rows from each column. A run wraps
 * around after the last row. Kernels take this structure by value, so it uses
 * no UCX type.
 */
typedef struct {
    uint64_t indices;
    /* Address of a 32-bit word for reporting a bad index. An index that is not
     * below num_rows copies nothing, and stores its position plus one there. If
     * several are bad, any one of them is reported. */
    uint64_t error_index;
    uint32_t index_size; /* 4 or 8 bytes */
    uint32_t count;
    uint32_t run_length; /* At most num_rows */
    uint32_t num_rows;
    uint32_t num_columns;
    uct_replay_column_t columns[UCT_REPLAY_GATHER_MAX_COLUMNS];
} uct_replay_gather_t;

#endif
