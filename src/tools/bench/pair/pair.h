/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * ucx_replay_bench_pair: a collector (rank 0) feeds a learner (rank 1) through
 * the transports in UCX_TLS. Only ucx_replay_bench runs it.
 *
 * The learner prints a line for each case, with its name, its rate and the
 * limit's rate. For xproc-memory the numbers are the bytes that both ranks took
 * when warm, the growth after that, and the number of operations.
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
    /* Collector only: the tables made so far, and the current case's table */
    char *tables[PAIR_NUM_TABLES];
    char *table;
    /* Learner only: the batch on the device, and a pinned buffer of its size */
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
    int measures_memory; /* instead of time */
    /* Runs on both ranks. On the learner it returns once the bytes are in the
     * batch. */
    void (*run)(pair_t *pair, const job_t *job);
} pair_case_t;

/* cases.c */

extern const pair_case_t pair_cases[XPROC_NUM_CASES];

#define PAIR_PINGS 10000

/* connect.c */

void pair_ucp_open(pair_t *pair);
void pair_ucp_close(pair_t *pair);

#endif
