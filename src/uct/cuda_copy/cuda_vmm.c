/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory that processes share through CUDA's virtual memory management */

#include "config.h"

#include "cuda_engine.h"

static ucs_status_t uct_replay_cuda_require_vmm(int ordinal)
{
    return uct_replay_cu_require(
            ordinal,
            UCT_CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
            "share its memory by file descriptor");
}

/* Maps a whole allocation and releases its handle, so that only the mapping
 * keeps it alive. For an import, fd is the file descriptor to name in errors;
 * otherwise it is -1. */
static ucs_status_t uct_replay_cuda_vmm_map(int ordinal, uint64_t allocation,
                                            int fd,
                                            uct_replay_allocation_t *alloc)
{
    const uct_replay_cu_access_t access = {
        {UCT_CU_MEM_LOCATION_TYPE_DEVICE, ordinal},
        UCT_CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    const char *reason = "its allocation does not have the size that was given";
    ucs_status_t status;
    int result;

    result = uct_replay_cu.cuMemAddressReserve(&alloc->start, alloc->size, 0, 0,
                                               0);
    status = (fd >= 0) ? uct_replay_cu_import_status(result, fd, reason) :
                         uct_replay_cu_status(UCS_LOG_LEVEL_ERROR,
                                              "cuMemAddressReserve", result);
    if (status != UCS_OK) {
        goto out;
    }

    result = uct_replay_cu.cuMemMap(alloc->start, alloc->size, 0, allocation,
                                    0);
    status = (fd >= 0) ? uct_replay_cu_import_status(result, fd, reason) :
                         uct_replay_cu_status(UCS_LOG_LEVEL_ERROR, "cuMemMap",
                                              result);
    if (status != UCS_OK) {
        goto err_free_address;
    }

    status = UCT_REPLAY_CU(cuMemSetAccess, alloc->start, alloc->size, &access,
                           1);
    if (status == UCS_OK) {
        goto out;
    }

    UCT_REPLAY_CU(cuMemUnmap, alloc->start, alloc->size);
err_free_address:
    UCT_REPLAY_CU(cuMemAddressFree, alloc->start, alloc->size);
out:
    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuMemRelease, allocation);
    return status;
}

ucs_status_t uct_replay_cuda_vmm_create(int ordinal, size_t length,
                                        uct_replay_allocation_t *alloc)
{
    const uct_replay_cu_allocation_t properties = {
        .type         = UCT_CU_MEM_ALLOCATION_TYPE_PINNED,
        .handle_types = UCT_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location     = {UCT_CU_MEM_LOCATION_TYPE_DEVICE, ordinal}};
    uint64_t allocation;
    ucs_status_t status;
    size_t granularity;

    status = UCT_REPLAY_STEPS(
            uct_replay_cuda_require_vmm(ordinal),
            UCT_REPLAY_CU(cuMemGetAllocationGranularity, &granularity,
                          &properties, UCT_CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    if (status != UCS_OK) {
        return status;
    }

    *alloc = (uct_replay_allocation_t){
        .size = uct_replay_align_up(length, granularity)};
    status = UCT_REPLAY_CU(cuMemCreate, &allocation, alloc->size, &properties,
                           0);
    if (status != UCS_OK) {
        return status;
    }

    return uct_replay_cuda_vmm_map(ordinal, allocation, -1, alloc);
}

ucs_status_t uct_replay_cuda_vmm_import(int ordinal,
                                        const uct_replay_handle_t *handle,
                                        uct_replay_allocation_t *alloc)
{
    uct_replay_cu_allocation_t properties = {0};
    uint64_t allocation;
    ucs_status_t status;

    status = uct_replay_cuda_require_vmm(ordinal);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_cu_import_status(
            uct_replay_cu.cuMemImportFromShareableHandle(
                    &allocation, (void *)(intptr_t)handle->fd,
                    UCT_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
            handle->fd, "it is not memory that CUDA exported");
    if (status != UCS_OK) {
        return status;
    }

    status = UCT_REPLAY_CU(cuMemGetAllocationPropertiesFromHandle, &properties,
                           allocation);
    if ((status == UCS_OK) && (properties.location.ordinal != ordinal)) {
        uct_replay_error("cannot import fd %d: it is memory of another device",
                         handle->fd);
        status = UCS_ERR_INVALID_PARAM;
    }

    if (status != UCS_OK) {
        UCT_REPLAY_CU(cuMemRelease, allocation);
        return status;
    }

    return uct_replay_cuda_vmm_map(ordinal, allocation, handle->fd, alloc);
}

static ucs_status_t
uct_replay_cuda_unexportable(uint64_t address, const char *reason)
{
    uct_replay_error("cannot export the memory at %p: %s", (void *)address,
                     reason);
    return UCS_ERR_UNSUPPORTED;
}

ucs_status_t uct_replay_cuda_vmm_export(uint64_t address, size_t length,
                                        uct_replay_handle_t *handle)
{
    int attributes[] = {UCT_CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
                        UCT_CU_POINTER_ATTRIBUTE_MAPPING_SIZE};
    uint64_t start   = 0;
    void *values[]   = {&start, &handle->size};
    uint64_t allocation;
    ucs_status_t status;

    if (uct_replay_cu.cuMemRetainAllocationHandle(&allocation,
                                                  (void *)address) !=
        UCT_CUDA_SUCCESS) {
        return uct_replay_cuda_unexportable(
                address,
                "it was not allocated by CUDA's virtual memory management");
    }

    status         = UCT_REPLAY_CU(cuPointerGetAttributes,
                                   ucs_static_array_size(attributes), attributes,
                                   values, address);
    handle->offset = address - start;
    if ((status == UCS_OK) && ((handle->offset + length) > handle->size)) {
        status = uct_replay_cuda_unexportable(address,
                                              "it spans several allocations");
    }

    if ((status == UCS_OK) &&
        (uct_replay_cu.cuMemExportToShareableHandle(
                 &handle->fd, allocation,
                 UCT_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                 0) != UCT_CUDA_SUCCESS)) {
        status = uct_replay_cuda_unexportable(
                address,
                "it was not allocated for export as a file descriptor, or the process has too many open files");
    }

    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuMemRelease, allocation);
    return status;
}

void uct_replay_cuda_vmm_destroy(const uct_replay_allocation_t *alloc)
{
    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuMemUnmap, alloc->start,
                      alloc->size);
    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuMemAddressFree, alloc->start,
                      alloc->size);
}
