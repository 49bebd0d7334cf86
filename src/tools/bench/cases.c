/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The fixed-size cases that run directly on UCT */

#include "config.h"

#include "bench.h"

#define LATENCY_SIZE  UCS_KBYTE
#define LATENCY_COUNT 256

static void measure(bench_t *bench, int is_pinned, job_t job, result_t result)
{
    bench_pin_table(bench, is_pinned);
    bench_measure(bench, job, NULL, &result);
}

static job_t bulk_job(const bench_t *bench)
{
    return (job_t){.size  = bench->options.row_size * bench->options.num_rows,
                   .count = 1,
                   .max_in_flight = 1};
}

void case_rows_put(bench_t *bench)
{
    measure(bench, 1,
            (job_t){.size          = bench->options.row_size,
                    .count         = bench->options.num_rows,
                    .max_in_flight = BENCH_ROWS_IN_FLIGHT},
            (result_t){.name = "rows-put"});
}

void case_bulk_pinned(bench_t *bench)
{
    measure(bench, 1, bulk_job(bench), (result_t){.name = "bulk-pinned"});
}

void case_bulk_pageable(bench_t *bench)
{
    measure(bench, 0, bulk_job(bench), (result_t){.name = "bulk-pageable"});
}

void case_latency(bench_t *bench)
{
    measure(bench, 1,
            (job_t){.size          = LATENCY_SIZE,
                    .count         = LATENCY_COUNT,
                    .max_in_flight = 1},
            (result_t){.name = "latency"});
}

void case_latency_burst(bench_t *bench)
{
    measure(bench, 0,
            (job_t){.size          = LATENCY_SIZE,
                    .count         = LATENCY_COUNT,
                    .max_in_flight = 1,
                    .is_blocking   = 1},
            (result_t){.name = "latency-burst"});
}
