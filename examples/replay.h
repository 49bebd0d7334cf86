/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * What the examples share: rows whose bytes can be checked, and the memory of a
 * collector and of a learner. None of it involves UCX.
 */

#ifndef EXAMPLES_REPLAY_H_
#define EXAMPLES_REPLAY_H_

#include <stddef.h>

#define ROW_SIZE   1720ul
#define TABLE_ROWS 16384ul
#define BATCH_ROWS 1024ul
#define BATCH_SIZE (BATCH_ROWS * ROW_SIZE)
#define NUM_TICKS  4

void fail(const char *format, ...)
        __attribute__((noreturn, format(printf, 1, 2)));

/* A collector's replay table, in shared memory, so that it is read in place */
char *table_create(void);

/* The first of a tick's BATCH_ROWS consecutive rows */
size_t table_first_row(unsigned tick);

/* Use the first GPU, if there is one. Only learners call this. */
void learner_start(void);

int learner_has_gpu(void);

/* Memory on the learner's GPU, or else on the host. It lasts until exit. */
char *learner_alloc(size_t size);

/* To or from such memory. Returns when the bytes have arrived. */
void learner_copy(void *dst, const void *src, size_t size);

/* Fails unless the memory holds these bytes of the table */
void learner_check(const char *batch, size_t table_offset, size_t size);

#endif
