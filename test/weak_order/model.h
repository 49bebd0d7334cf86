/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A simulator of C11's memory model, for the transport's real code.
 *
 * That code is compiled with -fsanitize=thread, so it reports each access, with
 * its memory order, by a call. model.c answers those calls in place of the
 * sanitizer. It runs one thread at a time, and switches at random. An atomic
 * load may return any older value that C11 allows, and two plain accesses with
 * no order between them fail the run.
 *
 * It does not let a load see a store that has yet to run, or order the stores
 * to one word otherwise than they ran.
 */

#ifndef TEST_MODEL_H_
#define TEST_MODEL_H_

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define MODEL_MAX_THREADS 3
#define MODEL_MAX_MEMORY  (512 * 1024ul)

typedef enum {
    MODEL_LOAD,
    MODEL_STORE,
    MODEL_UPDATE, /* an exchange, or a compare and exchange */
    MODEL_FENCE
} model_op_t;

/* Gives one thread's operations of one kind, on some memory, another order than
 * the code's */
typedef struct {
    unsigned thread;
    model_op_t op;
    memory_order order;
    size_t offset; /* in the shared memory; a fence has no range */
    size_t length;
} model_weakening_t;

typedef struct {
    void *memory; /* all that the threads share */
    size_t length;
    /* A copy into this part is of relaxed atomic words, which a thread may poll
     * as a program polls the target of a put */
    const void *polled;
    size_t polled_length;
    const model_weakening_t *weakening; /* or NULL */
    void (*threads[MODEL_MAX_THREADS])(void);
    uint64_t seed;
} model_run_t;

/**
 * Run until each thread has returned, or waits in vain.
 *
 * @return What went wrong, or NULL.
 */
const char *model_run(const model_run_t *run);

/* The rest is for the threads */

void model_fail(const char *problem) __attribute__((noreturn));

unsigned model_random(unsigned limit);

void model_yield(void);

/**
 * Wait until a flag outside the shared memory is set. This orders no access.
 */
void model_await(const int *flag);

#endif
