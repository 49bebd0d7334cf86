/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Finding the plugin, and opening its memory domain */

#include "config.h"

#include "internal.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define RING_PLUGIN_SONAME "libuct_replay.so.0"

static struct {
    const uct_replay_extension_t *extension;
    char problem[512];
} ring_plugin;

/* In a folder that is given from this library's own */
static void *ring_plugin_load_near(const char *folder)
{
    char path[PATH_MAX];
    const char *name;
    Dl_info self;

    if (!dladdr(&ring_plugin, &self) ||
        !(name = strrchr(self.dli_fname, '/'))) {
        return NULL;
    }

    snprintf(path, sizeof(path), "%.*s/%s/" RING_PLUGIN_SONAME,
             (int)(name - self.dli_fname), self.dli_fname, folder);
    return dlopen(path, RTLD_LAZY);
}

/* A process must have only one, so the one that UCX finds comes first */
static void *ring_plugin_load(void)
{
    uct_component_h *components;
    unsigned count;
    void *library;

    if (uct_query_components(&components, &count) == UCS_OK) {
        uct_release_component_list(components);
    }

    library = dlopen(RING_PLUGIN_SONAME, RTLD_LAZY | RTLD_NOLOAD);
    library = library ?: ring_plugin_load_near("ucx");
    library = library ?: ring_plugin_load_near(".");
    return library ?:
                     dlopen(UCX_REPLAY_PLUGIN_DIR "/" RING_PLUGIN_SONAME,
                            RTLD_LAZY);
}

static void ring_plugin_find(void)
{
    void *library = ring_plugin_load();
    typeof(uct_replay_extension) *get;

    if (library == NULL) {
        snprintf(ring_plugin.problem, sizeof(ring_plugin.problem),
                 "%s; install it beside libucx_replay, or set UCX_PLUGIN_PATH",
                 dlerror());
        return;
    }

    get                   = dlsym(library, "uct_replay_extension");
    ring_plugin.extension = (get != NULL) ? get(UCT_REPLAY_EXTENSION_VERSION) :
                                            NULL;
    snprintf(ring_plugin.problem, sizeof(ring_plugin.problem),
             "it is of another release than libucx_replay, or was built for "
             "another UCX; ucx_replay_info says more");
}

ucs_status_t ring_open_plugin(ring_t *ring)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uct_md_config_t *config;
    ucs_status_t status;

    pthread_once(&once, ring_plugin_find);
    ring->plugin = ring_plugin.extension;
    if (ring->plugin == NULL) {
        return ring_error(UCS_ERR_NO_DEVICE,
                          "cannot use the replay_copy plugin: %s",
                          ring_plugin.problem);
    }

    status = uct_md_config_read(ring->plugin->component, NULL, NULL, &config);
    if (status != UCS_OK) {
        return status;
    }

    /* Opened by name, it works although UCX_TLS keeps it from UCP */
    status = RING_STEPS(uct_config_modify(config, "REPLAY_COPY_SHARE_ALLOC",
                                          "y"),
                        uct_md_open(ring->plugin->component, "replay_copy",
                                    config, &ring->md));
    uct_config_release(config);
    return status;
}
