/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "plugin.h"

#include <uct/api/uct.h>

#include <dlfcn.h>

#define PLUGIN_SONAME "libuct_replay.so.0"

void *plugin_load(int *is_found_p)
{
    uct_component_h *components;
    unsigned count;
    void *plugin;

    if (uct_query_components(&components, &count) == UCS_OK) {
        uct_release_component_list(components);
    }

    plugin      = dlopen(PLUGIN_SONAME, RTLD_LAZY | RTLD_NOLOAD);
    *is_found_p = (plugin != NULL);
    return *is_found_p ?
                   plugin :
                   dlopen(UCX_REPLAY_PLUGIN_DIR "/" PLUGIN_SONAME, RTLD_LAZY);
}
