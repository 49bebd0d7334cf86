/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The work of one thread for one index of a gather. The mock driver runs the
 * same code. */

#ifndef UCT_REPLAY_GATHER_ROW_H_
#define UCT_REPLAY_GATHER_ROW_H_

#include "kernel.h"
#include "copy_lane.h"

#include "uct/engine/gather.h"

/* Reads an index. If it is out of range, reports it and returns num_rows. */
UCT_REPLAY_LANE_FUNC uint32_t
uct_replay_row_index(const uct_replay_gather_t &gather, uint32_t position)
{
    const uint64_t address = gather.indices +
                             (uint64_t(position) * gather.index_size);
    const uint64_t index = (gather.index_size == sizeof(uint64_t)) ?
                                   uct_replay_at<uint64_t>(address) :
                                   uct_replay_at<uint32_t>(address);

    if (index < gather.num_rows) {
        return uint32_t(index);
    }

    uct_replay_at<uint32_t>(gather.error_index) = position + 1;
    return gather.num_rows;
}

/* How each run of one column is split into segments and among lanes */
struct uct_replay_cut_t {
    uct_replay_column_t column;
    uint64_t table_size;
    uint64_t run_size;
    uint32_t num_segments;
    int num_lanes; /* Lanes that share one segment */
};

UCT_REPLAY_LANE_FUNC uct_replay_cut_t
uct_replay_row_cut(const uct_replay_gather_t &gather, uint32_t column)
{
    const uint64_t row_size = gather.columns[column].row_size;
    const uint64_t run_size = row_size * gather.run_length;

    return {gather.columns[column], row_size * gather.num_rows, run_size,
            uint32_t((run_size + UCT_REPLAY_KERNEL_MAX_SEGMENT - 1) /
                     UCT_REPLAY_KERNEL_MAX_SEGMENT),
            (run_size <= UCT_REPLAY_WORD_SIZE) ?
                    1 :
            (run_size <= UCT_REPLAY_KERNEL_NARROW) ?
                    (UCT_REPLAY_KERNEL_GROUP_SIZE / 2) :
                    UCT_REPLAY_KERNEL_GROUP_SIZE};
}

template<typename T>
UCT_REPLAY_LANE_FUNC void
uct_replay_thread_copy_as(const uct_replay_copy_t &copy)
{
    for (unsigned i = 0; i < copy.length; i += sizeof(T)) {
        uct_replay_at<T>(copy.dst + i) = uct_replay_at<T>(copy.src + i);
    }
}

/* Copies with one thread. A tiny row, such as a reward or a flag, would leave
 * most lanes of a group idle. */
UCT_REPLAY_LANE_FUNC void uct_replay_thread_copy(const uct_replay_copy_t &copy)
{
    const uint64_t bits = copy.dst | copy.src | copy.length;

    if ((bits % 8) == 0) {
        uct_replay_thread_copy_as<uint64_t>(copy);
    } else if ((bits % 4) == 0) {
        uct_replay_thread_copy_as<uint32_t>(copy);
    } else {
        uct_replay_thread_copy_as<uint8_t>(copy);
    }
}

UCT_REPLAY_LANE_FUNC void uct_replay_row_copy(const uct_replay_cut_t &cut,
                                              uint32_t position, uint32_t row,
                                              uint32_t segment, int lane)
{
    const uint64_t offset = uint64_t(segment) * UCT_REPLAY_KERNEL_MAX_SEGMENT;
    uint64_t dst          = cut.column.dst + (position * cut.run_size) + offset;
    uint64_t from         = (row * cut.column.row_size) + offset;
    uint64_t left         = cut.run_size - offset;

    left = (left < UCT_REPLAY_KERNEL_MAX_SEGMENT) ?
                   left :
                   uint64_t(UCT_REPLAY_KERNEL_MAX_SEGMENT);

    /* Loops twice if the segment wraps around the end of the table */
    while (left > 0) {
        from -= (from >= cut.table_size) ? cut.table_size : 0;

        const uint64_t to_end        = cut.table_size - from;
        const uct_replay_copy_t copy = {dst, cut.column.src + from,
                                        (left < to_end) ? left : to_end};

        if (cut.num_lanes == 1) {
            uct_replay_thread_copy(copy);
        } else {
            uct_replay_lane_copy<false>(copy, lane, cut.num_lanes);
        }

        dst  += copy.length;
        from += copy.length;
        left -= copy.length;
    }
}

#endif
