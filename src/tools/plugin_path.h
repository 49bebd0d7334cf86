/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The environment variable that makes UCX load the plugin */

#ifndef TOOLS_PLUGIN_PATH_H_
#define TOOLS_PLUGIN_PATH_H_

#include "uct/abi/loader.h"

/**
 * @return The value for UCT_REPLAY_LOADER_VARIABLE, with the entries that it
 *         already has. The caller frees it. Exits if there is no memory.
 */
char *plugin_path_value(const char *plugin_file);

#endif
