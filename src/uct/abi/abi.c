/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "abi.h"
#include "uct_private.h"

#include <dlfcn.h>

_Static_assert((UCT_VERNO_MAJOR == 1) && (UCT_VERNO_MINOR == 22),
               "uct_private.h describes UCX 1.22");

typedef void (*uct_replay_get_version_func_t)(unsigned *, unsigned *,
                                              unsigned *);

static int uct_replay_abi_has_symbol(const char *name)
{
    return dlsym(RTLD_DEFAULT, name) != NULL;
}

/* Only libucp knows its version, and a UCT program may not have loaded it */
static int uct_replay_abi_is_other_version(void)
{
    void *libucp   = dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD);
    unsigned major = UCT_VERNO_MAJOR;
    unsigned minor = UCT_VERNO_MINOR;
    uct_replay_get_version_func_t get_version;
    unsigned release;

    if (libucp != NULL) {
        get_version = (uct_replay_get_version_func_t)dlsym(libucp,
                                                           "ucp_get_version");
        if (get_version != NULL) {
            get_version(&major, &minor, &release);
        }
        dlclose(libucp);
    }

    return (major != UCT_VERNO_MAJOR) || (minor != UCT_VERNO_MINOR);
}

const char *uct_replay_abi_mismatch(void)
{
    if (!uct_replay_abi_has_symbol("uct_md_mem_query_v2")) {
        return "an older release";
    }

    if (uct_replay_abi_has_symbol("uct_md_mem_elem_release")) {
        return "a newer release";
    }

    if (uct_replay_abi_is_other_version()) {
        return "another release";
    }

    if ((UCS_CLASS_NAME(uct_base_iface_t).size != sizeof(uct_base_iface_t)) ||
        (UCS_CLASS_NAME(uct_base_ep_t).size != sizeof(uct_base_ep_t))) {
        return "a build with other layouts, as --enable-stats gives";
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

    /* dlsym also searches what the library links with */
    is_in_ucp = dladdr(dlsym(library, "ucp_get_version"), &ucp) &&
                (ucp.dli_fbase == owner.dli_fbase);
    dlclose(library);
    return is_in_ucp;
}
