/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls that share memory and timelines. The plugin owns both. */

#include "config.h"

#include "ring/core/check.h"
#include "ring/core/lock.h"
#include "ring/core/memory.h"
#include "ring/core/tickets.h"
#include "ring/progress/wait.h"

#include <string.h>

_Static_assert((int)UCX_REPLAY_DESCRIPTOR_OPAQUE == UCT_REPLAY_HANDLE_OPAQUE &&
                       (int)UCX_REPLAY_DESCRIPTOR_MEMORY ==
                               UCT_REPLAY_HANDLE_MEMORY &&
                       (int)UCX_REPLAY_DESCRIPTOR_TIMELINE ==
                               UCT_REPLAY_HANDLE_TIMELINE &&
                       UCX_REPLAY_UUID_SIZE == UCT_REPLAY_UUID_SIZE,
               "a descriptor's type and UUID are passed on as they are");

static ucs_status_t
ring_descriptor_check(const ucx_replay_descriptor_t *descriptor)
{
    return UCT_REPLAY_STEPS(
            ring_check_pointer(descriptor, "the descriptor"),
            ring_check_bits(descriptor->field_mask,
                            UCX_REPLAY_DESCRIPTOR_FIELD_FD,
                            "the descriptor's field_mask"),
            ((descriptor->field_mask != 0) ?
                     UCS_OK :
                     ring_error(
                             UCS_ERR_INVALID_PARAM,
                             "the descriptor's field_mask lacks UCX_REPLAY_DESCRIPTOR_FIELD_FD")));
}

static ucs_status_t
ring_descriptor_read(const ucx_replay_descriptor_t *descriptor,
                     uct_replay_handle_t *handle)
{
    const ucs_status_t status = UCT_REPLAY_STEPS(
            ring_descriptor_check(descriptor),
            ring_check_bits(descriptor->flags,
                            UCX_REPLAY_DESCRIPTOR_FLAG_DEDICATED,
                            "the descriptor's flags"));

    if (status == UCS_OK) {
        *handle = (uct_replay_handle_t){.fd           = descriptor->fd,
                                        .type         = descriptor->type,
                                        .is_dedicated = (descriptor->flags !=
                                                         0),
                                        .size         = descriptor->size,
                                        .offset       = descriptor->offset,
                                        .length       = descriptor->length};
        memcpy(handle->uuid, descriptor->uuid, sizeof(handle->uuid));
    }

    return status;
}

static void ring_descriptor_write(const uct_replay_handle_t *handle,
                                  ucx_replay_descriptor_t *descriptor)
{
    descriptor->fd     = handle->fd;
    descriptor->type   = handle->type;
    descriptor->flags  = 0;
    descriptor->size   = handle->size;
    descriptor->offset = handle->offset;
    descriptor->length = handle->length;
    memcpy(descriptor->uuid, handle->uuid, sizeof(handle->uuid));
}

ucs_status_t
ucx_replay_memory_alloc(ucx_replay_ring_h ring, size_t length, void **address_p)
{
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(ring_check_pointer(address_p, "address_p"),
                              ring_check_length(length, "the memory"));
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring->plugin->mem->allocation_add(ring->cmdq, NULL, length,
                                               address_p);
    ring_leave(ring);
    return status;
}

ucs_status_t ucx_replay_memory_export(ucx_replay_ring_h ring,
                                      const void *address, size_t length,
                                      ucx_replay_descriptor_t *descriptor)
{
    uct_replay_handle_t handle;
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(ring_check_range(address, length, "the memory"),
                              ring_descriptor_check(descriptor));
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring->plugin->mem->export_handle(ring->cmdq, address, length,
                                              &handle);
    ring_leave(ring);
    if (status == UCS_OK) {
        ring_descriptor_write(&handle, descriptor);
    }

    return status;
}

ucs_status_t ucx_replay_memory_import(ucx_replay_ring_h ring,
                                      const ucx_replay_descriptor_t *descriptor,
                                      void **address_p)
{
    uct_replay_handle_t handle;
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(ring_check_pointer(address_p, "address_p"),
                              ring_descriptor_read(descriptor, &handle));
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring->plugin->mem->allocation_add(ring->cmdq, &handle, 0,
                                               address_p);
    ring_leave(ring);
    return status;
}

static ucs_status_t
ring_allocation_check_unused(ring_t *ring, const void *address)
{
    const size_t length = ring->plugin->mem->allocation_length(ring->cmdq,
                                                               address);
    const ring_memory_t *table;
    int is_used = 0;
    unsigned i;

    if (length == 0) {
        return ring_error(
                UCS_ERR_INVALID_PARAM,
                "%p was not allocated or imported by this ring, and is left alone",
                address);
    }

    for (i = 0; i < ring->depth; ++i) {
        is_used |= ((uintptr_t)ring->slot_addresses[i] - (uintptr_t)address) <
                   length;
    }

    ucs_list_for_each(table, &ring->tables, link) {
        is_used |= ((uintptr_t)table->address - (uintptr_t)address) < length;
    }

    return is_used ? ring_error(UCS_ERR_BUSY,
                                "%p holds a slot or a table of this ring",
                                address) :
                     UCS_OK;
}

static ucs_status_t ring_allocation_free(ring_t *ring, const void *address)
{
    ucs_status_t status;

    status = ring_allocation_check_unused(ring, address);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_drain(ring);
    if (status != UCS_OK) {
        return status;
    }

    /* Check again, because other threads could use the ring during the wait */
    status = ring_allocation_check_unused(ring, address);
    if (status != UCS_OK) {
        return status;
    }

    ring->plugin->mem->allocation_remove(ring->cmdq, address);
    return UCS_OK;
}

ucs_status_t ucx_replay_memory_free(ucx_replay_ring_h ring, void *address)
{
    ucs_status_t status;

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_allocation_free(ring, address);
    ring_leave(ring);
    return status;
}

ucs_status_t ucx_replay_timeline_add(ucx_replay_ring_h ring,
                                     const ucx_replay_descriptor_t *descriptor,
                                     ucx_replay_timeline_t *timeline_p)
{
    uct_replay_handle_t handle;
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(ring_check_pointer(timeline_p, "timeline_p"),
                              (descriptor != NULL) ?
                                      ring_descriptor_read(descriptor,
                                                           &handle) :
                                      UCS_OK);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status               = ring->plugin->timeline->add(ring->cmdq,
                                         (descriptor != NULL) ? &handle : NULL,
                                                       timeline_p);
    ring->has_timelines |= (status == UCS_OK);
    ring_leave(ring);
    return status;
}

ucs_status_t ucx_replay_timeline_export(ucx_replay_ring_h ring,
                                        ucx_replay_timeline_t timeline,
                                        ucx_replay_descriptor_t *descriptor)
{
    uct_replay_handle_t handle;
    ucs_status_t status;

    status = ring_descriptor_check(descriptor);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring->plugin->timeline->export_handle(ring->cmdq, timeline,
                                                   &handle);
    ring_leave(ring);
    if (status == UCS_OK) {
        ring_descriptor_write(&handle, descriptor);
    }

    return status;
}

static ucs_status_t
ring_timeline_remove(ring_t *ring, ucx_replay_timeline_t timeline)
{
    ring_wait_t wait = ring_wait_begin(ring, UCX_REPLAY_FOREVER);
    ucs_status_t status;

    while ((status = ring->plugin->timeline->remove(ring->cmdq, timeline)) ==
           UCS_INPROGRESS) {
        ring_wait_step(ring, &wait);
    }

    return status;
}

ucs_status_t ucx_replay_timeline_remove(ucx_replay_ring_h ring,
                                        ucx_replay_timeline_t timeline)
{
    ucs_status_t status;

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_timeline_remove(ring, timeline);
    ring_leave(ring);
    return status;
}

static ucs_status_t
ring_timeline_signal(ring_t *ring, ucx_replay_timeline_t timeline,
                     uint64_t value, ucx_replay_ticket_t ticket, void *stream)
{
    ring_wait_t wait = ring_wait_begin(ring, UCX_REPLAY_FOREVER);
    ucs_status_t status;

    do {
        if (ticket > 0) {
            status = ring_ticket_known_failure(ring, ticket);
            if (status != UCS_OK) {
                return status;
            }
        }

        status = ring->plugin->timeline->signal(ring->cmdq, timeline, value,
                                                ticket, stream);
    } while ((status == UCS_INPROGRESS) && ring_wait_step(ring, &wait));

    return status;
}

ucs_status_t
ucx_replay_timeline_signal(ucx_replay_ring_h ring,
                           ucx_replay_timeline_t timeline, uint64_t value,
                           ucx_replay_ticket_t ticket, void *stream)
{
    ucs_status_t status;

    status = ring_check_timeline_value(value);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_timeline_signal(ring, timeline, value, ticket, stream);
    ring_leave(ring);
    return status;
}

static ucs_status_t
ring_timeline_wait(ring_t *ring, ucx_replay_timeline_t timeline, uint64_t value,
                   void *stream, double timeout)
{
    ring_wait_t wait = ring_wait_begin(ring, timeout);
    ucs_status_t status;

    /* A GPU may be the one that signals a timeline, and it can wake nobody */
    wait.must_poll = 1;
    while ((status = ring->plugin->timeline->await(ring->cmdq, timeline, value,
                                                   stream)) == UCS_INPROGRESS) {
        if (!ring_wait_step(ring, &wait)) {
            return UCS_ERR_TIMED_OUT;
        }
    }

    return status;
}

ucs_status_t
ucx_replay_timeline_wait(ucx_replay_ring_h ring, ucx_replay_timeline_t timeline,
                         uint64_t value, void *stream, double timeout)
{
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(ring_check_timeline_value(value),
                              ring_check_timeout(timeout, "the time-out"));
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_timeline_wait(ring, timeline, value, stream, timeout);
    ring_leave(ring);
    return status;
}
