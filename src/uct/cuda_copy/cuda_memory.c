/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Detecting, allocating and pinning memory for CUDA */

#include "config.h"

#include "cuda_engine.h"

#include <stdatomic.h>

typedef struct {
    unsigned type;
    unsigned is_managed;
    unsigned access;
    int ordinal;
    void *context;
    void *pool;
    uint64_t start;
    size_t size;
    uint64_t device_address;
} uct_replay_cuda_pointer_t;

/* Succeeds for any address: the type of an unknown one is zero */
static ucs_status_t
uct_replay_cuda_pointer_query(uint64_t address, uct_replay_cuda_pointer_t *info)
{
    int attributes[] = {UCT_CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                        UCT_CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        UCT_CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,
                        UCT_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        UCT_CU_POINTER_ATTRIBUTE_CONTEXT,
                        UCT_CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
                        UCT_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        UCT_CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                        UCT_CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
    void *values[]   = {&info->type,    &info->is_managed, &info->access,
                        &info->ordinal, &info->context,    &info->pool,
                        &info->start,   &info->size,       &info->device_address};
    int result;

    *info  = (uct_replay_cuda_pointer_t){0};
    result = uct_replay_cu.cuPointerGetAttributes(ucs_static_array_size(
                                                          attributes),
                                                  attributes, values, address);
    if (result == UCT_CUDA_ERROR_NOT_INITIALIZED) {
        /* A forked child has no CUDA, and so only host memory */
        return UCS_OK;
    }

    return uct_replay_cu_status(UCS_LOG_LEVEL_ERROR, "cuPointerGetAttributes",
                                result);
}

static ucs_sys_device_t uct_replay_cuda_sys_dev_find(int ordinal)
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
        /* With the ordinal as user value, this is the id that cuda_copy uses */
        bus_id = (ucs_sys_bus_id_t){.domain = domain, .bus = bus, .slot = slot};
        ucs_topo_find_device_by_bus_id_and_user_value(&bus_id, ordinal,
                                                      &sys_dev);
    }

    return sys_dev;
}

static ucs_sys_device_t uct_replay_cuda_sys_dev(int ordinal)
{
    /* Holds id + 1, so that zero is the unknown device */
    static _Atomic ucs_sys_device_t cache[UCS_SYS_DEVICE_ID_UNKNOWN];
    ucs_sys_device_t sys_dev;

    if ((unsigned)ordinal >= ucs_static_array_size(cache)) {
        return UCS_SYS_DEVICE_ID_UNKNOWN;
    }

    sys_dev = cache[ordinal] - 1;
    if (sys_dev == UCS_SYS_DEVICE_ID_UNKNOWN) {
        sys_dev        = uct_replay_cuda_sys_dev_find(ordinal);
        cache[ordinal] = sys_dev + 1;
    }

    return sys_dev;
}

/*
 * The driver gives the range of VMM memory as its whole reservation, mapped or
 * not, so vouch only for what was asked, and for its last byte being there.
 */
static ucs_status_t
uct_replay_cuda_vmm_clip(uint64_t address, size_t length, uct_replay_mem_t *mem)
{
    uct_replay_cuda_pointer_t last;
    ucs_status_t status;

    mem->start = address;
    mem->end   = ucs_min(mem->end, address + ucs_max(length, 1ul));

    status = uct_replay_cuda_pointer_query(mem->end - 1, &last);
    if ((status == UCS_OK) && (last.type != UCT_CU_MEMORYTYPE_DEVICE)) {
        mem->end = address + 1;
    }

    return status;
}

static ucs_status_t uct_replay_cuda_mem_query(uint64_t address, size_t length,
                                              uct_replay_mem_t *mem)
{
    uct_replay_cuda_pointer_t info;
    ucs_status_t status;

    status = uct_replay_cuda_pointer_query(address, &info);
    if (status != UCS_OK) {
        return status;
    }

    if (info.type == UCT_CU_MEMORYTYPE_HOST && !info.is_managed) {
        *mem = uct_replay_host_mem(info.start, info.start + info.size);
        mem->is_pinned = 1;
        return UCS_OK;
    }

    if ((info.type == 0) && (info.size == 0)) {
        return UCS_ERR_NO_ELEM;
    }

    if (info.type == 0) {
        uct_replay_error("address %p is reserved by CUDA but not mapped",
                         (void *)address);
        return UCS_ERR_INVALID_ADDR;
    }

    mem->start         = info.start;
    mem->end           = info.start + info.size;
    mem->type          = info.is_managed ? UCS_MEMORY_TYPE_CUDA_MANAGED :
                                           UCS_MEMORY_TYPE_CUDA;
    mem->sys_dev       = uct_replay_cuda_sys_dev(info.ordinal);
    mem->is_pinned     = 0;
    mem->is_exportable = (info.context != NULL);
    if (info.context != NULL) {
        return uct_replay_cuda_context_from_handle(info.context, &mem->context);
    }

    /* Stream-ordered and VMM memory belong to a device, not to a context */
    if (info.pool == NULL) {
        status = uct_replay_cuda_vmm_clip(address, length, mem);
        if (status != UCS_OK) {
            return status;
        }
    }

    return uct_replay_cuda_context_get(ucs_max(info.ordinal,
                                               UCT_REPLAY_ANY_DEVICE),
                                       &mem->context);
}

static ucs_status_t uct_replay_cuda_ordinal(ucs_sys_device_t sys_dev,
                                            ucs_log_level_t log_level,
                                            int *ordinal_p)
{
    int ordinal;

    if (sys_dev == UCS_SYS_DEVICE_ID_UNKNOWN) {
        *ordinal_p = UCT_REPLAY_ANY_DEVICE;
        return UCS_OK;
    }

    for (ordinal = 0; ordinal < uct_replay_cu_num_devices(); ++ordinal) {
        if (uct_replay_cuda_sys_dev(ordinal) == sys_dev) {
            *ordinal_p = ordinal;
            return UCS_OK;
        }
    }

    uct_replay_log(log_level, "system device %u is not a CUDA device", sys_dev);
    return UCS_ERR_NO_DEVICE;
}

static ucs_status_t
uct_replay_cuda_mem_alloc_in(const uct_replay_context_t *context,
                             ucs_memory_type_t type, size_t length,
                             ucs_log_level_t log_level, uct_replay_mem_t *mem)
{
    uct_replay_cuda_visit_t visit;
    ucs_status_t status;
    uint64_t address;

    status = uct_replay_cuda_enter(context, &visit);
    if (status != UCS_OK) {
        return status;
    }

    if (type == UCS_MEMORY_TYPE_CUDA_MANAGED) {
        status = UCT_REPLAY_CU_LOG(log_level, cuMemAllocManaged, &address,
                                   length, UCT_CU_MEM_ATTACH_GLOBAL);
    } else {
        status = UCT_REPLAY_CU_LOG(log_level, cuMemAlloc_v2, &address, length);
    }

    if (status == UCS_OK) {
        status = uct_replay_cuda_mem_query(address, length, mem);
        if (status != UCS_OK) {
            UCT_REPLAY_CU(cuMemFree_v2, address);
        }
    }

    uct_replay_cuda_leave(&visit);
    return status;
}

static ucs_status_t
uct_replay_cuda_mem_alloc(ucs_memory_type_t type, ucs_sys_device_t sys_dev,
                          size_t length, ucs_log_level_t log_level,
                          uct_replay_mem_t *mem)
{
    uct_replay_context_t context;
    ucs_status_t status;
    int ordinal;

    status = uct_replay_cuda_ordinal(sys_dev, log_level, &ordinal);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_cuda_context_get(ordinal, &context);
    if (status != UCS_OK) {
        return status;
    }

    return uct_replay_cuda_mem_alloc_in(&context, type, length, log_level, mem);
}

static ucs_status_t uct_replay_cuda_mem_free(const uct_replay_mem_t *mem)
{
    ucs_status_t status = UCS_OK;
    uct_replay_cuda_visit_t visit;

    if (uct_replay_cuda_enter_to_clean(&mem->context, &visit)) {
        status = UCT_REPLAY_CU(cuMemFree_v2, mem->start);
        uct_replay_cuda_leave(&visit);
    }

    return status;
}

static ucs_status_t
uct_replay_cuda_context_find_any(uct_replay_context_t *context)
{
    return uct_replay_cuda_context_find(UCT_REPLAY_ANY_DEVICE, context);
}

static ucs_status_t
uct_replay_cuda_context_device(const uct_replay_context_t *context,
                               int *ordinal_p)
{
    return UCT_REPLAY_CU_IN(context, cuCtxGetDevice, ordinal_p);
}

static ucs_status_t uct_replay_cuda_device_uuid(int ordinal, uint8_t *uuid)
{
    return UCT_REPLAY_CU(cuDeviceGetUuid_v2, uuid, ordinal);
}

static ucs_status_t uct_replay_cuda_pin(const uct_replay_context_t *context,
                                        uint64_t address, size_t length,
                                        ucs_log_level_t log_level)
{
    uct_replay_cuda_visit_t visit;
    ucs_status_t status;
    int result;

    status = uct_replay_cuda_enter(context, &visit);
    if (status != UCS_OK) {
        return status;
    }

    result = uct_replay_cu.cuMemHostRegister_v2(
            (void *)address, length,
            UCT_CU_MEMHOSTREGISTER_PORTABLE | UCT_CU_MEMHOSTREGISTER_DEVICEMAP);
    uct_replay_cuda_leave(&visit);

    if (result == UCT_CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) {
        return UCS_ERR_ALREADY_EXISTS;
    }

    return uct_replay_cu_status(log_level, "cuMemHostRegister", result);
}

static ucs_status_t
uct_replay_cuda_unpin(const uct_replay_context_t *context, uint64_t address)
{
    ucs_status_t status = UCS_OK;
    uct_replay_cuda_visit_t visit;

    /* A dead context's pin is gone, and one at its address is someone else's */
    if (uct_replay_cuda_enter_to_clean(context, &visit)) {
        uct_replay_cuda_stream_wait_all();
        status = UCT_REPLAY_CU(cuMemHostUnregister, (void *)address);
        uct_replay_cuda_leave(&visit);
    }

    return status;
}

/* A quicker answer than the full query's, which shows in a small copy */
static ucs_status_t uct_replay_cuda_check_pinned(uint64_t address)
{
    int attribute = UCT_CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    void *value   = &type;
    ucs_status_t status;

    status = UCT_REPLAY_CU(cuPointerGetAttributes, 1, &attribute, &value,
                           address);
    return ((status == UCS_OK) && (type != UCT_CU_MEMORYTYPE_HOST)) ?
                   UCS_ERR_NO_ELEM :
                   status;
}

static ucs_status_t uct_replay_cuda_map(uct_replay_device_t *device,
                                        uint64_t address,
                                        uct_replay_mapping_t *mapping)
{
    uct_replay_cuda_pointer_t info;
    uct_replay_cuda_visit_t visit;
    ucs_status_t status;

    status = uct_replay_cuda_check_pinned(address);
    if (status != UCS_OK) {
        return status;
    }

    /* The device address and the access are those of the current context */
    status = uct_replay_cuda_enter(&uct_replay_cuda_device(device)->context,
                                   &visit);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_cuda_pointer_query(address, &info);
    uct_replay_cuda_leave(&visit);
    if (status != UCS_OK) {
        return status;
    }

    if (info.type != UCT_CU_MEMORYTYPE_HOST) {
        return UCS_ERR_NO_ELEM;
    }

    mapping->start       = info.start;
    mapping->end         = info.start + info.size;
    mapping->alias       = info.device_address - address;
    mapping->is_readable = (info.device_address != 0) &&
                           (info.access &
                            UCT_CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ);
    mapping->is_writable = mapping->is_readable &&
                           (info.access ==
                            UCT_CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE);
    return UCS_OK;
}

const uct_replay_gpu_ops_t uct_replay_cuda_gpu_ops = {
    .load             = uct_replay_cu_load,
    .mem_query        = uct_replay_cuda_mem_query,
    .mem_alloc        = uct_replay_cuda_mem_alloc,
    .mem_alloc_in     = uct_replay_cuda_mem_alloc_in,
    .mem_free         = uct_replay_cuda_mem_free,
    .num_devices      = uct_replay_cu_num_devices,
    .device_uuid      = uct_replay_cuda_device_uuid,
    .device_sys_dev   = uct_replay_cuda_sys_dev,
    .context_get      = uct_replay_cuda_context_get,
    .context_device   = uct_replay_cuda_context_device,
    .context_find     = uct_replay_cuda_context_find_any,
    .context_is_alive = uct_replay_cuda_context_is_alive,
    .pin              = uct_replay_cuda_pin,
    .unpin            = uct_replay_cuda_unpin,
    .map              = uct_replay_cuda_map};
