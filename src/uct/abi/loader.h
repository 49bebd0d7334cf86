/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Finds and loads the plugin */

#ifndef UCT_REPLAY_LOADER_H_
#define UCT_REPLAY_LOADER_H_

#include "release.h"

#include <ucp/api/ucp.h>
#include <uct/api/uct.h>

#include <dlfcn.h>
#include <stdio.h>

#define UCT_REPLAY_PLUGIN_SONAME "libuct_replay.so.0"

/* A function of libuct that nothing interposes. Its address tells one UCX from
 * another. */
#define UCT_REPLAY_UCX_MARK "uct_component_register"

#define UCT_REPLAY_PROBLEM_SIZE 1024

/* Describes a problem, and gives zero */
#define uct_replay_refuse(_problem, ...) \
    ({ \
        if ((_problem) != NULL) { \
            snprintf(_problem, UCT_REPLAY_PROBLEM_SIZE, __VA_ARGS__); \
        } \
        0; \
    })

/**
 * In the plugin: load the transport for a UCX, and register it there, unless
 * that has been done.
 *
 * @param [in]  address  Is in that UCX's libuct or libucp.
 * @param [out] problem  Has room for UCT_REPLAY_PROBLEM_SIZE bytes, or is NULL.
 * @return The transport's handle, or NULL.
 */
void *uct_replay_bind(const void *address, char *problem);

/**
 * In the plugin: the same, but print a problem, once, if the transport was
 * asked for.
 */
void uct_replay_offer(const void *address);

/**
 * In the transport: register it, if it is linked with the UCX of this mark.
 *
 * @return The mark of the UCX that it is linked with.
 */
const void *uct_replay_start(const void *mark, unsigned minor);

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

/**
 * Call a plugin's uct_replay_offer.
 *
 * @return Zero if the plugin is NULL, or has no such function.
 */
static inline int uct_replay_loader_offer(void *plugin, const void *address)
{
    typeof(uct_replay_offer) *offer =
            (plugin != NULL) ? dlsym(plugin, "uct_replay_offer") : NULL;

    if (offer != NULL) {
        offer(address);
    }

    return offer != NULL;
}

/**
 * Get the transport for the caller's own UCX, as uct_replay_bind does.
 *
 * @param plugin  What one of the two functions above has just returned.
 */
static inline void *uct_replay_loader_bind(void *plugin, char *problem)
{
    typeof(uct_replay_bind) *bind = (plugin != NULL) ?
                                            dlsym(plugin, "uct_replay_bind") :
                                            NULL;

    if (bind == NULL) {
        uct_replay_refuse(
                problem,
                "%s; install this release's plugin, or set UCX_PLUGIN_PATH to it",
                dlerror());
        return NULL;
    }

    return bind(ucp_get_version, problem);
}

#endif
