/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "start.h"
#include "check.h"
#include "slots.h"
#include "table.h"
#include "tickets.h"

_Static_assert(UCX_REPLAY_MAX_TABLES == UCT_REPLAY_GATHER_MAX_COLUMNS &&
                       UCX_REPLAY_MAX_INDICES == UCT_REPLAY_MAX_INDICES &&
                       UCX_REPLAY_MAX_IN_FLIGHT < UCT_REPLAY_MAX_CMDS,
               "the header states the plugin's limits");

/* The owner's transfers and its producers' have separate limits, so that
 * neither can use up the command queue and starve the other */
static int ring_has_room(const ring_t *ring, const ring_transfer_t *transfer)
{
    return transfer->is_remote ?
                   (ring->num_remote_in_flight <
                    (UCT_REPLAY_MAX_CMDS - UCX_REPLAY_MAX_IN_FLIGHT)) :
                   ((ring->issued - ring->completed -
                     ring->num_remote_in_flight) < UCX_REPLAY_MAX_IN_FLIGHT);
}

/* Pushes a command and issues its ticket. A fill waits for its slot's wait
 * event, which has the same index as the slot. */
static ucs_status_t ring_push(ring_t *ring, ring_transfer_t *transfer,
                              uct_replay_cmd_params_t cmd, unsigned slot)
{
    ucs_status_t status;

    if (!ring_has_room(ring, transfer)) {
        return UCS_ERR_NO_RESOURCE;
    }

    cmd.wait_event = (slot != UCX_REPLAY_NO_SLOT) ? slot :
                                                    UCT_REPLAY_NO_WAIT_EVENT;
    cmd.stream     = transfer->stream;
    cmd.is_timed   = transfer->request.is_timed ||
                   (ring->flags & UCX_REPLAY_RING_FLAG_TIMED);

    ring->plugin->cmd->range_push(ring->cmdq,
                                  ring_op_name(transfer->request.op),
                                  ring->issued + 1);
    status = ring->plugin->cmd->push(ring->cmdq, &cmd);
    ring->plugin->cmd->range_pop(ring->cmdq);
    if (status != UCS_OK) {
        return status;
    }

    transfer->request.slot = slot;
    ring_issue(ring, transfer);
    if (slot != UCX_REPLAY_NO_SLOT) {
        ring_slots_occupy(ring, slot, ring->issued);
    }

    return UCS_OK;
}

static ucs_status_t ring_fill_check(const ring_t *ring,
                                    const ring_transfer_t *transfer,
                                    size_t length)
{
    if (transfer->destination == NULL) {
        return ring_slots_check(ring, transfer->request.slot, length);
    }

    return (length <= transfer->destination_size) ?
                   UCS_OK :
                   ring_error(
                           UCS_ERR_OUT_OF_RANGE,
                           "the batch needs %zu bytes, and its destination has %zu",
                           length, transfer->destination_size);
}

/* Finds the slot and the address to fill. The slot is UCX_REPLAY_NO_SLOT if the
 * transfer has a destination of its own. */
static ucs_status_t ring_fill_get_target(ring_t *ring,
                                         const ring_transfer_t *transfer,
                                         unsigned *slot_p, uint64_t *address_p)
{
    ucs_status_t status;
    int is_host;

    if (transfer->destination != NULL) {
        *slot_p    = UCX_REPLAY_NO_SLOT;
        *address_p = (uintptr_t)transfer->destination;
        return UCT_REPLAY_STEPS(
                ring->plugin->mem->locate(ring->cmdq, "the destination",
                                          transfer->destination,
                                          transfer->destination_size, 1,
                                          &is_host),
                ring_memory_check_destination(ring, transfer->destination,
                                              transfer->destination_size));
    }

    status = ring_slots_choose(ring, transfer->request.slot, slot_p);
    if (status == UCS_OK) {
        *address_p = (uintptr_t)ring->slot_addresses[*slot_p];
    }

    return status;
}

static ucs_status_t ring_start_submit(ring_t *ring, ring_transfer_t *transfer)
{
    uct_replay_copy_t copy = {.src    = (uintptr_t)transfer->sources[0],
                              .length = transfer->request.lengths[0]};
    ucs_status_t status;
    unsigned slot;

    status = ring_fill_check(ring, transfer, copy.length);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_fill_get_target(ring, transfer, &slot, &copy.dst);
    if (status != UCS_OK) {
        return status;
    }

    return ring_push(ring, transfer,
                     (uct_replay_cmd_params_t){
                         .copies     = &copy,
                         .num_copies = !transfer->may_be_in_place ||
                                       (copy.src != copy.dst)},
                     slot);
}

static ucs_status_t ring_request_get_tables(ring_t *ring,
                                            const ring_request_t *request,
                                            ring_table_t **tables)
{
    unsigned i = 0;
    ucs_status_t status;

    do {
        status = ring_table_get(ring, request->tables[i], &tables[i]);
    } while ((++i < request->num_buffers) && (status == UCS_OK));

    return status;
}

/* Checks that column "last" overlaps no earlier one. At this point each dst is
 * still an offset into the slot, not an address. */
static ucs_status_t ring_gather_check_overlap(const uct_replay_gather_t *gather,
                                              const ring_request_t *request,
                                              unsigned last)
{
    const uint64_t start = gather->columns[last].dst;
    unsigned i;

    for (i = 0; i < last; ++i) {
        if ((gather->columns[i].dst < (start + request->lengths[last])) &&
            (start < (gather->columns[i].dst + request->lengths[i]))) {
            return ring_error(
                    UCS_ERR_INVALID_PARAM,
                    "the rows of tables %u and %u overlap in the slot",
                    request->tables[i], request->tables[last]);
        }
    }

    return UCS_OK;
}

/* Computes the offset in the slot and the length of each table's rows, and
 * stores them in the gather and in the request */
static ucs_status_t
ring_gather_lay_out(const ring_t *ring, ring_transfer_t *transfer,
                    ring_table_t *const *tables, uct_replay_gather_t *gather)
{
    const ring_selection_t *selection = &transfer->selection;
    ring_request_t *request           = &transfer->request;
    ucs_status_t status               = UCS_OK;
    size_t offset, end = 0;
    unsigned i;

    for (i = 0; (i < request->num_buffers) && (status == UCS_OK); ++i) {
        if (tables[i]->num_rows != gather->num_rows) {
            return ring_error(
                    UCS_ERR_INVALID_PARAM,
                    "tables %u and %u share indices, but have %u and %zu rows",
                    tables[0]->id, tables[i]->id, gather->num_rows,
                    tables[i]->num_rows);
        }

        offset              = (selection->offsets != NULL) ?
                                      selection->offsets[i] :
                                      (ucs_div_round_up(end, UCX_REPLAY_TABLE_ALIGN) *
                          UCX_REPLAY_TABLE_ALIGN);
        request->lengths[i] = ring_saturating_mul(selection->num_indices *
                                                          selection->run_length,
                                                  tables[i]->row_size);
        if (__builtin_add_overflow(offset, request->lengths[i], &end)) {
            end = SIZE_MAX;
        }

        gather->columns[i] = (uct_replay_column_t){
            offset, (uintptr_t)tables[i]->memory.address, tables[i]->row_size};
        status = UCT_REPLAY_STEPS(ring_fill_check(ring, transfer, end),
                                  ring_gather_check_overlap(gather, request,
                                                            i));
    }

    return status;
}

static ucs_status_t ring_start_gather(ring_t *ring, ring_transfer_t *transfer,
                                      ring_table_t *const *tables)
{
    const ring_selection_t *selection = &transfer->selection;
    uct_replay_gather_t gather = {.indices     = (uintptr_t)selection->indices,
                                  .index_size  = selection->index_size,
                                  .count       = selection->num_indices,
                                  .run_length  = selection->run_length,
                                  .num_rows    = tables[0]->num_rows,
                                  .num_columns = transfer->request.num_buffers};
    ucs_status_t status;
    uint64_t address;
    unsigned slot, i;

    if ((selection->run_length == 0) ||
        (selection->run_length > gather.num_rows)) {
        return ring_error(
                UCS_ERR_OUT_OF_RANGE,
                "a run has %zu rows, and must have from 1 to the table's %u",
                selection->run_length, gather.num_rows);
    }

    status = ring_gather_lay_out(ring, transfer, tables, &gather);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_fill_get_target(ring, transfer, &slot, &address);
    if (status != UCS_OK) {
        return status;
    }

    for (i = 0; i < gather.num_columns; ++i) {
        gather.columns[i].dst += address;
    }

    return ring_push(ring, transfer,
                     (uct_replay_cmd_params_t){.gather = &gather}, slot);
}

static ucs_status_t ring_append_check(const ring_request_t *request,
                                      ring_table_t *const *tables,
                                      unsigned index)
{
    const size_t num_rows     = request->lengths[0] / tables[0]->row_size;
    const size_t length       = request->lengths[index];
    const ring_table_t *table = tables[index];
    unsigned i;

    if (table->memory.is_read_only) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "table %u is read-only, and takes no appends",
                          table->id);
    }

    if (((length % table->row_size) != 0) || (length > table->memory.length)) {
        return ring_error(
                UCS_ERR_OUT_OF_RANGE,
                "cannot append %zu bytes to table %u, which takes up to %zu "
                "whole rows of %zu",
                length, table->id, table->num_rows, table->row_size);
    }

    if ((length / table->row_size) != num_rows) {
        return ring_error(
                UCS_ERR_OUT_OF_RANGE,
                "an append has %zu rows for table %u, but %zu for table %u",
                num_rows, tables[0]->id, length / table->row_size, table->id);
    }

    for (i = 0; i < index; ++i) {
        if (tables[i] == table) {
            return ring_error(UCS_ERR_INVALID_PARAM,
                              "an append names table %u twice", table->id);
        }
    }

    return UCS_OK;
}

/* Returns the number of copies: two if the rows wrap */
static unsigned ring_append_copies(const ring_table_t *table,
                                   const void *source, size_t length,
                                   uct_replay_copy_t *copies)
{
    const uint64_t start = (uintptr_t)table->memory.address;
    const size_t offset  = (table->num_issued % table->num_rows) *
                          table->row_size;
    const size_t first = ucs_min(length, table->memory.length - offset);

    copies[0] = (uct_replay_copy_t){start + offset, (uintptr_t)source, first};
    copies[1] = (uct_replay_copy_t){start, (uintptr_t)source + first,
                                    length - first};
    return 1 + (first < length);
}

/* Rejects a source that overlaps a table of the same append, because it could
 * be overwritten before it is read */
static ucs_status_t ring_append_check_source(const ring_request_t *request,
                                             ring_table_t *const *tables,
                                             const char *source, size_t length)
{
    unsigned i;

    for (i = 0; i < request->num_buffers; ++i) {
        if (ring_memory_overlaps(&tables[i]->memory, source, length)) {
            return ring_error(
                    UCS_ERR_INVALID_PARAM,
                    "the source at %p and table %u, which is appended to, overlap",
                    source, tables[i]->id);
        }
    }

    return UCS_OK;
}

static ucs_status_t ring_start_append(ring_t *ring, ring_transfer_t *transfer,
                                      ring_table_t *const *tables)
{
    const ring_request_t *request = &transfer->request;
    uct_replay_copy_t copies[UCT_REPLAY_MAX_CMD_COPIES];
    uct_replay_cmd_params_t cmd = {.copies = copies};
    ucs_status_t status;
    unsigned i;

    for (i = 0; i < request->num_buffers; ++i) {
        status =
                UCT_REPLAY_STEPS(ring_append_check(request, tables, i),
                                 ring_append_check_source(request, tables,
                                                          transfer->sources[i],
                                                          request->lengths[i]));
        if (status != UCS_OK) {
            return status;
        }

        cmd.num_copies += ring_append_copies(tables[i], transfer->sources[i],
                                             request->lengths[i],
                                             &copies[cmd.num_copies]);
    }

    status = ring_push(ring, transfer, cmd, UCX_REPLAY_NO_SLOT);
    for (i = 0; (i < request->num_buffers) && (status == UCS_OK); ++i) {
        tables[i]->num_issued += request->lengths[i] / tables[i]->row_size;
    }

    return status;
}

ucs_status_t ring_start(ring_t *ring, ring_transfer_t *transfer)
{
    ring_table_t *tables[UCX_REPLAY_MAX_TABLES];
    ucs_status_t status;

    if (ring_check_alive(ring) != UCS_OK) {
        return ring->fatal_status;
    }

    if (transfer->request.op == RING_OP_SUBMIT) {
        return ring_start_submit(ring, transfer);
    }

    status = ring_request_get_tables(ring, &transfer->request, tables);
    if (status != UCS_OK) {
        return status;
    }

    return (transfer->request.op == RING_OP_GATHER) ?
                   ring_start_gather(ring, transfer, tables) :
                   ring_start_append(ring, transfer, tables);
}
