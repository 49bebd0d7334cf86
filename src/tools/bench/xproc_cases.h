/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The two-process cases, which ucx_replay_bench asks for by name and
 * ucx_replay_bench_pair runs */

#ifndef UCX_REPLAY_BENCH_XPROC_CASES_H_
#define UCX_REPLAY_BENCH_XPROC_CASES_H_

enum {
    XPROC_SHARED,
    XPROC_MALLOC,
    XPROC_ROWS_PUT,
    XPROC_ROWS_MPI,
    XPROC_HOST,
    XPROC_PINNED,
    XPROC_MEMORY,
    XPROC_NUM_CASES
};

typedef struct {
    const char *name;
    const char *help;
} xproc_case_t;

extern const xproc_case_t xproc_cases[XPROC_NUM_CASES];

/* Returns the index of the case with this name, in any letter case, or -1 */
int xproc_find_case(const char *name);

#endif
