/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * What two processes exchange. Data travels as records in a ring, which has one
 * writer and one reader. A socket carries only descriptors, wake-ups and the
 * last word. Any change here needs a new UCT_REPLAY_WIRE_VERSION.
 */

#ifndef UCT_REPLAY_WIRE_H_
#define UCT_REPLAY_WIRE_H_

#include "uct/replay/api/bounds.h"
#include "util/util.h"

#include <ucs/type/status.h>

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define UCT_REPLAY_WIRE_VERSION 2

#define UCT_REPLAY_FIFO_SIZE (256 * 1024ul)

/* The data of one record. A reader can then take turns between its peers. */
#define UCT_REPLAY_ELEM_MAX_DATA (16ul << 20)

/* Of the writer's shared files that the reader has mapped at one time */
#define UCT_REPLAY_MAX_SHMS 256

/* Descriptors sent for records that the reader is not yet done with */
#define UCT_REPLAY_MAX_FILES 16

typedef enum {
    UCT_REPLAY_ELEM_PAD,     /* the next record is at the ring's start */
    UCT_REPLAY_ELEM_MESSAGE, /* id is the handler's */
    UCT_REPLAY_ELEM_INLINE,  /* data for address, in the record */
    UCT_REPLAY_ELEM_SHARED,  /* data for address, at offset in segment id */
    UCT_REPLAY_ELEM_GET,     /* asks for the data at address */
    UCT_REPLAY_ELEM_MAP,     /* the next descriptor, from offset, is id */
    UCT_REPLAY_ELEM_UNMAP
} uct_replay_elem_type_t;

typedef struct {
    uint8_t type;
    uint8_t is_fenced; /* waits until all before it is done */
    uint16_t id;
    uint32_t length;
    /* A message's payload takes the place of the rest */
    uint64_t key;
    uint64_t address; /* of a map, the segment's length */
    uint64_t offset;  /* of a get, the length of its whole operation */
} uct_replay_hdr_t;

/*
 * A record is there once its stamp is its position xor the ring's random salt,
 * which no earlier payload in that place could know. Reader and writer thus
 * share a single cache line for a short message.
 */
typedef struct {
    _Atomic uint64_t stamp;
    uct_replay_hdr_t hdr;
} uct_replay_elem_t;

#define UCT_REPLAY_MESSAGE_OFFSET offsetof(uct_replay_elem_t, hdr.key)
#define UCT_REPLAY_INLINE_OFFSET  48

/* A position counts the bytes written so far. Each group has its own writer. */
typedef struct {
    /* The writer's. All records before it are stamped; that shows corruption.
     */
    _Alignas(128) _Atomic uint64_t tail;

    /* The reader's. All before it has landed, and its memory may be reused. */
    _Alignas(128) _Atomic uint64_t done;

    /* Rarely written. A sleeper sets its flag and then looks for work; the
     * other side makes work, then clears the flag and sends a kick. */
    _Alignas(128) _Atomic uint32_t reader_sleeps;
    _Atomic uint32_t writer_sleeps;
    /* The writer took back the buffers of the records from here on */
    _Atomic uint64_t cancel_at;

    _Alignas(4096) char elems[UCT_REPLAY_FIFO_SIZE];
} uct_replay_fifo_t;

typedef enum {
    UCT_REPLAY_CTRL_FIFO, /* comes first, with the ring's descriptor */
    UCT_REPLAY_CTRL_FILE, /* with the descriptor for a map record */
    UCT_REPLAY_CTRL_DOORBELL,
    UCT_REPLAY_CTRL_BYE
} uct_replay_ctrl_type_t;

typedef struct {
    uint8_t version;
    uint8_t type;
    int8_t status; /* of a bye */
    uint8_t unused[5];
    uint64_t salt;
    uint64_t process_id;
} uct_replay_ctrl_t;

static inline ucs_status_t uct_replay_fifo_corrupt(const char *problem)
{
    uct_replay_error("the ring shared with a peer is corrupt: %s", problem);
    return UCS_ERR_IO_ERROR;
}

static inline uct_replay_elem_t *
uct_replay_fifo_elem(uct_replay_fifo_t *fifo, uint64_t position)
{
    return (uct_replay_elem_t *)&fifo->elems[position % UCT_REPLAY_FIFO_SIZE];
}

static inline size_t uct_replay_fifo_to_end(uint64_t position)
{
    return UCT_REPLAY_FIFO_SIZE - (position % UCT_REPLAY_FIFO_SIZE);
}

/* What a record other than padding takes of the ring */
static inline size_t uct_replay_elem_size(uint8_t type, size_t length)
{
    const size_t size = (type == UCT_REPLAY_ELEM_MESSAGE) ?
                                (UCT_REPLAY_MESSAGE_OFFSET + length) :
                        (type == UCT_REPLAY_ELEM_INLINE) ?
                                (UCT_REPLAY_INLINE_OFFSET + length) :
                                sizeof(uct_replay_elem_t);

    return uct_replay_align_up(size, UCT_REPLAY_CACHE_LINE);
}

#endif
