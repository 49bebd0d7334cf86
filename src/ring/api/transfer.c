/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls that start transfers: submit, append and gather */

#include "config.h"

#include "params.h"

#include "ring/core/check.h"
#include "ring/core/lock.h"
#include "ring/core/memory.h"
#include "ring/core/start.h"
#include "ring/progress/progress.h"
#include "ring/progress/wait.h"
#include "ring/remote/client.h"

static const uint64_t ring_transfer_fields[] = {
    [RING_OP_APPEND] = RING_BITS_TO(UCX_REPLAY_TRANSFER_FIELD_METADATA),
    [RING_OP_SUBMIT] = RING_BITS_TO(UCX_REPLAY_TRANSFER_FIELD_DESTINATION),
    [RING_OP_GATHER] = RING_BITS_TO(UCX_REPLAY_TRANSFER_FIELD_OFFSETS)};

static ucs_status_t
ring_transfer_set_destination(ring_transfer_t *transfer,
                              const ucx_replay_transfer_params_t *params)
{
    transfer->destination = RING_PARAM(params,
                                       UCX_REPLAY_TRANSFER_FIELD_DESTINATION,
                                       destination, NULL);
    transfer->destination_size =
            RING_PARAM(params, UCX_REPLAY_TRANSFER_FIELD_DESTINATION,
                       destination_size, 0);
    return ((transfer->request.slot == UCX_REPLAY_NO_SLOT) ==
            (transfer->destination != NULL)) ?
                   UCS_OK :
                   ring_error(
                           UCS_ERR_INVALID_PARAM,
                           "a destination and UCX_REPLAY_NO_SLOT go together");
}

static ucs_status_t
ring_transfer_init(ring_transfer_t *transfer, ring_op_t op, unsigned slot,
                   const ucx_replay_transfer_params_t *params)
{
    const uint64_t fields = (params != NULL) ? params->field_mask : 0;
    const uint64_t flags  = RING_PARAM(params, UCX_REPLAY_TRANSFER_FIELD_FLAGS,
                                       flags, 0);

    *transfer = (ring_transfer_t){
        .request = {.op       = op,
                    .slot     = slot,
                    .is_timed = !!(flags & UCX_REPLAY_TRANSFER_FLAG_TIMED)},
        .stream  = RING_PARAM(params, UCX_REPLAY_TRANSFER_FIELD_STREAM, stream,
                              UCX_REPLAY_NO_STREAM),
        .may_be_in_place = !!(flags & UCX_REPLAY_TRANSFER_FLAG_ASSIGN),
        .start_time      = uct_replay_seconds()};
    if (fields & UCX_REPLAY_TRANSFER_FIELD_METADATA) {
        transfer->request.tick         = params->tick;
        transfer->request.seed         = params->seed;
        transfer->request.sample_count = params->sample_count;
    }

    return UCT_REPLAY_STEPS(
            ring_check_bits(fields, ring_transfer_fields[op],
                            "the transfer's field_mask"),
            ring_check_bits(flags,
                            RING_BITS_TO(
                                    (op == RING_OP_SUBMIT) ?
                                            UCX_REPLAY_TRANSFER_FLAG_ASSIGN :
                                            UCX_REPLAY_TRANSFER_FLAG_TIMED),
                            "the transfer's flags"),
            ring_check_timeout(RING_PARAM(params,
                                          UCX_REPLAY_TRANSFER_FIELD_TIMEOUT,
                                          timeout, 0),
                               "the time-out"));
}

static ucs_status_t ring_transfer_set_tables(ring_transfer_t *transfer,
                                             const ucx_replay_table_t *tables,
                                             unsigned num_tables)
{
    unsigned i;

    if ((num_tables == 0) || (num_tables > UCX_REPLAY_MAX_TABLES)) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "a transfer takes from 1 to %d tables, and not %u",
                          UCX_REPLAY_MAX_TABLES, num_tables);
    }

    for (i = 0; (i < num_tables) && (tables != NULL); ++i) {
        transfer->request.tables[i] = tables[i];
    }

    transfer->request.num_buffers = num_tables;
    return ring_check_pointer(tables, "the list of tables");
}

static ucs_status_t ring_transfer_set_sources(ring_transfer_t *transfer,
                                              const void *const *sources,
                                              const size_t *lengths)
{
    ucs_status_t status = UCT_REPLAY_STEPS(
            ring_check_pointer((const void *)sources, "the list of sources"),
            ring_check_pointer(lengths, "the list of lengths"));
    unsigned i;

    for (i = 0; (i < transfer->request.num_buffers) && (status == UCS_OK);
         ++i) {
        transfer->sources[i]         = sources[i];
        transfer->request.lengths[i] = lengths[i];
        status = ring_check_range(sources[i], lengths[i], "the source");
    }

    return status;
}

static ucs_status_t ring_transfer_try(ring_t *ring, ring_transfer_t *transfer)
{
    ucs_status_t status = UCS_OK;
    unsigned i;

    for (i = 0; (i < transfer->request.num_buffers) &&
                (transfer->sources[i] != NULL) && (status == UCS_OK);
         ++i) {
        status = ring_memory_check_source(ring, transfer->sources[i],
                                          transfer->request.lengths[i]);
    }

    if (status != UCS_OK) {
        return status;
    }

    return (ring->client != NULL) ? ring_client_start(ring, transfer) :
                                    ring_start(ring, transfer);
}

static ucs_status_t ring_transfer_busy_error(const ring_t *ring, unsigned slot)
{
    return (slot == UCX_REPLAY_ANY_SLOT) ?
                   ring_error(UCS_ERR_BUSY,
                              "all %u slots are still in use; release one",
                              ring->depth) :
                   ring_error(
                           UCS_ERR_BUSY,
                           "slot %u is still in use, with ticket %lu; release it",
                           slot, ring->slots[slot].ticket);
}

static ucs_status_t
ring_transfer_start(ring_t *ring, ring_transfer_t *transfer,
                    const ucx_replay_transfer_params_t *params)
{
    const double timeout = RING_PARAM(params, UCX_REPLAY_TRANSFER_FIELD_TIMEOUT,
                                      timeout, -1);
    ucs_status_t status;
    ring_wait_t wait;

    wait = ring_wait_begin(ring, (timeout < 0) ? UCX_REPLAY_FOREVER : timeout);
    status            = ring_transfer_try(ring, transfer);
    ring->num_stalls += ((status == UCS_ERR_NO_RESOURCE) && (timeout != 0)) ||
                        ((status == UCS_ERR_BUSY) && (timeout > 0));

    while ((status == UCS_ERR_NO_RESOURCE) || (status == UCS_ERR_BUSY)) {
        if ((status == UCS_ERR_BUSY) && (timeout < 0)) {
            return ring_transfer_busy_error(ring, transfer->request.slot);
        }

        if (!ring_wait_step(ring, &wait)) {
            return (status == UCS_ERR_BUSY) ? status : UCS_ERR_TIMED_OUT;
        }

        status = ring_transfer_try(ring, transfer);
    }

    return status;
}

static ucs_status_t
ring_transfer_run(ring_t *ring, ring_transfer_t *transfer,
                  const ucx_replay_transfer_params_t *params,
                  ucx_replay_ticket_t *ticket_p)
{
    const ring_op_t op = transfer->request.op;
    ucs_status_t status;

    status = ring_enter(ring,
                        (op == RING_OP_GATHER) ? RING_FOR_OWNER : RING_FOR_ANY,
                        ring_op_name(op));
    if (status != UCS_OK) {
        return status;
    }

    status = ring_transfer_start(ring, transfer, params);
    if ((status == UCS_OK) && (ticket_p != NULL)) {
        *ticket_p = ring->issued;
    }

    /* Wake the watcher only if there is work left for it */
    if (ring->sleep.has_watcher &&
        ((ring->client != NULL) ?
                 !ring_client_has_sent_all(ring) :
                 (ring_progress(ring) != UCT_REPLAY_NEEDS_NOTHING))) {
        ring_raise(ring, RING_EVENT_WORK);
    }

    ring_leave(ring);
    return status;
}

ucs_status_t ucx_replay_submit(ucx_replay_ring_h ring, unsigned slot,
                               const void *source, size_t length,
                               const ucx_replay_transfer_params_t *params,
                               ucx_replay_ticket_t *ticket_p)
{
    ring_transfer_t transfer;
    ucs_status_t status;

    status = ring_transfer_init(&transfer, RING_OP_SUBMIT, slot, params);
    if (status != UCS_OK) {
        return status;
    }

    transfer.request.num_buffers = 1;

    status = UCT_REPLAY_STEPS(ring_transfer_set_destination(&transfer, params),
                              ring_transfer_set_sources(&transfer, &source,
                                                        &length));
    if (status != UCS_OK) {
        return status;
    }

    return ring_transfer_run(ring, &transfer, params, ticket_p);
}

ucs_status_t ucx_replay_append(ucx_replay_ring_h ring,
                               const ucx_replay_table_t *tables,
                               unsigned num_tables, const void *const *sources,
                               const size_t *lengths,
                               const ucx_replay_transfer_params_t *params,
                               ucx_replay_ticket_t *ticket_p)
{
    ring_transfer_t transfer;
    ucs_status_t status;

    status = ring_transfer_init(&transfer, RING_OP_APPEND, UCX_REPLAY_NO_SLOT,
                                params);
    if (status != UCS_OK) {
        return status;
    }

    status = UCT_REPLAY_STEPS(ring_transfer_set_tables(&transfer, tables,
                                                       num_tables),
                              ring_transfer_set_sources(&transfer, sources,
                                                        lengths));
    if (status != UCS_OK) {
        return status;
    }

    return ring_transfer_run(ring, &transfer, params, ticket_p);
}

static ucs_status_t ring_selection_check(const ring_selection_t *selection)
{
    if ((selection->index_size != sizeof(uint32_t)) &&
        (selection->index_size != sizeof(uint64_t))) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "an index has 4 or 8 bytes, and not %zu",
                          selection->index_size);
    }

    if (((uintptr_t)selection->indices % selection->index_size) != 0) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "the indices at %p are not aligned to their size",
                          selection->indices);
    }

    if ((selection->num_indices == 0) ||
        (selection->num_indices > UCX_REPLAY_MAX_INDICES)) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "a gather takes from 1 to %lu indices, and not %zu",
                          UCX_REPLAY_MAX_INDICES, selection->num_indices);
    }

    return ring_check_pointer(selection->indices, "the list of indices");
}

ucs_status_t ucx_replay_gather(ucx_replay_ring_h ring, unsigned slot,
                               const ucx_replay_table_t *tables,
                               unsigned num_tables, const void *indices,
                               size_t index_size, size_t num_indices,
                               const ucx_replay_transfer_params_t *params,
                               ucx_replay_ticket_t *ticket_p)
{
    ring_transfer_t transfer;
    ucs_status_t status;

    status = ring_transfer_init(&transfer, RING_OP_GATHER, slot, params);
    if (status != UCS_OK) {
        return status;
    }

    transfer.selection = (ring_selection_t){
        indices, index_size, num_indices,
        RING_PARAM(params, UCX_REPLAY_TRANSFER_FIELD_RUN_LENGTH, run_length, 1),
        RING_PARAM(params, UCX_REPLAY_TRANSFER_FIELD_OFFSETS, offsets, NULL)};
    status = UCT_REPLAY_STEPS(ring_transfer_set_tables(&transfer, tables,
                                                       num_tables),
                              ring_transfer_set_destination(&transfer, params),
                              ring_selection_check(&transfer.selection));
    if (status != UCS_OK) {
        return status;
    }

    return ring_transfer_run(ring, &transfer, params, ticket_p);
}
