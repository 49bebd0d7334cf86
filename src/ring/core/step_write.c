/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A writer reserves some ids by moving the head. For each, it marks the row as
 * busy, writes it, stamps it as ready, and links the environment's previous
 * step to it. An id whose row is busy, because a stalled writer has it, stays
 * without a step, and the step takes the next id.
 */

#include "config.h"

#include "step_write.h"
#include "check.h"

#include <sched.h>

/* The most ids that a stalled writer keeps without a step */
#define RING_RESERVE_IDS 32ul

/* How much of the row to come is fetched while this one is written */
#define RING_PREFETCH_SIZE 2048

ucs_status_t ring_step_check_add(const ring_step_format_t *format,
                                 const void *const *values, size_t num_steps,
                                 unsigned num_envs)
{
    ucs_status_t status = UCT_REPLAY_STEPS(
            ring_check_pointer(values, "values"),
            ring_check_length(ring_saturating_mul(num_steps,
                                                  (size_t)num_envs *
                                                          format->step_size),
                              "an add"));
    unsigned i;

    for (i = 0; (i < format->layout.num_fields) && (status == UCS_OK); ++i) {
        if (values[i] == NULL) {
            status = ring_error(UCS_ERR_INVALID_PARAM, "values[%u] is NULL", i);
        }
    }

    return status;
}

/* Fails if the row is busy, or if this writer has stalled for a whole lap */
static int ring_step_claim(ring_step_table_t *table, uint32_t row, uint64_t lap,
                           uint32_t writer)
{
    _Atomic uint64_t *stamp = ring_step_stamp(table, row);
    uint64_t old            = atomic_load_explicit(stamp, memory_order_relaxed);

    do {
        if ((old & UCT_REPLAY_STAMP_BUSY) ||
            (((lap - (old & UCT_REPLAY_STAMP_LAP)) & UCT_REPLAY_STAMP_LAP) >
             (UCT_REPLAY_STAMP_LAP / 2))) {
            return 0;
        }
    } while (!atomic_compare_exchange_weak(stamp, &old,
                                           UCT_REPLAY_STAMP_BUSY | lap |
                                                   writer));

    return 1;
}

/* Does nothing if the previous step has been overwritten */
static void
ring_step_link(ring_step_table_t *table, uint64_t previous, uint64_t id)
{
    const uint32_t num_rows = table->format.layout.arrays[0].count;
    _Atomic uint64_t *stamp;
    uint64_t old;

    if ((previous == UCT_REPLAY_NO_ID) || ((id - previous) >= num_rows)) {
        return;
    }

    stamp = ring_step_stamp(table, previous % num_rows);
    old   = atomic_load_explicit(stamp, memory_order_relaxed);
    if (uct_replay_stamp_holds(old, previous, num_rows)) {
        atomic_compare_exchange_strong(stamp, &old, old | (id - previous));
    }
}

static void ring_step_put_frame(void *table, const uct_replay_field_t *field,
                                unsigned depth, uint32_t frame,
                                const void *bytes)
{
    memcpy(ring_step_item(table, field->array, frame), bytes,
           ring_frame_size(field));
}

uint64_t ring_step_put_values(const uct_replay_table_layout_t *layout,
                              char *row, ring_step_t step)
{
    const uct_replay_field_t *field;
    int is_end = 0;
    uint32_t i;

    ucs_carray_for_each(field, layout->fields, layout->num_in_row) {
        const char *value = ring_step_value(step, field);

        memcpy(row + field->offset, value, field->size);
        for (i = 0; (field->role == UCT_REPLAY_ROLE_END) && (i < field->size);
             ++i) {
            is_end |= (value[i] != 0);
        }
    }

    return is_end ? UCT_REPLAY_STAMP_END : 0;
}

static void ring_step_prefetch(const ring_step_table_t *table, uint32_t row)
{
    const uct_replay_table_layout_t *layout = &table->format.layout;
    const char *start = ring_step_item(table, 0, row % layout->arrays[0].count);
    size_t offset;

    for (offset = 0; offset < ucs_min(layout->stamp_offset, RING_PREFETCH_SIZE);
         offset += UCT_REPLAY_CACHE_LINE) {
        uct_replay_prefetch_to_write(start + offset);
    }

    uct_replay_prefetch_to_write(start + layout->stamp_offset);
}

/* Returns UCS_ERR_BUSY if the step needs another id */
static ucs_status_t ring_step_write_one(ring_step_table_t *table,
                                        uint32_t writer, ring_env_t *env,
                                        ring_step_t step, uint64_t id)
{
    const uct_replay_table_layout_t *layout = &table->format.layout;
    const uint32_t row                      = id % layout->arrays[0].count;
    const uint64_t lap  = uct_replay_stamp_lap(id, layout->arrays[0].count);
    ucs_status_t status = UCS_OK;
    uint64_t flags;

    if (!ring_step_claim(table, row, lap, writer)) {
        return UCS_ERR_BUSY;
    }

    /* Whoever sees the row change must see the new head and the busy stamp.
     * Pairs with uct_replay_sample_check and ring_span_end_reading. */
    uct_replay_keep_order();
    ring_step_prefetch(table, row + 2);
    flags = UCT_REPLAY_STAMP_READY |
            ring_step_put_values(layout, ring_step_item(table, 0, row), step);
    if (table->format.num_frames > 0) {
        status = ring_frames_store(table, row, env, step, ring_step_put_frame,
                                   table);
    }

    /* Pairs with the fence after a sampler's walk */
    atomic_store_explicit(ring_step_stamp(table, row),
                          lap | ((status == UCS_OK) ? flags : 0),
                          memory_order_release);
    if (status == UCS_OK) {
        ring_step_link(table, env->id, id);
        env->id = id;
    }

    return status;
}

ucs_status_t ring_step_write(ring_step_table_t *table, uint32_t writer,
                             ring_envs_t *envs, const void *const *values,
                             size_t num_steps)
{
    const size_t total = num_steps * envs->count;
    const size_t most  = ucs_min(RING_RESERVE_IDS,
                                 (table->format.layout.capacity / 64) + 1ul);
    ring_step_t step   = {values, 0};
    unsigned env       = 0;

    while (step.index < total) {
        const size_t first  = step.index;
        const size_t count  = ucs_min(total - first, most);
        uint64_t id         = atomic_fetch_add(&table->control->head, count);
        const uint64_t end  = id + count;
        ucs_status_t status = UCS_OK;

        for (; (id < end) && (status != UCS_ERR_NO_MEMORY); ++id) {
            status = ring_step_write_one(table, writer, &envs->envs[env], step,
                                         id);
            if (status == UCS_OK) {
                ++step.index;
                env = ((env + 1) == envs->count) ? 0 : (env + 1);
            }
        }

        table->control->num_added += step.index - first;
        if (status == UCS_ERR_NO_MEMORY) {
            return status;
        }

        if (step.index == first) {
            sched_yield();
        }
    }

    return UCS_OK;
}
