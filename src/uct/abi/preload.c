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
#include <link.h>
#include <stdio.h>
#include <string.h>

static void uct_replay_preload_plugin(const void *real)
{
    int was_loaded;

    if (!uct_replay_loader_offer(uct_replay_loader_open(&was_loaded), real)) {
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

static int
uct_replay_preload_came_later(const void *function, const void *other)
{
    struct link_map *map, *earlier;
    Dl_info info;

    if (!dladdr1(function, &info, (void **)&map, RTLD_DL_LINKMAP) ||
        !dladdr1(other, &info, (void **)&earlier, RTLD_DL_LINKMAP)) {
        return 0;
    }

    while ((map != NULL) && (map != earlier)) {
        map = map->l_prev;
    }

    return map != NULL;
}

static void *uct_replay_preload_find_from(const void *address)
{
    Dl_info info;

    return dladdr(address, &info) ? uct_replay_preload_find_in(info.dli_fname) :
                                    NULL;
}

/* Skips other installations of this library, which would take us for the caller
 * and so lose its UCX */
static void *uct_replay_preload_find_global(void)
{
    void *next = dlsym(RTLD_NEXT, "uct_query_components");
    Dl_info info;

    if (dladdr(next, &info) && strstr(info.dli_fname, "libreplay_preload.so")) {
        return uct_replay_preload_find_from(
                dlsym(RTLD_DEFAULT, UCT_REPLAY_UCX_MARK));
    }

    return next;
}

/* Finds the function that the caller would have been bound to. MPI and Python
 * load UCX outside the global scope, and another UCX may enter that later. */
static void *uct_replay_preload_find_real(const void *caller)
{
    void *global = uct_replay_preload_find_global();
    void *own    = uct_replay_preload_find_from(caller);

    if ((own != NULL) && (own != uct_query_components) &&
        ((global == NULL) || uct_replay_preload_came_later(global, own))) {
        return own;
    }

    return global ?: uct_replay_preload_find_in("libuct.so.0");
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
