/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls that create, attach, share, query and close a ring */

#include "config.h"

#include "params.h"

#include "ring/core/check.h"
#include "ring/core/lock.h"
#include "ring/core/memory.h"
#include "ring/core/plugin.h"
#include "ring/core/slots.h"
#include "ring/core/tickets.h"
#include "ring/core/trace.h"
#include "ring/progress/progress.h"
#include "ring/progress/thread.h"
#include "ring/progress/wait.h"
#include "ring/remote/client.h"
#include "ring/remote/handle.h"
#include "ring/remote/local_rings.h"
#include "ring/remote/server.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define RING_DEFAULT_DEPTH    2
#define RING_DEFAULT_PATIENCE 30.0

#define RING_SHARED_FIELDS \
    (UCX_REPLAY_RING_FIELD_FLAGS | UCX_REPLAY_RING_FIELD_TRACE_FILE)
#define RING_PRODUCER_FIELDS \
    (RING_SHARED_FIELDS | UCX_REPLAY_RING_FIELD_WINDOW | \
     UCX_REPLAY_RING_FIELD_PATIENCE)
#define RING_OWNER_FIELDS RING_BITS_TO(UCX_REPLAY_RING_FIELD_SLOTS)

static void ring_after_fork(void)
{
    ring_fork_count_increment();
    ring_local_rings_reset();
}

static void ring_watch_forks(void)
{
    pthread_atfork(NULL, NULL, ring_after_fork);
}

static void ring_destroy_memory_list(ring_t *ring, ucs_list_link_t *list)
{
    ring_memory_t *memory, *next;

    ucs_list_for_each_safe(memory, next, list, link) {
        ring_memory_destroy(ring, memory);
    }
}

/* The ring may be only partly constructed. It must be unlocked, and have no
 * progress thread and no transfer in flight. */
static ucs_status_t ring_destroy(ring_t *ring)
{
    ucs_status_t status;

    ring_local_rings_remove(ring);
    if (ring->server != NULL) {
        ring_server_destroy(ring);
    }

    if (ring->client != NULL) {
        ring_client_destroy(ring);
        ring_local_rings_wake_owners();
    }

    ring_destroy_memory_list(ring, &ring->tables);
    ring_destroy_memory_list(ring, &ring->host_slots);
    ring_slots_cleanup(ring);
    if (ring->cmdq != NULL) {
        ring->plugin->cmd->close(ring->cmdq);
    }

    if (ring->md != NULL) {
        ring->plugin->fork_block();
        uct_md_close(ring->md);
        ring->plugin->fork_unblock();
    }

    status = ring_trace_close(ring);
    status = ring_unreported_failure(ring) ?: status;
    close(ring->sleep.wake_fd);
    pthread_mutex_destroy(&ring->lock);
    free(ring);
    return status;
}

static ucs_status_t ring_new(const ucx_replay_ring_params_t *params,
                             uint64_t known_fields, uint64_t last_flag,
                             ring_t **ring_p)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const uint64_t flags       = RING_PARAM(params, UCX_REPLAY_RING_FIELD_FLAGS,
                                            flags, 0);
    ucs_status_t status;
    ring_t *ring;

    status = UCT_REPLAY_STEPS(
            ring_check_bits((params != NULL) ? params->field_mask : 0,
                            known_fields, "the ring's field_mask"),
            ring_check_bits(flags, RING_BITS_TO(last_flag),
                            "the ring's flags"));
    if (status != UCS_OK) {
        return status;
    }

    ring = ring_calloc(1, sizeof(*ring), "a ring");
    if (ring == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ring->sleep.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (ring->sleep.wake_fd < 0) {
        status = uct_replay_system_error("create a ring's eventfd", errno);
        free(ring);
        return status;
    }

    pthread_once(&once, ring_watch_forks);
    ring->flags      = flags;
    ring->patience   = UCX_REPLAY_FOREVER;
    ring->fork_count = ring_fork_count();
    ring->trace.fd   = -1;
    pthread_mutex_init(&ring->lock, NULL);
    ucs_list_head_init(&ring->local_link);
    ucs_list_head_init(&ring->host_slots);
    ucs_list_head_init(&ring->tables);
    *ring_p = ring;
    return UCS_OK;
}

/* The last step for owners and producers: start the trace and the thread */
static ucs_status_t
ring_init_common(ring_t *ring, const ucx_replay_ring_params_t *params)
{
    const char *trace_file = RING_PARAM(params,
                                        UCX_REPLAY_RING_FIELD_TRACE_FILE,
                                        trace_file, NULL);
    ucs_status_t status;

    if (trace_file != NULL) {
        ring->flags |= UCX_REPLAY_RING_FLAG_TIMED;
        status       = ring_trace_open(ring, trace_file);
        if (status != UCS_OK) {
            return status;
        }
    }

    return (ring->flags & UCX_REPLAY_RING_FLAG_THREAD) ?
                   ring_thread_start(ring) :
                   UCS_OK;
}

static ucs_status_t
ring_init_owner(ring_t *ring, const ucx_replay_ring_params_t *params)
{
    const char *device = RING_PARAM(params, UCX_REPLAY_RING_FIELD_DEVICE,
                                    device, NULL);
    uct_replay_cmdq_params_t cmdq = {.device = (device != NULL) ? device :
                                                                  "auto",
                                     .on_end = ring_complete,
                                     .arg    = ring};
    ucs_status_t status;

    ring->slot_size = RING_PARAM(params, UCX_REPLAY_RING_FIELD_SLOT_SIZE,
                                 slot_size, 0);
    ring->depth     = RING_PARAM(params, UCX_REPLAY_RING_FIELD_DEPTH, depth,
                             (ring->slot_size > 0) ? RING_DEFAULT_DEPTH : 0);
    if (ring->depth > UCX_REPLAY_MAX_DEPTH) {
        return ring_error(UCS_ERR_EXCEEDS_LIMIT,
                          "the depth is %u, and may be up to %d", ring->depth,
                          UCX_REPLAY_MAX_DEPTH);
    }

    if (ring->depth > 0) {
        status = ring_check_length(ring->slot_size, "a slot");
        if (status != UCS_OK) {
            return status;
        }
    }

    status = ring_open_plugin(ring);
    if (status != UCS_OK) {
        return status;
    }

    cmdq.num_wait_events = ring->depth;
    status               = ring->plugin->open(&cmdq, &ring->cmdq);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_slots_init(ring,
                             RING_PARAM(params, UCX_REPLAY_RING_FIELD_SLOTS,
                                        slots, NULL));
    if (status != UCS_OK) {
        return status;
    }

    return ring_init_common(ring, params);
}

ucs_status_t ucx_replay_ring_create(const ucx_replay_ring_params_t *params,
                                    ucx_replay_ring_h *ring_p)
{
    ucs_status_t status;
    ring_t *ring;

    status = ring_check_pointer(ring_p, "ring_p");
    if (status != UCS_OK) {
        return status;
    }

    status = ring_new(params, RING_OWNER_FIELDS,
                      UCX_REPLAY_RING_FLAG_EXPORTABLE, &ring);
    if (status != UCS_OK) {
        return status;
    }

    ring_local_rings_add(ring, 1);
    ring_lock(ring);
    status = ring_init_owner(ring, params);
    ring_unlock(ring);
    if (status != UCS_OK) {
        ring_destroy(ring);
        return status;
    }

    *ring_p = ring;
    return UCS_OK;
}

static ucs_status_t ring_share(ring_t *ring, char *handle)
{
    ucs_status_t status;

    if (ring->server == NULL) {
        status = ring_server_create(ring);

        /* The watcher must start to watch the new channel */
        ring_raise(ring, RING_EVENT_WORK);
        if (status != UCS_OK) {
            return status;
        }
    }

    ring_handle_write(&ring_server_channel(ring)->address, handle);
    return UCS_OK;
}

ucs_status_t ucx_replay_ring_share(ucx_replay_ring_h ring,
                                   char handle[UCX_REPLAY_HANDLE_SIZE])
{
    ucs_status_t status;

    status = ring_check_pointer(handle, "the handle");
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_share(ring, handle);
    ring_leave(ring);
    return status;
}

static ucs_status_t ring_wait_for_welcome(ring_t *ring, size_t window)
{
    ring_wait_t wait = ring_wait_begin(ring, ring->patience);

    while (ring_client_greet(ring, window)) {
        if (!ring_wait_step(ring, &wait)) {
            return ring_error(
                    UCS_ERR_TIMED_OUT,
                    "the owner did not answer in %g s; it must call its ring, or "
                    "give it a thread",
                    ring->patience);
        }
    }

    return ring_client_finish_attach(ring);
}

static ucs_status_t ring_init_producer(ring_t *ring, const char *handle,
                                       const ucx_replay_ring_params_t *params)
{
    const size_t window = RING_PARAM(params, UCX_REPLAY_RING_FIELD_WINDOW,
                                     window, 0);
    ucs_status_t status;

    ring->patience = RING_PARAM(params, UCX_REPLAY_RING_FIELD_PATIENCE,
                                patience, RING_DEFAULT_PATIENCE);

    status = UCT_REPLAY_STEPS(
            ring_check_timeout(ring->patience, "the patience"),
            (window > 0) ? ring_check_length(window, "the window") : UCS_OK);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_open_plugin(ring);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_client_create(ring, handle);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_wait_for_welcome(ring, window);
    if (status != UCS_OK) {
        return status;
    }

    return ring_init_common(ring, params);
}

ucs_status_t ucx_replay_ring_attach(const char *handle,
                                    const ucx_replay_ring_params_t *params,
                                    ucx_replay_ring_h *ring_p)
{
    ucs_status_t status;
    ring_t *ring;

    status = UCT_REPLAY_STEPS(ring_check_pointer(handle, "the handle"),
                              ring_check_pointer(ring_p, "ring_p"));
    if (status != UCS_OK) {
        return status;
    }

    status = ring_new(params, RING_PRODUCER_FIELDS, UCX_REPLAY_RING_FLAG_TIMED,
                      &ring);
    if (status != UCS_OK) {
        return status;
    }

    ring_local_rings_add(ring, 0);
    ring_lock(ring);
    status = ring_init_producer(ring, handle, params);
    ring_unlock(ring);
    if (status != UCS_OK) {
        ring_destroy(ring);
        return status;
    }

    *ring_p = ring;
    return UCS_OK;
}

ucs_status_t ucx_replay_ring_close(ucx_replay_ring_h ring)
{
    ucs_status_t status;

    if (ring == NULL) {
        return UCS_OK;
    }

    status = ring_enter(ring, RING_FOR_ANY, __func__);
    if (status != UCS_OK) {
        return status;
    }

    if (ring->server != NULL) {
        ring_server_begin_close(ring);
    }

    ring_thread_stop(ring);
    if (ring_drain(ring) != UCS_OK) {
        ring_client_fail(ring,
                         ring_error(UCS_ERR_TIMED_OUT,
                                    "giving up on %lu transfers: the owner has "
                                    "completed none in %g s",
                                    ring->issued - ring->completed,
                                    ring->patience));
    }

    /* Send producers the replies for the last tickets */
    ring_progress(ring);
    ring_leave(ring);
    return ring_destroy(ring);
}

ucs_status_t
ucx_replay_ring_query(ucx_replay_ring_h ring, ucx_replay_ring_attr_t *attr)
{
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(
            ring_check_pointer(attr, "attr"),
            ring_check_bits(
                    attr->field_mask,
                    RING_BITS_TO(UCX_REPLAY_RING_ATTR_FIELD_NUM_DEVICE_COPIES),
                    "attr->field_mask"));
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_ANY, __func__);
    if (status != UCS_OK) {
        return status;
    }

    ring_progress(ring);
    RING_ATTR(attr, UCX_REPLAY_RING_ATTR_FIELD_DEVICE, device,
              ring_device_name(ring));
    RING_ATTR(attr, UCX_REPLAY_RING_ATTR_FIELD_DEPTH, depth, ring->depth);
    RING_ATTR(attr, UCX_REPLAY_RING_ATTR_FIELD_SLOT_SIZE, slot_size,
              ring->slot_size);
    RING_ATTR(attr, UCX_REPLAY_RING_ATTR_FIELD_SLOTS, slots,
              ring->slot_addresses);
    RING_ATTR(attr, UCX_REPLAY_RING_ATTR_FIELD_NUM_DEVICE_COPIES,
              num_device_copies,
              (ring->cmdq != NULL) ?
                      ring->plugin->cmd->num_device_copies(ring->cmdq) :
                      0);
    if (attr->field_mask & UCX_REPLAY_RING_ATTR_FIELD_COUNTERS) {
        attr->issued        = ring->issued;
        attr->launched      = (ring->cmdq != NULL) ?
                                      ring->plugin->cmd->num_launched(ring->cmdq) :
                                      ring->completed;
        attr->completed     = ring->completed;
        attr->num_failed    = ring->num_failed;
        attr->num_bytes     = ring->num_bytes;
        attr->num_stalls    = ring->num_stalls;
        attr->num_producers = (ring->server != NULL) ?
                                      ring_server_num_producers(ring) :
                                      0;
    }

    ring_leave(ring);
    return UCS_OK;
}

ucs_status_t ucx_replay_ring_progress(ucx_replay_ring_h ring)
{
    const ucs_status_t status = ring_enter(ring, RING_FOR_ANY, __func__);

    if (status != UCS_OK) {
        return status;
    }

    ring_progress(ring);
    ring_leave(ring);
    return UCS_OK;
}
