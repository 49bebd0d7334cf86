/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls for tables */

#include "config.h"

#include "memory.h"
#include "params.h"

#include "ring/core/check.h"
#include "ring/core/lock.h"
#include "ring/core/table.h"
#include "ring/progress/progress.h"

static ucs_status_t ring_table_check(const ring_table_t *table,
                                     const ucx_replay_table_params_t *params)
{
    if ((table->num_rows == 0) || (table->num_rows > UCX_REPLAY_MAX_ROWS)) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "the table has %zu rows, and must have from 1 to %lu",
                          table->num_rows, UCX_REPLAY_MAX_ROWS);
    }

    if (table->memory.is_read_only && (table->memory.address == NULL)) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "a read-only table needs the address of its rows");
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
        .memory.is_read_only = !!(flags & UCX_REPLAY_TABLE_FLAG_READ_ONLY),
        .memory.length       = ring_saturating_mul(num_rows, row_size),
        .num_rows            = num_rows,
        .row_size            = row_size,
        .num_issued          = num_appended,
        .num_done            = num_appended};
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(
            ring_check_pointer(table_p, "table_p"),
            ring_table_check(&table, params),
            ring_check_bits(flags,
                            RING_BITS_TO(UCX_REPLAY_TABLE_FLAG_READ_ONLY),
                            "the table's flags"));
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_table_add(ring, &table, flags, table_p);
    ring_leave(ring);
    return status;
}

static ucs_status_t ring_table_remove(ring_t *ring, ucx_replay_table_t id)
{
    ring_table_t *table;
    ucs_status_t status;

    status = ring_table_get(ring, id, &table);
    if (status != UCS_OK) {
        return status;
    }

    return ring_memory_remove(ring, &ring->tables, &table->memory);
}

ucs_status_t
ucx_replay_table_remove(ucx_replay_ring_h ring, ucx_replay_table_t id)
{
    ucs_status_t status;

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_table_remove(ring, id);
    ring_leave(ring);
    return status;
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
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(
            ring_check_pointer(attr, "attr"),
            ring_check_bits(attr->field_mask,
                            RING_BITS_TO(
                                    UCX_REPLAY_TABLE_ATTR_FIELD_NUM_ISSUED),
                            "attr->field_mask"));
    if (status != UCS_OK) {
        return status;
    }

    status = ring_enter(ring, RING_FOR_OWNER, __func__);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_table_query(ring, table, attr);
    ring_leave(ring);
    return status;
}
