/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Times a job. Each repeat draws new offsets, poisons the destination and
 * checks the bytes afterwards. The result is the median. */

#include "config.h"

#include "bench.h"

#include <stdlib.h>
#include <string.h>

/* Short jobs are noisy, so they are repeated for at least this long */
#define MEASURE_MIN_SECONDS 0.25

/* The duration of each repeat, in seconds */
typedef struct {
    double ours[BENCH_MAX_REPEATS];
    double peer[BENCH_MAX_REPEATS];
    double limit[BENCH_MAX_REPEATS];
} times_t;

void bench_pin_table(bench_t *bench, int is_pinned)
{
    if (bench->is_pinned == is_pinned) {
        return;
    }

    lane_set_table(bench->ours, is_pinned ? bench->table : NULL,
                   bench->options.table_size);
    if (bench->peer != NULL) {
        lane_set_table(bench->peer, is_pinned ? bench->table : NULL,
                       bench->options.table_size);
    }

    bench->is_pinned = is_pinned;
}

/* Draws random rows of the table, in random order. The destinations of gets
 * must not overlap, so each get draws from a separate part of the table. */
void job_draw_offsets(const bench_t *bench, const job_t *job)
{
    const size_t num_rows = bench->options.table_size / job->size;
    const size_t stretch  = job->is_get ? (num_rows / job->count) : num_rows;
    size_t i, other;

    for (i = 0; i < job->count; ++i) {
        other               = bench_random() % (i + 1);
        job->offsets[i]     = (other < i) ? job->offsets[other] : 0;
        job->offsets[other] = job->size * ((job->is_get ? (i * stretch) : 0) +
                                           (bench_random() % stretch));
    }
}

void job_prepare(bench_t *bench, const job_t *job)
{
    const size_t total = job->size * job->count;
    size_t i;

    job_draw_offsets(bench, job);
    if (job->is_get) {
        bench_fill_random(bench->mirror, total);
        for (i = 0; i < job->count; ++i) {
            memset(bench->table + job->offsets[i], BENCH_POISON, job->size);
        }
    } else {
        memset(bench->mirror, BENCH_POISON, total);
    }

    device_copy(bench->batch, bench->mirror, total);
}

void job_verify(bench_t *bench, const job_t *job, const char *who)
{
    size_t i;

    if (!job->is_get) {
        device_copy(bench->mirror, bench->batch, job->size * job->count);
    }

    for (i = 0; i < job->count; ++i) {
        if (memcmp(bench->mirror + (i * job->size),
                   bench->table + job->offsets[i], job->size) != 0) {
            bench_die("WRONG BYTES: %s, in row %zu of %zu, of %zu bytes", who,
                      i, job->count, job->size);
        }
    }
}

static double
job_time(bench_t *bench, const job_t *job, lane_t *lane, const runner_t *runner)
{
    double seconds;

    job_prepare(bench, job);
    if ((runner != NULL) && (runner->before != NULL)) {
        runner->before(bench, job, runner->arg);
    }

    seconds = -uct_replay_seconds();
    if (runner != NULL) {
        runner->run(bench, job, runner->arg);
    } else {
        lane_run(lane, job, bench->table);
    }
    seconds += uct_replay_seconds();

    if ((runner != NULL) && (runner->after != NULL)) {
        runner->after(bench, job, runner->arg);
    }

    job_verify(bench, job, lane_name(lane));
    return seconds;
}

/* Times the limit: one raw copy for each row if the job waits for each, and
 * otherwise one copy for the whole batch. A get copies back the random bytes
 * that the last contender left in the batch, so the table stays random. */
static double job_time_limit(bench_t *bench, const job_t *job)
{
    const size_t total   = job->size * job->count;
    const size_t size    = (job->max_in_flight == 1) ? job->size : total;
    const int uses_table = bench->is_pinned || !device_is_gpu();
    char *host           = bench->mirror;
    double seconds;
    size_t offset;

    if (uses_table) {
        job_draw_offsets(bench, job);
        host = bench->table +
               ucs_min(job->offsets[0], bench->options.table_size - total);
    }

    seconds = -uct_replay_seconds();
    for (offset = 0; offset < total; offset += size) {
        device_copy((job->is_get ? host : bench->batch) + offset,
                    (job->is_get ? bench->batch : host) + offset, size);
    }

    return seconds + uct_replay_seconds();
}

void bench_run_checked(bench_t *bench, const job_t *job)
{
    job_time(bench, job, bench->ours, NULL);
}

/* Times each contender once. Ours and the peer take turns at going first,
 * because the first finds the PCIe link and the caches in a different state. */
static void job_time_all(bench_t *bench, const job_t *job,
                         const runner_t *runner, times_t *times, unsigned index)
{
    unsigned turn;

    for (turn = index; turn < (index + 2); ++turn) {
        if ((turn % 2) == 0) {
            times->ours[index] = job_time(bench, job, bench->ours, runner);
        } else if ((runner == NULL) && (bench->peer != NULL)) {
            times->peer[index] = job_time(bench, job, bench->peer, NULL);
        }
    }

    times->limit[index] = job_time_limit(bench, job);
}

void bench_measure(bench_t *bench, job_t job, const runner_t *runner,
                   result_t *result)
{
    const double deadline = uct_replay_seconds() + MEASURE_MIN_SECONDS;
    times_t times         = {0};
    unsigned count;

    job.offsets = bench_alloc(job.count * sizeof(*job.offsets));
    for (count = 0; count < BENCH_WARMUPS; ++count) {
        job_time_all(bench, &job, runner, &times, 0);
    }

    for (count = 0;
         (count < BENCH_MAX_REPEATS) && ((count < bench->options.repeats) ||
                                         (uct_replay_seconds() < deadline));
         ++count) {
        output_progress("%s: repeat %u", result->name, count + 1);
        job_time_all(bench, &job, runner, &times, count);
    }

    result->ours  = bench_median_rate(&job, times.ours, count);
    result->limit = bench_median_rate(&job, times.limit, count);
    if (times.peer[0] > 0) {
        result->peer = bench_median_rate(&job, times.peer, count);
    }

    free(job.offsets);
    output_result(result);
}
