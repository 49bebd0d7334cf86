/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Runs the mpi cases, each contender as a job of ucx_replay_bench_mpi */

#include "config.h"

#include "mpi_works.h"
#include "mpirun.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const bench_options_t *options;
    char launcher[PATH_MAX];
    char program[PATH_MAX];
    unsigned num_works;
    work_t works[WORKS_MAX];
    unsigned to_run[WORKS_MAX]; /* a bit for each contender */
    unsigned turn;              /* of the jobs that are running */
    double rates[WORKS_MAX][WORK_NUM_CONTENDERS][BENCH_MAX_JOBS];
    double limits[WORKS_MAX][BENCH_MAX_JOBS];
} mpi_cases_t;

static int mpi_name_matches(const char *pattern, const work_t *work)
{
    return !strcasecmp(pattern, "mpi") ||
           (fnmatch(pattern, work->name, FNM_CASEFOLD | FNM_LEADING_DIR) == 0);
}

int mpi_has_part(const bench_options_t *options, const char *pattern)
{
    work_t works[WORKS_MAX];
    unsigned count = works_list(works, options->sweep_max);

    while ((count > 0) && !mpi_name_matches(pattern, &works[count - 1])) {
        --count;
    }

    return (count > 0) && !strncasecmp(pattern, "mpi", strlen("mpi"));
}

static int mpi_is_chosen(const bench_options_t *options, const work_t *work)
{
    char **name = options->case_names;

    while ((*name != NULL) && !mpi_name_matches(*name, work)) {
        ++name;
    }

    return (*name != NULL) || (*options->case_names == NULL);
}

static const char *mpi_stock_tls(const work_t *work)
{
    if (!device_is_gpu()) {
        return "self,sm";
    }

    return (work->route == WORK_ON_GPU) ? "self,sm,cuda_copy,cuda_ipc" :
                                          "self,sm,cuda_copy";
}

static int mpi_share_a_job(const work_t *a, const work_t *b)
{
    return (work_num_ranks(a) == work_num_ranks(b)) &&
           ((a->route == WORK_ON_GPU) == (b->route == WORK_ON_GPU));
}

static void
mpi_read_results(mpi_cases_t *cases, work_contender_t contender, FILE *lines)
{
    char line[1024], *rest;
    unsigned long index;

    while (fgets(line, sizeof(line), lines) != NULL) {
        if (strncmp(line, WORK_RESULT, strlen(WORK_RESULT)) != 0) {
            fputs(line, stderr);
            continue;
        }

        index = strtoul(line + strlen(WORK_RESULT), &rest, 10) % WORKS_MAX;
        cases->rates[index][contender][cases->turn] = strtod(rest, &rest);
        if (contender == WORK_OURS) {
            cases->limits[index][cases->turn] = strtod(rest, NULL);
        }
    }
}

/* Runs one work, and those after it that suit the same job */
static void
mpi_run_job(mpi_cases_t *cases, work_contender_t contender, unsigned first)
{
    static const char *const with_ucc[]  = {"OMPI_MCA_coll_ucc_enable=1",
                                            "OMPI_MCA_coll_ucc_priority=100",
                                            "UCC_TLS=ucp,self", NULL};
    static const char *const with_none[] = {NULL};
    const work_t *work                   = &cases->works[first];
    mpirun_t job = {.settings = (UCS_BIT(contender) & WORK_UCC) ? with_ucc :
                                                                  with_none};
    unsigned i;

    if (contender >= WORK_STOCK) {
        job.tls = mpi_stock_tls(work);
    } else {
        mpirun_add(&job, "%s", cases->launcher);
    }

    if (contender == WORK_OURS_SMALL) {
        mpirun_add(&job, "--small-messages");
    }

    mpirun_add_mpirun(&job, work_num_ranks(work));
    mpirun_add(&job, "%s", cases->program);
    mpirun_add(&job, "%d", device_is_gpu());
    mpirun_add(&job, "%u", cases->options->repeats);
    mpirun_add(&job, "%zu", cases->options->sweep_max);
    mpirun_add(&job, "%d", contender);
    for (i = first; i < cases->num_works; ++i) {
        if ((cases->to_run[i] & UCS_BIT(contender)) &&
            mpi_share_a_job(work, &cases->works[i])) {
            cases->to_run[i] &= ~UCS_BIT(contender);
            mpirun_add(&job, "%u", i);
        }
    }

    mpirun_start(&job);
    mpi_read_results(cases, contender, job.lines);
    mpirun_finish(&job);
}

static void mpi_output(mpi_cases_t *cases, unsigned index)
{
    const work_t *work  = &cases->works[index];
    const unsigned jobs = cases->options->num_jobs;
    const struct {
        const char *suffix;
        work_contender_t ours, peer;
    } rows[] = {{"", WORK_OURS, work->peer},
                {"/stock", WORK_OURS, WORK_STOCK},
                {"/by-hand", WORK_OURS, WORK_BY_HAND},
                {"/small-messages", WORK_OURS_SMALL, WORK_STOCK},
                {"/igather", WORK_OURS_IGATHER, work->peer},
                {"/ucc", WORK_OURS_UCC, WORK_STOCK_UCC}};
    result_t result;
    size_t i;

    for (i = 0; i < ucs_static_array_size(rows); ++i) {
        result = (result_t){
            .ours  = bench_median(cases->rates[index][rows[i].ours], jobs),
            .peer  = bench_median(cases->rates[index][rows[i].peer], jobs),
            .limit = bench_median(cases->limits[index], jobs)};
        if ((result.ours > 0) && (result.peer > 0) &&
            ((i == 0) || (rows[i].ours != WORK_OURS) ||
             (rows[i].peer != work->peer))) {
            snprintf(result.name, sizeof(result.name), "%s%s", work->name,
                     rows[i].suffix);
            output_result(&result);
        }
    }
}

/* Runs each contender once on each chosen work */
static void mpi_run_turn(mpi_cases_t *cases)
{
    work_contender_t contender;
    const work_t *work;
    unsigned i;

    ucs_carray_for_each(work, cases->works, cases->num_works) {
        if (mpi_is_chosen(cases->options, work)) {
            cases->to_run[work - cases->works] = UCS_BIT(WORK_OURS) |
                                                 UCS_BIT(work->peer) |
                                                 work->others;
        }
    }

    for (i = 0; i < cases->num_works; ++i) {
        for (contender = 0; contender < WORK_NUM_CONTENDERS; ++contender) {
            if (cases->to_run[i] & UCS_BIT(contender)) {
                mpi_run_job(cases, contender, i);
            }
        }
    }
}

void case_mpi(bench_t *bench)
{
    mpi_cases_t cases = {.options = &bench->options};
    unsigned i;

    if (!mpirun_find_program(cases.options, "ucx_replay_bench_mpi",
                             cases.program) ||
        !mpirun_find_program(cases.options, "ucx_replay_run", cases.launcher)) {
        return;
    }

    /* Identical jobs differ by up to a factor of two. So the contenders take
     * turns, and each reports its median job. */
    cases.num_works = works_list(cases.works, cases.options->sweep_max);
    for (; cases.turn < cases.options->num_jobs; ++cases.turn) {
        mpi_run_turn(&cases);
    }

    for (i = 0; i < cases.num_works; ++i) {
        mpi_output(&cases, i);
    }
}
