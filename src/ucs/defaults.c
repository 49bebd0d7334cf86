/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "defaults.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const uct_replay_default_t uct_replay_mpi_defaults[] = {
    /* Open MPI uses UCX only with the network cards that it knows, and Debian's
     * build not at all */
    {"OMPI_MCA_pml", "ucx"},
    {"OMPI_MCA_pml_ucx_tls", "any"},
    {"OMPI_MCA_pml_ucx_devices", "any"},
    {"OMPI_MCA_osc", "^pt2pt"},
    {NULL}};

/* Whether a file of "KEY = VALUE" lines has the key. The folder may be NULL. */
static int
uct_replay_file_sets(const char *folder, const char *file, const char *key)
{
    char text[PATH_MAX], word[128];
    int is_set = 0;
    FILE *stream;

    if (folder == NULL) {
        return 0;
    }

    snprintf(text, sizeof(text), "%s/%s", folder, file);
    stream = fopen(text, "re");
    if (stream == NULL) {
        return 0;
    }

    while (!is_set && (fgets(text, sizeof(text), stream) != NULL)) {
        is_set = (sscanf(text, " %127[^= \t]", word) == 1) &&
                 !strcmp(word, key);
    }

    fclose(stream);
    return is_set;
}

/* The same for the files that this variable lists */
static int uct_replay_listed_file_sets(const char *variable, const char *key)
{
    char *list = strdup(getenv(variable) ?: ""), *rest = list;
    const char *path;
    int is_set = 0;

    while (!is_set && ((path = strsep(&rest, ",:")) != NULL)) {
        is_set = uct_replay_file_sets((*path == '/') ? "" : ".", path, key);
    }

    free(list);
    return is_set;
}

int uct_replay_user_has_set(const char *name)
{
    const char *home      = getenv("HOME");
    const char *parameter = strstr(name, "_MCA_");

    if (getenv(name) != NULL) {
        return 1;
    }

    /* Naming an mtl is a way to choose the pml that uses it */
    if (!strcmp(name, "OMPI_MCA_pml") &&
        (*(getenv("OMPI_MCA_mtl") ?: "^") != '^')) {
        return 1;
    }

    if (parameter != NULL) {
        parameter += strlen("_MCA_");
        return uct_replay_listed_file_sets("OMPI_MCA_mca_base_param_files",
                                           parameter) ||
               uct_replay_file_sets(home, ".openmpi/mca-params.conf",
                                    parameter) ||
               uct_replay_file_sets(home, ".prte/mca-params.conf", parameter) ||
               uct_replay_file_sets(home, ".pmix/mca-params.conf", parameter);
    }

    return uct_replay_file_sets("/etc/ucx", "ucx.conf", name) ||
           uct_replay_file_sets(home, "ucx.conf", name) ||
           uct_replay_file_sets(getenv("UCX_CONFIG_DIR"), "ucx.conf", name) ||
           uct_replay_file_sets(".", "ucx.conf", name);
}
