/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Loads the HIP runtime, tracks fork and exit, and converts its errors */

#include "config.h"

#include "runtime.h"

#include "uct/gpu/gpu.h"

#include <stdio.h>

uct_replay_hip_t uct_replay_hip;

static char uct_replay_hip_load_problem[512];
static int uct_replay_hip_device_count;
static _Atomic uct_replay_hip_state_t uct_replay_hip_current_state;

static void uct_replay_hip_in_child(void)
{
    uct_replay_hip_current_state = UCT_REPLAY_HIP_FORKED;
}

/* Registered after the runtime's own exit handlers, so it runs before them */
static void uct_replay_hip_at_exit(void)
{
    if (uct_replay_hip_current_state == UCT_REPLAY_HIP_RUNNING) {
        /* A later handler may unmap memory that launched work is using */
        uct_replay_gpu_stream_wait_all();
        uct_replay_hip_current_state = UCT_REPLAY_HIP_EXITING;
    }
}

static uct_replay_hip_traits_t uct_replay_hip_traits(int version)
{
    return (uct_replay_hip_traits_t){
        .survives_wrong_kernels = (version >= UCT_REPLAY_HIP_VERSION(5, 4)),
        .placeholder_is_hsa     = (version >= UCT_REPLAY_HIP_VERSION(5, 7)),
        .keeps_last_error       = (version >= UCT_REPLAY_HIP_VERSION(7, 0))};
}

static void uct_replay_hip_load_once(void)
{
    const char *error;

    if (!uct_replay_hip_library_open(&uct_replay_hip,
                                     uct_replay_hip_load_problem,
                                     sizeof(uct_replay_hip_load_problem))) {
        return;
    }

    uct_replay_hip.traits = uct_replay_hip_traits(uct_replay_hip.version);

    error = UCT_REPLAY_HIP_TRY(hipGetDeviceCount, &uct_replay_hip_device_count) ?:
                    UCT_REPLAY_HIP_TRY(hipInit, 0);
    if ((error != NULL) || (uct_replay_hip_device_count == 0)) {
        snprintf(
                uct_replay_hip_load_problem,
                sizeof(uct_replay_hip_load_problem),
                "HIP %d.%d reports %s; check rocminfo, access to /dev/kfd, and HIP_VISIBLE_DEVICES",
                UCT_REPLAY_HIP_MAJOR(uct_replay_hip.version),
                UCT_REPLAY_HIP_MINOR(uct_replay_hip.version),
                error ?: "no device");
        return;
    }

    pthread_atfork(NULL, NULL, uct_replay_hip_in_child);
    atexit(uct_replay_hip_at_exit);
}

const char *uct_replay_hip_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_replay_hip_load_once);
    return (uct_replay_hip_load_problem[0] != '\0') ?
                   uct_replay_hip_load_problem :
                   NULL;
}

int uct_replay_hip_num_devices(void)
{
    return uct_replay_hip_device_count;
}

uct_replay_hip_state_t uct_replay_hip_state(void)
{
    return uct_replay_hip_current_state;
}

const char *uct_replay_hip_problem(hipError_t result)
{
    if (ucs_likely(result == hipSuccess)) {
        return NULL;
    }

    return uct_replay_hip.hipGetErrorName(result) ?: "an unknown error";
}

ucs_status_t uct_replay_hip_status(ucs_log_level_t level, const char *function,
                                   hipError_t result)
{
    const char *error = uct_replay_hip_problem(result);

    if (ucs_likely(error == NULL)) {
        return UCS_OK;
    }

    uct_replay_log(level, "%s failed: %s", function, error);
    return (result == hipErrorOutOfMemory) ? UCS_ERR_NO_MEMORY :
                                             UCS_ERR_IO_ERROR;
}
