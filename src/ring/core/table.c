/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "table.h"
#include "check.h"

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

void ring_tables_rewind(ring_t *ring)
{
    ring_table_t *table;

    ucs_list_for_each(table, &ring->tables, memory.link) {
        table->num_issued = table->num_done;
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

ucs_status_t ring_table_add(ring_t *ring, const ring_table_t *model,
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
