/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Before 1.22, UCX looks for no plugins. Under LD_PRELOAD, this loads ours when
 * the program first asks UCT what it has. It links no UCX library, so a program
 * keeps the UCX that it would have had, and one without UCX gets none.
 */

#include "config.h"

#include "loader.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static void uct_replay_preload_plugin(void)
{
    int was_loaded;

    if (uct_replay_loader_open(&was_loaded) == NULL) {
        fprintf(stderr, "replay_copy: staying out: %s\n", dlerror());
    }
}

static void *uct_replay_preload_find_in(const char *library)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *function;

    if (handle == NULL) {
        return NULL;
    }

    function = dlsym(handle, "uct_query_components");
    dlclose(handle);
    return function;
}

/* UCX is not in the global scope under MPI or Python, which open it late */
static void *uct_replay_preload_find_real(const void *caller)
{
    void *function = dlsym(RTLD_NEXT, "uct_query_components");
    Dl_info info;

    if ((function == NULL) && dladdr(caller, &info)) {
        function = uct_replay_preload_find_in(info.dli_fname);
    }

    return ((function != NULL) && (function != uct_query_components)) ?
                   function :
                   uct_replay_preload_find_in("libuct.so.0");
}

ucs_status_t
uct_query_components(uct_component_h **components_p, unsigned *num_components_p)
{
    static pthread_once_t once         = PTHREAD_ONCE_INIT;
    typeof(uct_query_components) *real = uct_replay_preload_find_real(
            __builtin_return_address(0));

    if (real == NULL) {
        return UCS_ERR_NO_ELEM;
    }

    /* A private copy under another name, as in some wheels, is left alone */
    if (real == uct_replay_preload_find_in("libuct.so.0")) {
        pthread_once(&once, uct_replay_preload_plugin);
    }

    return real(components_p, num_components_p);
}
