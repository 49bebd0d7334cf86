/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* One job under mpirun, whose output is read line by line */

#ifndef UCX_REPLAY_BENCH_MPIRUN_H_
#define UCX_REPLAY_BENCH_MPIRUN_H_

#include "bench.h"

#include <stdio.h>
#include <sys/types.h>

#define MPIRUN_MAX_WORDS 160

typedef struct {
    /* Also makes Open MPI use UCX. NULL leaves all that to the command. */
    const char *tls;
    const char *const *settings; /* NAME=VALUE; ends with NULL */
    unsigned num_words;
    char *words[MPIRUN_MAX_WORDS + 1];
    pid_t pid;
    FILE *lines;
} mpirun_t;

/**
 * Find a program that is installed beside this one. If it is missing, say so,
 * and exit if the user named any cases.
 */
int mpirun_find_program(const bench_options_t *options, const char *name,
                        char *path);

/* Adds a word to the command */
void mpirun_add(mpirun_t *job, const char *format, ...) UCS_F_PRINTF(2, 3);
void mpirun_add_mpirun(mpirun_t *job, unsigned num_ranks);
void mpirun_start(mpirun_t *job);
void mpirun_finish(mpirun_t *job);

#endif
