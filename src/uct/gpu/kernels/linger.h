/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * What the lingering kernel and the CPU share. The kernel polls pinned host
 * memory for one request at a time, which saves the launch of each copy.
 *
 * A request is an array of words. Each has seven bytes of content and the
 * request's tag, so one read over the PCIe link brings a small put's header
 * and data, and shows that they belong together. Other data goes through the
 * buffer, at an offset that gives it the alignment of the device's side.
 */

#ifndef UCT_REPLAY_LINGER_H_
#define UCT_REPLAY_LINGER_H_

#include <stdint.h>

#ifndef UCT_REPLAY_LANE_FUNC
#define UCT_REPLAY_LANE_FUNC static inline
#endif

enum {
    /* The device address, and then a uct_replay_linger_size_word */
    UCT_REPLAY_LINGER_HEADER_WORDS = 2,
    UCT_REPLAY_LINGER_WORDS        = 256,
    UCT_REPLAY_LINGER_WORD_BYTES   = 7,
    UCT_REPLAY_LINGER_TAG_SHIFT    = 8 * UCT_REPLAY_LINGER_WORD_BYTES,
    UCT_REPLAY_LINGER_INLINE_MAX   = UCT_REPLAY_LINGER_WORD_BYTES *
                                   (UCT_REPLAY_LINGER_WORDS -
                                    UCT_REPLAY_LINGER_HEADER_WORDS),
    UCT_REPLAY_LINGER_MAX         = 128 * 1024,
    UCT_REPLAY_LINGER_LENGTH_BITS = 24,
    UCT_REPLAY_LINGER_LINE        = 128
};

/* The CPU sets the first before each launch, and the kernel the others */
enum {
    UCT_REPLAY_LINGER_LAUNCHED,
    UCT_REPLAY_LINGER_RUNNING,
    UCT_REPLAY_LINGER_LEFT /* it touches no more memory */
};

typedef struct {
    /* Each is zero, or has the tag of the last request or of the next one */
    uint64_t words[UCT_REPLAY_LINGER_WORDS];
    uint32_t state;
    uint32_t done_tag;
    int32_t delay; /* what one launch has learned, for the next */
    char padding[UCT_REPLAY_LINGER_LINE - (3 * sizeof(uint32_t))];
    char buffer[UCT_REPLAY_LINGER_MAX + UCT_REPLAY_LINGER_LINE];
} uct_replay_linger_area_t;

/* No request has the tag zero */
UCT_REPLAY_LANE_FUNC uint32_t uct_replay_linger_next_tag(uint32_t tag)
{
    return (tag % UINT8_MAX) + 1;
}

/**
 * @param ready  How much of a put's data is there. The CPU raises this while
 *               the kernel copies. For a get it is the length.
 */
UCT_REPLAY_LANE_FUNC uint64_t uct_replay_linger_size_word(uint64_t length,
                                                          uint64_t ready,
                                                          int is_get)
{
    return length | (ready << UCT_REPLAY_LINGER_LENGTH_BITS) |
           ((uint64_t)is_get << (2 * UCT_REPLAY_LINGER_LENGTH_BITS));
}

#endif
