/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* In place of the engine's library.c: on this platform, HIP is all in headers
 */

#include "config.h"

#include "uct/rocm_copy/runtime.h"

#include <dlfcn.h>
#include <stdio.h>

#define TAKE_FUNCTION(_name) hip->_name = _name;

int uct_replay_hip_library_is_loaded(void)
{
    return 1;
}

int uct_replay_hip_library_open(uct_replay_hip_t *hip, char *problem,
                                size_t max)
{
    /* Some of them call the driver, which the build has nothing to link with */
    if (dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL) == NULL) {
        snprintf(problem, max, "%s", dlerror());
        return 0;
    }

    /* CUDA has none of the old runtimes' faults */
    hip->version = UCT_REPLAY_HIP_VERSION(6, 0);
    UCT_REPLAY_HIP_FUNCTIONS(TAKE_FUNCTION)
    return 1;
}
