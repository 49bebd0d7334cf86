/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Helpers shared by the examples: a table whose bytes can be checked, and the
 * learner's memory. None of this involves UCX.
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

/* Creates a collector's replay table. It is in shared memory, so the learner's
 * GPU can read it without an extra copy. */
char *table_create(void);

/* Each tick sends BATCH_ROWS consecutive rows. Returns the first of them. */
size_t table_first_row(unsigned tick);

/* Opens the first GPU, if there is one. Only learners call this. */
void learner_start(void);

int learner_has_gpu(void);

/*
 * Allocates GPU memory, or host memory if there is no GPU. It is never freed.
 */
char *learner_alloc(size_t size);

/* Copies synchronously to or from memory from learner_alloc */
void learner_copy(void *dst, const void *src, size_t size);

/* Exits with an error unless `batch` equals this range of the table */
void learner_check(const char *batch, size_t table_offset, size_t size);

#endif
