/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The cases that run through UCT */

#include "config.h"

#include "bench.h"

#include <stdio.h>

#define LATENCY_SIZE  UCS_KBYTE
#define LATENCY_COUNT 256

#define SWEEP_MIN    64
#define SWEEP_BYTES  (8 * UCS_MBYTE) /* a repeat, unless one piece is more */
#define SWEEP_COUNT  256
#define SWEEP_WINDOW 64

static void measure(bench_t *bench, int is_pinned, job_t job, result_t result)
{
    bench_pin_table(bench, is_pinned);
    bench_measure(bench, job, NULL, NULL, &result);
}

static job_t bulk_job(const bench_t *bench)
{
    return (job_t){.size   = bench->options.row_size * bench->options.num_rows,
                   .count  = 1,
                   .window = 1};
}

void case_rows_put(bench_t *bench)
{
    measure(bench, 1,
            (job_t){.size   = bench->options.row_size,
                    .count  = bench->options.num_rows,
                    .window = BENCH_ROWS_WINDOW},
            (result_t){.name = "rows-put", .target_peer = 40});
}

void case_bulk_pinned(bench_t *bench)
{
    measure(bench, 1, bulk_job(bench),
            (result_t){.name = "bulk-pinned", .target_limit = 0.97});
}

void case_bulk_pageable(bench_t *bench)
{
    measure(bench, 0, bulk_job(bench),
            (result_t){.name = "bulk-pageable", .target_limit = 0.8});
}

void case_latency(bench_t *bench)
{
    measure(bench, 1,
            (job_t){.size = LATENCY_SIZE, .count = LATENCY_COUNT, .window = 1},
            (result_t){.name = "latency", .target_peer = 0.95});
}

static void sweep(bench_t *bench, int is_pinned, int is_get, size_t window)
{
    result_t result = {.target_peer = 0.95};
    job_t job       = {.window = window, .is_get = is_get};

    for (job.size  = SWEEP_MIN; job.size <= bench->options.sweep_max;
         job.size *= 2) {
        job.count = ucs_max(1, ucs_min(SWEEP_COUNT,
                                       ucs_min(SWEEP_BYTES,
                                               bench->options.sweep_max) /
                                               job.size));
        if ((window > 1) && (job.count == 1)) {
            return;
        }

        snprintf(result.name, sizeof(result.name), "sweep/%s/%s/%s/%zu",
                 is_get ? "get" : "put", is_pinned ? "pinned" : "pageable",
                 (window > 1) ? "stream" : "single", job.size);
        measure(bench, is_pinned, job, result);
    }
}

void case_sweep(bench_t *bench)
{
    int is_pinned, is_get;

    for (is_pinned = 1; is_pinned >= 0; --is_pinned) {
        for (is_get = 0; is_get <= 1; ++is_get) {
            sweep(bench, is_pinned, is_get, 1);
            sweep(bench, is_pinned, is_get, SWEEP_WINDOW);
        }
    }
}
