/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls that query and wait for tickets */

#include "config.h"

#include "params.h"

#include "ring/core/check.h"
#include "ring/core/lock.h"
#include "ring/core/tickets.h"
#include "ring/progress/progress.h"
#include "ring/progress/wait.h"

static void ring_record_describe(const ring_record_t *record,
                                 ucx_replay_ticket_attr_t *attr)
{
    const ring_request_t *request = &record->request;

    RING_ATTR(attr, UCX_REPLAY_TICKET_ATTR_FIELD_SLOT, slot, request->slot);
    RING_ATTR(attr, UCX_REPLAY_TICKET_ATTR_FIELD_BYTES, bytes,
              ring_request_bytes(request));
    RING_ATTR(attr, UCX_REPLAY_TICKET_ATTR_FIELD_METADATA, tick, request->tick);
    RING_ATTR(attr, UCX_REPLAY_TICKET_ATTR_FIELD_METADATA, seed, request->seed);
    RING_ATTR(attr, UCX_REPLAY_TICKET_ATTR_FIELD_METADATA, sample_count,
              request->sample_count);
    RING_ATTR(attr, UCX_REPLAY_TICKET_ATTR_FIELD_SUBMIT_TIME, submit_time,
              record->submit_time);
    RING_ATTR(attr, UCX_REPLAY_TICKET_ATTR_FIELD_SUBMIT_DURATION,
              submit_duration, record->submit_duration);
    RING_ATTR(attr, UCX_REPLAY_TICKET_ATTR_FIELD_DEVICE_TIME, device_time,
              record->outcome.start_time);
    RING_ATTR(attr, UCX_REPLAY_TICKET_ATTR_FIELD_DEVICE_DURATION,
              device_duration, record->outcome.duration);
    RING_ATTR(attr, UCX_REPLAY_TICKET_ATTR_FIELD_PATH, path,
              record->outcome.paths);
}

static ucs_status_t ring_ticket_query(ring_t *ring, ucx_replay_ticket_t ticket,
                                      ucx_replay_ticket_attr_t *attr)
{
    ring_record_t *record;
    ucs_status_t status;

    status = ring_ticket_check(ring, ticket);
    if (status != UCS_OK) {
        return status;
    }

    ring_progress(ring);
    if (attr == NULL) {
        return ring_ticket_status(ring, ticket);
    }

    status = ring_ticket_get_record(ring, ticket, &record);
    if (status != UCS_OK) {
        return status;
    }

    ring_record_describe(record, attr);
    return ring_record_report(record);
}

ucs_status_t ucx_replay_ticket_query(ucx_replay_ring_h ring,
                                     ucx_replay_ticket_t ticket,
                                     ucx_replay_ticket_attr_t *attr)
{
    ucs_status_t status;

    status = ring_check_bits((attr != NULL) ? attr->field_mask : 0,
                             RING_BITS_TO(UCX_REPLAY_TICKET_ATTR_FIELD_PATH),
                             "attr->field_mask");
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_ANY, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_ticket_query(ring, ticket, attr);
    ring_leave(ring);
    return status;
}

static ucs_status_t
ring_ticket_wait(ring_t *ring, ucx_replay_ticket_t ticket, double timeout)
{
    ucs_status_t status;

    status = ring_ticket_check(ring, ticket);
    if (status != UCS_OK) {
        return status;
    }

    return ring_wait_for_ticket(ring, ticket, timeout) ?
                   ring_ticket_status(ring, ticket) :
                   UCS_ERR_TIMED_OUT;
}

ucs_status_t ucx_replay_ticket_wait(ucx_replay_ring_h ring,
                                    ucx_replay_ticket_t ticket, double timeout)
{
    ucs_status_t status;

    status = ring_check_timeout(timeout, "the time-out");
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_ANY, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_ticket_wait(ring, ticket, timeout);
    ring_leave(ring);
    return status;
}

static ucs_status_t
ring_stream_wait(ring_t *ring, ucx_replay_ticket_t ticket, void *stream)
{
    ring_wait_t wait;
    ucs_status_t status;

    status = ring_ticket_check(ring, ticket);
    if (status != UCS_OK) {
        return status;
    }

    wait = ring_wait_begin(ring, UCX_REPLAY_FOREVER);
    while ((status = ring->plugin->cmd->await(ring->cmdq, ticket, stream)) ==
           UCS_INPROGRESS) {
        ring_wait_step(ring, &wait);
    }

    return (status == UCS_OK) ? ring_ticket_known_failure(ring, ticket) :
                                status;
}

ucs_status_t ucx_replay_stream_wait(ucx_replay_ring_h ring,
                                    ucx_replay_ticket_t ticket, void *stream)
{
    ucs_status_t status;

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_stream_wait(ring, ticket, stream);
    ring_leave(ring);
    return status;
}
