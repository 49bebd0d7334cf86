/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Replaces the ROCm engine's library.c. On HIP's NVIDIA platform there is no
 * library to load, because all of HIP is inline functions in headers. */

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
    /* Some of those functions call the CUDA driver, which is not available to
     * link with at build time */
    if (dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL) == NULL) {
        snprintf(problem, max, "%s", dlerror());
        return 0;
    }

    /* CUDA keeps the last error as HIP 7 does, and has none of the bugs that
     * the engine works around in HIP 5 */
    hip->version = UCT_REPLAY_HIP_VERSION(7, 0);
    UCT_REPLAY_HIP_FUNCTIONS(TAKE_FUNCTION)
    return 1;
}
