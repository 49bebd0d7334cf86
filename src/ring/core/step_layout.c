/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "step_layout.h"
#include "check.h"

#include "util/maps.h"

#include <unistd.h>

#define RING_WORD_SIZE 16
#define RING_LINE_SIZE 128
#define RING_SLAB_SIZE (16 * UCS_MBYTE)

/* A smaller observation stays in its row. Reading it from a second random place
 * would cost more time than the copy costs memory. */
#define RING_MIN_FRAMED_SIZE UCS_KBYTE

/* Rows beyond the capacity keep a launch's steps intact while the CPU runs
 * ahead and adds more. There are enough for each of these. */
#define RING_SPARE_SHARE 128
#define RING_SPARE_ADDS  16
#define RING_SPARE_SIZE  (4 * UCS_MBYTE)
#define RING_SPARE_MAX   65536ul
#define RING_SPARE_MIN   16ul

/* A writer that is killed may leak a frame */
#define RING_SPARE_FRAMES 1024

static int ring_role_is_obs(ucx_replay_role_t role)
{
    return (role == UCX_REPLAY_ROLE_OBS) ||
           (role == UCX_REPLAY_ROLE_STACKED_OBS);
}

static ucs_status_t ring_check_field(const ring_step_spec_t *spec, unsigned i)
{
    const ucx_replay_field_t *field = &spec->fields[i];
    const size_t unit = (field->role == UCX_REPLAY_ROLE_REWARD_FLOAT) ?
                                sizeof(float) :
                        (field->role == UCX_REPLAY_ROLE_REWARD_DOUBLE) ?
                                sizeof(double) :
                        (field->role == UCX_REPLAY_ROLE_STACKED_OBS) ?
                                spec->frame_stack :
                                1;

    if ((unsigned)field->role > UCX_REPLAY_ROLE_END) {
        return ring_error(UCS_ERR_INVALID_PARAM, "field %u has no valid role",
                          i);
    }

    if (unit == 0) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "field %u is stacked, so set frame_stack", i);
    }

    if ((field->size == 0) || (field->size > UCX_REPLAY_MAX_STEP_SIZE) ||
        ((field->size % unit) != 0)) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "field %u has %lu bytes, and must have a multiple of "
                          "%zu, from 1 to 64 MiB",
                          i, field->size, unit);
    }

    return UCS_OK;
}

static ucs_status_t
ring_check_spec(const ring_step_spec_t *spec, size_t *step_size_p)
{
    ucs_status_t status = UCT_REPLAY_STEPS(
            ring_check_pointer(spec->fields, "fields"),
            ring_check_count(spec->num_fields, UCX_REPLAY_MAX_FIELDS,
                             "the number of fields"),
            ring_check_count(spec->capacity, UCX_REPLAY_MAX_ROWS, "capacity"),
            ring_check_count(spec->num_envs, spec->capacity, "num_envs"));
    unsigned i;

    *step_size_p = 0;
    for (i = 0; (i < spec->num_fields) && (status == UCS_OK); ++i) {
        status        = ring_check_field(spec, i);
        *step_size_p += spec->fields[i].size;
    }

    return status ?:
                    ring_check_count(*step_size_p, UCX_REPLAY_MAX_STEP_SIZE,
                                     "the size of a step");
}

static uct_replay_field_t
ring_field_make(const ucx_replay_field_t *field, unsigned index)
{
    static const uint8_t roles[] = {
        [UCX_REPLAY_ROLE_DATA]          = UCT_REPLAY_ROLE_FIRST,
        [UCX_REPLAY_ROLE_OBS]           = UCT_REPLAY_ROLE_FIRST,
        [UCX_REPLAY_ROLE_STACKED_OBS]   = UCT_REPLAY_ROLE_FIRST,
        [UCX_REPLAY_ROLE_NEXT_OBS]      = UCT_REPLAY_ROLE_LAST,
        [UCX_REPLAY_ROLE_REWARD_FLOAT]  = UCT_REPLAY_ROLE_SUM_FLOAT,
        [UCX_REPLAY_ROLE_REWARD_DOUBLE] = UCT_REPLAY_ROLE_SUM_DOUBLE,
        [UCX_REPLAY_ROLE_END]           = UCT_REPLAY_ROLE_END};

    return (uct_replay_field_t){.size  = field->size,
                                .depth = 1,
                                .index = index,
                                .role  = roles[field->role]};
}

/* Gives an array to each large observation that repeats bytes, and to its next
 * observation. The fields are still in the program's order. */
static void ring_choose_arrays(const ring_step_spec_t *spec,
                               uct_replay_table_layout_t *layout)
{
    uct_replay_field_t *obs, *next;
    unsigned i, later = 0;

    layout->num_arrays = 1;
    for (i = 0; i < spec->num_fields; ++i) {
        if (!ring_role_is_obs(spec->fields[i].role)) {
            continue;
        }

        while ((later < spec->num_fields) &&
               (spec->fields[later].role != UCX_REPLAY_ROLE_NEXT_OBS)) {
            ++later;
        }

        obs  = &layout->fields[i];
        next = (later < spec->num_fields) ? &layout->fields[later++] : obs;
        next = (next->size == obs->size) ? next : obs;
        if (spec->fields[i].role == UCX_REPLAY_ROLE_STACKED_OBS) {
            obs->depth = spec->frame_stack;
        }

        if ((obs->size >= RING_MIN_FRAMED_SIZE) &&
            ((next != obs) || (obs->depth > 1)) &&
            (layout->num_arrays < UCT_REPLAY_MAX_ARRAYS)) {
            next->depth = obs->depth;
            next->array = obs->array = layout->num_arrays++;
        }
    }
}

static int ring_field_is_last(const uct_replay_field_t *field)
{
    return (field->role == UCT_REPLAY_ROLE_LAST) ||
           (field->role == UCT_REPLAY_ROLE_END);
}

/* The most aligned sizes go first, so that each is aligned with no gap */
static long ring_field_rank(const uct_replay_field_t *field)
{
    const long alignment = ucs_min(field->size & -field->size, RING_WORD_SIZE);

    return (((((field->array * 2L) + ring_field_is_last(field)) * 32) -
             alignment) *
            UCX_REPLAY_MAX_FIELDS) +
           field->index;
}

static int ring_field_compare(const void *a, const void *b)
{
    return (int)(ring_field_rank(a) - ring_field_rank(b));
}

/* Returns the size of a row */
static size_t ring_place_fields(ring_step_format_t *format)
{
    uct_replay_table_layout_t *layout = &format->layout;
    uct_replay_field_t *field         = layout->fields;
    uct_replay_field_t *end           = field + layout->num_fields;
    uint32_t offset                   = 0;

    qsort(field, layout->num_fields, sizeof(*field), ring_field_compare);
    for (; (field < end) && !field->array && !ring_field_is_last(field);
         ++field) {
        field->offset  = offset;
        offset        += field->size;
    }

    offset = layout->last_offset = uct_replay_align_up(offset, RING_WORD_SIZE);
    for (; (field < end) && !field->array; ++field) {
        field->offset  = offset;
        offset        += field->size;
    }

    layout->num_in_row   = field - layout->fields;
    layout->stamp_offset = uct_replay_align_up(offset, sizeof(uint64_t));
    offset               = layout->stamp_offset + sizeof(uint64_t);
    for (; field < end; ++field) {
        field->offset       = offset;
        offset             += field->depth * sizeof(uint32_t);
        format->num_frames += field->depth;
    }

    return offset;
}

static uct_replay_array_t ring_array_make(uint64_t count, size_t stride)
{
    uct_replay_array_t array = {.count = count, .stride = stride};

    while (((stride << array.slab_bits) < RING_SLAB_SIZE) ||
           ((count >> array.slab_bits) >= UCT_REPLAY_MAX_SLABS)) {
        ++array.slab_bits;
    }

    array.num_slabs = ((count - 1) >> array.slab_bits) + 1;
    return array;
}

static uct_replay_array_t
ring_rows_make(const ring_step_spec_t *spec, size_t step_size, size_t row_size)
{
    /* A row that starts a line crosses the link in fewer requests */
    const size_t in_lines = uct_replay_align_up(row_size, RING_LINE_SIZE);
    size_t spare          = ucs_min(RING_SPARE_SIZE / ucs_max(step_size, 1ul),
                                    RING_SPARE_MAX);

    spare = ucs_max(spare, RING_SPARE_MIN);
    spare = ucs_max(spare, spec->capacity / RING_SPARE_SHARE);
    spare = ucs_max(spare, ucs_min(spec->capacity / 2,
                                   RING_SPARE_ADDS * (size_t)spec->num_envs));
    return ring_array_make(spec->capacity + spare,
                           ((in_lines - row_size) <= (row_size / 16)) ?
                                   in_lines :
                                   uct_replay_align_up(row_size,
                                                       RING_WORD_SIZE));
}

/* There is room for steps that share no frame, as far as memory goes. Only the
 * frames that are used take any. */
static void ring_frames_make(ring_step_format_t *format)
{
    uct_replay_table_layout_t *layout      = &format->layout;
    const uint64_t num_rows                = layout->arrays[0].count;
    uint64_t counts[UCT_REPLAY_MAX_ARRAYS] = {0};
    unsigned i;

    for (i = layout->num_in_row; i < layout->num_fields; ++i) {
        const uct_replay_field_t *field = &layout->fields[i];
        const size_t stride = uct_replay_align_up(ring_frame_size(field),
                                                  RING_WORD_SIZE);
        uint64_t limit      = UINT32_MAX;

        if (!format->is_on_device) {
            limit = ucs_min(limit, uct_replay_memory_limit() / stride);
        }

        counts[field->array]         += num_rows * field->depth;
        layout->arrays[field->array]  = ring_array_make(
                ucs_min(counts[field->array] + RING_SPARE_FRAMES, limit),
                stride);
    }
}

ucs_status_t
ring_step_format_make(const ring_step_spec_t *spec, ring_step_format_t *format)
{
    uct_replay_table_layout_t *layout = &format->layout;
    size_t step_size;
    const ucs_status_t status = ring_check_spec(spec, &step_size);
    unsigned i;

    if (status != UCS_OK) {
        return status;
    }

    *format = (ring_step_format_t){.layout.capacity   = spec->capacity,
                                   .layout.num_fields = spec->num_fields,
                                   .is_on_device      = spec->is_on_device,
                                   .step_size         = step_size};
    for (i = 0; i < spec->num_fields; ++i) {
        layout->fields[i] = ring_field_make(&spec->fields[i], i);
    }

    ring_choose_arrays(spec, layout);
    layout->arrays[0] = ring_rows_make(spec, step_size,
                                       ring_place_fields(format));
    ring_frames_make(format);
    return UCS_OK;
}

uint64_t ring_step_format_memory(const ring_step_format_t *format)
{
    const uct_replay_table_layout_t *layout = &format->layout;
    uint64_t size                           = 0;
    unsigned i;

    for (i = 0; i < layout->num_arrays; ++i) {
        size += layout->arrays[i].stride;
    }

    return size * layout->arrays[0].count;
}

size_t ring_slab_size(const uct_replay_array_t *array, unsigned slab)
{
    const uint64_t left = array->count - ((uint64_t)slab << array->slab_bits);

    return uct_replay_align_up(ucs_min(left, 1ul << array->slab_bits) *
                                       array->stride,
                               getpagesize());
}
