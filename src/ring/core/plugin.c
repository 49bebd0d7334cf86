/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "plugin.h"
#include "check.h"

#include "ucs/tls_name.h"
#include "uct/abi/loader.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

static struct {
    const uct_replay_extension_t *extension;
    char problem[UCT_REPLAY_PROBLEM_SIZE];
    _Atomic pid_t loader; /* the process that is loading it, meanwhile */
} ring_plugin;

static void ring_plugin_find(void)
{
    typeof(uct_replay_extension) *get;
    int was_loaded;
    void *library;

    /* pthread_once runs this again in such a child, where UCX's loader would
     * hang. A fork cannot wait for us, since the plugin adds fork handlers. */
    if (ring_plugin.loader != 0) {
        snprintf(
                ring_plugin.problem, sizeof(ring_plugin.problem),
                "this process was forked while process %d was opening its first ring; fork before or after that",
                ring_plugin.loader);
        return;
    }

    ring_plugin.loader = getpid();
    library = uct_replay_loader_bind(uct_replay_loader_open_after_ucx(
                                             &was_loaded),
                                     ring_plugin.problem);
    ring_plugin.loader = 0;
    if (library == NULL) {
        return;
    }

    get                   = dlsym(library, "uct_replay_extension");
    ring_plugin.extension = (get != NULL) ? get(UCT_REPLAY_EXTENSION_VERSION) :
                                            NULL;
    snprintf(ring_plugin.problem, sizeof(ring_plugin.problem),
             "it is of another release than libucx_replay");
}

static ucs_status_t ring_open_md(ring_t *ring)
{
    uct_md_config_t *config;
    ucs_status_t status;

    status = uct_md_config_read(ring->plugin->component, NULL, NULL, &config);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_config_modify(config, "REPLAY_COPY_SHARE_ALLOC", "y");
    if (status == UCS_OK) {
        /* Opening the MD by name works even if UCX_TLS hides it from UCP */
        status = uct_md_open(ring->plugin->component, UCT_REPLAY_NAME, config,
                             &ring->md);
    }

    uct_config_release(config);
    return status;
}

ucs_status_t ring_find_plugin(const uct_replay_extension_t **plugin_p)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, ring_plugin_find);
    *plugin_p = ring_plugin.extension;
    return (*plugin_p != NULL) ?
                   UCS_OK :
                   ring_error(UCS_ERR_NO_DEVICE,
                              "cannot use the replay_copy plugin: %s",
                              ring_plugin.problem);
}

ucs_status_t ring_open_plugin(ring_t *ring)
{
    ucs_status_t status = ring_find_plugin(&ring->plugin);

    if (status != UCS_OK) {
        return status;
    }

    ring->plugin->fork_block();
    status = ring_open_md(ring);
    ring->plugin->fork_unblock();
    return status;
}
