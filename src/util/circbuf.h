/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Allocates contiguous ranges of a circular buffer, to be freed oldest first.
 * It keeps only positions, so the memory may be anywhere, even in another
 * process. A position counts bytes and grows past the size of the buffer.
 */

#ifndef UCT_REPLAY_CIRCBUF_H_
#define UCT_REPLAY_CIRCBUF_H_

#include <ucs/sys/math.h>

#include <stddef.h>
#include <stdint.h>

typedef struct {
    size_t size;
    uint64_t head; /* the start of the oldest range in use */
    uint64_t tail; /* the end of the newest */
} uct_replay_circbuf_t;

/**
 * @return The offset of a position from the start of the buffer.
 */
static inline size_t
uct_replay_circbuf_offset(const uct_replay_circbuf_t *buf, uint64_t position)
{
    return position % buf->size;
}

/**
 * @return The number of free bytes that follow the tail without wrapping.
 */
static inline size_t uct_replay_circbuf_room(const uct_replay_circbuf_t *buf)
{
    return buf->size - ucs_max(uct_replay_circbuf_offset(buf, buf->tail),
                               buf->tail - buf->head);
}

/**
 * Allocate at the tail, no more than uct_replay_circbuf_room returned.
 */
static inline void
uct_replay_circbuf_take(uct_replay_circbuf_t *buf, size_t length)
{
    buf->tail += length;
}

/**
 * Allocate a range. If it does not fit before the end of the buffer, it goes to
 * the start.
 *
 * @return Zero if there is no room until older ranges are freed.
 */
static inline int uct_replay_circbuf_alloc(uct_replay_circbuf_t *buf,
                                           size_t length, uint64_t *position_p)
{
    const size_t to_end = buf->size - uct_replay_circbuf_offset(buf, buf->tail);
    const uint64_t start = buf->tail + ((length > to_end) ? to_end : 0);

    if ((start + length - buf->head) > buf->size) {
        return 0;
    }

    buf->tail   = start + length;
    *position_p = start;
    return 1;
}

/**
 * Free everything before a position. Pass the start of the oldest range that
 * stays in use, or the tail if none does. An empty buffer starts again at
 * offset 0, which keeps light traffic in the cache and leaves room for a range
 * of the full size.
 */
static inline void
uct_replay_circbuf_free_to(uct_replay_circbuf_t *buf, uint64_t position)
{
    if (position == buf->tail) {
        position  = 0;
        buf->tail = 0;
    }

    buf->head = position;
}

/**
 * Free everything from a position on, for a user that frees out of order. Pass
 * the end of the newest range that stays in use.
 */
static inline void
uct_replay_circbuf_free_from(uct_replay_circbuf_t *buf, uint64_t position)
{
    buf->tail = position;
}

#endif
