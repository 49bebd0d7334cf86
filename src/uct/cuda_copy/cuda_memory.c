/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Detecting and pinning memory for CUDA */

#include "config.h"

#include "cuda_engine.h"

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

/* Succeeds for any address. The type is zero if CUDA does not know it. */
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
        /* A forked child cannot use CUDA, so it has only host memory */
        return UCS_OK;
    }

    return uct_replay_cu_status(UCS_LOG_LEVEL_ERROR, "cuPointerGetAttributes",
                                result);
}

/*
 * For VMM memory, the driver reports the whole reserved range, mapped or not.
 * So report only the requested range, and only if its last byte is mapped.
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

ucs_status_t uct_replay_cuda_mem_query(uint64_t address, size_t length,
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
    mem->sys_dev       = uct_replay_engine_sys_dev(info.ordinal);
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

static ucs_status_t
uct_replay_cuda_pin_in_ctx(const uct_replay_pinning_t *pinning,
                           ucs_log_level_t log_level)
{
    const int result = uct_replay_cu.cuMemHostRegister_v2(
            (void *)pinning->start, pinning->end - pinning->start,
            UCT_CU_MEMHOSTREGISTER_PORTABLE | UCT_CU_MEMHOSTREGISTER_DEVICEMAP |
                    (pinning->is_read_only ? UCT_CU_MEMHOSTREGISTER_READ_ONLY :
                                             0));

    if (result == UCT_CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) {
        return UCS_ERR_ALREADY_EXISTS;
    }

    if (pinning->is_read_only && (result == UCT_CUDA_ERROR_NOT_SUPPORTED)) {
        return UCS_ERR_UNSUPPORTED;
    }

    return uct_replay_cu_status(log_level, "cuMemHostRegister", result);
}

ucs_status_t
uct_replay_cuda_pin(uct_replay_pinning_t *pinning, ucs_log_level_t log_level)
{
    return UCT_REPLAY_GPU_WITHIN(&pinning->context,
                                 uct_replay_cuda_pin_in_ctx(pinning,
                                                            log_level));
}

ucs_status_t uct_replay_cuda_unpin(const uct_replay_pinning_t *pinning)
{
    ucs_status_t status = UCS_OK;
    uct_replay_gpu_saved_ctx_t saved;

    /* A destroyed context took its pin with it. Any pin at that address now
     * belongs to someone else. */
    if (uct_replay_gpu_ctx_push_for_cleanup(&pinning->context, &saved)) {
        uct_replay_gpu_stream_wait_all();
        status = UCT_REPLAY_CU(cuMemHostUnregister, (void *)pinning->start);
        uct_replay_gpu_ctx_pop(&saved);
    }

    return status;
}

/* A quick test for pageable memory. It avoids the full query and the context
 * push, which would slow a small copy noticeably. */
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

ucs_status_t uct_replay_cuda_map(uct_replay_device_t *device, uint64_t address,
                                 uct_replay_mapping_t *mapping)
{
    uct_replay_cuda_pointer_t info;
    ucs_status_t status;

    status = uct_replay_cuda_check_pinned(address);
    if (status != UCS_OK) {
        return status;
    }

    /* The device address and the access flags depend on the current context */
    status = UCT_REPLAY_GPU_WITHIN(uct_replay_gpu_context(device),
                                   uct_replay_cuda_pointer_query(address,
                                                                 &info));
    if (status != UCS_OK) {
        return status;
    }

    if (info.type != UCT_CU_MEMORYTYPE_HOST) {
        return UCS_ERR_NO_ELEM;
    }

    mapping->start       = info.start;
    mapping->end         = info.start + info.size;
    mapping->dev_offset  = info.device_address - address;
    mapping->is_readable = (info.device_address != 0) &&
                           (info.access &
                            UCT_CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ);
    mapping->is_writable = mapping->is_readable &&
                           (info.access ==
                            UCT_CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE);
    return UCS_OK;
}
