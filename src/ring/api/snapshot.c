/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls that read a sampler's contents, and restore them */

#include "config.h"

#include <ucx_replay/snapshot.h>

#include "params.h"

#include "ring/core/check.h"
#include "ring/core/sampler.h"
#include "ring/core/step_write.h"

/* Of the buffer through which a table on the device is copied */
#define RING_BOUNCE_SIZE (4 * UCS_MBYTE)

_Static_assert(UCX_REPLAY_NUM_RUNS == UCT_REPLAY_MAX_CAPTURES, "");

/* Consecutive items of one slab, in host memory */
typedef struct {
    ring_sampler_t *sampler;
    unsigned array;
    char *bounce; /* NULL for a table on the host */
    uint32_t first;
    size_t count;
    char *items;
} ring_span_t;

static const uct_replay_array_t *ring_span_array(const ring_span_t *span)
{
    return &span->sampler->table.format.layout.arrays[span->array];
}

static ucs_status_t
ring_span_init(ring_span_t *span, ring_sampler_t *sampler, unsigned array)
{
    *span = (ring_span_t){.sampler = sampler, .array = array};
    if (sampler->table.format.is_on_device) {
        span->bounce =
                ring_calloc(1, RING_BOUNCE_SIZE + ring_span_array(span)->stride,
                            "a copy of steps");
        return (span->bounce != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
    }

    return UCS_OK;
}

/* Takes as many of the items as it can hold */
static void ring_span_move(ring_span_t *span, uint32_t first, size_t count)
{
    const uct_replay_array_t *array = ring_span_array(span);
    const size_t slab_end           = ((first >> array->slab_bits) + 1ul)
                            << array->slab_bits;

    count       = ucs_min(count, ucs_min(slab_end, array->count) - first);
    span->first = first;
    span->count = ucs_min(count, (RING_BOUNCE_SIZE / array->stride) + 1);
    span->items = span->bounce ?:
                          ring_step_item(&span->sampler->table, span->array,
                                         first);
}

static ucs_status_t ring_span_copy(const ring_span_t *span, int is_to_device)
{
    ring_sampler_t *sampler = span->sampler;
    ucs_status_t status;

    if (span->bounce == NULL) {
        return UCS_OK;
    }

    pthread_mutex_lock(&sampler->add_lock);
    status = UCT_REPLAY_STEPS(
            ring_sampler_reach(sampler, span->array, span->first + span->count),
            sampler->plugin->sampling->copy_items(sampler->device, span->array,
                                                  span->first, span->count,
                                                  span->bounce, is_to_device));
    pthread_mutex_unlock(&sampler->add_lock);
    return status;
}

/* The caller may look at the stamps or the head next, to learn whether a writer
 * has come meanwhile */
static void ring_span_end_reading(ring_span_t *span)
{
    uct_replay_keep_order();
    free(span->bounce);
}

static ucs_status_t ring_check_is_new(const ring_sampler_t *sampler)
{
    return ((sampler->table.control->head == 0) && (sampler->service == NULL)) ?
                   UCS_OK :
                   ring_error(
                           UCS_ERR_BUSY,
                           "a sampler that has steps, or is shared, cannot be restored");
}

static ucs_status_t ring_check_steps(const ring_sampler_t *sampler,
                                     size_t count, const void *values,
                                     const void *distances)
{
    return UCT_REPLAY_STEPS(
            ring_check_sampler(sampler),
            ring_check_count(count, sampler->table.format.layout.capacity,
                             "count"),
            ring_check_pointer(values, "values"),
            ring_check_pointer(distances, "distances"));
}

/* The bytes of a field that its row holds */
static size_t ring_field_row_size(const uct_replay_field_t *field)
{
    return field->array ? (field->depth * sizeof(uint32_t)) : field->size;
}

static int32_t ring_step_unpack(const uct_replay_table_layout_t *layout,
                                const char *row, uint64_t id,
                                void *const *values, size_t index)
{
    const uint64_t stamp =
            __atomic_load_n((const uint64_t *)(row + layout->stamp_offset),
                            __ATOMIC_ACQUIRE);
    const int has_step = uct_replay_stamp_holds(stamp, id,
                                                layout->arrays[0].count);
    const uct_replay_field_t *field;

    ucs_carray_for_each(field, layout->fields, layout->num_fields) {
        const size_t size = ring_field_row_size(field);
        char *value       = values[field->index];

        if ((value != NULL) && has_step) {
            memcpy(value + (index * size), row + field->offset, size);
        } else if (value != NULL) {
            memset(value + (index * size), 0, size);
        }
    }

    return !has_step                            ? -1 :
           ((uint32_t)stamp < layout->capacity) ? (int32_t)stamp :
                                                  0;
}

ucs_status_t ucx_replay_steps_read(ucx_replay_sampler_h sampler, uint64_t first,
                                   size_t count, void *const *values,
                                   int32_t *distances)
{
    ring_span_t span    = {0};
    ucs_status_t status = UCT_REPLAY_STEPS(ring_check_steps(sampler, count,
                                                            values, distances),
                                           ring_span_init(&span, sampler, 0));
    size_t done, i;

    for (done = 0; (done < count) && (status == UCS_OK); done += span.count) {
        const uct_replay_array_t *rows = ring_span_array(&span);

        ring_span_move(&span, (first + done) % rows->count, count - done);
        status = ring_span_copy(&span, 0);
        for (i = 0; i < span.count; ++i) {
            distances[done + i] =
                    ring_step_unpack(&sampler->table.format.layout,
                                     span.items + (i * rows->stride),
                                     first + done + i, values, done + i);
        }
    }

    ring_span_end_reading(&span);
    return status;
}

static ucs_status_t ring_step_pack(ring_step_table_t *table, char *row,
                                   uint64_t id, ring_step_t step,
                                   int32_t distance)
{
    const uct_replay_table_layout_t *layout = &table->format.layout;
    uint64_t *stamp  = (uint64_t *)(row + layout->stamp_offset);
    uint32_t *frames = (uint32_t *)(stamp + 1);
    unsigned i;

    *stamp = uct_replay_stamp_lap(id, layout->arrays[0].count);
    if (distance < 0) {
        return UCS_OK;
    }

    *stamp |= UCT_REPLAY_STAMP_READY | ring_step_put_values(layout, row, step) |
              distance;
    for (i = layout->num_in_row; i < layout->num_fields; ++i) {
        const uct_replay_field_t *field = &layout->fields[i];
        const size_t size               = ring_field_row_size(field);

        memcpy(row + field->offset,
               (const char *)step.values[field->index] + (step.index * size),
               size);
    }

    return ring_frames_adopt(table, id % layout->arrays[0].count, frames);
}

ucs_status_t ucx_replay_steps_write(ucx_replay_sampler_h sampler,
                                    uint64_t first, size_t count,
                                    const void *const *values,
                                    const int32_t *distances)
{
    ring_span_t span    = {0};
    ring_step_t step    = {values, 0};
    ucs_status_t status = UCT_REPLAY_STEPS(
            ring_check_steps(sampler, count, values, distances),
            ring_step_check_add(&sampler->table.format, values, count, 1),
            ring_check_is_new(sampler), ring_span_init(&span, sampler, 0));
    size_t i;

    while ((step.index < count) && (status == UCS_OK)) {
        const uct_replay_array_t *rows = ring_span_array(&span);

        ring_span_move(&span, (first + step.index) % rows->count,
                       count - step.index);
        ring_step_table_commit(&sampler->table, 0, span.first, span.count);
        for (i = 0; (i < span.count) && (status == UCS_OK); ++i, ++step.index) {
            status = ring_step_pack(&sampler->table,
                                    span.items + (i * rows->stride),
                                    first + step.index, step,
                                    distances[step.index]);
        }

        status = status ?: ring_span_copy(&span, 1);
    }

    free(span.bounce);
    return status;
}

/* Sets the size of the set's frames */
static ucs_status_t ring_check_frames(const ring_sampler_t *sampler,
                                      unsigned set, const void *frames,
                                      size_t *size_p)
{
    const uct_replay_table_layout_t *layout = &sampler->table.format.layout;
    unsigned i;

    for (i = layout->num_in_row; i < layout->num_fields; ++i) {
        if (layout->fields[i].array == set) {
            *size_p = ring_frame_size(&layout->fields[i]);
            return ring_check_pointer(frames, "frames");
        }
    }

    return ring_error(UCS_ERR_INVALID_PARAM, "there is no set %u of frames",
                      set);
}

ucs_status_t ucx_replay_frames_read(ucx_replay_sampler_h sampler, unsigned set,
                                    const uint32_t *numbers, size_t count,
                                    void *frames)
{
    ring_span_t span = {0};
    size_t size      = 0, done, run, i;
    ucs_status_t status =
            UCT_REPLAY_STEPS(ring_check_sampler(sampler),
                             ring_check_pointer(numbers, "numbers"),
                             ring_check_frames(sampler, set, frames, &size),
                             ring_span_init(&span, sampler, set));

    for (done = 0; (done < count) && (status == UCS_OK); done += span.count) {
        const size_t most = (RING_BOUNCE_SIZE / size) + 1;

        if (numbers[done] >= ring_step_table_extent(&sampler->table, set)) {
            status = ring_error(UCS_ERR_INVALID_PARAM, "there is no frame %u",
                                numbers[done]);
            break;
        }

        for (run = 1; (run < most) && ((done + run) < count) &&
                      (numbers[done + run] == (numbers[done] + run));
             ++run) {
        }

        ring_span_move(&span, numbers[done], run);
        status = ring_span_copy(&span, 0);
        for (i = 0; i < span.count; ++i) {
            memcpy((char *)frames + ((done + i) * size),
                   span.items + (i * ring_span_array(&span)->stride), size);
        }
    }

    ring_span_end_reading(&span);
    return status;
}

ucs_status_t ucx_replay_frames_write(ucx_replay_sampler_h sampler, unsigned set,
                                     uint32_t first, size_t count,
                                     const void *frames)
{
    ring_span_t span    = {0};
    size_t size         = 0, done, i;
    ucs_status_t status = UCT_REPLAY_STEPS(
            ring_check_sampler(sampler), ring_check_is_new(sampler),
            ring_check_frames(sampler, set, frames, &size),
            ring_check_count(count, UINT32_MAX, "count"),
            ring_frames_extend(&sampler->table, set, first + count - 1),
            ring_span_init(&span, sampler, set));

    for (done = 0; (done < count) && (status == UCS_OK); done += span.count) {
        ring_span_move(&span, first + done, count - done);
        ring_step_table_commit(&sampler->table, set, span.first, span.count);
        for (i = 0; i < span.count; ++i) {
            memcpy(span.items + (i * ring_span_array(&span)->stride),
                   (const char *)frames + ((done + i) * size), size);
        }

        status = ring_span_copy(&span, 1);
    }

    free(span.bounce);
    return status;
}

#define RING_STATE_ARRAY(_name, _member) \
    RING_PARAM(state, UCX_REPLAY_STATE_FIELD_##_name, _member, NULL)

static ucs_status_t ring_check_state(const ring_sampler_t *sampler,
                                     const ucx_replay_state_t *state,
                                     uint64_t last_field)
{
    return UCT_REPLAY_STEPS(ring_check_sampler(sampler),
                            ring_check_pointer(state, "state"),
                            ring_check_bits(state->field_mask,
                                            RING_BITS_TO(last_field),
                                            "field_mask"));
}

static void
ring_state_describe(const ring_sampler_t *sampler, ucx_replay_state_t *state)
{
    const uct_replay_table_layout_t *layout = &sampler->table.format.layout;
    ucx_replay_framing_t *framings = RING_STATE_ARRAY(FRAMINGS, framings);
    int64_t *last_ids              = RING_STATE_ARRAY(LAST_IDS, last_ids);
    unsigned i;

    for (i = 0; (framings != NULL) && (i < layout->num_fields); ++i) {
        framings[layout->fields[i].index] =
                (ucx_replay_framing_t){layout->fields[i].array,
                                       layout->fields[i].depth};
    }

    for (i = 0; (last_ids != NULL) && (i < sampler->envs.count); ++i) {
        /* An add to the device keeps only the first, and the rest follow it */
        last_ids[i] = (sampler->table.format.is_on_device && (i > 0) &&
                       (last_ids[0] >= 0)) ?
                              (last_ids[0] + i) :
                              (int64_t)sampler->envs.envs[i].id;
    }
}

ucs_status_t
ucx_replay_state_get(ucx_replay_sampler_h sampler, ucx_replay_state_t *state)
{
    ucs_status_t status = ring_check_state(sampler, state,
                                           UCX_REPLAY_STATE_FIELD_FRAMINGS);
    uct_replay_draws_t draws;

    if (status != UCS_OK) {
        return status;
    }

    draws = (uct_replay_draws_t){.masses = RING_STATE_ARRAY(MASSES, masses),
                                 .runs   = RING_STATE_ARRAY(RUNS, runs)};
    pthread_mutex_lock(&sampler->launch_lock);
    status = sampler->plugin->sampling->get_draws(sampler->device, &draws);
    pthread_mutex_unlock(&sampler->launch_lock);

    pthread_mutex_lock(&sampler->add_lock);
    ring_state_describe(sampler, state);
    if (state->field_mask & UCX_REPLAY_STATE_FIELD_COUNTERS) {
        state->num_added   = sampler->table.control->num_added;
        state->head        = sampler->table.control->head;
        state->seed        = draws.seed;
        state->num_samples = draws.num_samples;
        state->admitted    = draws.admitted;
        state->max_mass    = draws.max_mass;
    }
    pthread_mutex_unlock(&sampler->add_lock);
    return status;
}

static ucs_status_t
ring_state_restore_ids(ring_sampler_t *sampler, const ucx_replay_state_t *state)
{
    const int64_t *last_ids = RING_STATE_ARRAY(LAST_IDS, last_ids);
    const unsigned count    = sampler->envs.count;
    int is_usable           = (last_ids != NULL);
    unsigned i;

    if (!(state->field_mask & UCX_REPLAY_STATE_FIELD_COUNTERS) ||
        (state->head > INT64_MAX) || (state->num_added > state->head) ||
        (state->admitted > state->head)) {
        return ring_error(
                UCS_ERR_INVALID_PARAM,
                "the state's counters are missing, or contradict one another");
    }

    /* An add to the device takes the last ids to be consecutive */
    for (i = 0; is_usable && (i < count); ++i) {
        is_usable = (last_ids[i] >= 0) &&
                    (last_ids[i] < (int64_t)state->head) &&
                    (!sampler->table.format.is_on_device ||
                     (last_ids[i] == (last_ids[0] + i)));
    }

    for (i = 0; is_usable && (i < count); ++i) {
        sampler->envs.envs[i].id = last_ids[i];
    }

    return UCS_OK;
}

ucs_status_t ucx_replay_state_set(ucx_replay_sampler_h sampler,
                                  const ucx_replay_state_t *state)
{
    ucs_status_t status = UCT_REPLAY_STEPS(
            ring_check_state(sampler, state, UCX_REPLAY_STATE_FIELD_RUNS),
            ring_check_is_new(sampler), ring_state_restore_ids(sampler, state));
    uct_replay_draws_t draws;

    if (status != UCS_OK) {
        return status;
    }

    draws = (uct_replay_draws_t){.seed        = state->seed,
                                 .num_samples = state->num_samples,
                                 .admitted    = state->admitted,
                                 .max_mass    = state->max_mass,
                                 .masses = RING_STATE_ARRAY(MASSES, masses),
                                 .runs   = RING_STATE_ARRAY(RUNS, runs)};
    pthread_mutex_lock(&sampler->launch_lock);
    status = sampler->plugin->sampling->set_draws(sampler->device, &draws,
                                                  state->head);
    pthread_mutex_unlock(&sampler->launch_lock);
    if (status != UCS_OK) {
        return status;
    }

    ring_frames_collect(&sampler->table);
    sampler->table.control->head      = state->head;
    sampler->table.control->num_added = state->num_added;
    return ring_sampler_grow(sampler, 0);
}
