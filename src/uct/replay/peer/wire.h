/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The wire format between two processes. Data travels as elements of a shared
 * FIFO, which has one writer and one reader. A socket carries only control
 * messages: file descriptors, doorbells, and the status at close. Any change
 * here needs a new UCT_REPLAY_WIRE_VERSION.
 */

#ifndef UCT_REPLAY_WIRE_H_
#define UCT_REPLAY_WIRE_H_

#include "uct/engine/amo.h"
#include "uct/replay/api/bounds.h"
#include "util/util.h"

#include <ucs/type/status.h>

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define UCT_REPLAY_WIRE_VERSION 4

#define UCT_REPLAY_FIFO_SIZE (256 * 1024ul)

/* The most data that one element may describe, so that a reader can take turns
 * between its peers */
#define UCT_REPLAY_ELEM_MAX_DATA (16ul << 20)

/* The most shared files that the reader maps for one writer at a time. The
 * first ids are for blocks of the bounce buffer, and the rest for sources. */
#define UCT_REPLAY_MAX_BLOCKS 256
#define UCT_REPLAY_MAX_SHMS   (UCT_REPLAY_MAX_BLOCKS + 256)

/* The most file descriptors sent for elements that the reader is not yet done
 * with */
#define UCT_REPLAY_MAX_FILES 16

typedef enum {
    UCT_REPLAY_ELEM_PAD,     /* the next element is at the FIFO's start */
    UCT_REPLAY_ELEM_MESSAGE, /* an active message; id is the handler's */
    UCT_REPLAY_ELEM_INLINE,  /* data for address, inside the element */
    UCT_REPLAY_ELEM_SHARED,  /* data for address, at offset in shm id */
    UCT_REPLAY_ELEM_GET,     /* asks for the data at address */
    UCT_REPLAY_ELEM_MAP,     /* map the next fd, from offset, as shm id */
    UCT_REPLAY_ELEM_UNMAP,
    UCT_REPLAY_ELEM_AMO,   /* the atomic operation id, on the word at address */
    UCT_REPLAY_ELEM_FETCH, /* the same, with a reply as for a get of the word */
    UCT_REPLAY_ELEM_ATTACH /* as a map, of the System V segment whose id is in
                              length */
} uct_replay_elem_type_t;

typedef struct {
    uint8_t type;
    uint8_t is_fenced; /* wait until all earlier elements are done */
    uint16_t id;
    uint32_t length;
    /* In a message, the payload starts here. A reply has its get's position
     * here, and the map of a source has the id of its share. */
    uint64_t key;
    uint64_t address; /* for a map, the length to map */
    union {
        uint64_t offset; /* for a get, the length of its whole operation */
        uint64_t value;  /* of an atomic operation */
    };
    union {
        uint64_t origin;  /* the writer's address of the data or the mapping */
        uint64_t compare; /* of an atomic operation */
    };
} uct_replay_hdr_t;

static inline int uct_replay_hdr_is_amo(const uct_replay_hdr_t *hdr)
{
    return (hdr->type == UCT_REPLAY_ELEM_AMO) ||
           (hdr->type == UCT_REPLAY_ELEM_FETCH);
}

static inline uct_replay_amo_t uct_replay_hdr_amo(const uct_replay_hdr_t *hdr)
{
    return (uct_replay_amo_t){hdr->address, hdr->value, hdr->compare, hdr->id,
                              hdr->length};
}

/*
 * An element is valid once its stamp equals its position XOR the FIFO's random
 * salt. The salt keeps an old payload in the same place from looking like a
 * stamp. The reader polls the stamp and not the tail, so a short
 * message moves a single cache line.
 */
typedef struct {
    _Atomic uint64_t stamp;
    uct_replay_hdr_t hdr;
} uct_replay_elem_t;

#define UCT_REPLAY_MESSAGE_OFFSET offsetof(uct_replay_elem_t, hdr.key)
#define UCT_REPLAY_INLINE_OFFSET  sizeof(uct_replay_elem_t)

/* Who is carrying out puts. The reader takes any other value as nobody, so that
 * a corrupted lock cannot hang it. */
#define UCT_REPLAY_PUTS_BY_NOBODY 0
#define UCT_REPLAY_PUTS_BY_READER 1
#define UCT_REPLAY_PUTS_BY_WRITER 0x9e3779b97f4a7c15ul

/* A position is a count of the bytes written so far. Fields with different
 * writers are on different cache lines. */
typedef struct {
    /* Set by the writer. Every element before it is stamped; the reader looks
     * at it only before it sleeps, and to detect corruption. */
    _Alignas(128) _Atomic uint64_t tail;

    /* Set by the reader. Everything before it is done, and its memory may be
     * reused. */
    _Alignas(128) _Atomic uint64_t done;

    /* Rarely written. A side that wants to sleep sets its flag and then looks
     * for work. The other side creates work, and then clears the flag and rings
     * the doorbell. */
    _Alignas(128) _Atomic uint32_t reader_sleeps;
    _Atomic uint32_t writer_sleeps;
    /* The writer has cancelled the elements from here on, and may have reused
     * their buffers */
    _Atomic uint64_t cancel_at;
    /* The writer has carried out the puts and gets before this position, or
     * seen them done. The reader skips them. */
    _Atomic uint64_t taken_end;

    /* Read by the writer only when it wants to take over. The reader holds the
     * lock while it starts puts, and sets head before it lets go. */
    _Alignas(128) _Atomic uint64_t puts_lock;
    _Atomic uint64_t head;

    _Alignas(4096) char elems[UCT_REPLAY_FIFO_SIZE];
} uct_replay_fifo_t;

typedef enum {
    UCT_REPLAY_CTRL_FIFO, /* the first, with the FIFO's fd */
    UCT_REPLAY_CTRL_FILE, /* with the fd for a map element */
    UCT_REPLAY_CTRL_DOORBELL,
    UCT_REPLAY_CTRL_BYE
} uct_replay_ctrl_type_t;

typedef struct {
    uint8_t version;
    uint8_t type;
    int8_t status; /* for a bye: why the sender closed */
    uint8_t unused[5];
    uint64_t salt;
    uint64_t process_id;
} uct_replay_ctrl_t;

static inline ucs_status_t uct_replay_fifo_corrupt(const char *problem)
{
    uct_replay_error("the FIFO shared with a peer is corrupt: %s", problem);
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

/* Returns the space that an element takes in the FIFO. Not for padding. */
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
