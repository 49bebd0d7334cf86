/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Launches work on a GPU's streams, and detects when it is done */

#include "config.h"

#include "gpu.h"

#include "util/fork.h"

#include <ucs/datastruct/list.h>

#include <pthread.h>

/* Largest copy that gets a signal. Beyond it, the gain is negligible. */
#define UCT_REPLAY_GPU_SIGNAL_MAX (512 * UCS_KBYTE)

typedef struct {
    uct_replay_stream_t super;
    ucs_list_link_t link;
    void *handle;
    /* A second stream for the wake-up callbacks, which would stall later copies
     * on the main one */
    void *notifier;
    /* The event of the newest work, if it is not recorded yet. Until more work
     * follows, we poll the signal or the stream instead, which saves a driver
     * call. */
    void *unrecorded;
    uct_replay_gpu_signal_t signal;
} uct_replay_gpu_stream_t;

static UCS_LIST_HEAD(uct_replay_gpu_streams);

static uct_replay_gpu_stream_t *
uct_replay_gpu_stream(uct_replay_stream_t *stream)
{
    return ucs_derived_of(stream, uct_replay_gpu_stream_t);
}

static void
uct_replay_gpu_stream_wait(uct_replay_device_t *device, void *handle)
{
    uct_replay_gpu_saved_ctx_t saved;

    if (uct_replay_gpu_ctx_push_for_cleanup(uct_replay_gpu_context(device),
                                            &saved)) {
        saved.driver->stream_wait(handle);
        uct_replay_gpu_ctx_pop(&saved);
    }
}

void uct_replay_gpu_stream_drain(uct_replay_stream_t *stream)
{
    uct_replay_gpu_stream_wait(stream->device,
                               uct_replay_gpu_stream(stream)->handle);
}

void uct_replay_gpu_stream_wait_all(void)
{
    uct_replay_gpu_stream_t *stream;

    uct_replay_lock(UCT_REPLAY_LOCK_GPU_STREAMS);
    ucs_list_for_each(stream, &uct_replay_gpu_streams, link) {
        uct_replay_gpu_stream_drain(&stream->super);
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_GPU_STREAMS);
}

void uct_replay_gpu_stream_close(uct_replay_device_t *device, void *handle)
{
    if ((handle != NULL) &&
        uct_replay_gpu_is_alive(uct_replay_gpu_context(device))) {
        uct_replay_gpu_stream_wait(device, handle);
        uct_replay_gpu_driver(device)->stream_destroy(handle);
    }
}

ucs_status_t uct_replay_gpu_stream_create(uct_replay_device_t *device,
                                          uct_replay_stream_t **stream_p)
{
    uct_replay_gpu_stream_t *stream = uct_replay_calloc(sizeof(*stream),
                                                        "a stream");
    ucs_status_t status;

    if (stream == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = UCT_REPLAY_GPU_CALL(device, stream_create, &stream->handle);
    if (status != UCS_OK) {
        free(stream);
        return status;
    }

    stream->super.device = device;
    uct_replay_gpu_signal_init(&stream->signal, device);
    uct_replay_lock(UCT_REPLAY_LOCK_GPU_STREAMS);
    ucs_list_add_tail(&uct_replay_gpu_streams, &stream->link);
    uct_replay_unlock(UCT_REPLAY_LOCK_GPU_STREAMS);

    *stream_p = &stream->super;
    return UCS_OK;
}

void uct_replay_gpu_stream_destroy(uct_replay_stream_t *base)
{
    uct_replay_gpu_stream_t *stream = uct_replay_gpu_stream(base);

    uct_replay_lock(UCT_REPLAY_LOCK_GPU_STREAMS);
    ucs_list_del(&stream->link);
    uct_replay_unlock(UCT_REPLAY_LOCK_GPU_STREAMS);

    uct_replay_gpu_stream_close(base->device, stream->notifier);
    uct_replay_gpu_stream_close(base->device, stream->handle);
    uct_replay_gpu_area_close(&stream->signal.area);
    free(stream);
}

ucs_status_t uct_replay_gpu_event_create_common(uct_replay_device_t *device,
                                                int is_timed,
                                                uct_replay_event_t **event_p)
{
    uct_replay_gpu_event_t *event = uct_replay_calloc(sizeof(*event),
                                                      "an event");
    ucs_status_t status;

    if (event == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = UCT_REPLAY_GPU_CALL(device, event_create, is_timed,
                                 &event->handle);
    if (status != UCS_OK) {
        free(event);
        return status;
    }

    event->super.device = device;
    *event_p            = &event->super;
    return UCS_OK;
}

ucs_status_t uct_replay_gpu_event_create(uct_replay_device_t *device,
                                         uct_replay_event_t **event_p)
{
    return uct_replay_gpu_event_create_common(device, 0, event_p);
}

void uct_replay_gpu_event_destroy(uct_replay_event_t *event)
{
    if (uct_replay_gpu_is_alive(uct_replay_gpu_context(event->device))) {
        uct_replay_gpu_driver(event->device)
                ->event_destroy(uct_replay_gpu_event_handle(event));
    }

    free(event);
}

static ucs_status_t
uct_replay_gpu_stream_record(uct_replay_gpu_stream_t *stream)
{
    ucs_status_t status = UCS_OK;

    if (stream->unrecorded != NULL) {
        status = uct_replay_gpu_driver(stream->super.device)
                         ->event_record(stream->unrecorded, stream->handle);
    }

    if (status == UCS_OK) {
        stream->unrecorded       = NULL;
        stream->signal.is_active = 0;
    }

    return status;
}

/* Record the deferred event first, so that it does not also cover what the
 * caller adds to the stream */
ucs_status_t
uct_replay_gpu_stream_handle(uct_replay_stream_t *base, void **handle_p)
{
    uct_replay_gpu_stream_t *stream = uct_replay_gpu_stream(base);

    *handle_p = stream->handle;
    if (stream->unrecorded == NULL) {
        return UCS_OK;
    }

    return UCT_REPLAY_GPU_WITHIN(uct_replay_gpu_context(base->device),
                                 uct_replay_gpu_stream_record(stream));
}

static int uct_replay_gpu_work_wants_signal(const uct_replay_work_t *work)
{
    return (work->num_dmas == 1) && (work->list_length == 0) &&
           (work->dmas->length <= UCT_REPLAY_GPU_SIGNAL_MAX);
}

ucs_status_t uct_replay_gpu_launch(uct_replay_stream_t *base,
                                   const uct_replay_work_t *work,
                                   uct_replay_event_t *event)
{
    uct_replay_gpu_device_t *device = uct_replay_gpu_device(base->device);
    uct_replay_gpu_stream_t *stream = uct_replay_gpu_stream(base);
    const int was_idle              = (stream->unrecorded == NULL);
    uct_replay_gpu_saved_ctx_t saved;
    ucs_status_t status;
    unsigned i;

    status = uct_replay_gpu_ctx_push(&device->context, &saved);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_gpu_stream_record(stream);
    for (i = 0; (i < work->num_dmas) && (status == UCS_OK); ++i) {
        status = saved.driver->copy(&work->dmas[i], stream->handle);
    }

    if ((status == UCS_OK) && (work->list_length > 0)) {
        status = uct_replay_gpu_kernel_launch(device, stream->handle, work);
    }

    if ((status == UCS_OK) && was_idle &&
        uct_replay_gpu_work_wants_signal(work)) {
        uct_replay_gpu_signal_send(&stream->signal, stream->handle);
    }

    uct_replay_gpu_ctx_pop(&saved);

    if (status != UCS_OK) {
        /* The copies that did start must finish before we report the error */
        uct_replay_gpu_stream_drain(base);
        return status;
    }

    stream->unrecorded = uct_replay_gpu_event_handle(event);
    return UCS_INPROGRESS;
}

static ucs_status_t
uct_replay_gpu_stream_query_in_ctx(uct_replay_gpu_stream_t *stream, void *event)
{
    const uct_replay_driver_t *driver = uct_replay_gpu_driver(
            stream->super.device);
    ucs_status_t status;

    if (event != stream->unrecorded) {
        return driver->event_query(event);
    }

    status = driver->stream_query(stream->handle);
    if (ucs_likely(status != UCS_ERR_UNSUPPORTED)) {
        return status;
    }

    return UCT_REPLAY_STEPS(uct_replay_gpu_stream_record(stream),
                            driver->event_query(event));
}

static ucs_status_t
uct_replay_gpu_stream_query(uct_replay_gpu_stream_t *stream, void *event)
{
    const ucs_status_t status = UCT_REPLAY_GPU_WITHIN(
            uct_replay_gpu_context(stream->super.device),
            uct_replay_gpu_stream_query_in_ctx(stream, event));

    if (UCS_STATUS_IS_ERR(status)) {
        uct_replay_gpu_stream_drain(&stream->super);
    }

    return status;
}

ucs_status_t
uct_replay_gpu_event_query(uct_replay_stream_t *base, uct_replay_event_t *event)
{
    uct_replay_gpu_stream_t *stream = uct_replay_gpu_stream(base);
    void *handle                    = uct_replay_gpu_event_handle(event);
    ucs_status_t status;

    if (handle != stream->unrecorded) {
        return uct_replay_gpu_stream_query(stream, handle);
    }

    status = uct_replay_gpu_signal_poll(&stream->signal);
    if (status == UCS_ERR_NO_ELEM) {
        status = uct_replay_gpu_stream_query(stream, handle);
    }

    if (status != UCS_INPROGRESS) {
        stream->unrecorded       = NULL;
        stream->signal.is_active = 0;
    }

    return status;
}

static ucs_status_t
uct_replay_gpu_stream_notify(uct_replay_gpu_stream_t *stream, void *event,
                             int fd)
{
    const uct_replay_driver_t *driver = uct_replay_gpu_driver(
            stream->super.device);
    const ucs_status_t status = (stream->notifier == NULL) ?
                                        driver->stream_create(
                                                &stream->notifier) :
                                        UCS_OK;

    return UCT_REPLAY_STEPS(status, uct_replay_gpu_stream_record(stream),
                            driver->stream_await(stream->notifier, event),
                            driver->stream_notify(stream->notifier, fd));
}

ucs_status_t uct_replay_gpu_event_notify(uct_replay_stream_t *stream,
                                         uct_replay_event_t *event, int fd)
{
    return UCT_REPLAY_GPU_WITHIN(
            uct_replay_gpu_context(stream->device),
            uct_replay_gpu_stream_notify(uct_replay_gpu_stream(stream),
                                         uct_replay_gpu_event_handle(event),
                                         fd));
}
