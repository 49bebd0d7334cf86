/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The table of gpu/driver.h, implemented with the CUDA driver API */

#include "config.h"

#include "cuda_engine.h"

#include <sys/eventfd.h>

extern const uct_replay_gpu_image_t uct_replay_cuda_image;

static void uct_replay_cuda_describe(ucs_string_buffer_t *text)
{
    int version;

    if (UCT_REPLAY_CU(cuDriverGetVersion, &version) == UCS_OK) {
        ucs_string_buffer_appendf(text, "  Driver: CUDA %d.%d\n",
                                  version / 1000, (version % 1000) / 10);
    }
}

static void uct_replay_cuda_device_name(int ordinal, char *name, int max)
{
    UCT_REPLAY_CU(cuDeviceGetName, name, max, ordinal);
}

static ucs_status_t uct_replay_cuda_alloc(ucs_memory_type_t type, size_t length,
                                          ucs_log_level_t log_level,
                                          uint64_t *address_p)
{
    return (type == UCS_MEMORY_TYPE_CUDA_MANAGED) ?
                   UCT_REPLAY_CU_LOG(log_level, cuMemAllocManaged, address_p,
                                     length, UCT_CU_MEM_ATTACH_GLOBAL) :
                   UCT_REPLAY_CU_LOG(log_level, cuMemAlloc_v2, address_p,
                                     length);
}

static ucs_status_t uct_replay_cuda_free(uint64_t address)
{
    return UCT_REPLAY_CU(cuMemFree_v2, address);
}

static ucs_status_t
uct_replay_cuda_copy(const uct_replay_copy_t *copy, void *stream)
{
    return UCT_REPLAY_CU(cuMemcpyAsync, copy->dst, copy->src, copy->length,
                         stream);
}

static ucs_status_t uct_replay_cuda_stream_create(void **stream_p)
{
    int lowest, highest;
    const ucs_status_t status = UCT_REPLAY_CU(cuCtxGetStreamPriorityRange,
                                              &lowest, &highest);

    return (status != UCS_OK) ?
                   status :
                   UCT_REPLAY_CU(cuStreamCreateWithPriority, stream_p,
                                 UCT_CU_STREAM_NON_BLOCKING, highest);
}

static void uct_replay_cuda_stream_destroy(void *stream)
{
    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuStreamDestroy_v2, stream);
}

static void uct_replay_cuda_stream_wait(void *stream)
{
    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DEBUG, cuStreamSynchronize, stream);
}

static ucs_status_t
uct_replay_cuda_poll_status(const char *function, int result)
{
    return (result == UCT_CUDA_ERROR_NOT_READY) ?
                   UCS_INPROGRESS :
                   uct_replay_cu_status(UCS_LOG_LEVEL_ERROR, function, result);
}

static ucs_status_t uct_replay_cuda_stream_query(void *stream)
{
    return uct_replay_cuda_poll_status("cuStreamQuery",
                                       uct_replay_cu.cuStreamQuery(stream));
}

static ucs_status_t uct_replay_cuda_stream_await(void *stream, void *event)
{
    return UCT_REPLAY_CU(cuStreamWaitEvent, stream, event, 0);
}

static void uct_replay_cuda_wake(void *stream, int result, void *fd)
{
    eventfd_write((int)(intptr_t)fd, 1);
}

/* Unlike cuLaunchHostFunc, this calls back after a device fault too */
static ucs_status_t uct_replay_cuda_stream_notify(void *stream, int fd)
{
    return UCT_REPLAY_CU(cuStreamAddCallback, stream, uct_replay_cuda_wake,
                         (void *)(intptr_t)fd, 0);
}

static ucs_status_t
uct_replay_cuda_stream_write(void *stream, uint64_t address, uint32_t value)
{
    return UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuStreamWriteValue32_v2,
                             stream, address, value, 0);
}

static ucs_status_t
uct_replay_cuda_stream_is_capturing(void *stream, int *is_capturing_p)
{
    return UCT_REPLAY_CU(cuStreamIsCapturing, stream, is_capturing_p);
}

static ucs_status_t
uct_replay_cuda_stream_in_context(void *stream,
                                  const uct_replay_context_t *context,
                                  int *result_p)
{
    void *owner               = NULL;
    const ucs_status_t status = uct_replay_cuda_stream_context(stream, &owner);

    *result_p = (owner == context->handle);
    return status;
}

static ucs_status_t uct_replay_cuda_event_create(int is_timed, void **event_p)
{
    return UCT_REPLAY_CU(cuEventCreate, event_p,
                         is_timed ? 0 : UCT_CU_EVENT_DISABLE_TIMING);
}

static void uct_replay_cuda_event_destroy(void *event)
{
    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuEventDestroy_v2, event);
}

static ucs_status_t uct_replay_cuda_event_record(void *event, void *stream)
{
    return UCT_REPLAY_CU(cuEventRecord, event, stream);
}

static ucs_status_t uct_replay_cuda_event_query(void *event)
{
    return uct_replay_cuda_poll_status("cuEventQuery",
                                       uct_replay_cu.cuEventQuery(event));
}

static ucs_status_t
uct_replay_cuda_event_interval(void *from, void *to, float *milliseconds_p)
{
    return UCT_REPLAY_CU(cuEventElapsedTime, milliseconds_p, from, to);
}

static const char *uct_replay_cuda_problem(int result)
{
    return (result == UCT_CUDA_SUCCESS) ? NULL :
                                          uct_replay_cu_error_name(result);
}

static const char *uct_replay_cuda_count_processors(int *count_p)
{
    int ordinal;

    return uct_replay_cuda_problem(uct_replay_cu.cuCtxGetDevice(&ordinal)) ?:
                   uct_replay_cuda_problem(uct_replay_cu.cuDeviceGetAttribute(
                           count_p,
                           UCT_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                           ordinal));
}

static const char *
uct_replay_cuda_module_load(const void *image, void **module_p)
{
    return uct_replay_cuda_problem(
            uct_replay_cu.cuModuleLoadData(module_p, image));
}

static const char *
uct_replay_cuda_module_find(void *module, const char *name, void **kernel_p)
{
    return uct_replay_cuda_problem(
            uct_replay_cu.cuModuleGetFunction(kernel_p, module, name));
}

static void uct_replay_cuda_module_unload(void *module)
{
    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuModuleUnload, module);
}

static ucs_status_t uct_replay_cuda_launch(void *kernel, unsigned grid_x,
                                           unsigned grid_y, void *stream,
                                           void **arguments)
{
    return UCT_REPLAY_CU(cuLaunchKernel, kernel, grid_x, grid_y, 1,
                         UCT_REPLAY_KERNEL_BLOCK_SIZE, 1, 1, 0, stream,
                         arguments, NULL);
}

const uct_replay_driver_t uct_replay_cuda_driver = {
    .image           = &uct_replay_cuda_image,
    .no_image        = "the plugin was built without nvcc; configure it with "
                       "--with-cuda=DIR",
    .image_remedy    = "update the driver, or build with a CUDA toolkit that "
                       "supports this driver and GPU",
    .monitor         = "nvidia-smi",
    .can_linger      = 1,
    .describe        = uct_replay_cuda_describe,
    .device_name     = uct_replay_cuda_device_name,
    .context_retain  = uct_replay_cuda_context_retain,
    .context_release = uct_replay_cuda_context_release,
    .ctx_push        = uct_replay_cuda_ctx_push,
    .ctx_pop         = uct_replay_cuda_ctx_pop,
    .alloc           = uct_replay_cuda_alloc,
    .free            = uct_replay_cuda_free,
    .copy            = uct_replay_cuda_copy,
    .stream_create   = uct_replay_cuda_stream_create,
    .stream_destroy  = uct_replay_cuda_stream_destroy,
    .stream_wait     = uct_replay_cuda_stream_wait,
    .stream_query    = uct_replay_cuda_stream_query,
    .stream_await    = uct_replay_cuda_stream_await,
    .stream_notify   = uct_replay_cuda_stream_notify,
    .stream_write    = uct_replay_cuda_stream_write,
    .stream_is_capturing = uct_replay_cuda_stream_is_capturing,
    .stream_in_context   = uct_replay_cuda_stream_in_context,
    .event_create        = uct_replay_cuda_event_create,
    .event_destroy       = uct_replay_cuda_event_destroy,
    .event_record        = uct_replay_cuda_event_record,
    .event_query         = uct_replay_cuda_event_query,
    .event_interval      = uct_replay_cuda_event_interval,
    .count_processors    = uct_replay_cuda_count_processors,
    .module_load         = uct_replay_cuda_module_load,
    .module_find         = uct_replay_cuda_module_find,
    .module_unload       = uct_replay_cuda_module_unload,
    .launch              = uct_replay_cuda_launch};
