/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory and timelines that CUDA shares with other processes and APIs */

#include "config.h"

#include "cuda_engine.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static ucs_status_t
uct_replay_cuda_require(int ordinal, int attribute, const char *what)
{
    int is_able               = 0;
    const ucs_status_t status = UCT_REPLAY_CU(cuDeviceGetAttribute, &is_able,
                                              attribute, ordinal);

    if ((status == UCS_OK) && !is_able) {
        uct_replay_error("cuda:%d cannot %s", ordinal, what);
        return UCS_ERR_UNSUPPORTED;
    }

    return status;
}

static ucs_status_t uct_replay_cuda_require_vmm(int ordinal)
{
    return uct_replay_cuda_require(
            ordinal,
            UCT_CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
            "share its memory by descriptors");
}

/* For a call that judges what the program gave it */
static ucs_status_t
uct_replay_cuda_judged(int result, int fd, const char *complaint)
{
    if (result == UCT_CUDA_SUCCESS) {
        return UCS_OK;
    }

    uct_replay_error("cannot import descriptor %d: %s (%s)", fd, complaint,
                     uct_replay_cu_error_name(result));
    return UCS_ERR_INVALID_PARAM;
}

/* The driver takes over the descriptor of another API's object, if it succeeds
 */
static ucs_status_t uct_replay_cuda_duplicate(int fd, int *copy_p)
{
    *copy_p = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (*copy_p < 0) {
        uct_replay_error("cannot duplicate descriptor %d: %s", fd,
                         strerror(errno));
        return UCS_ERR_IO_ERROR;
    }

    return UCS_OK;
}

/* Maps a whole allocation, which then lives by that alone. An imported one has
 * a descriptor to blame, and another has -1. */
static ucs_status_t uct_replay_cuda_vmm_map(int ordinal, uint64_t allocation,
                                            int fd, uct_replay_block_t *block)
{
    const uct_replay_cu_access_t access = {
        {UCT_CU_MEM_LOCATION_TYPE_DEVICE, ordinal},
        UCT_CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    const char *complaint =
            "its allocation does not have the size that was given";
    ucs_status_t status;
    int result;

    result = uct_replay_cu.cuMemAddressReserve(&block->start, block->size, 0, 0,
                                               0);
    status = (fd >= 0) ? uct_replay_cuda_judged(result, fd, complaint) :
                         uct_replay_cu_status(UCS_LOG_LEVEL_ERROR,
                                              "cuMemAddressReserve", result);
    if (status != UCS_OK) {
        goto out;
    }

    result = uct_replay_cu.cuMemMap(block->start, block->size, 0, allocation,
                                    0);
    status = (fd >= 0) ? uct_replay_cuda_judged(result, fd, complaint) :
                         uct_replay_cu_status(UCS_LOG_LEVEL_ERROR, "cuMemMap",
                                              result);
    if (status != UCS_OK) {
        goto err_free_address;
    }

    status = UCT_REPLAY_CU(cuMemSetAccess, block->start, block->size, &access,
                           1);
    if (status == UCS_OK) {
        goto out;
    }

    UCT_REPLAY_CU(cuMemUnmap, block->start, block->size);
err_free_address:
    UCT_REPLAY_CU(cuMemAddressFree, block->start, block->size);
out:
    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuMemRelease, allocation);
    return status;
}

static ucs_status_t
uct_replay_cuda_create(int ordinal, size_t length, uct_replay_block_t *block)
{
    const uct_replay_cu_allocation_t properties = {
        .type         = UCT_CU_MEM_ALLOCATION_TYPE_PINNED,
        .handle_types = UCT_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location     = {UCT_CU_MEM_LOCATION_TYPE_DEVICE, ordinal}};
    uint64_t allocation;
    ucs_status_t status;
    size_t granule;

    status = UCT_REPLAY_STEPS(
            uct_replay_cuda_require_vmm(ordinal),
            UCT_REPLAY_CU(cuMemGetAllocationGranularity, &granule, &properties,
                          UCT_CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    if (status != UCS_OK) {
        return status;
    }

    *block = (uct_replay_block_t){.size = uct_replay_align_up(length, granule)};
    return UCT_REPLAY_STEPS(UCT_REPLAY_CU(cuMemCreate, &allocation, block->size,
                                          &properties, 0),
                            uct_replay_cuda_vmm_map(ordinal, allocation, -1,
                                                    block));
}

static ucs_status_t
uct_replay_cuda_vmm_import(int ordinal, const uct_replay_handle_t *handle,
                           uct_replay_block_t *block)
{
    uct_replay_cu_allocation_t properties = {0};
    uint64_t allocation;
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(
            uct_replay_cuda_require_vmm(ordinal),
            uct_replay_cuda_judged(
                    uct_replay_cu.cuMemImportFromShareableHandle(
                            &allocation, (void *)(intptr_t)handle->fd,
                            UCT_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
                    handle->fd, "it is no exported memory of CUDA's"));
    if (status != UCS_OK) {
        return status;
    }

    status = UCT_REPLAY_CU(cuMemGetAllocationPropertiesFromHandle, &properties,
                           allocation);
    if ((status == UCS_OK) && (properties.location.ordinal != ordinal)) {
        uct_replay_error(
                "cannot import descriptor %d: it is memory of another device",
                handle->fd);
        status = UCS_ERR_INVALID_PARAM;
    }

    if (status != UCS_OK) {
        UCT_REPLAY_CU(cuMemRelease, allocation);
        return status;
    }

    return uct_replay_cuda_vmm_map(ordinal, allocation, handle->fd, block);
}

static ucs_status_t
uct_replay_cuda_foreign_import(const uct_replay_handle_t *handle,
                               uct_replay_block_t *block)
{
    uct_replay_cu_external_memory_t memory = {
        .type  = UCT_CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD,
        .size  = handle->size,
        .flags = handle->is_dedicated ? UCT_CUDA_EXTERNAL_MEMORY_DEDICATED : 0};
    const uct_replay_cu_external_buffer_t whole = {.size = handle->size};
    const char *complaint =
            "it is no memory of this GPU with that size and those flags";
    ucs_status_t status;

    status = uct_replay_cuda_duplicate(handle->fd, &memory.handle.fd);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_cuda_judged(
            uct_replay_cu.cuImportExternalMemory(&block->foreign, &memory),
            handle->fd, complaint);
    if (status != UCS_OK) {
        close(memory.handle.fd);
        return status;
    }

    status = uct_replay_cuda_judged(
            uct_replay_cu.cuExternalMemoryGetMappedBuffer(&block->start,
                                                          block->foreign,
                                                          &whole),
            handle->fd, complaint);
    if (status != UCS_OK) {
        UCT_REPLAY_CU(cuDestroyExternalMemory, block->foreign);
    }

    return status;
}

static ucs_status_t uct_replay_cuda_import(int ordinal,
                                           const uct_replay_handle_t *handle,
                                           uct_replay_block_t *block)
{
    *block = (uct_replay_block_t){.size = handle->size};
    return (handle->type == UCT_REPLAY_HANDLE_OPAQUE) ?
                   uct_replay_cuda_foreign_import(handle, block) :
                   uct_replay_cuda_vmm_import(ordinal, handle, block);
}

static void
uct_replay_cuda_destroy(const uct_replay_block_t *block, int has_context)
{
    if (block->foreign == NULL) {
        /* This belongs to the device, and outlives a context */
        UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuMemUnmap, block->start,
                          block->size);
        UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuMemAddressFree, block->start,
                          block->size);
    } else if (has_context) {
        UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuMemFree_v2, block->start);
        UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuDestroyExternalMemory,
                          block->foreign);
    }
}

static ucs_status_t
uct_replay_cuda_unexportable(uint64_t address, const char *reason)
{
    uct_replay_error("cannot export the memory at %p: %s", (void *)address,
                     reason);
    return UCS_ERR_UNSUPPORTED;
}

static ucs_status_t uct_replay_cuda_export(uint64_t address, size_t length,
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
                address, "it is not of CUDA's virtual memory management");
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
                "it was not allocated for export as a descriptor, or no descriptor is left");
    }

    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuMemRelease, allocation);
    return status;
}

static ucs_status_t
uct_replay_cuda_semaphore_import(int ordinal, int fd, void **semaphore_p)
{
    uct_replay_cu_external_semaphore_t semaphore = {
        .type = UCT_CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD};
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(
            uct_replay_cuda_require(
                    ordinal,
                    UCT_CU_DEVICE_ATTRIBUTE_TIMELINE_SEMAPHORE_INTEROP_SUPPORTED,
                    "import timeline semaphores"),
            uct_replay_cuda_duplicate(fd, &semaphore.handle.fd));
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_cuda_judged(
            uct_replay_cu.cuImportExternalSemaphore(semaphore_p, &semaphore),
            fd, "it is no timeline semaphore of this GPU");
    if (status != UCS_OK) {
        close(semaphore.handle.fd);
    }

    return status;
}

static void uct_replay_cuda_semaphore_destroy(void *semaphore)
{
    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuDestroyExternalSemaphore,
                      semaphore);
}

static ucs_status_t uct_replay_cuda_check_words(int ordinal)
{
    return uct_replay_cuda_require(
            ordinal, UCT_CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS,
            "order its streams by a word of memory");
}

static ucs_status_t uct_replay_cuda_signal(const uct_replay_counter_t *counter,
                                           uint64_t value, void *stream)
{
    const uct_replay_cu_semaphore_step_t step = {.value = value};

    return (counter->semaphore != NULL) ?
                   UCT_REPLAY_CU(cuSignalExternalSemaphoresAsync,
                                 &counter->semaphore, &step, 1, stream) :
                   UCT_REPLAY_CU(cuStreamWriteValue64_v2, stream, counter->word,
                                 value, 0);
}

static ucs_status_t uct_replay_cuda_await(const uct_replay_counter_t *counter,
                                          uint64_t value, void *stream)
{
    const uct_replay_cu_semaphore_step_t step = {.value = value};

    return (counter->semaphore != NULL) ?
                   UCT_REPLAY_CU(cuWaitExternalSemaphoresAsync,
                                 &counter->semaphore, &step, 1, stream) :
                   UCT_REPLAY_CU(cuStreamWaitValue64_v2, stream, counter->word,
                                 value, UCT_CU_STREAM_WAIT_VALUE_GEQ);
}

const uct_replay_interop_calls_t uct_replay_cuda_interop_calls = {
    .create            = uct_replay_cuda_create,
    .import            = uct_replay_cuda_import,
    .destroy           = uct_replay_cuda_destroy,
    .export            = uct_replay_cuda_export,
    .semaphore_import  = uct_replay_cuda_semaphore_import,
    .semaphore_destroy = uct_replay_cuda_semaphore_destroy,
    .check_words       = uct_replay_cuda_check_words,
    .signal            = uct_replay_cuda_signal,
    .await             = uct_replay_cuda_await};
