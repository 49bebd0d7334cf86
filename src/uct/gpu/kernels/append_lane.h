/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The kernel that writes steps into a table on the device. The mock driver runs
 * the same code. */

#ifndef UCT_REPLAY_APPEND_LANE_H_
#define UCT_REPLAY_APPEND_LANE_H_

#include "copy_lane.h"
#include "sample_row.h"

/* One block's share of one field */
struct uct_replay_appender_t {
    const uct_replay_sampler_state_t *state;
    const uct_replay_append_t *args;
    uct_replay_block_t block;
    uct_replay_field_t field;
    uint64_t src;
};

/* Divides a range among the threads of all the field's blocks */
template<typename work_t>
UCT_REPLAY_LANE_FUNC void uct_replay_append_each(const uct_replay_appender_t &a,
                                                 uint32_t count, work_t work)
{
    for (uint32_t i =
                 (a.block.index * UCT_REPLAY_NUM_THREADS) + UCT_REPLAY_THREAD;
         i < count; i += a.block.count * UCT_REPLAY_NUM_THREADS) {
        work(i);
    }
}

UCT_REPLAY_LANE_FUNC uint64_t
uct_replay_append_row(const uct_replay_appender_t &a, uint64_t id)
{
    return uct_replay_row_address(a.state, &a.state->plan.layout, id);
}

template<typename unit_t>
UCT_REPLAY_LANE_FUNC void
uct_replay_append_values(const uct_replay_appender_t &a)
{
    const uint32_t width = a.field.size / sizeof(unit_t);

    uct_replay_append_each(a, a.args->count * width, [&](uint32_t i) {
        UCT_REPLAY_ITEM(unit_t,
                        uct_replay_append_row(a, a.args->first + (i / width)) +
                                a.field.offset,
                        i % width) = UCT_REPLAY_ITEM(unit_t, a.src, i);
    });
}

/* Each new frame is staged in whole words, as it is stored */
UCT_REPLAY_LANE_FUNC void
uct_replay_append_frames(const uct_replay_appender_t &a)
{
    const uct_replay_table_layout_t &layout = a.state->plan.layout;
    const uint32_t width                    = ((a.field.size / a.field.depth) +
                            UCT_REPLAY_WORD_SIZE - 1) /
                           UCT_REPLAY_WORD_SIZE;

    uct_replay_append_each(
            a, a.args->count * a.field.depth * width, [&](uint32_t i) {
                const uint32_t index = i / width;
                const uct_replay_frame_t frame =
                        UCT_REPLAY_ITEM(uct_replay_frame_t, a.src, index);

                if ((i % width) == 0) {
                    UCT_REPLAY_ITEM(
                            uint32_t,
                            uct_replay_append_row(a, a.args->first +
                                                             (index /
                                                              a.field.depth)) +
                                    a.field.offset,
                            index % a.field.depth) = uint32_t(frame.frame);
                }

                if (frame.src != 0) {
                    UCT_REPLAY_ITEM(
                            uct_replay_word_t,
                            uct_replay_item_address(a.state, &layout,
                                                    a.field.array,
                                                    uint32_t(frame.frame)),
                            i % width) = UCT_REPLAY_ITEM(uct_replay_word_t,
                                                         frame.src, i % width);
                }
            });
}

UCT_REPLAY_LANE_FUNC bool
uct_replay_append_is_end(const uct_replay_appender_t &a, uint32_t step)
{
    const uct_replay_table_layout_t &layout = a.state->plan.layout;
    uint8_t bits                            = 0;

    for (uint32_t i = 0; i < layout.num_in_row; ++i) {
        const uint32_t size = layout.fields[i].size;

        for (uint32_t byte = 0;
             (layout.fields[i].role == UCT_REPLAY_ROLE_END) && (byte < size);
             ++byte) {
            bits |= UCT_REPLAY_ITEM(uint8_t, a.args->values[i],
                                    (uint64_t(step) * size) + byte);
        }
    }

    return bits != 0;
}

/* A link may lead past the head, where no sampler follows it */
UCT_REPLAY_LANE_FUNC void
uct_replay_append_stamps(const uct_replay_appender_t &a)
{
    const uct_replay_table_layout_t &layout = a.state->plan.layout;
    const uct_replay_append_t &args         = *a.args;
    const uint32_t num_rows                 = layout.arrays[0].count;

    uct_replay_append_each(a, args.count, [&](uint32_t i) {
        const uint64_t id       = args.first + i;
        const bool is_first     = (id - args.add) < args.num_envs;
        const uint64_t previous = is_first ? (args.previous + id - args.add) :
                                             (id - args.num_envs);

        uct_replay_at<uint64_t>(uct_replay_append_row(a, id) +
                                layout.stamp_offset) =
                UCT_REPLAY_STAMP_READY | uct_replay_stamp_lap(id, num_rows) |
                (uct_replay_append_is_end(a, i) ? UCT_REPLAY_STAMP_END : 0) |
                (((args.count - i) > args.num_envs) ? args.num_envs : 0);

        if ((!is_first || (args.previous != UCT_REPLAY_NO_ID)) &&
            (previous < args.first) &&
            ((previous + num_rows) >= (args.first + args.count))) {
            uct_replay_at<uint32_t>(uct_replay_append_row(a, previous) +
                                    layout.stamp_offset) = uint32_t(id -
                                                                    previous);
        }
    });
}

/**
 * @param field    The number of fields stands for the stamps.
 * @param is_last  A word that the block's threads share.
 */
UCT_REPLAY_LANE_FUNC void
uct_replay_append_block(const uct_replay_append_t *args,
                        uct_replay_block_t block, uint32_t field,
                        uint32_t *is_last)
{
    auto *state = UCT_REPLAY_POINTER(uct_replay_sampler_state_t, args->state);
    const uct_replay_table_layout_t &layout = state->plan.layout;
    uct_replay_appender_t appender          = {state, args, block, {}, 0};

    /* Pairs with uct_replay_sample_check, which may run on another stream */
    if (UCT_REPLAY_THREAD == 0) {
        UCT_REPLAY_MAX64(&state->reserved, args->first + args->count);
        UCT_REPLAY_FENCE();
    }

    UCT_REPLAY_BARRIER();
    if (field == layout.num_fields) {
        uct_replay_append_stamps(appender);
    } else {
        appender.field = layout.fields[field];
        appender.src   = args->values[field];

        const uint64_t bits = appender.src | appender.field.size;

        if (appender.field.array != 0) {
            uct_replay_append_frames(appender);
        } else if ((bits % UCT_REPLAY_WORD_SIZE) == 0) {
            uct_replay_append_values<uct_replay_word_t>(appender);
        } else if ((bits % 4) == 0) {
            uct_replay_append_values<uint32_t>(appender);
        } else {
            uct_replay_append_values<uint8_t>(appender);
        }
    }

    uct_replay_block_finish(&state->append_blocks,
                            block.count * (layout.num_fields + 1), is_last);
    if (*is_last && (UCT_REPLAY_THREAD == 0)) {
        UCT_REPLAY_MAX64(&state->head, args->first + args->count);
    }
}

#endif
