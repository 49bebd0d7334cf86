/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Detecting and pinning memory for HIP */

#include "config.h"

#include "rocm_engine.h"

/* HIP truncates the size of a range to 32 bits */
#define UCT_REPLAY_ROCM_SIZE_WRAP UCS_BIT(32)

/* For memory allocated directly through HSA, HIP reports a placeholder range
 * that starts below this address */
#define UCT_REPLAY_ROCM_LOWEST_START 0x10000

/* The fields are wide and are zeroed before a query, because HIP may write
 * fewer bytes to each than CUDA does */
typedef struct {
    uint64_t start; /* Zero for pageable memory */
    uint64_t size;
    uint64_t id;
    uint64_t host_address;
    uint64_t device_address;
    uint64_t is_managed;
    int ordinal;
} uct_replay_rocm_pointer_t;

hipError_t uct_replay_rocm_buffer_id(uint64_t address, uint64_t *id_p)
{
    hipPointer_attribute attribute = HIP_POINTER_ATTRIBUTE_BUFFER_ID;
    void *value                    = id_p;

    *id_p = 0;
    return UCT_REPLAY_HIP_CALL(hipDrvPointerGetAttributes, 1, &attribute,
                               &value, (hipDeviceptr_t)address);
}

static ucs_status_t uct_replay_rocm_query_status(hipError_t result)
{
    return uct_replay_hip_status(UCS_LOG_LEVEL_ERROR,
                                 "hipDrvPointerGetAttributes", result);
}

static ucs_status_t uct_replay_rocm_id_at(uint64_t address, uint64_t *id_p)
{
    return uct_replay_rocm_query_status(
            uct_replay_rocm_buffer_id(address, id_p));
}

static ucs_status_t
uct_replay_rocm_restore_size(uct_replay_rocm_pointer_t *info)
{
    ucs_status_t status;
    uint64_t id;

    while (((status = uct_replay_rocm_id_at(info->start + info->size, &id)) ==
            UCS_OK) &&
           (id == info->id) && (id != 0)) {
        info->size += UCT_REPLAY_ROCM_SIZE_WRAP;
    }

    return status;
}

/*
 * Returns UCS_ERR_NO_ELEM for pageable memory. It does not query the memory
 * type, because the values changed in HIP 6, and HIP 5 dereferences an unknown
 * address to find the type.
 */
static ucs_status_t
uct_replay_rocm_pointer_query(uint64_t address, uct_replay_rocm_pointer_t *info)
{
    hipPointer_attribute attributes[] = {HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                         HIP_POINTER_ATTRIBUTE_RANGE_SIZE,
                                         HIP_POINTER_ATTRIBUTE_BUFFER_ID,
                                         HIP_POINTER_ATTRIBUTE_HOST_POINTER,
                                         HIP_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                         HIP_POINTER_ATTRIBUTE_IS_MANAGED,
                                         HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *values[]                    = {
        &info->start,        &info->size,           &info->id,
        &info->host_address, &info->device_address, &info->is_managed,
        &info->ordinal};
    ucs_status_t status;

    *info  = (uct_replay_rocm_pointer_t){0};
    status = uct_replay_rocm_query_status(
            UCT_REPLAY_HIP_CALL(hipDrvPointerGetAttributes,
                                ucs_static_array_size(attributes), attributes,
                                values, (hipDeviceptr_t)address));
    if (status != UCS_OK) {
        return status;
    }

    if (info->start >= UCT_REPLAY_ROCM_LOWEST_START) {
        return uct_replay_rocm_restore_size(info);
    }

    if ((info->start == 0) || !uct_replay_hip.traits.placeholder_is_hsa) {
        return UCS_ERR_NO_ELEM;
    }

    uct_replay_error("%p was allocated through HSA, so HIP knows neither its "
                     "device nor its size; allocate it through HIP",
                     (void *)address);
    return UCS_ERR_UNSUPPORTED;
}

/* HIP looks up each attribute by itself. If another thread pins or unpins the
 * memory in between, it seems to be a device's, so ask until two answers agree.
 */
static ucs_status_t
uct_replay_rocm_pointer_identify(uint64_t address,
                                 uct_replay_rocm_pointer_t *info)
{
    uct_replay_rocm_pointer_t earlier = {0};
    ucs_status_t status;

    while (((status = uct_replay_rocm_pointer_query(address, info)) ==
            UCS_OK) &&
           (info->host_address != address) &&
           ((info->start != earlier.start) || (info->id != earlier.id) ||
            (info->host_address != earlier.host_address))) {
        earlier = *info;
    }

    return status;
}

static int uct_replay_rocm_is_pinned(const uct_replay_rocm_pointer_t *info)
{
    return (info->host_address != 0) && !info->is_managed;
}

ucs_status_t uct_replay_rocm_mem_query(uint64_t address, size_t length,
                                       uct_replay_mem_t *mem)
{
    const uct_replay_hip_state_t state = uct_replay_hip_state();
    uct_replay_rocm_pointer_t info;
    ucs_status_t status;

    /* A forked child has only host memory, and HIP refuses to query NULL */
    if ((state == UCT_REPLAY_HIP_FORKED) || (address == 0)) {
        return UCS_ERR_NO_ELEM;
    }

    if (state == UCT_REPLAY_HIP_EXITING) {
        uct_replay_error("cannot tell what memory %p is: HIP has ended at exit",
                         (void *)address);
        return UCS_ERR_NO_DEVICE;
    }

    status = uct_replay_rocm_pointer_identify(address, &info);
    if (status != UCS_OK) {
        return status;
    }

    if (!uct_replay_rocm_is_pinned(&info)) {
        *mem = (uct_replay_mem_t){.start   = info.start,
                                  .end     = info.start + info.size,
                                  .type    = info.is_managed ?
                                                     UCS_MEMORY_TYPE_ROCM_MANAGED :
                                                     UCS_MEMORY_TYPE_ROCM,
                                  .sys_dev = uct_replay_engine_sys_dev(
                                          info.ordinal),
                                  .is_exportable = 1};
        return uct_replay_rocm_context_get(ucs_max(info.ordinal,
                                                   UCT_REPLAY_ANY_DEVICE),
                                           &mem->context);
    }

    if (info.host_address != address) {
        uct_replay_error("%p is where a GPU sees pinned memory; name it by its "
                         "host address, %p",
                         (void *)address, (void *)info.host_address);
        return UCS_ERR_INVALID_ADDR;
    }

    *mem           = uct_replay_host_mem(info.start, info.start + info.size);
    mem->is_pinned = 1;
    return UCS_OK;
}

/*
 * HIP lets a new pin cover existing ones, and then no longer finds the part of
 * it that lies beyond them. We can detect that only after pinning, by querying
 * the last byte.
 */
static ucs_status_t uct_replay_rocm_pin_check(uct_replay_pinning_t *pinning)
{
    uct_replay_rocm_pointer_t last;
    const ucs_status_t status = uct_replay_rocm_pointer_query(pinning->end - 1,
                                                              &last);

    if ((status == UCS_ERR_NO_ELEM) ||
        ((status == UCS_OK) && (last.start != pinning->start))) {
        return UCS_ERR_ALREADY_EXISTS;
    }

    pinning->id = last.id;
    return status;
}

static ucs_status_t uct_replay_rocm_pin_in_ctx(uct_replay_pinning_t *pinning,
                                               ucs_log_level_t log_level)
{
    uct_replay_rocm_pointer_t first;
    ucs_status_t status;
    hipError_t result;

    status = uct_replay_rocm_pointer_query(pinning->start, &first);
    if (status != UCS_ERR_NO_ELEM) {
        return (status == UCS_OK) ? UCS_ERR_ALREADY_EXISTS : status;
    }

    result = UCT_REPLAY_HIP_CALL(hipHostRegister, (void *)pinning->start,
                                 pinning->end - pinning->start,
                                 hipHostRegisterPortable |
                                         hipHostRegisterMapped);
    if (result == hipErrorHostMemoryAlreadyRegistered) {
        return UCS_ERR_ALREADY_EXISTS;
    }

    status = uct_replay_hip_status(log_level, "hipHostRegister", result);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_rocm_pin_check(pinning);
    if (status != UCS_OK) {
        UCT_REPLAY_HIP(hipHostUnregister, (void *)pinning->start);
    }

    return status;
}

ucs_status_t
uct_replay_rocm_pin(uct_replay_pinning_t *pinning, ucs_log_level_t log_level)
{
    if (pinning->is_read_only) {
        return UCS_ERR_UNSUPPORTED;
    }

    return UCT_REPLAY_GPU_WITHIN(&pinning->context,
                                 uct_replay_rocm_pin_in_ctx(pinning,
                                                            log_level));
}

/*
 * A reset drops the pins if there is one GPU, but keeps them if there are more
 */
static int uct_replay_rocm_pin_exists(const uct_replay_pinning_t *pinning)
{
    uint64_t id;

    return (uct_replay_hip_state() == UCT_REPLAY_HIP_RUNNING) &&
           ((uct_replay_rocm_buffer_id(pinning->start, &id) != hipSuccess) ||
            (id == pinning->id));
}

ucs_status_t uct_replay_rocm_unpin(const uct_replay_pinning_t *pinning)
{
    uct_replay_gpu_saved_ctx_t saved = {0};
    ucs_status_t status;

    if (!uct_replay_rocm_pin_exists(pinning)) {
        return UCS_OK;
    }

    uct_replay_rocm_ctx_push(&pinning->context, &saved);
    uct_replay_gpu_stream_wait_all();
    status = UCT_REPLAY_HIP(hipHostUnregister, (void *)pinning->start);
    uct_replay_rocm_ctx_pop(&saved);
    return status;
}

ucs_status_t uct_replay_rocm_map(uct_replay_device_t *device, uint64_t address,
                                 uct_replay_mapping_t *mapping)
{
    uct_replay_rocm_pointer_t info;
    ucs_status_t status;

    /* The device address depends on the current device */
    status = UCT_REPLAY_GPU_WITHIN(uct_replay_gpu_context(device),
                                   uct_replay_rocm_pointer_query(address,
                                                                 &info));
    if (status != UCS_OK) {
        return status;
    }

    if (!uct_replay_rocm_is_pinned(&info)) {
        return UCS_ERR_NO_ELEM;
    }

    /* HIP has no read-only pins */
    *mapping =
            (uct_replay_mapping_t){.start       = info.start,
                                   .end         = info.start + info.size,
                                   .dev_offset  = info.device_address - address,
                                   .is_readable = (info.device_address != 0),
                                   .is_writable = (info.device_address != 0)};
    return UCS_OK;
}
