/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Declarations shared by the files of ucx_replay_bench.
 *
 * Each case times up to three contenders: this transport ("ours"), stock UCX
 * (the "peer") and one raw copy (the "limit"). It checks the bytes that the
 * first two deliver. Any failure ends the program with a message.
 */

#ifndef UCX_REPLAY_BENCH_H_
#define UCX_REPLAY_BENCH_H_

#include "util/util.h"

#include <ucs/sys/math.h>
#include <uct/api/uct.h>

#include <stdint.h>

#define BENCH_MIN_REPEATS    7
#define BENCH_MAX_REPEATS    1001
#define BENCH_MAX_JOBS       31
#define BENCH_WARMUPS        2
#define BENCH_POISON         0xa5
#define BENCH_ROWS_IN_FLIGHT 4096

/* Smallest size of the batch buffer, which the cases of fixed size rely on */
#define BENCH_MIN_BATCH UCS_MBYTE

typedef struct {
    size_t table_size;
    size_t row_size;
    size_t num_rows;
    size_t sweep_max;
    size_t num_soak_ops;
    unsigned repeats;
    unsigned num_jobs;
    int use_host;
    int is_json;
    char **case_names; /* NULL-terminated; empty means all cases */
} bench_options_t;

/* One endpoint of a UCT transport, connected to itself */
typedef struct lane lane_t;

typedef struct {
    bench_options_t options;
    /* Random bytes in host memory, registered or not as a case needs */
    char *table;
    int is_pinned;
    /* The batch buffer, in device memory */
    char *batch;
    size_t batch_size;
    /*
     * A pinned host buffer as large as the batch. The batch is read back into
     * it for checking, and the limit copies from it if the table is not pinned.
     */
    char *mirror;
    lane_t *ours;
    lane_t *peer; /* NULL if stock UCX has none */
} bench_t;

/* The work that one repeat times: `count` rows of `size` bytes, which are
 * scattered in the table and contiguous in the batch */
typedef struct {
    size_t size;
    size_t count;
    size_t max_in_flight;
    int is_get;
    int is_blocking; /* puts by uct_ep_put_short */
    size_t *offsets; /* of each row in the table */
} job_t;

/* Rates are in GB/s. Zero means that the contender did not run. */
typedef struct {
    char name[64];
    double ours;
    double peer;
    double limit;
    int is_on_host; /* even if there is a GPU */
} result_t;

/* util.c */

/* Sorts the values */
double bench_median(double *values, unsigned count);

void bench_die(const char *format, ...) UCS_F_PRINTF(1, 2) UCS_F_NORETURN;
void bench_check(ucs_status_t status, const char *what);
void *bench_alloc(size_t size);
void *bench_alloc_shareable(size_t size);
uint64_t bench_random(void);
uint64_t bench_random_at(uint64_t index);
void bench_fill_random(char *buffer, size_t size);
long bench_resident_bytes(int counts_shared);
/* Returns the median rate in GB/s. Sorts `seconds` in place. */
double bench_median_rate(const job_t *job, double *seconds, unsigned count);

#define BENCH_CHECK(_call) bench_check(_call, #_call)

/* device.c: the first GPU, through the CUDA driver, or host memory */

void device_open(int use_host);
const char *device_name(void);
int device_is_gpu(void);
int device_has_context(void);
void device_pin(char *buffer, size_t size);
char *device_alloc(size_t size);
void device_free(char *buffer);
char *device_alloc_pinned(size_t size);
void device_free_pinned(char *buffer);
/* Copies synchronously */
void device_copy(void *dst, const void *src, size_t size);

/* lane.c */

/* Returns NULL if UCX does not offer the transport */
lane_t *lane_open(const char *component_name, const char *name, char *batch,
                  size_t batch_size);
void lane_close(lane_t *lane);
const char *lane_name(const lane_t *lane);
/* Registers the table, or deregisters it if `table` is NULL */
void lane_set_table(lane_t *lane, char *table, size_t size);
void lane_run(lane_t *lane, const job_t *job, char *table);

/* measure.c */

typedef void (*job_step_t)(bench_t *bench, const job_t *job, void *arg);

/* Callbacks for a job that does not run on a lane. Only `run` is timed;
 * `before` and `after` may be NULL. */
typedef struct {
    job_step_t before;
    job_step_t run;
    job_step_t after;
    void *arg;
} runner_t;

void bench_pin_table(bench_t *bench, int is_pinned);
void job_draw_offsets(const bench_t *bench, const job_t *job);
/* Draws the offsets, and poisons the destination */
void job_prepare(bench_t *bench, const job_t *job);
void job_verify(bench_t *bench, const job_t *job, const char *who);
/* Measures the job and prints the result. Without a runner it times our lane
 * and the peer's. With one it times the runner, and there is no peer. */
void bench_measure(bench_t *bench, job_t job, const runner_t *runner,
                   result_t *result);
/* Runs the job once through our lane, and checks it */
void bench_run_checked(bench_t *bench, const job_t *job);

/* The cases */

void case_rows_put(bench_t *bench);
void case_rows_sgl(bench_t *bench);
void case_bulk_pinned(bench_t *bench);
void case_bulk_pageable(bench_t *bench);
void case_latency(bench_t *bench);
void case_latency_burst(bench_t *bench);
void case_ring_gather(bench_t *bench);
void case_ring_gather_narrow(bench_t *bench);
void case_ring_append(bench_t *bench);
void case_ring_submit(bench_t *bench);
void case_ring_shapes(bench_t *bench);
void case_ring_overlap(bench_t *bench);
void case_sweep(bench_t *bench);
void case_memory(bench_t *bench);
void case_crowd(bench_t *bench);
/* Runs all the chosen cases between processes */
void case_xproc(bench_t *bench);
void case_mpi(bench_t *bench);

/* Whether the pattern matches the leading parts of any name in the sweep, or in
 * the mpi cases */
int sweep_has_part(const bench_options_t *options, const char *pattern);
int mpi_has_part(const bench_options_t *options, const char *pattern);

/* output.c */

void output_open(void);
void output_begin(const bench_t *bench);
void output_progress(const char *format, ...) UCS_F_PRINTF(1, 2);
void output_result(const result_t *result);
void output_memory(const char *name, size_t num_ops, long taken, long growth);
void output_slowdown(const char *name, double fraction);
void output_waiting(const char *name, double cores);
void output_end(void);

#endif
