/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A ring whose only slot is the benchmark's batch buffer */

#ifndef UCX_REPLAY_BENCH_RING_H_
#define UCX_REPLAY_BENCH_RING_H_

#include "bench.h"

#include <ucx_replay/ring.h>

typedef struct {
    size_t row_size;
    size_t count;
    size_t run_length;
} ring_shape_t;

typedef struct {
    ucx_replay_ring_h handle;
    ucx_replay_table_t table;
    ucx_replay_ticket_t ticket; /* the newest */
    uint64_t transfer_flags;
    ring_shape_t shape;
    uint64_t *indices;
    char *device_memory; /* a gather's indices, or the table of an append */
} ring_t;

void ring_open(ring_t *ring, bench_t *bench);
void ring_close(ring_t *ring);

ring_shape_t ring_batch_shape(const bench_t *bench);
/* Prepares gathers of this shape and returns their job. The count is cut to
 * what fits in the batch buffer. */
job_t ring_set_shape(ring_t *ring, const bench_t *bench, ring_shape_t shape);
void ring_set_indices(bench_t *bench, const job_t *job, void *ring);

void ring_gather(ring_t *ring);
void ring_submit(ring_t *ring, const void *source, size_t length);
/* Waits for the last gather or submit, and releases the slot */
void ring_finish(ring_t *ring);

#endif
