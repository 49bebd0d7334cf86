/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "step_table.h"
#include "check.h"

#include "util/fork.h"
#include "util/memfd.h"

#include <sys/mman.h>
#include <unistd.h>

/* From Linux 5.14. An older one refuses it, and takes the faults. */
#define RING_MADV_POPULATE_WRITE 23

/* Returns the address of the file's next part */
static void *ring_step_table_carve(ring_step_table_t *table, size_t length)
{
    const uintptr_t part = (uintptr_t)table->control + table->size;

    table->size += uct_replay_align_up(length, getpagesize());
    return (void *)part;
}

/* Sets the size, and the parts' addresses from that of the control page */
static void ring_step_table_divide(ring_step_table_t *table)
{
    const ring_step_format_t *format = &table->format;
    unsigned i;

    table->size     = getpagesize();
    table->journals = ring_step_table_carve(table,
                                            UCT_REPLAY_MAX_LEARNERS *
                                                    sizeof(*table->journals));
    table->masses   = ring_step_table_carve(table, format->layout.capacity *
                                                           sizeof(float));
    for (i = 0; i < format->layout.num_arrays; ++i) {
        const uct_replay_array_t *array = &format->layout.arrays[i];
        const size_t count              = array->count;

        table->slab_pitches[i] = ring_slab_size(array, 0);
        if (!format->is_on_device) {
            table->arrays[i] = ring_step_table_carve(
                    table, array->num_slabs * table->slab_pitches[i]);
        } else if (i == 0) {
            table->arrays[i] =
                    ring_step_table_carve(table, count * format->num_frames *
                                                         sizeof(uint32_t));
        }

        if (i > 0) {
            table->frame_infos[i] =
                    ring_step_table_carve(table,
                                          count * sizeof(ring_frame_info_t));
        }
    }
}

ucs_status_t ring_step_table_map(ring_step_table_t *table, int file)
{
    void *start;

    ring_step_table_divide(table);
    start = uct_replay_mmap(table->size, MAP_SHARED, file, 0);
    if (start == MAP_FAILED) {
        return ring_error(UCS_ERR_NO_MEMORY,
                          "cannot map a table of up to %zu bytes: %m; check "
                          "'ulimit -v'",
                          table->size);
    }

    /* A forked child would keep the memory alive, and a core dump fill it */
    madvise(start, table->size, MADV_DONTFORK);
    madvise(start, table->size, MADV_DONTDUMP);
    table->control = start;
    ring_step_table_divide(table);
    return UCS_OK;
}

ucs_status_t ring_step_table_create(ring_step_table_t *table)
{
    ring_step_table_divide(table);
    uct_replay_fd_begin();
    if (!uct_replay_fd_end(&table->file,
                           uct_replay_memfd_make("replay_copy steps",
                                                 table->size,
                                                 UCT_REPLAY_MEMFD_SPARSE))) {
        return uct_replay_system_error("create a table's file", errno);
    }

    return ring_step_table_map(table, table->file.value);
}

void ring_step_table_cleanup(ring_step_table_t *table)
{
    if (table->control != NULL) {
        uct_replay_munmap(table->control, table->size);
    }

    uct_replay_fd_close(&table->file);
}

uint64_t ring_step_table_extent(const ring_step_table_t *table, unsigned array)
{
    const uint64_t count = (array == 0) ?
                                   table->control->head :
                                   (table->control->pools[array].last + 1ul);

    return ucs_min(count, table->format.layout.arrays[array].count);
}

void ring_step_table_commit(const ring_step_table_t *table, unsigned array,
                            uint32_t first, size_t count)
{
    uintptr_t start, end;

    if (!table->format.is_on_device) {
        start  = (uintptr_t)ring_step_item(table, array, first);
        end    = start + (count * table->format.layout.arrays[array].stride);
        start -= start % getpagesize();
        madvise((void *)start, end - start, RING_MADV_POPULATE_WRITE);
    }
}

void ring_step_table_reclaim(ring_step_table_t *table, uint32_t writer)
{
    const uint64_t count = ring_step_table_extent(table, 0);
    uint64_t row, stamp;

    for (row = 0; row < count; ++row) {
        stamp = atomic_load_explicit(ring_step_stamp(table, row),
                                     memory_order_relaxed);
        if ((stamp & UCT_REPLAY_STAMP_BUSY) && ((uint32_t)stamp == writer)) {
            *ring_step_stamp(table, row) = stamp & UCT_REPLAY_STAMP_LAP;
            return;
        }
    }
}
