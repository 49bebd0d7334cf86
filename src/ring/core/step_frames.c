/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "step_frames.h"
#include "check.h"

#include "util/maps.h"

/* A frame with this many references is stored again, so no count overflows */
#define RING_FRAME_MAX_REFS (1u << 30)

#define RING_FORESEE_SIZE (256.0 * UCS_MBYTE)

#define RING_FREE_LIST_CHANGE (1ul << 32)

/* The value of one field, and its frames' numbers */
typedef struct {
    const char *bytes; /* NULL if there is none */
    uint32_t *frames;
    uint64_t id; /* of the step that holds them, unless that is the caller's */
} ring_stack_t;

/* Whether this is the field of its array that the next step's follow */
static int
ring_field_ends_array(const uct_replay_table_layout_t *layout, unsigned i)
{
    return ((i + 1) == layout->num_fields) ||
           (layout->fields[i + 1].array != layout->fields[i].array);
}

ucs_status_t ring_envs_init(ring_envs_t *envs, const ring_step_format_t *format,
                            unsigned count)
{
    const uct_replay_table_layout_t *layout = &format->layout;
    size_t size = format->num_frames * sizeof(uint32_t);
    unsigned i;

    for (i = layout->num_in_row; i < layout->num_fields; ++i) {
        size += ring_field_ends_array(layout, i) ? layout->fields[i].size : 0;
    }

    size        = uct_replay_align_up(size, sizeof(uint32_t));
    envs->count = count;
    envs->envs  = ring_calloc(count, sizeof(ring_env_t) + size, "environments");
    if (envs->envs == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    for (i = 0; i < count; ++i) {
        envs->envs[i].id     = UCT_REPLAY_NO_ID;
        envs->envs[i].frames = UCS_PTR_BYTE_OFFSET(envs->envs + count,
                                                   i * size);
    }

    return UCS_OK;
}

void ring_envs_cleanup(ring_envs_t *envs)
{
    free(envs->envs);
}

/* Returns a frame with no references, or zero if the array is full */
static uint32_t ring_frame_take(ring_step_table_t *table, unsigned array)
{
    ring_frame_pool_t *pool = &table->control->pools[array];
    uint64_t list           = pool->free_list;
    uint32_t frame;

    while ((frame = (uint32_t)list) != 0) {
        if (atomic_compare_exchange_weak(
                    &pool->free_list, &list,
                    list - frame + RING_FREE_LIST_CHANGE +
                            table->frame_infos[array][frame].next_free)) {
            return frame;
        }
    }

    frame = pool->last;
    while ((frame + 1) < table->format.layout.arrays[array].count) {
        if (atomic_compare_exchange_weak(&pool->last, &frame, frame + 1)) {
            return frame + 1;
        }
    }

    return 0;
}

static void
ring_frame_drop(ring_step_table_t *table, unsigned array, uint32_t frame)
{
    ring_frame_pool_t *pool = &table->control->pools[array];
    ring_frame_info_t *info = &table->frame_infos[array][frame];
    uint64_t list;

    if ((frame == 0) || (--info->num_refs > 0)) {
        return;
    }

    list = pool->free_list;
    do {
        info->next_free = (uint32_t)list;
    } while (!atomic_compare_exchange_weak(&pool->free_list, &list,
                                           list - (uint32_t)list +
                                                   RING_FREE_LIST_CHANGE +
                                                   frame));
}

/* Takes a reference to a stack's frame if it has these bytes, or returns zero
 */
static uint32_t
ring_frame_share(ring_step_table_t *table, const uct_replay_field_t *field,
                 const ring_stack_t *stack, unsigned depth, const char *bytes)
{
    const size_t size = ring_frame_size(field);
    _Atomic uint32_t *num_refs;
    uint32_t frame, count;

    if ((stack->bytes == NULL) || (depth >= field->depth) ||
        (memcmp(stack->bytes + (depth * size), bytes, size) != 0)) {
        return 0;
    }

    frame    = stack->frames[depth];
    num_refs = &table->frame_infos[field->array][frame].num_refs;
    count    = *num_refs;
    do {
        if ((count == 0) || (count >= RING_FRAME_MAX_REFS)) {
            return 0;
        }
    } while (!atomic_compare_exchange_weak(num_refs, &count, count + 1));

    /* If that step's row has been reserved again, the frame may be another */
    if ((stack->id != UCT_REPLAY_NO_ID) &&
        ((stack->id + table->format.layout.arrays[0].count) <
         table->control->head)) {
        ring_frame_drop(table, field->array, frame);
        return 0;
    }

    return frame;
}

/* The table was accepted for one new frame a step. Looks a few times, as its
 * frames double, whether many more will still fit. */
static void ring_frames_foresee(const ring_step_table_t *table,
                                const uct_replay_field_t *field, uint32_t frame)
{
    const uct_replay_array_t *arrays = table->format.layout.arrays;
    const double used = (double)frame * arrays[field->array].stride;
    double per_step, limit;

    if (table->format.is_on_device || !ucs_is_pow2(frame) ||
        (frame != table->control->pools[field->array].last) ||
        (used < RING_FORESEE_SIZE)) {
        return;
    }

    per_step = (double)frame / (double)ring_step_table_extent(table, 0);
    limit    = (double)uct_replay_memory_limit();
    if ((per_step * arrays[0].count * arrays[field->array].stride) > limit) {
        ucs_warn(
                "ucx_replay: steps have %.1f new frames each, so the full table will need %.1f GB, and the machine has %.1f GB; store observations before they are normalized, or lower the capacity",
                per_step,
                per_step * arrays[0].count * arrays[field->array].stride * 1e-9,
                limit * 1e-9);
    }
}

/* The likeliest source of a frame is the stack before, moved by "shift". At the
 * start of an episode, it is the frame before. */
static ucs_status_t
ring_stack_store(ring_step_table_t *table, const uct_replay_field_t *field,
                 const ring_stack_t *before, unsigned shift,
                 const ring_stack_t *stack, ring_frame_put_t put, void *arg)
{
    const char *bytes = stack->bytes;
    unsigned depth;
    uint32_t frame;

    for (depth = 0; depth < field->depth; ++depth) {
        frame = ring_frame_share(table, field, before, depth + shift, bytes) ?:
                        ring_frame_share(table, field, before, depth + !shift, bytes) ?:
                        ring_frame_share(table, field, stack, depth - 1, bytes);
        if (frame == 0) {
            frame = ring_frame_take(table, field->array);
            if (frame == 0) {
                return ring_error(
                        UCS_ERR_NO_MEMORY,
                        "the frames of field %u have filled the memory, "
                        "because its steps repeat too few of them",
                        field->index);
            }

            ring_frames_foresee(table, field, frame);
            put(arg, field, depth, frame, bytes);
            table->frame_infos[field->array][frame].num_refs = 1;
        }

        stack->frames[depth]  = frame;
        bytes                += ring_frame_size(field);
    }

    return UCS_OK;
}

static void ring_frames_release(ring_step_table_t *table, uint32_t *frames)
{
    const uct_replay_table_layout_t *layout = &table->format.layout;
    unsigned i, depth;

    for (i = layout->num_in_row; i < layout->num_fields; ++i) {
        for (depth = 0; depth < layout->fields[i].depth; ++depth) {
            /* The row forgets it first, or a death could drop it twice */
            ring_frame_drop(table, layout->fields[i].array,
                            __atomic_exchange_n(frames++, 0, __ATOMIC_RELAXED));
        }
    }
}

ucs_status_t ring_frames_store(ring_step_table_t *table, uint32_t row,
                               ring_env_t *env, ring_step_t step,
                               ring_frame_put_t put, void *arg)
{
    const uct_replay_table_layout_t *layout = &table->format.layout;
    uint32_t *frames                        = ring_step_frames(table, row);
    char *remembered    = (char *)(env->frames + table->format.num_frames);
    ucs_status_t status = UCS_OK;
    ring_stack_t stack  = {0};
    unsigned i;

    ring_frames_release(table, frames);
    for (i = layout->num_in_row; (i < layout->num_fields) && (status == UCS_OK);
         ++i) {
        const uct_replay_field_t *field = &layout->fields[i];
        const int is_last               = ring_field_ends_array(layout, i);
        ring_stack_t before             = stack;

        if (field->role != UCT_REPLAY_ROLE_LAST) {
            before = (ring_stack_t){
                (env->id == UCT_REPLAY_NO_ID) ? NULL : remembered,
                env->frames + ring_frame_index(layout, field + !is_last),
                env->id};
        }

        stack  = (ring_stack_t){ring_step_value(step, field),
                                frames + ring_frame_index(layout, field),
                                UCT_REPLAY_NO_ID};
        status = ring_stack_store(table, field, &before, is_last, &stack, put,
                                  arg);
        if (is_last) {
            remembered = mempcpy(remembered, stack.bytes, field->size);
        }
    }

    memcpy(env->frames, frames, table->format.num_frames * sizeof(*frames));
    if (status != UCS_OK) {
        env->id = UCT_REPLAY_NO_ID;
    }

    return status;
}

ucs_status_t
ring_frames_extend(ring_step_table_t *table, unsigned array, uint64_t last)
{
    _Atomic uint32_t *word = &table->control->pools[array].last;
    uint32_t old           = *word;

    if (last >= table->format.layout.arrays[array].count) {
        return ring_error(UCS_ERR_NO_MEMORY, "there is no room for frame %lu",
                          last);
    }

    while ((old < last) && !atomic_compare_exchange_weak(word, &old, last)) {
    }

    return UCS_OK;
}

ucs_status_t ring_frames_adopt(ring_step_table_t *table, uint32_t row,
                               const uint32_t *numbers)
{
    const uct_replay_table_layout_t *layout = &table->format.layout;
    uint32_t *frames                        = ring_step_frames(table, row);
    unsigned i, depth;

    for (i = layout->num_in_row; i < layout->num_fields; ++i) {
        const unsigned array = layout->fields[i].array;

        for (depth = 0; depth < layout->fields[i].depth; ++depth) {
            const uint32_t frame      = *(numbers++);
            const ucs_status_t status = UCT_REPLAY_STEPS(
                    ring_check_count(frame, UINT32_MAX, "a frame's number"),
                    ring_frames_extend(table, array, frame));

            if (status != UCS_OK) {
                return status;
            }

            *(frames++) = frame;
            ++table->frame_infos[array][frame].num_refs;
        }
    }

    return UCS_OK;
}

void ring_frames_collect(ring_step_table_t *table)
{
    unsigned array;
    uint32_t frame;

    for (array = 1; array < table->format.layout.num_arrays; ++array) {
        for (frame = table->control->pools[array].last; frame > 0; --frame) {
            ++table->frame_infos[array][frame].num_refs;
            ring_frame_drop(table, array, frame);
        }
    }
}
