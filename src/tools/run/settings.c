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
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RUN_MPICH_VARIABLE "MPIR_CVAR_NOLOCAL"

#define RUN_FORWARD_VARIABLE "PMIX_MCA_pmdl_ompi_include_envars"
#define RUN_FORWARDED \
    "OMPI_*,OPAL_*,UCX_REPLAY_COPY_*,UCX_RNDV_THRESH,UCX_RCACHE_ENABLE,UCX_PLUGIN_PATH,LD_PRELOAD"

static const uct_replay_default_t run_defaults[] = {
    {"UCX_REPLAY_COPY_ENABLE", "y"},
    /* Otherwise the ranks on other machines get only Open MPI's variables */
    {RUN_FORWARD_VARIABLE, RUN_FORWARDED},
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

static void
run_offer(const run_options_t *options, const char *name, const char *value)
{
    if (!uct_replay_user_has_set(name)) {
        run_set(options, name, value);
    }
}

static void run_set_defaults(const run_options_t *options,
                             const uct_replay_default_t *setting)
{
    for (; setting->name != NULL; ++setting) {
        run_offer(options, setting->name, setting->value);
    }
}

/* The settings that depend on which MPI runs, and how */
static void run_set_mpi_defaults(const run_options_t *options)
{
    const run_mpi_t mpi = run_mpi_inspect(options->command);

    if (mpi.has_cuda) {
        run_offer(options, UCT_REPLAY_OMPI_CUDA_VARIABLE, "1");
    }

    /* Open MPI binds a rank to one core, which leaves none for copy threads */
    if (!mpi.is_placed_by_user) {
        run_offer(options, "UCX_REPLAY_COPY_UNBIND_THREADS", "y");
    }

    /* Peers can map the memory of MPI_Win_allocate if it is System V's, but not
     * if it is a deleted file. All ranks must agree on this. */
    if (!mpi.is_within_rank) {
        run_offer(options, "OMPI_MCA_shmem_sysv_priority", "100");
    }

    /* MPICH bypasses UCX within a machine, and has no milder setting */
    if (mpi.is_mpich_on_ucx && !uct_replay_user_has_set(RUN_MPICH_VARIABLE) &&
        !uct_replay_user_has_set("MPIR_CVAR_NO_LOCAL")) {
        run_set(options, RUN_MPICH_VARIABLE, "1");
        warnx("so that MPICH uses UCX, each rank will seem to be alone on its machine; "
              "set " RUN_MPICH_VARIABLE
              "=0 if the program needs MPI_COMM_TYPE_SHARED, or 1 to hide this message");
    }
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

static void run_add_plugin(const run_options_t *options,
                           const plugin_variable_t *variable,
                           const char *plugin)
{
    char *value = plugin_path_value(variable, plugin);

    run_set(options, variable->name, value);
    free(value);
}

/* We cannot know the job's UCX, which may be too old to look for plugins */
static void run_preload(const run_options_t *options, const char *plugin)
{
    const char *asan;
    char *value;

    /* ld.so splits LD_PRELOAD at spaces, but not LD_LIBRARY_PATH */
    if (strchr(plugin, ' ') == NULL) {
        run_add_plugin(options, &plugin_preload_variable, plugin);
    } else {
        run_add_plugin(options, &(plugin_variable_t){"LD_LIBRARY_PATH", ""},
                       plugin);
        run_add_plugin(options, &plugin_preload_variable, NULL);
        run_offer(options, RUN_FORWARD_VARIABLE,
                  RUN_FORWARDED ",LD_LIBRARY_PATH");
    }

    /* AddressSanitizer exits if any library is loaded before it */
    asan = getenv("ASAN_OPTIONS") ?: "";
    if ((strstr(asan, "verify_asan_link_order") == NULL) &&
        (asprintf(&value, "verify_asan_link_order=0:%s", asan) >= 0)) {
        run_set(options, "ASAN_OPTIONS", value);
        free(value);
    }
}

void run_apply_settings(const run_options_t *options)
{
    char plugin[PATH_MAX];

    uct_replay_loader_find(plugin);
    if (access(plugin, R_OK) != 0) {
        err(RUN_EXIT_FAILURE, "the plugin is not installed: %s", plugin);
    }

    if (strchr(plugin, ':') != NULL) {
        errx(RUN_EXIT_FAILURE,
             "no list of folders can name %s; install it in a path with no colon",
             plugin);
    }

    run_add_plugin(options, &plugin_path_variable, plugin);
    run_preload(options, plugin);

    run_check_transports();
    run_set_defaults(options, run_defaults);
    run_set_defaults(options, uct_replay_mpi_defaults);
    if (options->has_small_messages) {
        run_set_defaults(options, run_small_message_defaults);
    }

    run_set_mpi_defaults(options);
}
