/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* How the threads of a GPU copy a tile of samples. The mock driver runs the
 * same code. */

#ifndef UCT_REPLAY_SAMPLE_LANE_H_
#define UCT_REPLAY_SAMPLE_LANE_H_

#include "copy_lane.h"
#include "sample_tile.h"

/* Stores bytes [from, to) of a word. The word's first byte is at "address". */
UCT_REPLAY_LANE_FUNC void uct_replay_store_part(uint64_t address,
                                                uct_replay_word_t word,
                                                uint32_t from, uint32_t to)
{
    if ((to - from) == UCT_REPLAY_WORD_SIZE) {
        uct_replay_store(address, word);
    } else if (((address | from | to) % 4) == 0) {
        for (; from < to; from += 4) {
            uct_replay_at<uint32_t>(address + from) = uint32_t(
                    ((from < 8) ? word.low : word.high) >> (8 * (from % 8)));
        }
    } else {
        for (; from < to; ++from) {
            uct_replay_at<uint8_t>(address + from) = uint8_t(
                    ((from < 8) ? word.low : word.high) >> (8 * (from % 8)));
        }
    }
}

/* Gives the word at an offset of a row to the fields that it overlaps */
UCT_REPLAY_LANE_FUNC void
uct_replay_scatter(const uct_replay_sample_tile_t *tile, uint64_t place,
                   uint32_t offset, uct_replay_word_t word)
{
    const uct_replay_table_layout_t &layout = tile->plan.layout;
    const uint32_t end                      = offset + UCT_REPLAY_WORD_SIZE;
    uint32_t low = 0, high = layout.num_in_row;

    while ((high - low) > 1) {
        const uint32_t middle = (low + high) / 2;
        const bool is_before  = layout.fields[middle].offset <= offset;

        low  = is_before ? middle : low;
        high = is_before ? high : middle;
    }

    for (; (low < layout.num_in_row) && (layout.fields[low].offset < end);
         ++low) {
        const uint32_t start = layout.fields[low].offset;
        const uint32_t size  = layout.fields[low].size;
        const uint32_t from  = UCT_REPLAY_GREATER(start, offset);
        const uint32_t to    = UCT_REPLAY_LESSER(start + size, end);

        if ((from < to) && (tile->values[low] != 0)) {
            uct_replay_store_part(tile->values[low] + (place * size) + offset -
                                          start,
                                  word, from - offset, to - offset);
        }
    }
}

/* A word of the table, and where it belongs */
struct uct_replay_fetch_t {
    uint64_t src; /* zero for padding */
    uint64_t place;
    uint32_t offset; /* UINT32_MAX if there is nothing to store */
};

/*
 * Finds one of the words of [begin, end) in an item, whose address may be zero.
 * Words are counted from a line's start, so that the lanes that read one line
 * are neighbours, and the line crosses the link in one request.
 */
UCT_REPLAY_LANE_FUNC void uct_replay_fetch(uct_replay_fetch_t &fetch,
                                           uint64_t item, uint32_t begin,
                                           uint32_t end, uint32_t word)
{
    const uint32_t offset = begin + (word * UCT_REPLAY_WORD_SIZE) -
                            uint32_t((item + begin) % UCT_REPLAY_LINE_SIZE);

    if ((offset >= begin) && (offset < end)) {
        fetch.offset = offset;
        fetch.src    = (item != 0) ? (item + offset) : 0;
    }
}

/* The words of all the lines that a range of an item may touch */
UCT_REPLAY_LANE_FUNC uint32_t uct_replay_span(uint32_t stride, uint32_t begin,
                                              uint32_t end)
{
    const uint32_t lead = (stride % UCT_REPLAY_LINE_SIZE) ?
                                  (UCT_REPLAY_LINE_SIZE -
                                   UCT_REPLAY_WORD_SIZE) :
                                  (begin % UCT_REPLAY_LINE_SIZE);

    return ((lead + end - begin + UCT_REPLAY_LINE_SIZE - 1) /
            UCT_REPLAY_LINE_SIZE) *
           (UCT_REPLAY_LINE_SIZE / UCT_REPLAY_WORD_SIZE);
}

/* Each thread has several loads in flight before its first store */
template<typename find_t, typename store_t>
UCT_REPLAY_LANE_FUNC void
uct_replay_move_words(uint32_t count, find_t find, store_t store)
{
    for (uint32_t first = UCT_REPLAY_THREAD; first < count;
         first += UCT_REPLAY_WORDS_IN_FLIGHT * UCT_REPLAY_NUM_THREADS) {
        uct_replay_fetch_t fetches[UCT_REPLAY_WORDS_IN_FLIGHT];
        uct_replay_word_t words[UCT_REPLAY_WORDS_IN_FLIGHT] = {};

        UCT_REPLAY_UNROLL
        for (uint32_t i = 0; i < UCT_REPLAY_WORDS_IN_FLIGHT; ++i) {
            const uint32_t index = first + (i * UCT_REPLAY_NUM_THREADS);

            fetches[i] = {0, 0, UINT32_MAX};
            if (index < count) {
                find(fetches[i], index);
            }
        }

        UCT_REPLAY_UNROLL
        for (uint32_t i = 0; i < UCT_REPLAY_WORDS_IN_FLIGHT; ++i) {
            if (fetches[i].src != 0) {
                words[i] = uct_replay_at<uct_replay_word_t>(fetches[i].src);
            }
        }

        UCT_REPLAY_UNROLL
        for (uint32_t i = 0; i < UCT_REPLAY_WORDS_IN_FLIGHT; ++i) {
            if (fetches[i].offset != UINT32_MAX) {
                store(fetches[i], words[i]);
            }
        }
    }
}

UCT_REPLAY_LANE_FUNC void
uct_replay_sample_copy_rows(uct_replay_sample_tile_t *tile,
                            const uct_replay_sample_t *args,
                            uct_replay_pass_t pass, uint32_t begin,
                            uint32_t end)
{
    const uint32_t span = uct_replay_span(tile->plan.layout.arrays[0].stride,
                                          begin, end);

    uct_replay_move_words(
            tile->count * pass.per_sample * span,
            [&](uct_replay_fetch_t &fetch, uint32_t index) {
                const uct_replay_step_t step =
                        uct_replay_pass_step(tile, args, pass, index / span);

                if (step.draw->is_open) {
                    fetch.place = step.place;
                    uct_replay_fetch(fetch, step.row, begin, end, index % span);
                }
            },
            [&](const uct_replay_fetch_t &fetch, uct_replay_word_t word) {
                uct_replay_scatter(tile, fetch.place, fetch.offset, word);
            });
}

UCT_REPLAY_LANE_FUNC void
uct_replay_sample_copy_frames(uct_replay_sample_tile_t *tile,
                              const uct_replay_sample_t *args,
                              uct_replay_pass_t pass, uint32_t number)
{
    const uct_replay_field_t &field = tile->plan.layout.fields[number];
    const uint32_t size             = field.size / field.depth;
    const uint32_t total = tile->count * pass.per_sample * field.depth;
    const uint32_t span =
            uct_replay_span(tile->plan.layout.arrays[field.array].stride, 0,
                            size);

    for (uint32_t first = 0; first < total; first += UCT_REPLAY_TILE_STEPS) {
        const uint32_t count =
                UCT_REPLAY_LESSER(total - first,
                                  uint32_t(UCT_REPLAY_TILE_STEPS));

        UCT_REPLAY_EACH(i, count) {
            const uint32_t depth = (first + i) % field.depth;
            const uct_replay_step_t step =
                    uct_replay_pass_step(tile, args, pass,
                                         (first + i) / field.depth);

            tile->frames[i].dst = 0;
            if (step.draw->is_open) {
                tile->frames[i].src = uct_replay_step_frame(tile, &step, &field,
                                                            depth);
                tile->frames[i].dst = tile->values[number] +
                                      (step.place * field.size) +
                                      (uint64_t(depth) * size);
            }
        }

        UCT_REPLAY_BARRIER();
        uct_replay_move_words(
                count * span,
                [&](uct_replay_fetch_t &fetch, uint32_t index) {
                    fetch.place = tile->frames[index / span].dst;
                    if (fetch.place != 0) {
                        uct_replay_fetch(fetch, tile->frames[index / span].src,
                                         0, size, index % span);
                    }
                },
                [&](const uct_replay_fetch_t &fetch, uct_replay_word_t word) {
                    uct_replay_store_part(
                            fetch.place + fetch.offset, word, 0,
                            UCT_REPLAY_LESSER(size - fetch.offset,
                                              uint32_t(UCT_REPLAY_WORD_SIZE)));
                });
        UCT_REPLAY_BARRIER();
    }
}

#endif
