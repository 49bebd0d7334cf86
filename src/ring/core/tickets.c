/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Tickets: issuing, completing and waiting for them */

#include "config.h"

#include "ring/core/state.h"

#include <sys/syscall.h>
#include <unistd.h>

_Static_assert((int)UCX_REPLAY_PATH_DMA == UCT_REPLAY_PATH_DMA &&
                       (int)UCX_REPLAY_PATH_KERNEL == UCT_REPLAY_PATH_KERNEL &&
                       (int)UCX_REPLAY_PATH_STAGED == UCT_REPLAY_PATH_STAGED &&
                       (int)UCX_REPLAY_PATH_CPU == UCT_REPLAY_PATH_CPU,
               "the plugin's paths are passed on as they are");

static ucs_status_t ring_record_unreported(const ring_record_t *record)
{
    return record->is_reported ? UCS_OK : record->outcome.status;
}

static ucs_status_t ring_record_report(ring_record_t *record)
{
    record->is_reported = UCS_STATUS_IS_ERR(record->outcome.status);
    return record->outcome.status;
}

static void ring_record_evict(ring_t *ring, const ring_record_t *record,
                              ucx_replay_ticket_t ticket)
{
    const unsigned slot = record->request.slot;

    if (record->outcome.status != UCS_OK) {
        ring->first_evicted_failure = ring->first_evicted_failure ?: ticket;
        ring->last_evicted_failure  = ticket;
        ring->evicted_status        = ring->evicted_status ?:
                                              ring_record_unreported(record);
    }

    if ((ring->slots != NULL) && (slot < ring->depth) &&
        (ring->slots[slot].ticket == ticket)) {
        ring->slots[slot].record = *record;
    }
}

void ring_issue(ring_t *ring, const ring_transfer_t *transfer)
{
    ring_record_t *record = ring_record(ring, ++ring->issued);

    if (ring->issued > UCX_REPLAY_HISTORY) {
        ring_record_evict(ring, record, ring->issued - UCX_REPLAY_HISTORY);
    }

    *record = (ring_record_t){
        .request         = transfer->request,
        .outcome.status  = UCS_INPROGRESS,
        .is_remote       = transfer->is_remote,
        .thread_id       = (ring->trace.fd >= 0) ? syscall(SYS_gettid) : 0,
        .submit_time     = transfer->start_time,
        .submit_duration = uct_replay_seconds() - transfer->start_time};
}

void ring_complete(void *arg, const uct_replay_outcome_t *outcome)
{
    ring_t *ring          = arg;
    ring_record_t *record = ring_record(ring, ++ring->completed);

    record->outcome = *outcome;
    if (outcome->status != UCS_OK) {

        ring->fatal_status = outcome->is_final ? outcome->status : UCS_OK;
        ++ring->num_failed;
    } else {
        record->outcome.paths |= record->is_remote ? UCX_REPLAY_PATH_REMOTE : 0;
        ring->num_bytes       += ring_request_bytes(&record->request);
        if (record->request.op == RING_OP_APPEND) {
            ring_table_commit(ring, &record->request);
        }
    }

    if (record->reply_outcome != NULL) {
        *record->reply_outcome = record->outcome;
        --ring->num_remote_in_flight;
    }

    if (ring->trace.fd >= 0) {
        ring_trace_write(ring, ring->completed);
    }
}

static ucs_status_t
ring_ticket_check(const ring_t *ring, ucx_replay_ticket_t ticket)
{
    return ((ticket > 0) && (ticket <= ring->issued)) ?
                   UCS_OK :
                   ring_error(UCS_ERR_INVALID_PARAM,
                              "ticket %lu was never issued; the newest is %lu",
                              ticket, ring->issued);
}

/* NULL if the ticket is forgotten */
static ring_record_t *ring_ticket_find(ring_t *ring, ucx_replay_ticket_t ticket)
{
    ring_slot_t *slot;

    if ((ring->issued - ticket) < UCX_REPLAY_HISTORY) {
        return ring_record(ring, ticket);
    }

    for (slot = ring->slots;
         (slot != NULL) && (slot < (ring->slots + ring->depth)); ++slot) {
        if (slot->ticket == ticket) {
            return &slot->record;
        }
    }

    return NULL;
}

static ucs_status_t ring_ticket_evicted_error(ucx_replay_ticket_t ticket)
{
    return ring_error(UCS_ERR_NO_ELEM,
                      "ticket %lu is older than the last %d, and "
                      "what became of it is not known",
                      ticket, UCX_REPLAY_HISTORY);
}

static ucs_status_t ring_ticket_status(ring_t *ring, ucx_replay_ticket_t ticket)
{
    ring_record_t *record = ring_ticket_find(ring, ticket);

    if (record != NULL) {
        return ring_record_report(record);
    }

    return ((ticket >= ring->first_evicted_failure) &&
            (ticket <= ring->last_evicted_failure)) ?
                   ring_ticket_evicted_error(ticket) :
                   UCS_OK;
}

ucs_status_t ring_ticket_known_failure(ring_t *ring, ucx_replay_ticket_t ticket)
{
    return UCT_REPLAY_STEPS(ring_ticket_check(ring, ticket),
                            ((ticket <= ring->completed) ?
                                     ring_ticket_status(ring, ticket) :
                                     UCS_OK));
}

/* Returns zero if the time ran out */
static int
ring_wait_for_ticket(ring_t *ring, ucx_replay_ticket_t ticket, double timeout)
{
    ring_wait_t wait = ring_wait_begin(ring, timeout);

    while ((ring->completed < ticket) && ring_wait_step(ring, &wait)) {
    }

    return ring->completed >= ticket;
}

ucs_status_t ring_unreported_failure(ring_t *ring)
{
    ucs_status_t status = ring->evicted_status;
    unsigned i;

    /* The oldest record follows the newest */
    for (i = 1; (i <= UCX_REPLAY_HISTORY) && (status == UCS_OK); ++i) {
        status = ring_record_unreported(ring_record(ring, ring->issued + i));
    }

    return status;
}

ucs_status_t ring_check_alive(const ring_t *ring)
{
    return (ring->fatal_status == UCS_OK) ?
                   UCS_OK :
                   ring_error(ring->fatal_status,
                              "%s has failed, and takes no more transfers",
                              ring_device_name(ring));
}

ucs_status_t ring_drain(ring_t *ring)
{
    const ucx_replay_ticket_t last = ring->issued;

    while (ring->completed < last) {
        if (!ring_wait_for_ticket(ring, ring->completed + 1, ring->patience)) {
            return UCS_ERR_TIMED_OUT;
        }
    }

    return UCS_OK;
}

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

    ring_progress(ring);
    if (attr == NULL) {
        return ring_ticket_status(ring, ticket);
    }

    record = ring_ticket_find(ring, ticket);
    if (record == NULL) {
        return ring_ticket_evicted_error(ticket);
    }

    ring_record_describe(record, attr);
    return ring_record_report(record);
}

ucs_status_t ucx_replay_ticket_query(ucx_replay_ring_h ring,
                                     ucx_replay_ticket_t ticket,
                                     ucx_replay_ticket_attr_t *attr)
{
    return UCT_REPLAY_STEPS(
            ring_check_bits((attr != NULL) ? attr->field_mask : 0,
                            RING_BITS_TO(UCX_REPLAY_TICKET_ATTR_FIELD_PATH),
                            "attr->field_mask"),
            ring_enter(ring, RING_FOR_ANY, __func__),
            ring_leave(ring, UCT_REPLAY_STEPS(ring_ticket_check(ring, ticket),
                                              ring_ticket_query(ring, ticket,
                                                                attr))));
}

static ucs_status_t
ring_ticket_wait(ring_t *ring, ucx_replay_ticket_t ticket, double timeout)
{
    return ring_wait_for_ticket(ring, ticket, timeout) ?
                   ring_ticket_status(ring, ticket) :
                   UCS_ERR_TIMED_OUT;
}

ucs_status_t ucx_replay_ticket_wait(ucx_replay_ring_h ring,
                                    ucx_replay_ticket_t ticket, double timeout)
{
    return UCT_REPLAY_STEPS(
            ring_check_timeout(timeout, "the time-out"),
            ring_enter(ring, RING_FOR_ANY, __func__),
            ring_leave(ring, UCT_REPLAY_STEPS(ring_ticket_check(ring, ticket),
                                              ring_ticket_wait(ring, ticket,
                                                               timeout))));
}

static ucs_status_t
ring_stream_wait(ring_t *ring, ucx_replay_ticket_t ticket, void *stream)
{
    ring_wait_t wait = ring_wait_begin(ring, UCX_REPLAY_FOREVER);
    ucs_status_t status;

    while ((status = ring->plugin->cmd->await(ring->cmdq, ticket, stream)) ==
           UCS_INPROGRESS) {
        ring_wait_step(ring, &wait);
    }

    return UCT_REPLAY_STEPS(status, ring_ticket_known_failure(ring, ticket));
}

ucs_status_t ucx_replay_stream_wait(ucx_replay_ring_h ring,
                                    ucx_replay_ticket_t ticket, void *stream)
{
    return UCT_REPLAY_STEPS(
            ring_enter(ring, RING_FOR_OWNER, __func__),
            ring_leave(ring, UCT_REPLAY_STEPS(ring_ticket_check(ring, ticket),
                                              ring_stream_wait(ring, ticket,
                                                               stream))));
}
