/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "tickets.h"
#include "check.h"
#include "lock.h"
#include "table.h"
#include "trace.h"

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

ucs_status_t ring_record_report(ring_record_t *record)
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
    ring->bytes_in_flight += ring_request_bytes(&record->request);
    ring_raise(ring, RING_EVENT_TICKET);
}

void ring_complete(void *arg, const uct_replay_outcome_t *outcome)
{
    ring_t *ring          = arg;
    ring_record_t *record = ring_record(ring, ++ring->completed);
    const size_t bytes    = ring_request_bytes(&record->request);

    ring_raise(ring, outcome->is_final ? RING_EVENT_ANY : RING_EVENT_TICKET);
    ring->bytes_in_flight -= bytes;
    record->outcome        = *outcome;
    if (outcome->status != UCS_OK) {
        ring->fatal_status = outcome->is_final ? outcome->status : UCS_OK;
        ++ring->num_failed;
        if (outcome->fails_queued) {
            ring_tables_rewind(ring);
        }
    } else {
        record->outcome.paths |= record->is_remote ? UCX_REPLAY_PATH_REMOTE : 0;
        ring->num_bytes       += bytes;
        if (record->request.op == RING_OP_APPEND) {
            ring_table_commit(ring, &record->request);
        }
    }

    if (record->reply_outcome != NULL) {
        *record->reply_outcome = record->outcome;
        --ring->num_remote_in_flight;
        ring_raise(ring, RING_EVENT_WORK);
    }

    if (ring->trace.fd >= 0) {
        ring_trace_write(ring, ring->completed);
    }
}

ucs_status_t ring_ticket_check(const ring_t *ring, ucx_replay_ticket_t ticket)
{
    return ((ticket > 0) && (ticket <= ring->issued)) ?
                   UCS_OK :
                   ring_error(UCS_ERR_INVALID_PARAM,
                              "ticket %lu was never issued; the newest is %lu",
                              ticket, ring->issued);
}

/* An evicted ticket keeps its record only while it occupies a slot. Returns
 * NULL if it has none. */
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

ucs_status_t ring_ticket_get_record(ring_t *ring, ucx_replay_ticket_t ticket,
                                    ring_record_t **record_p)
{
    *record_p = ring_ticket_find(ring, ticket);
    return (*record_p != NULL) ? UCS_OK : ring_ticket_evicted_error(ticket);
}

ucs_status_t ring_ticket_status(ring_t *ring, ucx_replay_ticket_t ticket)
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
    ucs_status_t status;

    status = ring_ticket_check(ring, ticket);
    if (status != UCS_OK) {
        return status;
    }

    return (ticket <= ring->completed) ? ring_ticket_status(ring, ticket) :
                                         UCS_OK;
}

ucs_status_t ring_unreported_failure(ring_t *ring)
{
    ucs_status_t status = ring->evicted_status;
    unsigned i;

    /* The history is circular, so the oldest record follows the newest */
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
