/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * UCX before 1.22 does not search for plugins. This LD_PRELOAD library loads
 * ours on the first call to uct_query_components. It links with no UCX library,
 * so it does not change which UCX a program loads, or add UCX to a program that
 * has none.
 */

#include "config.h"

#include "loader.h"

#include <dlfcn.h>
#include <stdio.h>

static void uct_replay_preload_plugin(const void *real)
{
    int was_loaded;
    void *plugin = uct_replay_loader_open(&was_loaded);
    typeof(uct_replay_offer) *offer =
            (plugin != NULL) ? dlsym(plugin, "uct_replay_offer") : NULL;

    if (offer != NULL) {
        offer(real);
    } else {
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

/* MPI and Python load UCX with dlopen, outside the global scope, so RTLD_NEXT
 * may not find it */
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
    static const void *_Atomic served;
    typeof(uct_query_components) *real = uct_replay_preload_find_real(
            __builtin_return_address(0));

    if (real == NULL) {
        return UCS_ERR_NO_ELEM;
    }

    if (real != served) {
        uct_replay_preload_plugin(real);
        served = real;
    }

    return real(components_p, num_components_p);
}
