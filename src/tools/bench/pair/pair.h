/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * ucx_replay_bench_pair: a collector, rank 0, feeds a learner, rank 1, through
 * whatever UCX_TLS names. Only ucx_replay_bench runs it. The learner prints a
 * line for each case: its name, its rate and the limit's. For memory, the
 * numbers are what both ranks took, how that grew, and over how many
 * operations.
 */

#ifndef UCX_REPLAY_BENCH_PAIR_H_
#define UCX_REPLAY_BENCH_PAIR_H_

#include "tools/bench/bench.h"
#include "tools/bench/session.h"
#include "tools/bench/xproc_cases.h"

enum {
    PAIR_COLLECTOR,
    PAIR_LEARNER
};

typedef enum {
    PAIR_TABLE_NONE,
    PAIR_TABLE_SHARED,
    PAIR_TABLE_MALLOC,
    PAIR_TABLE_PINNED,
    PAIR_NUM_TABLES
} pair_table_t;

typedef struct {
    bench_options_t options;
    int rank;
    /* The collector's: those that it has made, and the present case's */
    char *tables[PAIR_NUM_TABLES];
    char *table;
    /* The learner's, on the device and in pinned memory */
    char *batch;
    char *mirror;
    size_t batch_size;
    /* For the cases that run on UCP */
    session_t session;
    ucp_mem_h memh;
    ucp_rkey_h key;
    uint64_t batch_address;
} pair_t;

typedef struct {
    pair_table_t table;
    int is_rows;
    int uses_ucp;
    int measures_memory; /* and not time */
    /* Both ranks run it. For the learner it ends when the bytes have landed. */
    void (*run)(pair_t *pair, const job_t *job);
} pair_case_t;

/* cases.c */

extern const pair_case_t pair_cases[XPROC_NUM_CASES];

#define PAIR_PINGS 10000

/* connect.c */

void pair_ucp_open(pair_t *pair);
void pair_ucp_close(pair_t *pair);

#endif
