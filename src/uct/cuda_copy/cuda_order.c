/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Ordering with the program's CUDA streams, by events alone */

#include "config.h"

#include "cuda_engine.h"

#if HAVE_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

static ucs_status_t
uct_replay_cuda_handle_check(uct_replay_device_t *device, void *handle)
{
    const uct_replay_context_t *context = uct_replay_cuda_context(device);
    uct_replay_cuda_visit_t visit;
    int is_capturing = 0;
    ucs_status_t status;
    void *owner = NULL;

    status = uct_replay_cuda_enter(context, &visit);
    if (status != UCS_OK) {
        return status;
    }

    status = UCT_REPLAY_CU(cuStreamIsCapturing, handle, &is_capturing);
    if ((status == UCS_OK) && !is_capturing) {
        status = UCT_REPLAY_CU(cuStreamGetCtx, handle, &owner);
    }

    uct_replay_cuda_leave(&visit);
    if (status != UCS_OK) {
        return status;
    }

    /* Waiting for its event would draw our stream into the graph */
    if (is_capturing) {
        uct_replay_error("stream %p is capturing a graph", handle);
        return UCS_ERR_UNSUPPORTED;
    }

    if (owner != context->handle) {
        uct_replay_error("stream %p is of another device or context", handle);
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
}

static ucs_status_t
uct_replay_cuda_marker_record(uct_replay_event_t *marker, void *handle)
{
    return UCT_REPLAY_CU_IN(uct_replay_cuda_context(marker->device),
                            cuEventRecord, uct_replay_cuda_event_handle(marker),
                            handle);
}

static ucs_status_t
uct_replay_cuda_marker_await(uct_replay_event_t *marker, void *handle)
{
    return UCT_REPLAY_CU_IN(uct_replay_cuda_context(marker->device),
                            cuStreamWaitEvent, handle,
                            uct_replay_cuda_event_handle(marker), 0);
}

static ucs_status_t uct_replay_cuda_marker_query(uct_replay_event_t *marker)
{
    return uct_replay_cuda_query(marker->device, NULL,
                                 uct_replay_cuda_event_handle(marker));
}

static ucs_status_t uct_replay_cuda_marker_interval(uct_replay_event_t *from,
                                                    uct_replay_event_t *to,
                                                    double *seconds_p)
{
    float milliseconds = 0;
    const ucs_status_t status =
            UCT_REPLAY_CU_IN(uct_replay_cuda_context(from->device),
                             cuEventElapsedTime, &milliseconds,
                             uct_replay_cuda_event_handle(from),
                             uct_replay_cuda_event_handle(to));

    *seconds_p = milliseconds * 1e-3;
    return status;
}

/* With no profiler attached, NVTX tests one pointer and returns */
static void uct_replay_cuda_range_push(const char *name, uint64_t number)
{
#if HAVE_NVTX
    const nvtxEventAttributes_t range = {
        .version          = NVTX_VERSION,
        .size             = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .payloadType      = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
        .payload.ullValue = number,
        .messageType      = NVTX_MESSAGE_TYPE_ASCII,
        .message.ascii    = name};

    nvtxRangePushEx(&range);
#endif
}

static void uct_replay_cuda_range_pop(void)
{
#if HAVE_NVTX
    nvtxRangePop();
#endif
}

const uct_replay_order_ops_t uct_replay_cuda_order_ops = {
    .handle_check    = uct_replay_cuda_handle_check,
    .stream_handle   = uct_replay_cuda_stream_handle,
    .stream_drain    = uct_replay_cuda_stream_drain,
    .marker_create   = uct_replay_cuda_marker_create,
    .marker_record   = uct_replay_cuda_marker_record,
    .marker_await    = uct_replay_cuda_marker_await,
    .marker_query    = uct_replay_cuda_marker_query,
    .marker_interval = uct_replay_cuda_marker_interval,
    .gather          = uct_replay_cuda_kernel_gather,
    .range_push      = uct_replay_cuda_range_push,
    .range_pop       = uct_replay_cuda_range_pop};
