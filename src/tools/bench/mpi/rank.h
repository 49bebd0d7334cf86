/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* One rank of ucx_replay_bench_mpi. Rank 0 is the learner. */

#ifndef UCX_REPLAY_BENCH_RANK_H_
#define UCX_REPLAY_BENCH_RANK_H_

#include "tools/bench/mpi_works.h"

#include <mpi.h>

#define RANK_LEARNER 0

typedef struct {
    int rank;
    const work_t *work;
    work_contender_t contender;
    int is_sender;
    /* What it sends from or receives into. Block i is at i times the size,
     * except that a sender's rows are at row_numbers[i] times the size. */
    char *buffer;
    int *row_numbers;
    char *scratch;  /* host memory, which in the learner is pinned */
    MPI_Win window; /* on the learner's buffer, for WORK_PUT_ROWS */
} rank_t;

/* The blocks in the learner's buffer for each message, row or collective */
static inline size_t rank_blocks_per_step(const work_t *work)
{
    return ((work->kind == WORK_GATHER) || (work->kind == WORK_SCATTER)) ?
                   work_num_ranks(work) :
                   1;
}

/* moves.c: the part of a repeat that is timed */
void rank_move(const rank_t *self);

#endif
