/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The ROCm engine's devices, and its table of operations */

#include "config.h"

#include "rocm_engine.h"

#include <string.h>
#include <unistd.h>

static uct_replay_probe_t uct_replay_rocm_probe(void)
{
    if (uct_replay_hip_library_is_loaded()) {
        return UCT_REPLAY_PROBE_IN_USE;
    }

    /* The runtime includes a compiler and is large, so load it only if there is
     * a device node. WSL has /dev/dxg in place of /dev/kfd. */
    return ((access("/dev/kfd", F_OK) == 0) ||
            (access("/dev/dxg", F_OK) == 0)) ?
                   UCT_REPLAY_PROBE_POSSIBLE :
                   UCT_REPLAY_PROBE_NONE;
}

static ucs_status_t uct_replay_rocm_device_uuid(int ordinal, uint8_t *uuid)
{
    hipUUID found             = {0};
    const ucs_status_t status = UCT_REPLAY_HIP(hipDeviceGetUuid, &found,
                                               ordinal);

    memcpy(uuid, found.bytes, UCT_REPLAY_UUID_SIZE);
    return status;
}

static ucs_sys_device_t uct_replay_rocm_sys_dev(int ordinal)
{
    ucs_sys_device_t sys_dev = UCS_SYS_DEVICE_ID_UNKNOWN;
    char name[32];

    if (UCT_REPLAY_HIP(hipDeviceGetPCIBusId, name, sizeof(name), ordinal) ==
        UCS_OK) {
        ucs_topo_find_device_by_bdf_name(name, &sys_dev);
    }

    return sys_dev;
}

static const uct_replay_gpu_ops_t uct_replay_rocm_gpu_ops = {
    .load             = uct_replay_hip_load,
    .probe            = uct_replay_rocm_probe,
    .mem_query        = uct_replay_rocm_mem_query,
    .mem_alloc        = uct_replay_gpu_mem_alloc,
    .mem_free         = uct_replay_gpu_mem_free,
    .num_devices      = uct_replay_hip_num_devices,
    .device_uuid      = uct_replay_rocm_device_uuid,
    .device_sys_dev   = uct_replay_rocm_sys_dev,
    .context_get      = uct_replay_rocm_context_get,
    .context_device   = uct_replay_rocm_context_device,
    .context_find     = uct_replay_rocm_context_find,
    .context_is_alive = uct_replay_rocm_context_is_alive,
    .pin              = uct_replay_rocm_pin,
    .unpin            = uct_replay_rocm_unpin,
    .map              = uct_replay_rocm_map};

/* PyTorch calls these devices "cuda" */
static const char *const uct_replay_rocm_nicknames[] = {"hip", "cuda", NULL};

const uct_replay_engine_t uct_replay_rocm_engine = {
    .name      = "rocm",
    .nicknames = uct_replay_rocm_nicknames,
    .mem_types = UCS_BIT(UCS_MEMORY_TYPE_ROCM) |
                 UCS_BIT(UCS_MEMORY_TYPE_ROCM_MANAGED),
    .plain_type = UCS_MEMORY_TYPE_ROCM,
    .gpu        = &uct_replay_rocm_gpu_ops,
    .driver     = &uct_replay_rocm_driver,
    UCT_REPLAY_GPU_ENGINE_MEMBERS};
