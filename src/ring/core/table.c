/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Tables of rows, and what has been appended to them */

#include "config.h"

#include "ring/core/state.h"

#include <stdlib.h>

static ring_table_t *ring_table_find(ring_t *ring, ucx_replay_table_t id)
{
    ring_table_t *table;

    ucs_list_for_each(table, &ring->tables, memory.link) {
        if (table->id == id) {
            return table;
        }
    }

    return NULL;
}

ucs_status_t
ring_table_get(ring_t *ring, ucx_replay_table_t id, ring_table_t **table_p)
{
    *table_p = ring_table_find(ring, id);
    return (*table_p != NULL) ? UCS_OK :
                                ring_error(UCS_ERR_INVALID_PARAM,
                                           "there is no table %u", id);
}

void ring_table_commit(ring_t *ring, const ring_request_t *append)
{
    ring_table_t *table;
    unsigned i;

    for (i = 0; i < append->num_buffers; ++i) {
        table = ring_table_find(ring, append->tables[i]);
        if (table != NULL) {
            table->num_done += append->lengths[i] / table->row_size;
        }
    }
}

static ucs_status_t
ring_table_init_memory(ring_t *ring, ring_memory_t *memory, int is_on_device)
{
    ucs_status_t status;
    int is_host;

    if (memory->address == NULL) {
        return ring_memory_alloc(ring, memory, is_on_device);
    }

    memory->kind = RING_MEMORY_ADOPTED;
    status = ring->plugin->mem->locate(ring->cmdq, "the table", memory->address,
                                       memory->length, is_on_device, &is_host);
    return ((status == UCS_OK) && is_host) ?
                   ring_memory_register(ring, memory) :
                   status;
}

static ucs_status_t ring_table_add(ring_t *ring, const ring_table_t *model,
                                   uint64_t flags, ucx_replay_table_t *table_p)
{
    ring_table_t *table = ring_calloc(1, sizeof(*table), "a table");
    ucs_status_t status;

    if (table == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *table = *model;
    status = ring_table_init_memory(ring, &table->memory,
                                    flags & UCX_REPLAY_TABLE_FLAG_DEVICE);
    if (status != UCS_OK) {
        free(table);
        return status;
    }

    ucs_list_add_tail(&ring->tables, &table->memory.link);
    *table_p = table->id = ++ring->last_table;
    return UCS_OK;
}

static ucs_status_t ring_table_check(const ring_table_t *table,
                                     const ucx_replay_table_params_t *params)
{
    if ((table->num_rows == 0) || (table->num_rows > UCX_REPLAY_MAX_ROWS)) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "the table has %zu rows, and must have from 1 to %lu",
                          table->num_rows, UCX_REPLAY_MAX_ROWS);
    }

    return UCT_REPLAY_STEPS(
            ring_check_bits((params != NULL) ? params->field_mask : 0,
                            RING_BITS_TO(UCX_REPLAY_TABLE_FIELD_NUM_APPENDED),
                            "the table's field_mask"),
            ring_check_pointer(RING_PARAM(params,
                                          UCX_REPLAY_TABLE_FIELD_ADDRESS,
                                          address, (const void *)table),
                               "the table's address"),
            ring_check_length(table->row_size, "a row"),
            ring_check_length(table->memory.length, "the table"));
}

ucs_status_t ucx_replay_table_add(ucx_replay_ring_h ring, size_t num_rows,
                                  size_t row_size,
                                  const ucx_replay_table_params_t *params,
                                  ucx_replay_table_t *table_p)
{
    const uint64_t flags = RING_PARAM(params, UCX_REPLAY_TABLE_FIELD_FLAGS,
                                      flags, 0);
    const uint64_t num_appended =
            RING_PARAM(params, UCX_REPLAY_TABLE_FIELD_NUM_APPENDED,
                       num_appended, 0);
    const ring_table_t table = {
        .memory.address = RING_PARAM(params, UCX_REPLAY_TABLE_FIELD_ADDRESS,
                                     address, NULL),
        .memory.length  = ring_saturating_mul(num_rows, row_size),
        .num_rows       = num_rows,
        .row_size       = row_size,
        .num_issued     = num_appended,
        .num_done       = num_appended};

    return UCT_REPLAY_STEPS(ring_check_pointer(table_p, "table_p"),
                            ring_table_check(&table, params),
                            ring_check_bits(flags, UCX_REPLAY_TABLE_FLAG_DEVICE,
                                            "the table's flags"),
                            ring_enter(ring, RING_FOR_OWNER, __func__),
                            ring_leave(ring, ring_table_add(ring, &table, flags,
                                                            table_p)));
}

ucs_status_t
ucx_replay_table_remove(ucx_replay_ring_h ring, ucx_replay_table_t id)
{
    ring_table_t *table;

    return UCT_REPLAY_STEPS(
            ring_enter(ring, RING_FOR_OWNER, __func__),
            ring_leave(ring,
                       UCT_REPLAY_STEPS(ring_table_get(ring, id, &table),
                                        ring_memory_remove(ring, &ring->tables,
                                                           &table->memory))));
}

static ucs_status_t ring_table_query(ring_t *ring, ucx_replay_table_t id,
                                     ucx_replay_table_attr_t *attr)
{
    ring_table_t *table;
    ucs_status_t status;

    ring_progress(ring);
    status = ring_table_get(ring, id, &table);
    if (status != UCS_OK) {
        return status;
    }

    RING_ATTR(attr, UCX_REPLAY_TABLE_ATTR_FIELD_ADDRESS, address,
              table->memory.address);
    RING_ATTR(attr, UCX_REPLAY_TABLE_ATTR_FIELD_HEAD, head,
              table->num_done % table->num_rows);
    RING_ATTR(attr, UCX_REPLAY_TABLE_ATTR_FIELD_SIZE, size,
              ucs_min(table->num_done, table->num_rows));
    RING_ATTR(attr, UCX_REPLAY_TABLE_ATTR_FIELD_NUM_APPENDED, num_appended,
              table->num_done);
    RING_ATTR(attr, UCX_REPLAY_TABLE_ATTR_FIELD_NUM_ISSUED, num_issued,
              table->num_issued);
    return UCS_OK;
}

ucs_status_t ucx_replay_table_query(ucx_replay_ring_h ring,
                                    ucx_replay_table_t table,
                                    ucx_replay_table_attr_t *attr)
{
    return UCT_REPLAY_STEPS(
            ring_check_pointer(attr, "attr"),
            ring_check_bits(attr->field_mask,
                            RING_BITS_TO(
                                    UCX_REPLAY_TABLE_ATTR_FIELD_NUM_ISSUED),
                            "attr->field_mask"),
            ring_enter(ring, RING_FOR_OWNER, __func__),
            ring_leave(ring, ring_table_query(ring, table, attr)));
}
