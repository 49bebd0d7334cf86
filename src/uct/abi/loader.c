/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Looks for the plugin in a folder relative to the binary that contains this
 * code */
static int uct_replay_loader_find_near(const char *folder, char *path)
{
    static const char here;
    char program[PATH_MAX];
    const char *file, *name;
    Dl_info self;

    /* For an executable, dladdr gives only argv[0] */
    file = (dladdr(&here, &self) && strstr(self.dli_fname, ".so.")) ?
                   self.dli_fname :
                   realpath("/proc/self/exe", program);
    name = (file != NULL) ? strrchr(file, '/') : NULL;
    if (name == NULL) {
        return 0;
    }

    snprintf(path, PATH_MAX, "%.*s/%s" UCT_REPLAY_PLUGIN_SONAME,
             (int)(name - file), file, folder);
    return access(path, F_OK) == 0;
}

void uct_replay_loader_find(char *path)
{
    if (!uct_replay_loader_find_near("ucx/", path) &&
        !uct_replay_loader_find_near("", path) &&
        !uct_replay_loader_find_near("../lib/ucx/", path)) {
        snprintf(path, PATH_MAX, "%s/" UCT_REPLAY_PLUGIN_SONAME,
                 UCX_REPLAY_PLUGIN_DIR);
    }
}

void *uct_replay_loader_open(int *was_loaded_p)
{
    void *plugin = dlopen(UCT_REPLAY_PLUGIN_SONAME, RTLD_LAZY | RTLD_NOLOAD);
    char path[PATH_MAX];

    *was_loaded_p = (plugin != NULL);
    if (plugin != NULL) {
        return plugin;
    }

    uct_replay_loader_find(path);
    return dlopen(path, RTLD_LAZY);
}
