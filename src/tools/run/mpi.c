/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the launcher can tell about a job's MPI before it runs */

#include "config.h"

#include "run.h"

#include "ucs/defaults.h"

#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Gives the real path of the program that execvp would run */
static int run_find_program(const char *name, char *found)
{
    char path[PATH_MAX], *list, *rest;
    const char *folder;
    int is_found = 0;

    if (strchr(name, '/') != NULL) {
        return realpath(name, found) != NULL;
    }

    rest = list = strdup(getenv("PATH") ?: "");
    while (!is_found && ((folder = strsep(&rest, ":")) != NULL)) {
        snprintf(path, sizeof(path), "%s/%s", folder, name);
        is_found = (access(path, X_OK) == 0) && (realpath(path, found) != NULL);
    }

    free(list);
    return is_found;
}

/* Returns the command's first word that matches the pattern, or NULL */
static const char *run_find_word(char **command, const char *pattern)
{
    while ((*command != NULL) &&
           (fnmatch(pattern, *command, FNM_EXTMATCH) != 0)) {
        ++command;
    }

    return *command;
}

static int run_has_cuda_component(const char *folder)
{
    char pattern[2 * PATH_MAX];
    glob_t matches;
    int is_found;

    snprintf(pattern, sizeof(pattern),
             "%s/../lib*/{openmpi/mca_accelerator_cuda,libmca_common_cuda}.so*",
             folder);
    is_found = (glob(pattern, GLOB_BRACE, NULL, &matches) == 0);
    globfree(&matches);
    return is_found;
}

/* Intel MPI starts with Hydra too, and MPICH may be built for libfabric */
static int run_mpich_has_ucx(const char *folder)
{
    int status;

    /* A variable keeps the folder's name from being read as shell code */
    setenv("RUN_MPI_FOLDER", folder, 1);
    /* NOLINTNEXTLINE(bugprone-command-processor) */
    status = system(
            "\"$RUN_MPI_FOLDER/mpichversion\" 2>&1 | grep -q 'Device:.*ch4:ucx'");
    unsetenv("RUN_MPI_FOLDER");
    return status == 0;
}

run_mpi_t run_mpi_inspect(char **command)
{
    const char *mpirun = run_find_word(command, "?(*/)mpi@(run|exec)?(.*)");
    run_mpi_t mpi      = {0};
    char path[PATH_MAX];
    const char *folder;
    int is_hydra;

    mpi.is_within_rank = (getenv("PMIX_RANK") != NULL) ||
                         (getenv("PMI_RANK") != NULL);
    mpi.is_placed_by_user =
            uct_replay_user_has_set("OMPI_MCA_hwloc_base_binding_policy") ||
            uct_replay_user_has_set("PRTE_MCA_hwloc_default_binding_policy") ||
            run_find_word(
                    command,
                    "@(?(-)-@(bind-to|map-by|cpu|rankfile)*|*_binding_policy)");

    if (run_find_program(mpirun ?: "mpirun", path)) {
        is_hydra     = (strstr(basename(path), "hydra") != NULL);
        folder       = dirname(path);
        mpi.has_cuda = run_has_cuda_component(folder);
        /* An MPICH that is merely installed does not concern other programs */
        mpi.is_mpich_on_ucx = is_hydra && (mpirun || (*command == NULL)) &&
                              run_mpich_has_ucx(folder);
    }

    return mpi;
}
