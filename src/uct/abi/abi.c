/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "abi.h"
#include "uct_private.h"

#include <ucs/sys/preprocessor.h>

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <unwind.h>

#define UCT_REPLAY_ABI_RANGE \
    "1." UCS_PP_MAKE_STRING(UCT_REPLAY_UCX_OLDEST) " to 1." UCS_PP_MAKE_STRING( \
            UCT_REPLAY_UCX_NEWEST)

typedef void (*uct_replay_get_version_func_t)(unsigned *, unsigned *,
                                              unsigned *);

typedef struct {
    unsigned major;
    unsigned minor;
} uct_replay_release_t;

static int uct_replay_abi_has_symbol(const char *name)
{
    return dlsym(RTLD_DEFAULT, name) != NULL;
}

/* Infers UCX's minor version from its symbols. Any release outside the
 * supported range gives the number just beyond that end of the range. */
static unsigned uct_replay_abi_minor_by_symbols(void)
{
    /* For each release, oldest first, a function that it introduced */
    static const char *const symbols[] = {"uct_iface_fill_info_str_buf",
                                          "uct_rkey_unpack_v2",
                                          "uct_ep_get_device_ep",
                                          "uct_md_mem_elem_pack",
                                          "uct_md_mem_query_v2",
                                          "uct_md_mem_elem_release"};
    unsigned count                     = ucs_static_array_size(symbols);

    while ((count > 0) && !uct_replay_abi_has_symbol(symbols[count - 1])) {
        --count;
    }

    return UCT_REPLAY_UCX_OLDEST + count - 1;
}

/* Only libucp reports its version, and a UCT program may not have loaded it */
static int uct_replay_abi_query_ucp(uct_replay_release_t *release)
{
    void *libucp = dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD);
    uct_replay_get_version_func_t get_version;
    unsigned patch;

    if (libucp == NULL) {
        return 0;
    }

    get_version = (uct_replay_get_version_func_t)dlsym(libucp,
                                                       "ucp_get_version");
    if (get_version != NULL) {
        get_version(&release->major, &release->minor, &patch);
    }

    dlclose(libucp);
    return get_version != NULL;
}

static const char *
uct_replay_abi_describe(uct_replay_release_t release, int is_exact)
{
    const int is_newer = (release.major > 1) ||
                         (release.minor > UCT_REPLAY_UCX_NEWEST);
    const int is_known = !is_newer && (release.minor >= UCT_REPLAY_UCX_OLDEST);
    static char text[128];

    snprintf(text, sizeof(text), "%u.%u%s; %s", release.major, release.minor,
             (is_known || is_exact) ? "" :
             is_newer               ? " or newer" :
                                      " or older",
             is_known ? "rebuild the plugin against it" :
                        "only UCX " UCT_REPLAY_ABI_RANGE " is supported");
    return text;
}

const char *uct_replay_abi_mismatch(void)
{
    const uct_replay_release_t inferred = {1,
                                           uct_replay_abi_minor_by_symbols()};
    uct_replay_release_t reported;

    if (uct_replay_abi_query_ucp(&reported) &&
        ((reported.major != 1) || (reported.minor != UCT_REPLAY_UCX_MINOR))) {
        return uct_replay_abi_describe(reported, 1);
    }

    /* A development snapshot may have one release's number and another's
     * layouts */
    if (inferred.minor != UCT_REPLAY_UCX_MINOR) {
        return uct_replay_abi_describe(inferred, 0);
    }

    if (uct_replay_abi_has_symbol("ucs_stats_node_alloc")) {
        return "a build with --enable-stats; use one without";
    }

    if ((UCS_CLASS_NAME(uct_base_iface_t).size != sizeof(uct_base_iface_t)) ||
        (UCS_CLASS_NAME(uct_base_ep_t).size != sizeof(uct_base_ep_t))) {
        return "a build with other layouts; use an unmodified release";
    }

    return NULL;
}

int uct_replay_abi_is_in_ucp(const void *function)
{
    Dl_info owner, ucp;
    void *library;
    int is_in_ucp;

    library = dladdr(function, &owner) ?
                      dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD) :
                      NULL;
    if (library == NULL) {
        return 0;
    }

    /* Compare the libraries, because dlsym also searches dependencies */
    is_in_ucp = dladdr(dlsym(library, "ucp_get_version"), &ucp) &&
                (ucp.dli_fbase == owner.dli_fbase);
    dlclose(library);
    return is_in_ucp;
}

static const void *uct_replay_abi_library_of(const void *code)
{
    Dl_info info;

    return dladdr(code, &info) ? info.dli_fbase : NULL;
}

typedef struct {
    int has_seen_libuct;
    const void *caller;
} uct_replay_abi_walk_t;

static _Unwind_Reason_Code
uct_replay_abi_visit_frame(struct _Unwind_Context *frame, void *arg)
{
    uct_replay_abi_walk_t *walk = arg;
    const void *code            = (const void *)_Unwind_GetIP(frame);

    if (uct_replay_abi_library_of(code) ==
        uct_replay_abi_library_of(uct_component_register)) {
        walk->has_seen_libuct = 1;
    } else if (walk->has_seen_libuct) {
        walk->caller = code;
        return _URC_END_OF_STACK;
    }

    return _URC_NO_REASON;
}

/* UCT tells a component nothing about its caller, so look for the first frame
 * above those of libuct. backtrace() would find none where it cannot load
 * libgcc_s. */
int uct_replay_abi_caller_is_ucp(void)
{
    uct_replay_abi_walk_t walk = {0};

    _Unwind_Backtrace(uct_replay_abi_visit_frame, &walk);
    return (walk.caller != NULL) && uct_replay_abi_is_in_ucp(walk.caller);
}

static _Unwind_Reason_Code
uct_replay_abi_visit_for_mpi(struct _Unwind_Context *frame, void *arg)
{
    int *is_found = arg;
    Dl_info info;

    *is_found = dladdr((const void *)_Unwind_GetIP(frame), &info) &&
                (fnmatch("*/libmpi*([!/])", info.dli_fname, FNM_EXTMATCH) == 0);
    return *is_found ? _URC_END_OF_STACK : _URC_NO_REASON;
}

int uct_replay_abi_is_within_mpi(void)
{
    int is_found = 0;

    _Unwind_Backtrace(uct_replay_abi_visit_for_mpi, &is_found);
    return is_found;
}
