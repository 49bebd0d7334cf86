/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Runs the two-process cases, each contender as a job of ucx_replay_bench_pair
 */

#include "config.h"

#include "mpirun.h"
#include "xproc_cases.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XPROC_MAX_SETTINGS 5

#define XPROC_UNTUNED \
    (UCS_BIT(XPROC_SHARED) | UCS_BIT(XPROC_MALLOC) | UCS_BIT(XPROC_ROWS_PUT))
#define XPROC_BATCHES (XPROC_UNTUNED | UCS_BIT(XPROC_ROWS_MPI))

typedef enum {
    XPROC_OURS,
    XPROC_OURS_ON_ONE_CORE,
    XPROC_PEER
} xproc_side_t;

typedef struct {
    xproc_side_t side;
    unsigned cases;
    const char *tls;
    const char *gpu_tls; /* replaces tls if there is a GPU */
    const char *settings[XPROC_MAX_SETTINGS];
} contender_t;

/* Each case's results. If the peer ran with several settings, its fastest rate
 * is kept. */
typedef struct {
    result_t all_cores[XPROC_NUM_CASES];
    result_t one_core[XPROC_NUM_CASES];
    long bytes_taken;
    long bytes_grown;
    size_t num_soak_ops;
} xproc_results_t;

#define XPROC_ROWS_SETTINGS {"UCX_RNDV_THRESH=512", "UCX_RCACHE_ENABLE=n"}

#define XPROC_PEER_SETTINGS \
    {"UCX_RMA_PPLN_ENABLE=y", "UCX_RNDV_FRAG_SIZE=host:4M,cuda:4M", \
     "UCX_MM_SEG_SIZE=60k"}

static const contender_t contenders[] = {
    {XPROC_OURS, UCS_BIT(XPROC_HOST), "replay_copy", NULL, {NULL}},
    {XPROC_OURS,
     XPROC_UNTUNED | UCS_BIT(XPROC_MEMORY),
     "replay_copy",
     NULL,
     {NULL}},
    {XPROC_OURS, UCS_BIT(XPROC_ROWS_MPI), "replay_copy", NULL,
     XPROC_ROWS_SETTINGS},
    {XPROC_OURS,
     UCS_BIT(XPROC_PINNED),
     NULL,
     "replay_copy,self,sm,cuda_copy,cuda_ipc",
     {NULL}},
    {XPROC_OURS_ON_ONE_CORE, XPROC_UNTUNED, "replay_copy", NULL, {NULL}},
    {XPROC_OURS_ON_ONE_CORE, UCS_BIT(XPROC_ROWS_MPI), "replay_copy", NULL,
     XPROC_ROWS_SETTINGS},
    {XPROC_PEER, XPROC_BATCHES, "self,sm", "self,sm,cuda_copy", {NULL}},
    {XPROC_PEER, XPROC_BATCHES, NULL, "self,sm,cuda_copy", XPROC_PEER_SETTINGS},
    {XPROC_PEER, UCS_BIT(XPROC_HOST), "self,posix", NULL, {NULL}},
    {XPROC_PEER, UCS_BIT(XPROC_PINNED), NULL, "self,sm,cuda_copy,cuda_ipc",
     XPROC_PEER_SETTINGS}};

static const char *xproc_tls(const contender_t *contender)
{
    return (device_is_gpu() && (contender->gpu_tls != NULL)) ?
                   contender->gpu_tls :
                   contender->tls;
}

/* Latency depends on which two cores run the ranks, so xproc-host binds ours
 * and the peer to the same two */
static int xproc_is_bound(const contender_t *contender)
{
    return (contender->side == XPROC_OURS_ON_ONE_CORE) ||
           (contender->cases == UCS_BIT(XPROC_HOST));
}

/* Parses one line of the pair's output. Returns zero if it is not a result. */
static int
xproc_parse_line(xproc_results_t *results, xproc_side_t side, const char *line)
{
    const size_t length = strcspn(line, " ");
    result_t *result;
    double rate;
    char *rest;

    ucs_carray_for_each(result,
                        (side == XPROC_OURS_ON_ONE_CORE) ? results->one_core :
                                                           results->all_cores,
                        XPROC_NUM_CASES) {
        if ((length != strlen(result->name)) ||
            (strncmp(line, result->name, length) != 0)) {
            continue;
        }

        if (result == &results->all_cores[XPROC_MEMORY]) {
            results->bytes_taken  = strtol(line + length, &rest, 10);
            results->bytes_grown  = strtol(rest, &rest, 10);
            results->num_soak_ops = strtoul(rest, NULL, 10);
            return 1;
        }

        rate = strtod(line + length, &rest);
        if (side == XPROC_PEER) {
            result->peer = ucs_max(result->peer, rate);
        } else {
            result->ours  = rate;
            result->limit = strtod(rest, NULL);
        }
        return 1;
    }

    return 0;
}

static void xproc_run(const bench_options_t *options,
                      const contender_t *contender, unsigned cases,
                      const char *pair, xproc_results_t *results)
{
    const size_t numbers[] = {device_is_gpu(),   options->table_size,
                              options->row_size, options->num_rows,
                              options->repeats,  options->num_soak_ops};
    mpirun_t job           = {.tls      = xproc_tls(contender),
                              .settings = contender->settings};
    char line[1024];
    unsigned i;

    mpirun_add_mpirun(&job, 2);
    mpirun_add(&job, "--bind-to");
    mpirun_add(&job,
               xproc_is_bound(contender) ? "core:overload-allowed" : "none");
    mpirun_add(&job, "%s", pair);
    for (i = 0; i < ucs_static_array_size(numbers); ++i) {
        mpirun_add(&job, "%zu", numbers[i]);
    }

    for (i = 0; i < XPROC_NUM_CASES; ++i) {
        if (cases & UCS_BIT(i)) {
            mpirun_add(&job, "%s", xproc_cases[i].name);
        }
    }

    mpirun_start(&job);
    while (fgets(line, sizeof(line), job.lines) != NULL) {
        if (!xproc_parse_line(results, contender->side, line)) {
            fputs(line, stderr);
        }
    }

    mpirun_finish(&job);
}

static unsigned xproc_chosen(char **names)
{
    unsigned chosen = (*names == NULL) ? ~0u : 0;
    unsigned i;

    for (; *names != NULL; ++names) {
        for (i = 0; i < XPROC_NUM_CASES; ++i) {
            if (!strcasecmp(*names, "xproc") ||
                !strcasecmp(*names, xproc_cases[i].name)) {
                chosen |= UCS_BIT(i);
            }
        }
    }

    return chosen;
}

static void xproc_init_results(xproc_results_t *results)
{
    result_t *result;
    unsigned i;

    *results = (xproc_results_t){0};
    for (i = 0; i < XPROC_NUM_CASES; ++i) {
        result = &results->all_cores[i];
        snprintf(result->name, sizeof(result->name), "%s", xproc_cases[i].name);
        results->one_core[i] = *result;
    }
}

static void xproc_output(xproc_results_t *results)
{
    result_t *result;
    unsigned i;

    ucs_carray_for_each(result, results->all_cores, XPROC_NUM_CASES) {
        if (result->ours > 0) {
            output_result(result);
        }
    }

    for (i = 0; i < XPROC_NUM_CASES; ++i) {
        result = &results->one_core[i];
        if (result->ours > 0) {
            snprintf(result->name, sizeof(result->name), "%.40s/one-core",
                     xproc_cases[i].name);
            output_result(result);
        }
    }

    if (results->num_soak_ops > 0) {
        output_memory(xproc_cases[XPROC_MEMORY].name, results->num_soak_ops,
                      results->bytes_taken, results->bytes_grown);
    }
}

void case_xproc(bench_t *bench)
{
    const unsigned chosen = xproc_chosen(bench->options.case_names);
    const contender_t *contender;
    xproc_results_t results;
    char pair[PATH_MAX];

    if (!mpirun_find_program(&bench->options, "ucx_replay_bench_pair", pair)) {
        return;
    }

    xproc_init_results(&results);
    ucs_carray_for_each(contender, contenders,
                        ucs_static_array_size(contenders)) {
        if ((contender->cases & chosen) && (xproc_tls(contender) != NULL)) {
            xproc_run(&bench->options, contender, contender->cases & chosen,
                      pair, &results);
        }
    }

    xproc_output(&results);
}
