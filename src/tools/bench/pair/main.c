/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Times the two-process cases by the method of measure.c. Both ranks draw the
 * same random numbers, so they agree on the offsets without communicating. */

#include "config.h"

#include "pair.h"

#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The command line has this many numbers, followed by the names of cases */
#define NUM_NUMBERS 6

static const char *case_name(const pair_case_t *chosen)
{
    return xproc_cases[chosen - pair_cases].name;
}

/* Computes a range of the table. Each word is a function of its index, so the
 * learner can check a batch without having the table. */
static void table_read(char *buffer, size_t offset, size_t length)
{
    size_t skipped, taken;
    uint64_t word;

    for (; length > 0; length -= taken, offset += taken, buffer += taken) {
        word    = bench_random_at(offset / sizeof(word));
        skipped = offset % sizeof(word);
        taken   = ucs_min(sizeof(word) - skipped, length);
        if (taken == sizeof(word)) {
            memcpy(buffer, &word, sizeof(word));
        } else {
            memcpy(buffer, (char *)&word + skipped, taken);
        }
    }
}

static char *table_get(pair_t *pair, pair_table_t kind)
{
    const size_t size = pair->options.table_size;
    char **table      = &pair->tables[kind];

    if ((pair->rank == PAIR_LEARNER) || (kind == PAIR_TABLE_NONE) ||
        (*table != NULL)) {
        return *table;
    }

    if (kind == PAIR_TABLE_PINNED) {
        device_open(pair->options.use_host);
    }

    *table = (kind == PAIR_TABLE_SHARED) ? bench_alloc_shareable(size) :
                                           bench_alloc(size);
    table_read(*table, 0, size);
    if (kind == PAIR_TABLE_PINNED) {
        device_pin(*table, size);
    }

    return *table;
}

static void
verify(const pair_t *pair, const pair_case_t *chosen, const job_t *job)
{
    char *expected = bench_alloc(job->size);
    size_t i;

    device_copy(pair->mirror, pair->batch, job->size * job->count);
    for (i = 0; i < job->count; ++i) {
        table_read(expected, job->offsets[i], job->size);
        if (memcmp(pair->mirror + (i * job->size), expected, job->size) != 0) {
            bench_die("WRONG BYTES: %s, in row %zu of %zu", case_name(chosen),
                      i, job->count);
        }
    }

    free(expected);
}

static void time_once(pair_t *pair, const pair_case_t *chosen, const job_t *job,
                      double *seconds_p, double *limit_p)
{
    const int has_batch = (pair->rank == PAIR_LEARNER) &&
                          (chosen->table != PAIR_TABLE_NONE);
    const size_t total = job->size * job->count;
    size_t i;

    for (i = 0; i < job->count; ++i) {
        job->offsets[i] = job->size * (bench_random() %
                                       (pair->options.table_size / job->size));
    }

    if (has_batch) {
        memset(pair->mirror, BENCH_POISON, total);
        device_copy(pair->batch, pair->mirror, total);
    }

    /* The collector starts only once the learner's clock runs */
    MPI_Barrier(MPI_COMM_WORLD);
    *seconds_p = -uct_replay_seconds();
    MPI_Bcast(&i, 1, MPI_BYTE, PAIR_LEARNER, MPI_COMM_WORLD);
    chosen->run(pair, job);
    *seconds_p += uct_replay_seconds();

    if (has_batch) {
        verify(pair, chosen, job);
        *limit_p = -uct_replay_seconds();
        device_copy(pair->batch, pair->mirror, total);
        *limit_p += uct_replay_seconds();
    }
}

static job_t make_job(const bench_options_t *options, const pair_case_t *chosen)
{
    job_t job = {.size = options->row_size, .count = options->num_rows};

    if (chosen->table == PAIR_TABLE_NONE) {
        job = (job_t){.size = sizeof(uint64_t), .count = 2ul * PAIR_PINGS};
    } else if (!chosen->is_rows) {
        job = (job_t){.size = job.size * job.count, .count = 1};
    }

    if (job.size > INT_MAX) {
        bench_die("MPI sends at most 2 GiB; lower --rows or --row-size");
    }

    job.offsets = bench_alloc(job.count * sizeof(*job.offsets));
    return job;
}

static void
measure_time(pair_t *pair, const pair_case_t *chosen, const job_t *job)
{
    double seconds[BENCH_MAX_REPEATS], limits[BENCH_MAX_REPEATS] = {0};
    const unsigned count = pair->options.repeats;
    unsigned i;

    for (i = 0; i < (BENCH_WARMUPS + count); ++i) {
        time_once(pair, chosen, job, &seconds[i % count], &limits[i % count]);
    }

    if (pair->rank == PAIR_LEARNER) {
        printf("%s %g %g\n", case_name(chosen),
               bench_median_rate(job, seconds, count),
               (limits[0] > 0) ? bench_median_rate(job, limits, count) : 0);
    }
}

/* Returns the resident memory of both ranks, counting shared pages once */
static long resident_bytes(const pair_t *pair)
{
    long bytes = bench_resident_bytes(pair->rank == PAIR_COLLECTOR);

    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    return bytes;
}

static size_t
soak(pair_t *pair, const pair_case_t *chosen, const job_t *job, size_t num_ops)
{
    double seconds, limit;
    size_t done;

    for (done = 0; done < num_ops; done += job->count) {
        time_once(pair, chosen, job, &seconds, &limit);
    }

    return done;
}

static void
measure_memory(pair_t *pair, const pair_case_t *chosen, const job_t *job)
{
    const long at_start = resident_bytes(pair);
    long when_warm, at_end;
    size_t num_ops;

    soak(pair, chosen, job, ucs_max(pair->options.num_soak_ops / 20, 1));
    when_warm = resident_bytes(pair);
    num_ops   = soak(pair, chosen, job, pair->options.num_soak_ops);
    at_end    = resident_bytes(pair);
    if (pair->rank == PAIR_LEARNER) {
        printf("%s %ld %ld %zu\n", case_name(chosen), when_warm - at_start,
               at_end - when_warm, num_ops);
    }
}

static void measure(pair_t *pair, const pair_case_t *chosen)
{
    const job_t job = make_job(&pair->options, chosen);

    pair->table = table_get(pair, chosen->table);
    if (chosen->uses_ucp) {
        pair_ucp_open(pair);
    }

    (chosen->measures_memory ? measure_memory : measure_time)(pair, chosen,
                                                              &job);
    fflush(stdout);
    if (chosen->uses_ucp) {
        pair_ucp_close(pair);
    }

    if ((pair->rank == PAIR_COLLECTOR) &&
        (pair->tables[PAIR_TABLE_PINNED] == NULL) && !pair->options.use_host &&
        device_has_context()) {
        bench_die("%s gave the collector a GPU context", case_name(chosen));
    }

    free(job.offsets);
}

static const pair_case_t *find_case(const char *name)
{
    const int index = xproc_find_case(name);

    if (index < 0) {
        bench_die("there is no case '%s'", name);
    }

    return &pair_cases[index];
}

int main(int argc, char **argv)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    pair_t pair      = {0};
    int i;

    if ((rank == NULL) || (argc <= NUM_NUMBERS)) {
        bench_die(
                "this program is a part of 'ucx_replay_bench xproc'; run that");
    }

    pair.rank    = strtol(rank, NULL, 10);
    pair.options = (bench_options_t){.use_host   = !strtoul(argv[1], NULL, 10),
                                     .table_size = strtoul(argv[2], NULL, 10),
                                     .row_size   = strtoul(argv[3], NULL, 10),
                                     .num_rows   = strtoul(argv[4], NULL, 10),
                                     .repeats    = strtoul(argv[5], NULL, 10),
                                     .num_soak_ops = strtoul(argv[6], NULL,
                                                             10)};
    if (pair.rank == PAIR_LEARNER) {
        device_open(pair.options.use_host);
    }

    pair.batch_size = pair.options.row_size * pair.options.num_rows;
    MPI_Init(&argc, &argv);
    if (pair.rank == PAIR_LEARNER) {
        pair.batch  = device_alloc(pair.batch_size);
        pair.mirror = bench_alloc(pair.batch_size);
        memset(pair.mirror, BENCH_POISON, pair.batch_size);
        device_pin(pair.mirror, pair.batch_size);
        device_copy(pair.batch, pair.mirror, pair.batch_size);
    }

    for (i = NUM_NUMBERS + 1; i < argc; ++i) {
        measure(&pair, find_case(argv[i]));
    }

    MPI_Finalize();
    return EXIT_SUCCESS;
}
