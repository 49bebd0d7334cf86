/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * An add goes to the GPU in parts. Each has its host values and its new frames
 * in one pinned buffer, and is one kernel.
 */

#include "config.h"

#include "step_append.h"
#include "check.h"

/* Keeps the kernel's counts within 32 bits */
#define RING_MAX_PART_SIZE UCS_GBYTE

typedef struct {
    const uct_replay_table_layout_t *layout;
    uct_replay_append_t args;
    uct_replay_append_buffer_t buffer;
    char *free; /* the buffer's first unused byte */
    /* Of the step in hand, by the layout's order of fields */
    uct_replay_frame_t *frames[UCX_REPLAY_MAX_FIELDS];
} ring_part_t;

static void *ring_part_take(ring_part_t *part, size_t length)
{
    char *start = part->free;

    part->free += uct_replay_align_up(length, sizeof(uct_replay_frame_t));
    return start;
}

static uint64_t ring_part_address(const ring_part_t *part, const void *staged)
{
    return (uintptr_t)staged + part->buffer.dev_offset;
}

static void ring_part_put_frame(void *arg, const uct_replay_field_t *field,
                                unsigned depth, uint32_t frame,
                                const void *bytes)
{
    ring_part_t *part = arg;
    const size_t size = ring_frame_size(field);

    part->frames[field - part->layout->fields][depth].src =
            ring_part_address(part,
                              memcpy(ring_part_take(part, size), bytes, size));
}

/* The most steps in a part, if all their frames are new */
static size_t
ring_part_limit(const ring_sampler_t *sampler, const ring_add_t *add)
{
    const ring_step_format_t *format = &sampler->table.format;
    const size_t unit                = sizeof(uct_replay_frame_t);
    size_t staged                    = 2 * unit * format->num_frames;
    size_t limit = ucs_min(RING_MAX_PART_SIZE / format->step_size,
                           format->layout.capacity);
    const uct_replay_field_t *field;

    ucs_carray_for_each(field, format->layout.fields,
                        format->layout.num_fields) {
        staged += add->is_on_gpu[field->index] ? 0 : field->size;
    }

    return (staged == 0) ? limit :
                           ucs_min(limit, (sampler->buffer_size -
                                           (format->layout.num_fields * unit)) /
                                                  staged);
}

static void ring_part_stage_values(ring_part_t *part, const ring_add_t *add,
                                   ring_step_t step)
{
    const uct_replay_table_layout_t *layout = part->layout;
    unsigned i;

    for (i = 0; i < layout->num_fields; ++i) {
        const uct_replay_field_t *field = &layout->fields[i];
        const char *value               = ring_step_value(step, field);
        const size_t length =
                (size_t)part->args.count *
                (field->array ? (field->depth * sizeof(uct_replay_frame_t)) :
                                field->size);
        void *staged;

        if (add->is_on_gpu[field->index]) {
            part->args.values[i] = (uintptr_t)value;
            continue;
        }

        staged               = ring_part_take(part, length);
        part->args.values[i] = ring_part_address(part, staged);
        if (field->array) {
            part->frames[i] = memset(staged, 0, length);
        } else {
            memcpy(staged, value, length);
        }
    }
}

static ucs_status_t
ring_part_stage_frames(ring_part_t *part, ring_step_table_t *table,
                       ring_env_t *env, ring_step_t step, uint64_t id)
{
    const uct_replay_table_layout_t *layout = part->layout;
    const uint32_t row                      = id % layout->arrays[0].count;
    const uint32_t *frames                  = ring_step_frames(table, row);
    ucs_status_t status;
    unsigned i, depth;

    table->control->head = id + 1;
    status  = ring_frames_store(table, row, env, step, ring_part_put_frame,
                                part);
    env->id = id;
    for (i = layout->num_in_row; i < layout->num_fields; ++i) {
        for (depth = 0; depth < layout->fields[i].depth; ++depth) {
            (part->frames[i]++)->frame = *(frames++);
        }
    }

    return status;
}

/* Does all that can fail for lack of memory, before anything changes */
static ucs_status_t
ring_part_prepare(ring_part_t *part, ring_sampler_t *sampler)
{
    const uint64_t most = (uint64_t)part->args.count *
                          sampler->table.format.num_frames;
    ucs_status_t status = sampler->plugin->sampling->get_buffer(sampler->device,
                                                                &part->buffer);
    unsigned i;

    for (i = 1; (i < part->layout->num_arrays) && (status == UCS_OK); ++i) {
        status = ring_sampler_reach(sampler, i,
                                    ring_step_table_extent(&sampler->table, i) +
                                            most);
    }

    part->free = part->buffer.start;
    return status;
}

static ucs_status_t ring_part_launch(ring_part_t *part, ring_sampler_t *sampler,
                                     const ring_add_t *add, size_t first)
{
    ring_step_table_t *table = &sampler->table;
    ring_step_t step         = {add->values, first};
    ucs_status_t status      = UCS_OK;

    ring_part_stage_values(part, add, step);
    for (; (table->format.num_frames > 0) && (status == UCS_OK) &&
           (step.index < (first + part->args.count));
         ++step.index) {
        status = ring_part_stage_frames(
                part, table, &add->envs->envs[step.index % add->envs->count],
                step, part->args.add + step.index);
    }

    table->control->head = part->args.first + part->args.count;
    return status ?:
                    sampler->plugin->sampling->append(sampler->device,
                                                      &part->args, add->stream);
}

ucs_status_t ring_step_append(ring_sampler_t *sampler, const ring_add_t *add)
{
    ring_step_control_t *control = sampler->table.control;
    ring_envs_t *envs            = add->envs;
    const size_t total           = add->num_steps * envs->count;
    const size_t limit           = ring_part_limit(sampler, add);
    ucs_status_t status          = sampler->add_failure;
    ring_part_t part;
    size_t done;

    if (status != UCS_OK) {
        return ring_error(status, "the GPU failed in an earlier add");
    }

    /* One add has consecutive ids, so the first environment's gives them all */
    part.layout        = &sampler->table.format.layout;
    part.args.add      = control->head;
    part.args.previous = envs->envs[0].id;
    part.args.num_envs = envs->count;
    for (done = 0; (done < total) && (status == UCS_OK); done += limit) {
        part.args.first = part.args.add + done;
        part.args.count = ucs_min(total - done, limit);
        status          = ring_part_prepare(&part, sampler);
        if (status == UCS_OK) {
            status = sampler->add_failure = ring_part_launch(&part, sampler,
                                                             add, done);
        }

        control->num_added += (status == UCS_OK) ? part.args.count : 0;
    }

    envs->envs[0].id = (status == UCS_OK) ? (control->head - envs->count) :
                                            UCT_REPLAY_NO_ID;
    return status;
}
