/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The environment that the launcher gives a job */

#include "config.h"

#include "run.h"

#include "tools/plugin_path.h"
#include "ucs/defaults.h"
#include "ucs/tls_name.h"

#include <err.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const uct_replay_default_t run_defaults[] = {
    {"UCX_REPLAY_COPY_ENABLE", "y"},
    /* A rank that is bound to one core has nowhere to run its copy threads */
    {"PRTE_MCA_hwloc_default_binding_policy", "none"},
    {"OMPI_MCA_hwloc_base_binding_policy", "none"},
    /* Peers can map the memory of MPI_Win_allocate if it is System V's, but not
     * if it is a deleted file. Ranks must agree on this, so the module cannot
     * set it. */
    {"OMPI_MCA_shmem_sysv_priority", "100"},
    /* Otherwise Open MPI gives the ranks on other machines only its own
       variables */
    {"PMIX_MCA_pmdl_ompi_include_envars",
     "OMPI_*,OPAL_*,UCX_REPLAY_COPY_*,UCX_RNDV_THRESH,UCX_RCACHE_ENABLE," UCT_REPLAY_LOADER_VARIABLE},
    {NULL}};

static const uct_replay_default_t run_small_message_defaults[] = {
    /* Only rendezvous can be batched */
    {"UCX_RNDV_THRESH", "intra:512,inter:auto"},
    /* UCP's registration cache would take longer than a small copy */
    {"UCX_RCACHE_ENABLE", "n"},
    {NULL}};

static void run_print(const char *name, const char *value)
{
    printf("export %s='", name);
    for (; *value != '\0'; ++value) {
        if (*value == '\'') {
            fputs("'\\'", stdout);
        }
        putchar(*value);
    }
    puts("'");
}

static void
run_set(const run_options_t *options, const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0) {
        err(RUN_EXIT_FAILURE, "%s", name);
    }

    if (options->prints) {
        run_print(name, value);
    }
}

static void run_set_defaults(const run_options_t *options,
                             const uct_replay_default_t *setting)
{
    for (; setting->name != NULL; ++setting) {
        if (!uct_replay_default_is_overridden(setting->name)) {
            run_set(options, setting->name, setting->value);
        }
    }
}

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

static int run_is_beside_cuda_aware_mpi(const char *program)
{
    char path[PATH_MAX], pattern[2 * PATH_MAX];
    glob_t matches;
    int is_found;

    if (!run_find_program(program, path)) {
        return 0;
    }

    snprintf(pattern, sizeof(pattern),
             "%s/../lib*/{openmpi/mca_accelerator_cuda,libmca_common_cuda}.so*",
             dirname(path));
    is_found = (glob(pattern, GLOB_BRACE, NULL, &matches) == 0);
    globfree(&matches);
    return is_found;
}

/* The command itself if it is like mpirun, and otherwise the one on the path */
static const char *run_mpi_launcher(const char *command)
{
    return ((command != NULL) &&
            (strstr(command, "mpirun") || strstr(command, "mpiexec"))) ?
                   command :
                   "mpirun";
}

static void run_check_transports(void)
{
    const char *tls = getenv("UCX_TLS");

    if ((tls != NULL) && (*tls != '^') && !uct_replay_tls_names_us(tls) &&
        (strstr(tls, "all") == NULL)) {
        warnx("UCX_TLS=%s leaves out " UCT_REPLAY_NAME
              "; add it to the list, or unset UCX_TLS",
              tls);
    }
}

void run_apply_settings(const run_options_t *options)
{
    char plugin[PATH_MAX];
    char *value;

    uct_replay_loader_find(plugin);
    if (access(plugin, R_OK) != 0) {
        err(RUN_EXIT_FAILURE, "the plugin is not installed: %s", plugin);
    }

    value = plugin_path_value(plugin);
    run_set(options, UCT_REPLAY_LOADER_VARIABLE, value);
    free(value);

    run_check_transports();
    run_set_defaults(options, run_defaults);
    run_set_defaults(options, uct_replay_mpi_defaults);
    if (options->has_small_messages) {
        run_set_defaults(options, run_small_message_defaults);
    }

    if (run_is_beside_cuda_aware_mpi(run_mpi_launcher(options->command[0])) &&
        !uct_replay_default_is_overridden(UCT_REPLAY_OMPI_CUDA_VARIABLE)) {
        run_set(options, UCT_REPLAY_OMPI_CUDA_VARIABLE, "1");
    }
}
