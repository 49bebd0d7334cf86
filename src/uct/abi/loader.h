/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Finds and loads the plugin */

#ifndef UCT_REPLAY_LOADER_H_
#define UCT_REPLAY_LOADER_H_

#include "release.h"

#include <uct/api/uct.h>

#define UCT_REPLAY_PLUGIN_SONAME "libuct_replay.so.0"

/* To make UCX load the plugin, set this variable to the plugin's folder
 * followed by this suffix */
#if UCT_REPLAY_UCX_FINDS_PLUGINS
#define UCT_REPLAY_LOADER_VARIABLE "UCX_PLUGIN_PATH"
#define UCT_REPLAY_LOADER_SUFFIX   ""
#else
#define UCT_REPLAY_LOADER_VARIABLE "LD_PRELOAD"
#define UCT_REPLAY_LOADER_SUFFIX   "/libreplay_preload.so.0"
#endif

/**
 * Give the path of the plugin that was built or installed with the caller.
 *
 * @param [out] path  Has room for PATH_MAX bytes.
 */
void uct_replay_loader_find(char *path);

/**
 * Open the plugin. A process must have only one copy, so use the one that is
 * already loaded, if any. Otherwise load the one that was built or installed
 * with the caller.
 *
 * @param [out] was_loaded_p Whether it was already loaded.
 * @return Its handle, or NULL with the cause in dlerror().
 */
void *uct_replay_loader_open(int *was_loaded_p);

/**
 * Like uct_replay_loader_open, but first let UCX load the plugin itself.
 */
static inline void *uct_replay_loader_open_after_ucx(int *was_loaded_p)
{
    uct_component_h *components;
    unsigned count;

    if (uct_query_components(&components, &count) == UCS_OK) {
        uct_release_component_list(components);
    }

    return uct_replay_loader_open(was_loaded_p);
}

#endif
