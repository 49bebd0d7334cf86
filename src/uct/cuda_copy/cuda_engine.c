/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The CUDA engine's devices, and its table of operations */

#include "config.h"

#include "cuda_engine.h"
#include "uct/abi/compat.h"

#if HAVE_NVTX
#include <nvtx3/nvToolsExt.h>

/* With no profiler attached, NVTX tests one pointer and returns */
static void uct_replay_cuda_range_push(const char *name, uint64_t number)
{
    const nvtxEventAttributes_t range = {
        .version          = NVTX_VERSION,
        .size             = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .payloadType      = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
        .payload.ullValue = number,
        .messageType      = NVTX_MESSAGE_TYPE_ASCII,
        .message.ascii    = name};

    nvtxRangePushEx(&range);
}

static void uct_replay_cuda_range_pop(void)
{
    nvtxRangePop();
}
#endif

static ucs_status_t uct_replay_cuda_device_uuid(int ordinal, uint8_t *uuid)
{
    return UCT_REPLAY_CU(cuDeviceGetUuid_v2, uuid, ordinal);
}

static ucs_sys_device_t uct_replay_cuda_sys_dev(int ordinal)
{
    ucs_sys_device_t sys_dev = UCS_SYS_DEVICE_ID_UNKNOWN;
    ucs_sys_bus_id_t bus_id;
    int domain, bus, slot;

    if ((UCT_REPLAY_CU(cuDeviceGetAttribute, &domain,
                       UCT_CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID,
                       ordinal) == UCS_OK) &&
        (UCT_REPLAY_CU(cuDeviceGetAttribute, &bus,
                       UCT_CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
                       ordinal) == UCS_OK) &&
        (UCT_REPLAY_CU(cuDeviceGetAttribute, &slot,
                       UCT_CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID,
                       ordinal) == UCS_OK)) {
        bus_id = (ucs_sys_bus_id_t){.domain = domain, .bus = bus, .slot = slot};
        uct_replay_compat_find_device(&bus_id, ordinal, &sys_dev);
    }

    return sys_dev;
}

static const uct_replay_gpu_ops_t uct_replay_cuda_gpu_ops = {
    .load             = uct_replay_cu_load,
    .mem_query        = uct_replay_cuda_mem_query,
    .mem_alloc        = uct_replay_gpu_mem_alloc,
    .mem_free         = uct_replay_gpu_mem_free,
    .mem_sync_copies  = uct_replay_cuda_mem_sync_copies,
    .num_devices      = uct_replay_cu_num_devices,
    .device_uuid      = uct_replay_cuda_device_uuid,
    .device_sys_dev   = uct_replay_cuda_sys_dev,
    .context_get      = uct_replay_cuda_context_get,
    .context_device   = uct_replay_cuda_context_device,
    .context_find     = uct_replay_cuda_context_find,
    .context_is_alive = uct_replay_cuda_context_is_alive,
#if HAVE_NVTX
    .range_push = uct_replay_cuda_range_push,
    .range_pop  = uct_replay_cuda_range_pop,
#endif
    .pin   = uct_replay_cuda_pin,
    .unpin = uct_replay_cuda_unpin,
    .map   = uct_replay_cuda_map};

const uct_replay_engine_t uct_replay_cuda_engine = {
    .name      = "cuda",
    .mem_types = UCS_BIT(UCS_MEMORY_TYPE_CUDA) |
                 UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED),
    .plain_type = UCS_MEMORY_TYPE_CUDA,
    .interop    = &uct_replay_cuda_interop_ops,
    .gpu        = &uct_replay_cuda_gpu_ops,
    .driver     = &uct_replay_cuda_driver,
    UCT_REPLAY_GPU_ENGINE_MEMBERS};
