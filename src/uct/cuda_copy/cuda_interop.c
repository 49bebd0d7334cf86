/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory and timelines that CUDA shares with other processes and APIs */

#include "config.h"

#include "cuda_engine.h"

#include "util/fd.h"

#include <unistd.h>

static int uct_replay_cuda_ordinal(uct_replay_device_t *device)
{
    return uct_replay_gpu_device(device)->ordinal;
}

static ucs_status_t
uct_replay_cuda_foreign_import(const uct_replay_handle_t *handle,
                               uct_replay_allocation_t *alloc)
{
    uct_replay_cu_external_memory_t memory = {
        .type  = UCT_CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD,
        .size  = handle->size,
        .flags = handle->is_dedicated ? UCT_CUDA_EXTERNAL_MEMORY_DEDICATED : 0};
    const uct_replay_cu_external_buffer_t whole = {.size = handle->size};
    const char *reason =
            "it is not memory of this GPU with that size and those flags";
    ucs_status_t status;

    /* A successful import takes ownership of the fd that it is given */
    status = uct_replay_fd_dup(handle->fd, "import memory", UCS_LOG_LEVEL_ERROR,
                               &memory.handle.fd);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_cu_import_status(
            uct_replay_cu.cuImportExternalMemory(&alloc->foreign, &memory),
            handle->fd, reason);
    if (status != UCS_OK) {
        close(memory.handle.fd);
        return status;
    }

    status = uct_replay_cu_import_status(
            uct_replay_cu.cuExternalMemoryGetMappedBuffer(&alloc->start,
                                                          alloc->foreign,
                                                          &whole),
            handle->fd, reason);
    if (status != UCS_OK) {
        UCT_REPLAY_CU(cuDestroyExternalMemory, alloc->foreign);
    }

    return status;
}

static ucs_status_t
uct_replay_cuda_allocation_create(uct_replay_device_t *device, size_t length,
                                  uct_replay_allocation_t *alloc)
{
    return UCT_REPLAY_GPU_WITHIN(
            uct_replay_gpu_context(device),
            uct_replay_cuda_vmm_create(uct_replay_cuda_ordinal(device), length,
                                       alloc));
}

static ucs_status_t
uct_replay_cuda_allocation_import(uct_replay_device_t *device,
                                  const uct_replay_handle_t *handle,
                                  uct_replay_allocation_t *alloc)
{
    *alloc = (uct_replay_allocation_t){.size = handle->size};
    return UCT_REPLAY_GPU_WITHIN(
            uct_replay_gpu_context(device),
            (handle->type == UCT_REPLAY_HANDLE_OPAQUE) ?
                    uct_replay_cuda_foreign_import(handle, alloc) :
                    uct_replay_cuda_vmm_import(uct_replay_cuda_ordinal(device),
                                               handle, alloc));
}

static void
uct_replay_cuda_allocation_destroy(uct_replay_device_t *device,
                                   const uct_replay_allocation_t *alloc)
{
    uct_replay_gpu_saved_ctx_t saved;
    const int is_alive =
            uct_replay_gpu_ctx_push_for_cleanup(uct_replay_gpu_context(device),
                                                &saved);

    if (alloc->foreign == NULL) {
        /* VMM memory belongs to the device, and outlives the context */
        uct_replay_cuda_vmm_destroy(alloc);
    } else if (is_alive) {
        UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuMemFree_v2, alloc->start);
        UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuDestroyExternalMemory,
                          alloc->foreign);
    }

    if (is_alive) {
        uct_replay_gpu_ctx_pop(&saved);
    }
}

static ucs_status_t uct_replay_cuda_mem_export(uct_replay_device_t *device,
                                               uint64_t address, size_t length,
                                               uct_replay_handle_t *handle)
{
    return UCT_REPLAY_GPU_WITHIN(uct_replay_gpu_context(device),
                                 uct_replay_cuda_vmm_export(address, length,
                                                            handle));
}

static ucs_status_t
uct_replay_cuda_semaphore_import(uct_replay_device_t *device, int fd,
                                 void **semaphore_p)
{
    uct_replay_cu_external_semaphore_t semaphore = {
        .type = UCT_CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD};
    ucs_status_t status;

    status = uct_replay_cu_require(
            uct_replay_cuda_ordinal(device),
            UCT_CU_DEVICE_ATTRIBUTE_TIMELINE_SEMAPHORE_INTEROP_SUPPORTED,
            "import timeline semaphores");
    if (status != UCS_OK) {
        return status;
    }

    /* A successful import takes ownership of the fd that it is given */
    status = uct_replay_fd_dup(fd, "import a timeline", UCS_LOG_LEVEL_ERROR,
                               &semaphore.handle.fd);
    if (status != UCS_OK) {
        return status;
    }

    status = UCT_REPLAY_GPU_WITHIN(
            uct_replay_gpu_context(device),
            uct_replay_cu_import_status(
                    uct_replay_cu.cuImportExternalSemaphore(semaphore_p,
                                                            &semaphore),
                    fd, "it is not a timeline semaphore of this GPU"));
    if (status != UCS_OK) {
        close(semaphore.handle.fd);
    }

    return status;
}

static void
uct_replay_cuda_semaphore_destroy(uct_replay_device_t *device, void *semaphore)
{
    uct_replay_gpu_saved_ctx_t saved;

    if (uct_replay_gpu_ctx_push_for_cleanup(uct_replay_gpu_context(device),
                                            &saved)) {
        UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuDestroyExternalSemaphore,
                          semaphore);
        uct_replay_gpu_ctx_pop(&saved);
    }
}

static ucs_status_t uct_replay_cuda_check_words(uct_replay_device_t *device)
{
    return uct_replay_cu_require(
            uct_replay_cuda_ordinal(device),
            UCT_CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS,
            "order its streams by a word of memory");
}

static ucs_status_t
uct_replay_cuda_counter_signal(uct_replay_device_t *device,
                               const uct_replay_counter_t *counter,
                               uint64_t value, void *stream)
{
    const uct_replay_cu_semaphore_step_t step = {.value = value};

    return UCT_REPLAY_GPU_WITHIN(
            uct_replay_gpu_context(device),
            (counter->semaphore != NULL) ?
                    UCT_REPLAY_CU(cuSignalExternalSemaphoresAsync,
                                  &counter->semaphore, &step, 1, stream) :
                    UCT_REPLAY_CU(cuStreamWriteValue64_v2, stream,
                                  counter->word, value, 0));
}

static ucs_status_t
uct_replay_cuda_counter_await(uct_replay_device_t *device,
                              const uct_replay_counter_t *counter,
                              uint64_t value, void *stream)
{
    const uct_replay_cu_semaphore_step_t step = {.value = value};

    return UCT_REPLAY_GPU_WITHIN(
            uct_replay_gpu_context(device),
            (counter->semaphore != NULL) ?
                    UCT_REPLAY_CU(cuWaitExternalSemaphoresAsync,
                                  &counter->semaphore, &step, 1, stream) :
                    UCT_REPLAY_CU(cuStreamWaitValue64_v2, stream, counter->word,
                                  value, UCT_CU_STREAM_WAIT_VALUE_GEQ));
}

const uct_replay_interop_ops_t uct_replay_cuda_interop_ops = {
    .allocation_create  = uct_replay_cuda_allocation_create,
    .allocation_import  = uct_replay_cuda_allocation_import,
    .allocation_destroy = uct_replay_cuda_allocation_destroy,
    .mem_export         = uct_replay_cuda_mem_export,
    .semaphore_import   = uct_replay_cuda_semaphore_import,
    .semaphore_destroy  = uct_replay_cuda_semaphore_destroy,
    .check_words        = uct_replay_cuda_check_words,
    .counter_signal     = uct_replay_cuda_counter_signal,
    .counter_await      = uct_replay_cuda_counter_await};
