/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The work of one lane of the lingering kernel, in plain C++ that the mock
 * driver runs too. Every load is volatile, because both host and device memory
 * change while the kernel runs.
 */

#ifndef UCT_REPLAY_LINGER_LANE_H_
#define UCT_REPLAY_LINGER_LANE_H_

#include "copy_lane.h"
#include "linger.h"

enum {
    UCT_REPLAY_LINGER_IN_FLIGHT = 8
};

struct uct_replay_linger_request_t {
    uint64_t address;
    int length; /* zero if there is no request */
    int ready;
    bool is_get;
    bool is_inline;
};

UCT_REPLAY_LANE_FUNC bool uct_replay_linger_has_tag(uint64_t word, uint32_t tag)
{
    return (word >> UCT_REPLAY_LINGER_TAG_SHIFT) == tag;
}

UCT_REPLAY_LANE_FUNC uct_replay_linger_request_t
uct_replay_linger_decode(const uint64_t *header, uint32_t tag)
{
    const int bits      = UCT_REPLAY_LINGER_LENGTH_BITS;
    const uint64_t mask = (1u << bits) - 1;
    const int length    = int(header[1] & mask);
    const bool is_get   = (header[1] >> (2 * bits)) & 1;

    if (!uct_replay_linger_has_tag(header[0], tag) ||
        !uct_replay_linger_has_tag(header[1], tag)) {
        return {};
    }

    return {header[0] ^ (uint64_t(tag) << UCT_REPLAY_LINGER_TAG_SHIFT), length,
            int((header[1] >> bits) & mask), is_get,
            !is_get && (length <= UCT_REPLAY_LINGER_INLINE_MAX)};
}

/* Returns the offset of the data in a lane's word, or -1 if it has none */
UCT_REPLAY_LANE_FUNC int
uct_replay_linger_word_offset(const uct_replay_linger_request_t &request,
                              int lane)
{
    const int offset = (lane - UCT_REPLAY_LINGER_HEADER_WORDS) *
                       UCT_REPLAY_LINGER_WORD_BYTES;

    return (request.is_inline && (offset >= 0) && (offset < request.length)) ?
                   offset :
                   -1;
}

UCT_REPLAY_LANE_FUNC void
uct_replay_linger_store_word(const uct_replay_linger_request_t &request,
                             int lane, uint64_t word)
{
    const int offset = uct_replay_linger_word_offset(request, lane);

    UCT_REPLAY_UNROLL
    for (int i = 0; i < UCT_REPLAY_LINGER_WORD_BYTES; ++i) {
        if ((offset >= 0) && ((offset + i) < request.length)) {
            uct_replay_at<uint8_t>(request.address + offset +
                                   i) = uint8_t(word >> (8 * i));
        }
    }
}

/* Stores the bytes of a put's first or last word that lie from begin to end */
UCT_REPLAY_LANE_FUNC void uct_replay_linger_store_part(uint64_t dst, int begin,
                                                       int end, int offset,
                                                       uint64_t word)
{
    for (int at = offset; (at < end) && (at < (offset + int(sizeof(word))));
         ++at, word >>= 8) {
        if (at >= begin) {
            uct_replay_at<uint8_t>(dst + at) = uint8_t(word);
        }
    }
}

/*
 * Copies the bytes from begin to end of a request, to or from the buffer.
 * Volatile loads of one line cross the link one after the other. So the lanes
 * are aligned to the buffer's lines, and load only whole words of it.
 */
UCT_REPLAY_LANE_FUNC void
uct_replay_linger_copy(const uct_replay_linger_request_t &request,
                       uint64_t buffer, int begin, int end, int lane,
                       int num_lanes)
{
    const int size      = sizeof(uint64_t);
    const uint64_t host = buffer + (request.address % UCT_REPLAY_LINGER_LINE);
    const uint64_t dst  = request.is_get ? host : request.address;
    const uint64_t src  = request.is_get ? request.address : host;
    const int line      = begin - int((host + begin) % UCT_REPLAY_LINGER_LINE);
    const int aligned   = begin + int(-(host + begin) % size);
    const int first     = (aligned < end) ? aligned : end;
    const int last      = end - ((end - first) % size);
    const int load_from = request.is_get ? first : line;
    const int load_to   = request.is_get ? last : end;
    /* In a get, the first lanes take the unaligned head, and the next ones the
     * tail */
    const int edge      = (lane < size) ? (begin + lane) : (last + lane - size);
    const bool has_edge = request.is_get &&
                          (edge < ((lane < size) ? first : end));
    const uint8_t byte = has_edge ?
                                 uct_replay_at<volatile uint8_t>(src + edge) :
                                 0;

    for (int at  = line + (lane * size); at < load_to;
         at     += num_lanes * size * UCT_REPLAY_LINGER_IN_FLIGHT) {
        uint64_t words[UCT_REPLAY_LINGER_IN_FLIGHT] = {};
        uint64_t tail_word                          = 0;
        int tail                                    = end;

        UCT_REPLAY_UNROLL
        for (int i = 0; i < UCT_REPLAY_LINGER_IN_FLIGHT; ++i) {
            const int offset = at + (i * num_lanes * size);
            if ((offset >= load_from) && (offset < load_to)) {
                words[i] = uct_replay_at<volatile uint64_t>(src + offset);
            }
        }

        UCT_REPLAY_UNROLL
        for (int i = 0; i < UCT_REPLAY_LINGER_IN_FLIGHT; ++i) {
            const int offset = at + (i * num_lanes * size);
            if ((offset >= aligned) && (offset < last)) {
                uct_replay_at<uint64_t>(dst + offset) = words[i];
            } else if ((offset >= aligned) && (offset < load_to)) {
                tail      = offset;
                tail_word = words[i];
            }
        }

        if (!request.is_get && (at == (aligned - size))) {
            uct_replay_linger_store_part(dst, begin, end, at, words[0]);
        }

        uct_replay_linger_store_part(dst, begin, end, tail, tail_word);
    }

    if (has_edge) {
        uct_replay_at<uint8_t>(dst + edge) = byte;
    }
}

#endif
