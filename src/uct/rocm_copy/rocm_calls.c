/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The table of gpu/driver.h, implemented with the HIP runtime API */

#include "config.h"

#include "rocm_engine.h"

#include <sched.h>
#include <sys/eventfd.h>

/* hipStreamLegacy, which older headers lack */
#define UCT_REPLAY_ROCM_LEGACY_STREAM ((void *)1)

extern const uct_replay_gpu_image_t uct_replay_rocm_image;

static const char *uct_replay_rocm_image_risk(void)
{
    return uct_replay_hip.traits.survives_wrong_kernels ?
                   NULL :
                   "before 5.4, HIP ends the process if the kernels are not built for this GPU; "
                   "if they are, set UCX_REPLAY_COPY_KERNEL=y";
}

static void uct_replay_rocm_describe(ucs_string_buffer_t *text)
{
    ucs_string_buffer_appendf(text, "  Runtime: HIP %d.%d\n",
                              UCT_REPLAY_HIP_MAJOR(uct_replay_hip.version),
                              UCT_REPLAY_HIP_MINOR(uct_replay_hip.version));
}

static void uct_replay_rocm_device_name(int ordinal, char *name, int max)
{
    UCT_REPLAY_HIP(hipDeviceGetName, name, max, ordinal);
}

static ucs_status_t uct_replay_rocm_alloc(ucs_memory_type_t type, size_t length,
                                          ucs_log_level_t log_level,
                                          uint64_t *address_p)
{
    return (type == UCS_MEMORY_TYPE_ROCM_MANAGED) ?
                   UCT_REPLAY_HIP_LOG(log_level, hipMallocManaged,
                                      (void **)address_p, length,
                                      hipMemAttachGlobal) :
                   UCT_REPLAY_HIP_LOG(log_level, hipMalloc, (void **)address_p,
                                      length);
}

static ucs_status_t uct_replay_rocm_free(uint64_t address)
{
    return UCT_REPLAY_HIP(hipFree, (void *)address);
}

static ucs_status_t
uct_replay_rocm_copy(const uct_replay_copy_t *copy, void *stream)
{
    return UCT_REPLAY_HIP(hipMemcpyAsync, (void *)copy->dst, (void *)copy->src,
                          copy->length, hipMemcpyDefault, stream);
}

static ucs_status_t uct_replay_rocm_stream_create(void **stream_p)
{
    int lowest, highest;
    const ucs_status_t status = UCT_REPLAY_HIP(hipDeviceGetStreamPriorityRange,
                                               &lowest, &highest);

    return (status != UCS_OK) ? status :
                                UCT_REPLAY_HIP(hipStreamCreateWithPriority,
                                               (hipStream_t *)stream_p,
                                               hipStreamNonBlocking, highest);
}

static void uct_replay_rocm_stream_destroy(void *stream)
{
    UCT_REPLAY_HIP_LOG(UCS_LOG_LEVEL_DIAG, hipStreamDestroy, stream);
}

static ucs_status_t
uct_replay_rocm_poll_status(const char *function, hipError_t result)
{
    return (result == hipErrorNotReady) ?
                   UCS_INPROGRESS :
                   uct_replay_hip_status(UCS_LOG_LEVEL_ERROR, function, result);
}

/* During a graph capture, HIP 5.7 refuses to query or synchronize any stream,
 * even in relaxed capture mode. Events can still be queried. */
static int uct_replay_rocm_is_refused_in_capture(hipError_t result)
{
    return result == hipErrorStreamCaptureUnsupported;
}

static ucs_status_t uct_replay_rocm_stream_query(void *stream)
{
    const hipError_t result = UCT_REPLAY_HIP_CALL(hipStreamQuery, stream);

    return uct_replay_rocm_is_refused_in_capture(result) ?
                   UCS_ERR_UNSUPPORTED :
                   uct_replay_rocm_poll_status("hipStreamQuery", result);
}

static ucs_status_t uct_replay_rocm_stream_await(void *stream, void *event)
{
    return UCT_REPLAY_HIP(hipStreamWaitEvent, stream, event, 0);
}

static void
uct_replay_rocm_wake(hipStream_t stream, hipError_t result, void *fd)
{
    eventfd_write((int)(intptr_t)fd, 1);
}

static ucs_status_t uct_replay_rocm_stream_notify(void *stream, int fd)
{
    return UCT_REPLAY_HIP(hipStreamAddCallback, stream, uct_replay_rocm_wake,
                          (void *)(intptr_t)fd, 0);
}

static ucs_status_t
uct_replay_rocm_stream_is_capturing(void *stream, int *is_capturing_p)
{
    hipStreamCaptureStatus capture = hipStreamCaptureStatusNone;
    const ucs_status_t status = UCT_REPLAY_HIP(hipStreamIsCapturing, stream,
                                               &capture);

    *is_capturing_p = (capture != hipStreamCaptureStatusNone);
    return status;
}

static ucs_status_t
uct_replay_rocm_stream_in_context(void *stream,
                                  const uct_replay_context_t *context,
                                  int *result_p)
{
    /* The legacy stream belongs to the current device. Do not pass it to HIP,
     * which would treat it as a pointer. */
    *result_p = (stream == UCT_REPLAY_ROCM_LEGACY_STREAM) ||
                uct_replay_hip.hipGetStreamDeviceId(stream) ==
                        uct_replay_rocm_ordinal(context);
    return UCS_OK;
}

static ucs_status_t uct_replay_rocm_event_create(int is_timed, void **event_p)
{
    return UCT_REPLAY_HIP(hipEventCreateWithFlags, (hipEvent_t *)event_p,
                          is_timed ? hipEventDefault : hipEventDisableTiming);
}

static void uct_replay_rocm_event_destroy(void *event)
{
    UCT_REPLAY_HIP_LOG(UCS_LOG_LEVEL_DIAG, hipEventDestroy, event);
}

static ucs_status_t uct_replay_rocm_event_record(void *event, void *stream)
{
    return UCT_REPLAY_HIP(hipEventRecord, event, stream);
}

static ucs_status_t uct_replay_rocm_event_query(void *event)
{
    return uct_replay_rocm_poll_status("hipEventQuery",
                                       UCT_REPLAY_HIP_CALL(hipEventQuery,
                                                           event));
}

static void uct_replay_rocm_stream_wait_by_event(void *stream)
{
    void *event;

    if (uct_replay_rocm_event_create(0, &event) != UCS_OK) {
        return;
    }

    if (uct_replay_rocm_event_record(event, stream) == UCS_OK) {
        while (uct_replay_rocm_event_query(event) == UCS_INPROGRESS) {
            sched_yield();
        }
    }

    uct_replay_rocm_event_destroy(event);
}

static void uct_replay_rocm_stream_wait(void *stream)
{
    const hipError_t result = UCT_REPLAY_HIP_CALL(hipStreamSynchronize, stream);

    if (uct_replay_rocm_is_refused_in_capture(result)) {
        uct_replay_rocm_stream_wait_by_event(stream);
    } else {
        uct_replay_hip_status(UCS_LOG_LEVEL_DEBUG, "hipStreamSynchronize",
                              result);
    }
}

static ucs_status_t
uct_replay_rocm_event_interval(void *from, void *to, float *milliseconds_p)
{
    return UCT_REPLAY_HIP(hipEventElapsedTime, milliseconds_p, from, to);
}

static const char *uct_replay_rocm_count_processors(int *count_p)
{
    int ordinal;

    return UCT_REPLAY_HIP_TRY(hipGetDevice, &ordinal) ?:
                   UCT_REPLAY_HIP_TRY(hipDeviceGetAttribute, count_p,
                                      hipDeviceAttributeMultiprocessorCount,
                                      ordinal);
}

static const char *
uct_replay_rocm_module_load(const void *image, void **module_p)
{
    return UCT_REPLAY_HIP_TRY(hipModuleLoadData, (hipModule_t *)module_p,
                              image);
}

static const char *
uct_replay_rocm_module_find(void *module, const char *name, void **kernel_p)
{
    return UCT_REPLAY_HIP_TRY(hipModuleGetFunction, (hipFunction_t *)kernel_p,
                              module, name);
}

static void uct_replay_rocm_module_unload(void *module)
{
    UCT_REPLAY_HIP_LOG(UCS_LOG_LEVEL_DIAG, hipModuleUnload, module);
}

static ucs_status_t uct_replay_rocm_launch(void *kernel, unsigned grid_x,
                                           unsigned grid_y, void *stream,
                                           void **arguments)
{
    return UCT_REPLAY_HIP(hipModuleLaunchKernel, kernel, grid_x, grid_y, 1,
                          UCT_REPLAY_KERNEL_BLOCK_SIZE, 1, 1, 0, stream,
                          arguments, NULL);
}

/* There is no stream_write: HIP implements it with an extra kernel, which an
 * event avoids */
const uct_replay_driver_t uct_replay_rocm_driver = {
    .image = &uct_replay_rocm_image,
    .no_image =
            "the plugin was built without hipcc; install that, and configure it again",
    .image_remedy =
            "configure the plugin with ROCM_ARCHS set to this GPU's gfx "
            "name, which rocminfo shows",
    .image_risk          = uct_replay_rocm_image_risk,
    .monitor             = "rocminfo",
    .describe            = uct_replay_rocm_describe,
    .device_name         = uct_replay_rocm_device_name,
    .context_retain      = uct_replay_rocm_context_get,
    .ctx_push            = uct_replay_rocm_ctx_push,
    .ctx_pop             = uct_replay_rocm_ctx_pop,
    .alloc               = uct_replay_rocm_alloc,
    .free                = uct_replay_rocm_free,
    .copy                = uct_replay_rocm_copy,
    .stream_create       = uct_replay_rocm_stream_create,
    .stream_destroy      = uct_replay_rocm_stream_destroy,
    .stream_wait         = uct_replay_rocm_stream_wait,
    .stream_query        = uct_replay_rocm_stream_query,
    .stream_await        = uct_replay_rocm_stream_await,
    .stream_notify       = uct_replay_rocm_stream_notify,
    .stream_is_capturing = uct_replay_rocm_stream_is_capturing,
    .stream_in_context   = uct_replay_rocm_stream_in_context,
    .event_create        = uct_replay_rocm_event_create,
    .event_destroy       = uct_replay_rocm_event_destroy,
    .event_record        = uct_replay_rocm_event_record,
    .event_query         = uct_replay_rocm_event_query,
    .event_interval      = uct_replay_rocm_event_interval,
    .count_processors    = uct_replay_rocm_count_processors,
    .module_load         = uct_replay_rocm_module_load,
    .module_find         = uct_replay_rocm_module_find,
    .module_unload       = uct_replay_rocm_module_unload,
    .launch              = uct_replay_rocm_launch};
