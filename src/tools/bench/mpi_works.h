/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The work of the mpi cases, which ucx_replay_bench and its ranks share */

#ifndef UCX_REPLAY_BENCH_MPI_WORKS_H_
#define UCX_REPLAY_BENCH_MPI_WORKS_H_

#include "bench.h"

#define WORKS_MAX        128
#define WORK_MAX_MESSAGE (64 * UCS_MBYTE)
#define WORK_IN_FLIGHT   64
#define WORK_COLLECTORS  4

/* Starts each line of the ranks' results */
#define WORK_RESULT "result "

typedef enum {
    WORK_ISEND,
    WORK_SEND,
    WORK_PUT_ROWS,
    WORK_DATATYPE,
    WORK_GATHER, /* This and the rest are collectives */
    WORK_SCATTER,
    WORK_BROADCAST
} work_kind_t;

typedef enum {
    WORK_TO_GPU,   /* from collectors' host memory to the learner */
    WORK_FROM_GPU, /* the reverse */
    WORK_ON_HOST,
    WORK_ON_GPU
} work_route_t;

typedef enum {
    WORK_OURS,
    WORK_OURS_SMALL, /* with --small-messages */
    WORK_OURS_UCC,
    WORK_OURS_PACKED,  /* the sender packs the rows itself */
    WORK_OURS_IGATHER, /* MPI_Igather and a wait, in place of MPI_Gather */
    WORK_STOCK,
    WORK_STOCK_UCC,
    WORK_BY_HAND, /* through the learner's pinned memory, on stock UCX */
    WORK_NUM_CONTENDERS
} work_contender_t;

#define WORK_UCC (UCS_BIT(WORK_OURS_UCC) | UCS_BIT(WORK_STOCK_UCC))

#define WORK_GATHERERS \
    (UCS_BIT(WORK_STOCK) | UCS_BIT(WORK_OURS_IGATHER) | WORK_UCC)

typedef struct {
    char name[48];
    work_kind_t kind;
    work_route_t route;
    size_t size;   /* of a message, a row, or one rank's part of a collective */
    size_t count;  /* of messages, rows or collectives in a repeat */
    int is_shared; /* the collectors send from shareable memory */
    work_contender_t peer;
    unsigned others; /* a bit for each further contender */
} work_t;

/* Returns their number. It depends on nothing but the largest message. */
unsigned works_list(work_t *works, size_t max_message);

static inline unsigned work_num_ranks(const work_t *work)
{
    return (work->kind >= WORK_GATHER) ? (WORK_COLLECTORS + 1) : 2;
}

#endif
