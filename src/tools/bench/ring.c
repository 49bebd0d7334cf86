/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The cases that run through libucx_replay. Each is timed until its ticket is
 * complete. */

#include "config.h"

#include "ring.h"

#include <stdio.h>
#include <stdlib.h>

#define APPEND_ROW_SIZE 3720
#define APPEND_ROWS     2048

#define SMALL_SUBMIT_SIZE UCS_KBYTE

static const ring_shape_t narrow_shape = {868, 65536, 1};

/* Batch shapes of real programs: four from UniLab, Atari DQN's, and DreamerV3's
 * runs of frames */
static const ring_shape_t real_shapes[] = {{868, 4096, 1},  {1720, 4096, 1},
                                           {3720, 4096, 1}, {3720, 16384, 1},
                                           {28224, 32, 1},  {12288, 16, 65}};

void ring_open(ring_t *ring, bench_t *bench)
{
    const ucx_replay_ring_params_t params = {
        .field_mask = UCX_REPLAY_RING_FIELD_DEVICE |
                      UCX_REPLAY_RING_FIELD_DEPTH |
                      UCX_REPLAY_RING_FIELD_SLOT_SIZE |
                      UCX_REPLAY_RING_FIELD_SLOTS,
        .device    = device_is_gpu() ? "auto" : "host",
        .depth     = 1,
        .slot_size = bench->batch_size,
        .slots     = (void *const *)&bench->batch};

    /* The limit needs a pinned table. The ring makes its own registration. */
    bench_pin_table(bench, 1);
    *ring = (ring_t){0};
    BENCH_CHECK(ucx_replay_ring_create(&params, &ring->handle));
}

void ring_close(ring_t *ring)
{
    BENCH_CHECK(ucx_replay_ring_close(ring->handle));
    free(ring->indices);
    if (ring->device_memory != NULL) {
        device_free(ring->device_memory);
    }
}

static void ring_add_table(ring_t *ring, void *address, size_t num_rows,
                           size_t row_size, size_t num_appended)
{
    const ucx_replay_table_params_t params = {
        .field_mask = UCX_REPLAY_TABLE_FIELD_ADDRESS |
                      UCX_REPLAY_TABLE_FIELD_NUM_APPENDED,
        .address      = address,
        .num_appended = num_appended};

    BENCH_CHECK(ucx_replay_table_add(ring->handle, num_rows, row_size, &params,
                                     &ring->table));
}

void ring_finish(ring_t *ring)
{
    BENCH_CHECK(ucx_replay_ticket_wait(ring->handle, ring->ticket,
                                       UCX_REPLAY_FOREVER));
    BENCH_CHECK(ucx_replay_release(ring->handle, 0, UCX_REPLAY_NO_STREAM));
}

job_t ring_set_shape(ring_t *ring, const bench_t *bench, ring_shape_t shape)
{
    const size_t run_size = shape.row_size * shape.run_length;

    shape.count   = ucs_min(shape.count, bench->batch_size / run_size);
    ring->shape   = shape;
    ring->indices = bench_alloc(shape.count * sizeof(*ring->indices));
    ring_add_table(ring, bench->table,
                   bench->options.table_size / shape.row_size, shape.row_size,
                   0);
    return (job_t){.size          = run_size,
                   .count         = shape.count,
                   .max_in_flight = SIZE_MAX};
}

void ring_set_indices(bench_t *bench, const job_t *job, void *arg)
{
    ring_t *ring = arg;
    size_t i;

    for (i = 0; i < job->count; ++i) {
        ring->indices[i] = job->offsets[i] / ring->shape.row_size;
    }

    if (ring->device_memory != NULL) {
        device_copy(ring->device_memory, ring->indices,
                    job->count * sizeof(*ring->indices));
    }
}

void ring_gather(ring_t *ring)
{
    const ucx_replay_transfer_params_t params = {
        .field_mask = UCX_REPLAY_TRANSFER_FIELD_RUN_LENGTH,
        .run_length = ring->shape.run_length};

    BENCH_CHECK(ucx_replay_gather(ring->handle, 0, &ring->table, 1,
                                  ring->device_memory ?: (void *)ring->indices,
                                  sizeof(*ring->indices), ring->shape.count,
                                  &params, &ring->ticket));
}

static void gather_run(bench_t *bench, const job_t *job, void *ring)
{
    ring_gather(ring);
    ring_finish(ring);
}

/* If `result` has no name, it is named after the shape */
static void measure_gather(bench_t *bench, ring_shape_t shape,
                           int has_device_indices, result_t result)
{
    ring_t ring;
    job_t job;

    ring_open(&ring, bench);
    job = ring_set_shape(&ring, bench, shape);
    if (has_device_indices) {
        ring.device_memory = device_alloc(job.count * sizeof(*ring.indices));
    }

    if (result.name[0] == '\0') {
        snprintf(result.name, sizeof(result.name), "ring-shapes/%zux%zux%zu",
                 job.count, shape.run_length, shape.row_size);
    }

    bench_measure(bench, job,
                  &(runner_t){ring_set_indices, gather_run, NULL, &ring},
                  &result);
    ring_close(&ring);
}

ring_shape_t ring_batch_shape(const bench_t *bench)
{
    return (ring_shape_t){bench->options.row_size, bench->options.num_rows, 1};
}

void case_ring_gather(bench_t *bench)
{
    measure_gather(bench, ring_batch_shape(bench), 0,
                   (result_t){.name = "ring-gather"});
    measure_gather(bench, ring_batch_shape(bench), 1,
                   (result_t){.name = "ring-gather/device-indices"});
}

void case_ring_gather_narrow(bench_t *bench)
{
    measure_gather(bench, narrow_shape, 0,
                   (result_t){.name = "ring-gather-narrow"});
}

void case_ring_shapes(bench_t *bench)
{
    const ring_shape_t *shape;

    ucs_carray_for_each(shape, real_shapes,
                        ucs_static_array_size(real_shapes)) {
        measure_gather(bench, *shape, 0, (result_t){0});
    }
}

/* The table holds one row more than an append, so nearly every append wraps */
static size_t append_table_size(const job_t *job)
{
    return job->size + APPEND_ROW_SIZE;
}

static void append_poison(bench_t *bench, const job_t *job, void *arg)
{
    const ring_t *ring = arg;

    device_copy(ring->device_memory, bench->batch, job->size);
    device_copy(ring->device_memory + job->size, bench->batch, APPEND_ROW_SIZE);
}

static void append_run(bench_t *bench, const job_t *job, void *arg)
{
    const void *rows = bench->table + job->offsets[0];
    ring_t *ring     = arg;

    BENCH_CHECK(ucx_replay_append(ring->handle, &ring->table, 1, &rows,
                                  &job->size, NULL, &ring->ticket));
    BENCH_CHECK(ucx_replay_ticket_wait(ring->handle, ring->ticket,
                                       UCX_REPLAY_FOREVER));
}

/* Copies the appended rows into the batch, in order, for checking. They start
 * one row after the head, and wrap at the table's end. */
static void append_collect(bench_t *bench, const job_t *job, void *arg)
{
    ucx_replay_table_attr_t attr = {
        .field_mask = UCX_REPLAY_TABLE_ATTR_FIELD_HEAD};
    const ring_t *ring = arg;
    size_t start;

    BENCH_CHECK(ucx_replay_table_query(ring->handle, ring->table, &attr));
    start = (attr.head + 1) * APPEND_ROW_SIZE;
    device_copy(bench->batch, ring->device_memory + start,
                append_table_size(job) - start);
    device_copy(bench->batch + (append_table_size(job) - start),
                ring->device_memory, start - APPEND_ROW_SIZE);
}

void case_ring_append(bench_t *bench)
{
    const size_t num_rows = ucs_min((size_t)APPEND_ROWS,
                                    bench->batch_size / APPEND_ROW_SIZE);
    const job_t job       = {.size          = num_rows * APPEND_ROW_SIZE,
                             .count         = 1,
                             .max_in_flight = 1};
    result_t result       = {.name = "ring-append"};
    ring_t ring;

    ring_open(&ring, bench);
    ring.device_memory = device_alloc(append_table_size(&job));
    ring_add_table(&ring, ring.device_memory, num_rows + 1, APPEND_ROW_SIZE,
                   num_rows * 3 / 4);
    bench_measure(bench, job,
                  &(runner_t){append_poison, append_run, append_collect, &ring},
                  &result);
    ring_close(&ring);
}

void ring_submit(ring_t *ring, const void *source, size_t length)
{
    const ucx_replay_transfer_params_t params = {
        .field_mask = UCX_REPLAY_TRANSFER_FIELD_FLAGS,
        .flags      = ring->transfer_flags};

    BENCH_CHECK(ucx_replay_submit(ring->handle, 0, source, length, &params,
                                  &ring->ticket));
}

static void submit_run(bench_t *bench, const job_t *job, void *ring)
{
    ring_submit(ring, bench->table + job->offsets[0], job->size);
    ring_finish(ring);
}

static void
measure_submit(bench_t *bench, size_t size, uint64_t flags, result_t result)
{
    ring_t ring;

    ring_open(&ring, bench);
    ring.transfer_flags = flags;
    bench_measure(bench, (job_t){.size = size, .count = 1, .max_in_flight = 1},
                  &(runner_t){NULL, submit_run, NULL, &ring}, &result);
    ring_close(&ring);
}

void case_ring_submit(bench_t *bench)
{
    measure_submit(bench, bench->options.row_size * bench->options.num_rows, 0,
                   (result_t){.name = "ring-submit"});
    measure_submit(bench, SMALL_SUBMIT_SIZE, 0,
                   (result_t){.name = "ring-submit/1K"});
    measure_submit(bench, SMALL_SUBMIT_SIZE, UCX_REPLAY_TRANSFER_FLAG_TIMED,
                   (result_t){.name = "ring-submit/1K/timed"});
}
