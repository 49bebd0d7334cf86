/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The memory case: how much resident memory a new worker takes, and whether
 * that grows over many operations */

#include "config.h"

#include "bench.h"
#include "ucs/tls_name.h"

#include <stdlib.h>

/* Moves one batch row by row and one as a whole, so that the rounds together
 * use every copy path. Returns the number of operations. */
static size_t soak_round(bench_t *bench, job_t *rows, unsigned round)
{
    const job_t bulk = {.size          = rows->size * rows->count,
                        .count         = 1,
                        .max_in_flight = 1,
                        .is_get        = round % 2,
                        .offsets       = rows->offsets};

    rows->is_get = round % 2;
    bench_run_checked(bench, rows);
    bench_run_checked(bench, &bulk);
    return rows->count + bulk.count;
}

static size_t soak(bench_t *bench, job_t *rows, size_t num_ops)
{
    size_t done = 0;
    unsigned round;
    int is_pinned;

    for (is_pinned = 1; is_pinned >= 0; --is_pinned) {
        bench_pin_table(bench, is_pinned);
        for (round = 0;
             (round < 2) || (done < (is_pinned ? (num_ops / 2) : num_ops));
             ++round) {
            output_progress("memory: %zu of %zu operations", done, num_ops);
            done += soak_round(bench, rows, round);
        }
    }

    return done;
}

void case_memory(bench_t *bench)
{
    job_t rows         = {.size          = bench->options.row_size,
                          .count         = bench->options.num_rows,
                          .max_in_flight = BENCH_ROWS_IN_FLIGHT};
    lane_t *const used = bench->ours;
    long at_start, when_warm;
    size_t num_ops;

    rows.offsets = bench_alloc(rows.count * sizeof(*rows.offsets));

    /* The driver allocates memory on the first use of each path and keeps it.
     * Trigger that now, so that it is not counted as the new worker's. */
    soak(bench, &rows, 0);

    at_start    = bench_resident_bytes(1);
    bench->ours = lane_open(UCT_REPLAY_NAME, UCT_REPLAY_NAME, bench->batch,
                            bench->batch_size);
    soak(bench, &rows, bench->options.num_soak_ops / 20);
    when_warm = bench_resident_bytes(1);
    num_ops   = soak(bench, &rows, bench->options.num_soak_ops);
    output_memory("memory", num_ops, when_warm - at_start,
                  bench_resident_bytes(1) - when_warm);

    lane_close(bench->ours);
    bench->ours = used;
    free(rows.offsets);
}
