/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "abi.h"
#include "uct_private.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <unwind.h>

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
