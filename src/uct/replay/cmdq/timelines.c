/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Timelines: counters that order a command queue with another process or API. A
 * timeline that we create is a word of shared memory, which a GPU reads and
 * writes in place. Another API's timeline is an imported semaphore.
 */

#include "config.h"

#include "cmdq.h"

#include "uct/replay/mem/shm.h"
#include "util/fd.h"

#define UCT_REPLAY_TIMELINE_MAGIC 0x31656e696c656d74ul /* "tmeline1" */

typedef struct {
    _Atomic uint64_t value;
    uint64_t magic;
} uct_replay_timeline_page_t;

struct uct_replay_timeline {
    ucs_list_link_t link;
    uint32_t id;
    uct_replay_counter_t counter;
    uct_replay_shm_t shm; /* Not mapped for another API's semaphore */
    /* The highest value that we have signalled or enqueued */
    uint64_t last_value;
    void *last_stream; /* The stream of the last enqueued signal */
    /* The last command that waits for it or precedes a signal */
    uint64_t last_cmd;
    /* The timeline signals on its own stream, so that a pending signal never
     * delays later commands */
    uct_replay_stream_t *stream;
};

static uct_replay_timeline_page_t *
uct_replay_timeline_page(const uct_replay_timeline_t *timeline)
{
    return (uct_replay_timeline_page_t *)timeline->shm.start;
}

static ucs_status_t
uct_replay_timeline_create_page(uct_replay_timeline_t *timeline)
{
    const ucs_status_t status =
            uct_replay_shm_create(&timeline->shm, "replay_copy timeline",
                                  sizeof(uct_replay_timeline_page_t),
                                  UCT_REPLAY_MEMFD_FULL, UCS_LOG_LEVEL_ERROR);

    if (status == UCS_OK) {
        uct_replay_timeline_page(timeline)->magic = UCT_REPLAY_TIMELINE_MAGIC;
    }

    return status;
}

static ucs_status_t
uct_replay_timeline_open_page(uct_replay_timeline_t *timeline,
                              const uct_replay_handle_t *handle)
{
    const size_t size = sizeof(uct_replay_timeline_page_t);
    ucs_status_t status;
    int copy;

    status = uct_replay_handle_check_file(handle, size);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_fd_dup(handle->fd, "import a timeline",
                               UCS_LOG_LEVEL_ERROR, &copy);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_shm_open(&timeline->shm, copy, 0, size);
    if ((status == UCS_OK) && (uct_replay_timeline_page(timeline)->magic !=
                               UCT_REPLAY_TIMELINE_MAGIC)) {
        uct_replay_error("cannot import fd %d: it is no timeline", handle->fd);
        return UCS_ERR_INVALID_PARAM;
    }

    return status;
}

/* Pins the shared word, so that the command queue's GPU can access it */
static ucs_status_t uct_replay_timeline_pin(uct_replay_cmdq_t *cmdq,
                                            uct_replay_timeline_t *timeline)
{
    uct_replay_device_t *device = cmdq->device;
    uct_replay_shm_t *shm       = &timeline->shm;
    const uint64_t start        = (uintptr_t)shm->start;
    uct_replay_mapping_t mapping;
    ucs_status_t status;

    if (cmdq->stream_ops == NULL) {
        return UCS_OK;
    }

    status = cmdq->interop->check_words(device);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_pin_add(&shm->pin, start, start + shm->length,
                                &cmdq->context, UCS_LOG_LEVEL_ERROR);
    if (status != UCS_OK) {
        return status;
    }

    shm->is_pinned = 1;
    status         = device->engine->gpu->map(device, start, &mapping);
    if ((status == UCS_ERR_NO_ELEM) ||
        ((status == UCS_OK) && !mapping.is_writable)) {
        uct_replay_error("%s cannot write to a timeline's shared memory",
                         cmdq->device_name);
        return UCS_ERR_UNSUPPORTED;
    }

    timeline->counter.word = (status == UCS_OK) ? (start + mapping.dev_offset) :
                                                  0;
    return status;
}

static ucs_status_t uct_replay_timeline_init(uct_replay_cmdq_t *cmdq,
                                             const uct_replay_handle_t *handle,
                                             uct_replay_timeline_t *timeline)
{
    ucs_status_t status;

    if (handle == NULL) {
        status = uct_replay_timeline_create_page(timeline);
        if (status != UCS_OK) {
            return status;
        }

        return uct_replay_timeline_pin(cmdq, timeline);
    }

    status = uct_replay_cmdq_check_handle(cmdq, handle,
                                          UCT_REPLAY_HANDLE_TIMELINE);
    if (status != UCS_OK) {
        return status;
    }

    if (handle->type == UCT_REPLAY_HANDLE_TIMELINE) {
        status = uct_replay_timeline_open_page(timeline, handle);
        if (status != UCS_OK) {
            return status;
        }

        return uct_replay_timeline_pin(cmdq, timeline);
    }

    if (cmdq->stream_ops == NULL) {
        uct_replay_error("the host cannot import another API's timeline");
        return UCS_ERR_UNSUPPORTED;
    }

    /* The driver would accept a memory fd as a semaphore, and write signals
     * into that memory */
    if (handle->size != 0) {
        uct_replay_error(
                "cannot import fd %d: it has a size, as only memory does",
                handle->fd);
        return UCS_ERR_INVALID_PARAM;
    }

    return cmdq->interop->semaphore_import(cmdq->device, handle->fd,
                                           &timeline->counter.semaphore);
}

static void uct_replay_timeline_destroy(uct_replay_cmdq_t *cmdq,
                                        uct_replay_timeline_t *timeline)
{
    if (timeline->stream != NULL) {
        cmdq->context.engine->stream_destroy(timeline->stream);
    }

    if (timeline->counter.semaphore != NULL) {
        cmdq->interop->semaphore_destroy(cmdq->device,
                                         timeline->counter.semaphore);
    }

    uct_replay_shm_close(&timeline->shm);
    free(timeline);
}

ucs_status_t uct_replay_cmdq_timeline_add(uct_replay_cmdq_t *cmdq,
                                          const uct_replay_handle_t *handle,
                                          uint32_t *id_p)
{
    uct_replay_timeline_t *timeline = uct_replay_calloc(sizeof(*timeline),
                                                        "a timeline");
    ucs_status_t status;

    if (timeline == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_replay_cmdq_check_interop(cmdq);
    if (status == UCS_OK) {
        status = uct_replay_timeline_init(cmdq, handle, timeline);
    }

    if (status != UCS_OK) {
        /* A failed import may have left a value here */
        timeline->counter.semaphore = NULL;
        uct_replay_timeline_destroy(cmdq, timeline);
        return status;
    }

    timeline->id = *id_p = ++cmdq->last_timeline;
    ucs_list_add_tail(&cmdq->timelines, &timeline->link);
    return UCS_OK;
}

static ucs_status_t uct_replay_timeline_find(const uct_replay_cmdq_t *cmdq,
                                             uint32_t id,
                                             uct_replay_timeline_t **timeline_p)
{
    ucs_list_for_each(*timeline_p, &cmdq->timelines, link) {
        if ((*timeline_p)->id == id) {
            return UCS_OK;
        }
    }

    uct_replay_error("there is no timeline %u in this ring", id);
    return UCS_ERR_INVALID_PARAM;
}

ucs_status_t
uct_replay_cmdq_timeline_remove(uct_replay_cmdq_t *cmdq, uint32_t id)
{
    uct_replay_timeline_t *timeline;
    uct_replay_wait_event_t *wait_event;
    const ucs_status_t status = uct_replay_timeline_find(cmdq, id, &timeline);

    if (status != UCS_OK) {
        return status;
    }

    if (timeline->last_cmd > cmdq->num_ended) {
        return UCS_INPROGRESS;
    }

    ucs_carray_for_each(wait_event, cmdq->wait_events,
                        cmdq->params.num_wait_events) {
        if (wait_event->point.timeline == timeline) {
            wait_event->point.timeline = NULL;
        }
    }

    ucs_list_del(&timeline->link);
    uct_replay_timeline_destroy(cmdq, timeline);
    return UCS_OK;
}

void uct_replay_cmdq_timelines_cleanup(uct_replay_cmdq_t *cmdq)
{
    uct_replay_timeline_t *timeline, *next;

    ucs_list_for_each_safe(timeline, next, &cmdq->timelines, link) {
        uct_replay_timeline_destroy(cmdq, timeline);
    }
}

ucs_status_t uct_replay_cmdq_timeline_export(uct_replay_cmdq_t *cmdq,
                                             uint32_t id,
                                             uct_replay_handle_t *handle)
{
    uct_replay_timeline_t *timeline;
    const ucs_status_t status = uct_replay_timeline_find(cmdq, id, &timeline);

    if (status != UCS_OK) {
        return status;
    }

    if ((timeline->shm.start == NULL) || (timeline->shm.file < 0)) {
        uct_replay_error("timeline %u was imported; only its maker exports it",
                         id);
        return UCS_ERR_UNSUPPORTED;
    }

    *handle = (uct_replay_handle_t){.fd   = -1,
                                    .type = UCT_REPLAY_HANDLE_TIMELINE};
    return uct_replay_fd_dup(timeline->shm.file, "export a timeline",
                             UCS_LOG_LEVEL_ERROR, &handle->fd);
}

static uint64_t uct_replay_timeline_read(const uct_replay_timeline_t *timeline)
{
    /* Pairs with the release store of the process or stream that signals */
    return (timeline->shm.start == NULL) ?
                   0 :
                   atomic_load_explicit(
                           &uct_replay_timeline_page(timeline)->value,
                           memory_order_acquire);
}

static ucs_status_t
uct_replay_timeline_own_stream(uct_replay_cmdq_t *cmdq,
                               uct_replay_timeline_t *timeline, void **stream_p)
{
    const ucs_status_t status =
            (timeline->stream != NULL) ?
                    UCS_OK :
                    cmdq->context.engine->stream_create(cmdq->device,
                                                        &timeline->stream);

    return UCT_REPLAY_STEPS(status,
                            cmdq->stream_ops->stream_handle(timeline->stream,
                                                            stream_p));
}

static ucs_status_t uct_replay_timeline_signal(uct_replay_cmdq_t *cmdq,
                                               uct_replay_timeline_t *timeline,
                                               uint64_t value, uint64_t cmd,
                                               void *stream)
{
    uct_replay_device_t *device = cmdq->device;
    const int has_stream        = uct_replay_cmdq_uses_stream(cmdq, stream);
    const int is_pending        = uct_replay_timeline_read(timeline) <
                           timeline->last_value;
    ucs_status_t status = UCS_OK;

    if (!has_stream && (timeline->shm.start != NULL) &&
        (cmd <= cmdq->num_ended) && !is_pending) {
        atomic_store_explicit(&uct_replay_timeline_page(timeline)->value, value,
                              memory_order_release);
        return UCS_OK;
    }

    if (cmdq->stream_ops == NULL) {
        return UCS_INPROGRESS;
    }

    if (!has_stream) {
        status = uct_replay_timeline_own_stream(cmdq, timeline, &stream);
    }

    status = UCT_REPLAY_STEPS(status, uct_replay_cmdq_await(cmdq, cmd, stream));

    /* Wait for our previous signal, which is on another stream. If this one
     * overtook it, the previous one would lower the value. */
    if ((status == UCS_OK) && is_pending && (stream != timeline->last_stream)) {
        status = cmdq->interop->counter_await(device, &timeline->counter,
                                              timeline->last_value, stream);
    }

    status = UCT_REPLAY_STEPS(status,
                              cmdq->interop->counter_signal(device,
                                                            &timeline->counter,
                                                            value, stream));
    if (status == UCS_OK) {
        timeline->last_stream = stream;
    }

    return status;
}

ucs_status_t uct_replay_cmdq_timeline_signal(uct_replay_cmdq_t *cmdq,
                                             uint32_t id, uint64_t value,
                                             uint64_t cmd, void *stream)
{
    uct_replay_timeline_t *timeline;
    ucs_status_t status = uct_replay_timeline_find(cmdq, id, &timeline);
    uint64_t highest;

    if (status != UCS_OK) {
        return status;
    }

    highest = uct_replay_timeline_read(timeline);
    highest = ucs_max(highest, timeline->last_value);
    if (value <= highest) {
        uct_replay_error(
                "timeline %u was already signalled with %lu, so %lu is too low: its value only rises",
                id, highest, value);
        return UCS_ERR_INVALID_PARAM;
    }

    status = uct_replay_timeline_signal(cmdq, timeline, value, cmd, stream);
    if (status == UCS_OK) {
        timeline->last_value = value;
        timeline->last_cmd   = ucs_max(timeline->last_cmd, cmd);
    }

    return status;
}

ucs_status_t uct_replay_point_await(uct_replay_cmdq_t *cmdq,
                                    const uct_replay_point_t *point,
                                    void *stream)
{
    const uct_replay_timeline_t *timeline = point->timeline;

    if (uct_replay_cmdq_uses_stream(cmdq, stream)) {
        return cmdq->interop->counter_await(cmdq->device, &timeline->counter,
                                            point->value, stream);
    }

    if (timeline->shm.start == NULL) {
        uct_replay_error(
                "only a stream can wait for timeline %u; on the host, use its own API",
                timeline->id);
        return UCS_ERR_UNSUPPORTED;
    }

    return (uct_replay_timeline_read(timeline) >= point->value) ?
                   UCS_OK :
                   UCS_INPROGRESS;
}

ucs_status_t uct_replay_cmdq_timeline_await(uct_replay_cmdq_t *cmdq,
                                            uint32_t id, uint64_t value,
                                            void *stream)
{
    uct_replay_point_t point = {.value = value};
    ucs_status_t status = uct_replay_timeline_find(cmdq, id, &point.timeline);

    if ((status == UCS_OK) && uct_replay_cmdq_uses_stream(cmdq, stream)) {
        status = cmdq->stream_ops->handle_check(cmdq->device, stream);
    }

    return UCT_REPLAY_STEPS(status,
                            uct_replay_point_await(cmdq, &point, stream));
}

ucs_status_t uct_replay_cmdq_set_wait_point(uct_replay_cmdq_t *cmdq,
                                            unsigned wait_event, uint32_t id,
                                            uint64_t value)
{
    uct_replay_point_t point  = {.value = value};
    const ucs_status_t status = uct_replay_timeline_find(cmdq, id,
                                                         &point.timeline);

    if (status == UCS_OK) {
        cmdq->wait_events[wait_event].point = point;
    }

    return status;
}

void uct_replay_point_hand_over(uct_replay_point_t *from,
                                uct_replay_point_t *to, uint64_t cmd)
{
    *to            = *from;
    from->timeline = NULL;
    if (to->timeline != NULL) {
        to->timeline->last_cmd = cmd;
    }
}

const uct_replay_timeline_ops_t uct_replay_timeline_ops = {
    .add            = uct_replay_cmdq_timeline_add,
    .export_handle  = uct_replay_cmdq_timeline_export,
    .set_wait_point = uct_replay_cmdq_set_wait_point,
    .remove         = uct_replay_cmdq_timeline_remove,
    .signal         = uct_replay_cmdq_timeline_signal,
    .await          = uct_replay_cmdq_timeline_await};
