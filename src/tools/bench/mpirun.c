/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Runs a contender under Open MPI's mpirun. UCX and MPI read their settings at
 * start-up, so each contender is a job of its own.
 */

#include "config.h"

#include "mpirun.h"

#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int mpirun_find_program(const bench_options_t *options, const char *name,
                        char *path)
{
    char self[PATH_MAX];

    if (realpath("/proc/self/exe", self) != NULL) {
        snprintf(path, PATH_MAX, "%s/%s", dirname(self), name);
        if (access(path, X_OK) == 0) {
            return 1;
        }
    }

    fprintf(stderr,
            "ucx_replay_bench: there is no %s; the xproc and mpi cases need a build with "
            "Open MPI, so configure with --with-mpi\n",
            name);
    if (*options->case_names != NULL) {
        exit(EXIT_FAILURE);
    }

    return 0;
}

void mpirun_add(mpirun_t *job, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if ((job->num_words == MPIRUN_MAX_WORDS) ||
        (vasprintf(&job->words[job->num_words], format, arguments) < 0)) {
        bench_die("no room for mpirun's command line");
    }
    va_end(arguments);
    ++job->num_words;
}

void mpirun_add_mpirun(mpirun_t *job, unsigned num_ranks)
{
    mpirun_add(job, "mpirun");
    mpirun_add(job, "--allow-run-as-root");
    mpirun_add(job, "--oversubscribe");
    mpirun_add(job, "-np");
    mpirun_add(job, "%u", num_ranks);
}

static void mpirun_exec(const mpirun_t *job)
{
    const char *const *setting;

    unsetenv("UCX_TLS");
    if (job->tls != NULL) {
        setenv("UCX_TLS", job->tls, 1);
        setenv("OMPI_MCA_pml", "ucx", 1);
        setenv("OMPI_MCA_pml_ucx_tls", "any", 1);
        setenv("OMPI_MCA_pml_ucx_devices", "any", 1);
        setenv("OMPI_MCA_btl", "self", 1);
        setenv("OMPI_MCA_opal_cuda_support", device_is_gpu() ? "1" : "0", 0);
    }

    for (setting = job->settings; *setting != NULL; ++setting) {
        putenv((char *)*setting);
    }

    execvp(job->words[0], job->words);
    bench_die("cannot run %s: %m", job->words[0]);
}

void mpirun_start(mpirun_t *job)
{
    int ends[2];

    output_progress("mpirun: UCX_TLS=%s", job->tls ?: "all");
    if ((pipe(ends) != 0) || ((job->pid = fork()) < 0)) {
        bench_die("cannot start mpirun: %m");
    }

    if (job->pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        mpirun_exec(job);
    }

    close(ends[1]);
    job->lines = fdopen(ends[0], "r");
    if (job->lines == NULL) {
        bench_die("cannot read from mpirun: %m");
    }
}

void mpirun_finish(mpirun_t *job)
{
    int status;

    fclose(job->lines);
    if ((waitpid(job->pid, &status, 0) != job->pid) || (status != 0)) {
        bench_die("the run with UCX_TLS=%s failed", job->tls ?: "all");
    }

    while (job->num_words > 0) {
        free(job->words[--job->num_words]);
    }
}
