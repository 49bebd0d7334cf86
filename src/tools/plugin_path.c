/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "plugin_path.h"

#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

const plugin_variable_t plugin_path_variable    = {"UCX_PLUGIN_PATH", ""};
const plugin_variable_t plugin_preload_variable = {"LD_PRELOAD",
                                                   "/libreplay_preload.so.0"};

static int list_has(const char *list, const char *entry)
{
    const size_t length = strlen(entry);
    const char *at;

    for (at = list; (at = strstr(at, entry)) != NULL; at += length) {
        if (((at == list) || strchr(": ", at[-1])) &&
            strchr(": ", at[length])) {
            return 1;
        }
    }

    return 0;
}

char *
plugin_path_value(const plugin_variable_t *variable, const char *plugin_file)
{
    const char *list = getenv(variable->name) ?: "";
    char folder[PATH_MAX], entry[PATH_MAX + NAME_MAX];
    char *value;

    if (plugin_file == NULL) {
        snprintf(entry, sizeof(entry), "%s", variable->suffix + 1);
    } else {
        snprintf(entry, sizeof(entry), "%s", plugin_file);
        snprintf(entry, sizeof(entry), "%s%s",
                 realpath(dirname(entry), folder) ?: ".", variable->suffix);
    }

    if (list_has(list, entry)) {
        *entry = '\0';
    }

    if (asprintf(&value, "%s%s%s", entry, (*entry && *list) ? ":" : "", list) <
        0) {
        err(EXIT_FAILURE, "%s", variable->name);
    }

    return value;
}
