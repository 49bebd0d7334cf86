/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* ucx_replay_run: runs a command with all that it needs to use the transport */

#ifndef TOOLS_RUN_H_
#define TOOLS_RUN_H_

/* The launcher's own failures, with the statuses that env(1) uses */
enum {
    RUN_EXIT_FAILURE    = 125,
    RUN_EXIT_CANNOT_RUN = 126,
    RUN_EXIT_NOT_FOUND  = 127
};

typedef struct {
    int prints;
    int reports;
    int has_small_messages;
    char **command; /* ends with NULL, and may be empty with --print */
} run_options_t;

/* main.c */

void run_exec(char **command) __attribute__((noreturn));

/* mpi.c */

typedef struct {
    int is_mpich_on_ucx;
    int has_cuda;          /* It is Open MPI, built with CUDA */
    int is_placed_by_user; /* The user has chosen the ranks' cores */
    int is_within_rank;    /* mpirun started the launcher, not the reverse */
} run_mpi_t;

run_mpi_t run_mpi_inspect(char **command);

/* settings.c */

/**
 * Put the settings in the environment, and print them if the options say so.
 */
void run_apply_settings(const run_options_t *options);

/* report.c */

/**
 * Run the command, report what it copied, and end as it did.
 */
void run_and_report(const run_options_t *options) __attribute__((noreturn));

#endif
