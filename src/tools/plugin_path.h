/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The environment variables that make UCX load the plugin */

#ifndef UCX_REPLAY_TOOLS_PLUGIN_PATH_H_
#define UCX_REPLAY_TOOLS_PLUGIN_PATH_H_

#include "uct/abi/loader.h"

typedef struct {
    const char *name;
    const char *suffix; /* follows the plugin's folder in its value */
} plugin_variable_t;

/* For a UCX that finds plugins, and for any UCX */
extern const plugin_variable_t plugin_path_variable, plugin_preload_variable;

/**
 * @param plugin_file  NULL for the file's name alone, with no folder.
 * @return The variable's value with this plugin added. The caller frees it.
 */
char *
plugin_path_value(const plugin_variable_t *variable, const char *plugin_file);

#endif
