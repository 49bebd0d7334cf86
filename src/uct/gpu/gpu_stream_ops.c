/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Orders our work with the program's streams, using only events */

#include "config.h"

#include "gpu.h"

static ucs_status_t
uct_replay_gpu_stream_check(uct_replay_device_t *device, void *handle)
{
    const uct_replay_context_t *context = uct_replay_gpu_context(device);
    uct_replay_gpu_saved_ctx_t saved;
    int is_capturing = 0;
    ucs_status_t status;
    int is_ours = 0;

    status = uct_replay_gpu_ctx_push(context, &saved);
    if (status != UCS_OK) {
        return status;
    }

    status = saved.driver->stream_is_capturing(handle, &is_capturing);
    if ((status == UCS_OK) && !is_capturing) {
        status = saved.driver->stream_in_context(handle, context, &is_ours);
    }

    uct_replay_gpu_ctx_pop(&saved);
    if (status != UCS_OK) {
        return status;
    }

    /* Waiting for its event would pull our stream into the captured graph */
    if (is_capturing) {
        uct_replay_error("stream %p is capturing a graph", handle);
        return UCS_ERR_UNSUPPORTED;
    }

    if (!is_ours) {
        uct_replay_error("stream %p is of another device or context", handle);
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
}

static ucs_status_t
uct_replay_gpu_event_record(uct_replay_event_t *event, void *handle)
{
    return UCT_REPLAY_GPU_CALL(event->device, event_record,
                               uct_replay_gpu_event_handle(event), handle);
}

static ucs_status_t
uct_replay_gpu_event_await(uct_replay_event_t *event, void *handle)
{
    return UCT_REPLAY_GPU_CALL(event->device, stream_await, handle,
                               uct_replay_gpu_event_handle(event));
}

static ucs_status_t
uct_replay_gpu_recorded_event_query(uct_replay_event_t *event)
{
    return UCT_REPLAY_GPU_CALL(event->device, event_query,
                               uct_replay_gpu_event_handle(event));
}

static ucs_status_t uct_replay_gpu_event_interval(uct_replay_event_t *from,
                                                  uct_replay_event_t *to,
                                                  double *seconds_p)
{
    float milliseconds = 0;
    const ucs_status_t status =
            UCT_REPLAY_GPU_CALL(from->device, event_interval,
                                uct_replay_gpu_event_handle(from),
                                uct_replay_gpu_event_handle(to), &milliseconds);

    *seconds_p = milliseconds * 1e-3;
    return status;
}

const uct_replay_stream_ops_t uct_replay_gpu_stream_ops = {
    .handle_check   = uct_replay_gpu_stream_check,
    .stream_handle  = uct_replay_gpu_stream_handle,
    .stream_drain   = uct_replay_gpu_stream_drain,
    .event_create   = uct_replay_gpu_event_create_common,
    .event_record   = uct_replay_gpu_event_record,
    .event_await    = uct_replay_gpu_event_await,
    .event_query    = uct_replay_gpu_recorded_event_query,
    .event_interval = uct_replay_gpu_event_interval,
    .gather         = uct_replay_gpu_kernel_gather};
