/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "identify.h"

#include "loader.h"
#include "uct_private.h"

#include <link.h>
#include <unwind.h>

typedef struct {
    const char *name;
    void *address;
} uct_replay_search_t;

/* The program's own is empty, as dlopen wants it */
static const char *uct_replay_path_of(const void *address)
{
    struct link_map *map;
    Dl_info info;

    return dladdr1(address, &info, (void **)&map, RTLD_DL_LINKMAP) ?
                   map->l_name :
                   NULL;
}

/* Looks in the library that has this address, and in its dependencies */
static void *uct_replay_find_from(const void *address, const char *name)
{
    const char *path = uct_replay_path_of(address);
    void *library    = (path != NULL) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) :
                                        NULL;
    void *found;

    if (library == NULL) {
        return NULL;
    }

    found = dlsym(library, name);
    dlclose(library);
    return found;
}

static _Unwind_Reason_Code
uct_replay_search_frame(struct _Unwind_Context *frame, void *arg)
{
    uct_replay_search_t *search = arg;

    search->address = uct_replay_find_from((const void *)_Unwind_GetIP(frame),
                                           search->name);
    return (search->address != NULL) ? _URC_END_OF_STACK : _URC_NO_REASON;
}

void *uct_replay_find_in_callers(const char *name)
{
    uct_replay_search_t search = {name, NULL};

    _Unwind_Backtrace(uct_replay_search_frame, &search);
    return search.address;
}

/* Looks where the dynamic linker will, for the transport */
static void *uct_replay_ucx_find(const uct_replay_ucx_t *ucx, const char *name)
{
    return (ucx->is_hidden ? NULL : dlsym(RTLD_DEFAULT, name)) ?:
                   dlsym(ucx->handle, name);
}

/* An older release than we support gives the number just below those */
static unsigned uct_replay_minor_by_symbols(const uct_replay_ucx_t *ucx)
{
    /* For each release, oldest first, a function that it introduced */
    static const char *const symbols[] = {"uct_iface_fill_info_str_buf",
                                          "uct_rkey_unpack_v2",
                                          "uct_ep_get_device_ep",
                                          "uct_md_mem_elem_pack",
                                          "uct_md_mem_query_v2",
                                          "uct_ep_get_sgl_zcopy"};
    unsigned count                     = ucs_static_array_size(symbols);

    while ((count > 0) &&
           (uct_replay_ucx_find(ucx, symbols[count - 1]) == NULL)) {
        --count;
    }

    return UCT_REPLAY_UCX_OLDEST + count - 1;
}

/* Only libucp reports its version. Changes nothing if this UCX's is not loaded.
 */
static void uct_replay_ask_ucp(const uct_replay_ucx_t *ucx, unsigned *major_p,
                               unsigned *minor_p)
{
    void (*get_version)(unsigned *, unsigned *, unsigned *) =
            uct_replay_ucx_find(ucx, "ucp_get_version")                 ?:
                    uct_replay_find_from(ucx->given, "ucp_get_version") ?:
                    uct_replay_find_in_callers("ucp_get_version");
    unsigned patch;

    if ((get_version != NULL) &&
        (uct_replay_find_from(get_version, UCT_REPLAY_UCX_MARK) == ucx->mark)) {
        get_version(major_p, minor_p, &patch);
    }
}

static int
uct_replay_has_class(const uct_replay_ucx_t *ucx, const char *name, size_t size)
{
    const ucs_class_t *class = uct_replay_ucx_find(ucx, name);

    return (class != NULL) && (class->size == size);
}

static int uct_replay_check_release(const uct_replay_ucx_t *ucx, char *problem)
{
    unsigned major = 1, minor = ucx->minor;

    uct_replay_ask_ucp(ucx, &major, &minor);
    if ((major != 1) || (minor < UCT_REPLAY_UCX_OLDEST) ||
        (minor > UCT_REPLAY_UCX_NEWEST)) {
        return uct_replay_refuse(
                problem,
                "%s is UCX %u.%u%s; only UCX 1.%d to 1.%d is supported",
                ucx->path, major, minor,
                (minor == (UCT_REPLAY_UCX_OLDEST - 1)) ? " or older" : "",
                UCT_REPLAY_UCX_OLDEST, UCT_REPLAY_UCX_NEWEST);
    }

    if (minor != ucx->minor) {
        return uct_replay_refuse(
                problem,
                "%s is a snapshot between UCX 1.%u and 1.%u; use a release",
                ucx->path, ucx->minor, minor);
    }

    if (uct_replay_ucx_find(ucx, "ucs_stats_node_alloc") != NULL) {
        return uct_replay_refuse(
                problem, "%s is a build with --enable-stats; use one without",
                ucx->path);
    }

    if (!uct_replay_has_class(ucx, "uct_base_iface_t_class",
                              sizeof(uct_base_iface_t)) ||
        !uct_replay_has_class(ucx, "uct_base_ep_t_class",
                              sizeof(uct_base_ep_t))) {
        return uct_replay_refuse(
                problem,
                "%s is a build with other layouts; use an unmodified release",
                ucx->path);
    }

    return 1;
}

int uct_replay_identify(const void *address, uct_replay_ucx_t *ucx,
                        char *problem)
{
    const void *global = dlsym(RTLD_DEFAULT, UCT_REPLAY_UCX_MARK);

    ucx->given  = address;
    ucx->mark   = uct_replay_find_from(address, UCT_REPLAY_UCX_MARK);
    ucx->path   = uct_replay_path_of(ucx->mark);
    ucx->handle = (ucx->path != NULL) ?
                          dlopen(ucx->path, RTLD_LAZY | RTLD_NOLOAD) :
                          NULL;
    if (ucx->handle == NULL) {
        return uct_replay_refuse(
                problem, "the caller has no shared libuct of UCX 1.%d to 1.%d",
                UCT_REPLAY_UCX_OLDEST, UCT_REPLAY_UCX_NEWEST);
    }

    ucx->is_hidden = (global != NULL) && (global != ucx->mark);
    ucx->minor     = uct_replay_minor_by_symbols(ucx);
    return uct_replay_check_release(ucx, problem);
}
