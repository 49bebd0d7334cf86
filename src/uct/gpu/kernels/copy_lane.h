/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The work of one lane (GPU thread) in a group that shares one copy. It is
 * plain C++ with no barriers or vendor intrinsics, so that the mock driver runs
 * the same code.
 *
 * The side that crosses the PCIe link (the "wide" side) is accessed in aligned
 * 16-byte words, which the lanes divide along its 128-byte lines. The other
 * side uses the widest access that its alignment allows. No byte outside the
 * two ranges is read or written.
 */

#ifndef UCT_REPLAY_COPY_LANE_H_
#define UCT_REPLAY_COPY_LANE_H_

#include "block.h"

#include "uct/engine/copy.h"

enum {
    UCT_REPLAY_WORD_SIZE = 16,
    UCT_REPLAY_LINE_SIZE = 128,
    /* Loads that a lane issues before its first store, to cover link latency */
    UCT_REPLAY_WORDS_IN_FLIGHT = 4
};

struct alignas(UCT_REPLAY_WORD_SIZE) uct_replay_word_t {
    uint64_t low;
    uint64_t high;
};

template<typename T> UCT_REPLAY_LANE_FUNC T &uct_replay_at(uint64_t address)
{
    return *UCT_REPLAY_POINTER(T, address);
}

template<typename T>
UCT_REPLAY_LANE_FUNC uct_replay_word_t uct_replay_load_as(uint64_t address)
{
    uct_replay_word_t word = {0, 0};

    UCT_REPLAY_UNROLL
    for (unsigned i = 0; i < 8; i += sizeof(T)) {
        word.low  |= uint64_t(uct_replay_at<T>(address + i)) << (8 * i);
        word.high |= uint64_t(uct_replay_at<T>(address + 8 + i)) << (8 * i);
    }

    return word;
}

template<typename T>
UCT_REPLAY_LANE_FUNC void
uct_replay_store_as(uint64_t address, uct_replay_word_t word)
{
    UCT_REPLAY_UNROLL
    for (unsigned i = 0; i < 8; i += sizeof(T)) {
        uct_replay_at<T>(address + i)     = T(word.low >> (8 * i));
        uct_replay_at<T>(address + 8 + i) = T(word.high >> (8 * i));
    }
}

UCT_REPLAY_LANE_FUNC uct_replay_word_t uct_replay_load(uint64_t address)
{
    if ((address % 16) == 0) {
        return uct_replay_at<uct_replay_word_t>(address);
    } else if ((address % 8) == 0) {
        return uct_replay_load_as<uint64_t>(address);
    } else if ((address % 4) == 0) {
        return uct_replay_load_as<uint32_t>(address);
    }

    return uct_replay_load_as<uint8_t>(address);
}

UCT_REPLAY_LANE_FUNC void
uct_replay_store(uint64_t address, uct_replay_word_t word)
{
    if ((address % 16) == 0) {
        uct_replay_at<uct_replay_word_t>(address) = word;
    } else if ((address % 8) == 0) {
        uct_replay_store_as<uint64_t>(address, word);
    } else if ((address % 4) == 0) {
        uct_replay_store_as<uint32_t>(address, word);
    } else {
        uct_replay_store_as<uint8_t>(address, word);
    }
}

/* Copies the whole words in [begin, end), which are offsets into the copy */
template<bool wide_dst>
UCT_REPLAY_LANE_FUNC void
uct_replay_lane_copy_words(const uct_replay_copy_t &copy, int begin, int end,
                           int lane, int num_lanes)
{
    const uint64_t wide = wide_dst ? copy.dst : copy.src;
    const int line      = begin - int((wide + begin) % UCT_REPLAY_LINE_SIZE);
    const int stride    = num_lanes * UCT_REPLAY_WORD_SIZE;

    for (int first  = line + (lane * UCT_REPLAY_WORD_SIZE); first < end;
         first     += stride * UCT_REPLAY_WORDS_IN_FLIGHT) {
        uct_replay_word_t words[UCT_REPLAY_WORDS_IN_FLIGHT] = {};

        UCT_REPLAY_UNROLL
        for (int i = 0; i < UCT_REPLAY_WORDS_IN_FLIGHT; ++i) {
            const int offset = first + (i * stride);
            if ((offset >= begin) && (offset < end)) {
                const uint64_t src = copy.src + offset;
                words[i]           = wide_dst ? uct_replay_load(src) :
                                                uct_replay_at<uct_replay_word_t>(src);
            }
        }

        UCT_REPLAY_UNROLL
        for (int i = 0; i < UCT_REPLAY_WORDS_IN_FLIGHT; ++i) {
            const int offset = first + (i * stride);
            if ((offset >= begin) && (offset < end)) {
                uct_replay_store(copy.dst + offset, words[i]);
            }
        }
    }
}

/* Requires a group of at least 16 lanes, and a copy shorter than 2 GiB */
template<bool wide_dst>
UCT_REPLAY_LANE_FUNC void
uct_replay_lane_copy(const uct_replay_copy_t &copy, int lane, int num_lanes)
{
    const uint64_t wide = wide_dst ? copy.dst : copy.src;
    const int length    = int(copy.length);
    const int to_word   = int(-wide % UCT_REPLAY_WORD_SIZE);
    const int begin     = (to_word < length) ? to_word : length;
    const int end       = length - ((length - begin) % UCT_REPLAY_WORD_SIZE);
    const bool has_head = lane < begin;
    const bool has_tail = (end + lane) < length;

    /* Load the unaligned head and tail first, to overlap their latency with
     * that of the words */
    const uint8_t head = has_head ? uct_replay_at<uint8_t>(copy.src + lane) : 0;
    const uint8_t tail = has_tail ?
                                 uct_replay_at<uint8_t>(copy.src + end + lane) :
                                 0;

    uct_replay_lane_copy_words<wide_dst>(copy, begin, end, lane, num_lanes);

    if (has_head) {
        uct_replay_at<uint8_t>(copy.dst + lane) = head;
    }

    if (has_tail) {
        uct_replay_at<uint8_t>(copy.dst + end + lane) = tail;
    }
}

#endif
