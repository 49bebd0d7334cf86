/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * libucs loads this module during its initialization, before UCP reads UCX_TLS.
 * The module replaces "replay_copy" in that variable with the truncated name
 * that UCX uses for the transport. That is also before an MPI library reads the
 * settings of its UCX parts, so the module gives those their defaults.
 */

#include "config.h"

#include "defaults.h"
#include "tls_name.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void __attribute__((constructor)) uct_replay_rewrite_tls(void)
{
    const char *value;
    char *name, *normalized;
    size_t index = 0;

    /* setenv replaces a variable in place, so the index stays valid */
    while ((value = uct_replay_tls_next_in_env(&index)) != NULL) {
        name = strdup(environ[index - 1]);
        if (name == NULL) {
            continue;
        }

        normalized     = name + (value - environ[index - 1]);
        normalized[-1] = '\0';
        uct_replay_tls_normalize(value, normalized);
        if (strcmp(normalized, value) != 0) {
            setenv(name, normalized, 1);
        }

        free(name);
    }
}

/* Open MPI's, if the program is linked with it */
extern const bool opal_built_with_cuda_support
        __attribute__((weak, visibility("default")));

static void uct_replay_set_default(const char *name, const char *value)
{
    if (!uct_replay_user_has_set(name)) {
        setenv(name, value, 0);
    }
}

static void __attribute__((constructor)) uct_replay_set_mpi_defaults(void)
{
    const uct_replay_default_t *setting;

    if (!uct_replay_tls_names_us(getenv("UCX_TLS") ?: "")) {
        return;
    }

    for (setting = uct_replay_mpi_defaults; setting->name != NULL; ++setting) {
        uct_replay_set_default(setting->name, setting->value);
    }

    if ((&opal_built_with_cuda_support != NULL) &&
        opal_built_with_cuda_support) {
        uct_replay_set_default(UCT_REPLAY_OMPI_CUDA_VARIABLE, "1");
    }
}
