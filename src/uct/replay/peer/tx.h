/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The writing end of a ring. A little data goes in its record. More is read
 * where it is, if the reader can map it; else the mover copies it into a
 * second, larger ring, the bulk area.
 */

#ifndef UCT_REPLAY_TX_H_
#define UCT_REPLAY_TX_H_

#include "uct/replay/mem/shm.h"
#include "uct/replay/mem/share.h"
#include "socket.h"

#include "uct/replay/sched/sched.h"
#include "util/circbuf.h"

#define UCT_REPLAY_INLINE_MAX 8192

#define UCT_REPLAY_TX_CHUNKS  256
#define UCT_REPLAY_TX_SOURCES 8

/* The largest record, the padding before it, and a change of segments */
#define UCT_REPLAY_TX_ROOM \
    (2 * (UCT_REPLAY_MESSAGE_MAX + 4 * UCT_REPLAY_CACHE_LINE))

/* The reader has each line in its cache from the last lap. A store that waits
 * for it holds up all behind it, so lines are taken this far ahead of the tail.
 */
#define UCT_REPLAY_WRITE_AHEAD (8ul * UCT_REPLAY_CACHE_LINE)

/* Data that is still to be written. Writing moves it on. */
typedef struct {
    uint64_t key;
    uint64_t remote_addr;
    uint64_t local_addr;
    size_t length;
    const uct_replay_mem_t *mem; /* at local_addr */
    size_t op_length;            /* of all that it is a part of */
    int may_share;               /* it stays until the reader is done */
} uct_replay_transfer_t;

static inline void
uct_replay_transfer_skip(uct_replay_transfer_t *transfer, size_t length)
{
    transfer->remote_addr += length;
    transfer->local_addr  += length;
    transfer->length      -= length;
}

/* Records whose data the mover copies into the bulk area together */
typedef struct {
    uint64_t start; /* the first one is stamped when the copies have landed */
    uint64_t end;
    uint64_t sn;
    uint64_t bounce_end;
} uct_replay_bounce_chunk_t;

typedef struct {
    uct_replay_share_t share;
    unsigned shm_id; /* zero until the reader is known to have it */
} uct_replay_source_t;

typedef struct {
    uct_replay_fifo_t *fifo; /* NULL until it is opened */
    const uct_replay_socket_t *socket;
    uint64_t salt;
    uint64_t tail;
    uint64_t done;         /* the reader's, as last seen */
    uint64_t borrowed_end; /* of the last record whose data is not in it */
    int is_fenced;         /* the next record is to be */
    int owes_commit;
    int is_held_back; /* by the kernel, which gives no sign when that ends */
    int is_corrupt;

    uct_replay_sched_t *sched;
    uct_replay_submitter_t submitter;
    uct_replay_shm_t fifo_shm;

    /* outbox_bulk.c. The chunks are freed, stamped and closed in that order. */
    uct_replay_shm_t bounce;
    uct_replay_circbuf_t bounce_space;
    uint64_t num_freed;
    uint64_t num_stamped;
    uint64_t num_closed;
    size_t open_length; /* of the chunk after the closed ones */
    uct_replay_bounce_chunk_t chunks[UCT_REPLAY_TX_CHUNKS];

    /* outbox_share.c */
    uint64_t source_generation;
    unsigned num_sources;
    uct_replay_source_t sources[UCT_REPLAY_TX_SOURCES];
    uint64_t swept_generation;
    uint64_t num_maps;
    uint64_t map_ends[UCT_REPLAY_MAX_FILES];
    unsigned last_shm_id;
    uint64_t share_ids[UCT_REPLAY_MAX_SHMS]; /* the first is the bulk area */
} uct_replay_tx_t;

/* outbox.c */

/**
 * Set up a zeroed outbox. It takes nothing until it is opened.
 */
void uct_replay_tx_init(uct_replay_tx_t *tx, const uct_replay_socket_t *sock,
                        uct_replay_sched_t *sched);

ucs_status_t uct_replay_tx_open_slow(uct_replay_tx_t *tx);

/**
 * Create the ring and pass it to the peer, unless that has been done.
 *
 * @return UCS_ERR_NO_RESOURCE if it has to be tried again.
 */
static inline ucs_status_t uct_replay_tx_open(uct_replay_tx_t *tx)
{
    return ucs_likely(tx->fifo != NULL) ? UCS_OK : uct_replay_tx_open_slow(tx);
}

/**
 * As uct_replay_socket_send, with a descriptor.
 */
ucs_status_t
uct_replay_tx_pass(uct_replay_tx_t *tx, uct_replay_ctrl_t ctrl, int fd);

/**
 * Returns when no copy of its own runs. Its positions stay.
 */
void uct_replay_tx_close(uct_replay_tx_t *tx);

/**
 * Learn how far the reader is.
 */
void uct_replay_tx_refresh(uct_replay_tx_t *tx);

static inline int uct_replay_tx_has_room(uct_replay_tx_t *tx)
{
    const uint64_t most = UCT_REPLAY_FIFO_SIZE - UCT_REPLAY_TX_ROOM;

    if (ucs_unlikely((tx->tail - tx->done) > most)) {
        uct_replay_tx_refresh(tx);
    }

    return (tx->tail - tx->done) <= most;
}

/**
 * Where the next record will be, for one of up to @a size. There is room.
 */
uct_replay_elem_t *uct_replay_tx_reserve(uct_replay_tx_t *tx, size_t size);

static inline void uct_replay_tx_stamp(uct_replay_tx_t *tx, uint64_t position)
{
    /* Pairs with the load in uct_replay_inbox_has_record */
    atomic_store_explicit(&uct_replay_fifo_elem(tx->fifo, position)->stamp,
                          position ^ tx->salt, memory_order_release);
}

/**
 * Add a record, whose payload is in the slot that was reserved for it. This is
 * inline and by field so that the record stays in registers: to read it back
 * from the stack would wait for every store to the ring before it.
 *
 * @param is_ready  Else the caller stamps it later.
 */
static UCS_F_ALWAYS_INLINE void
uct_replay_tx_push(uct_replay_tx_t *tx, uct_replay_hdr_t hdr, int is_ready)
{
    uct_replay_hdr_t *elem = &uct_replay_fifo_elem(tx->fifo, tx->tail)->hdr;

    elem->type      = hdr.type;
    elem->is_fenced = tx->is_fenced;
    elem->id        = hdr.id;
    elem->length    = hdr.length;
    if (hdr.type != UCT_REPLAY_ELEM_MESSAGE) {
        elem->key     = hdr.key;
        elem->address = hdr.address;
        elem->offset  = hdr.offset;
    }

    if (is_ready) {
        uct_replay_tx_stamp(tx, tx->tail);
    }

    tx->is_fenced  = 0;
    tx->tail      += uct_replay_elem_size(hdr.type, hdr.length);
    uct_replay_prefetch_to_write(
            uct_replay_fifo_elem(tx->fifo, tx->tail + UCT_REPLAY_WRITE_AHEAD));
}

/**
 * Write as much as there is room for. The caller then commits.
 *
 * @return UCS_ERR_NO_RESOURCE if some is left.
 */
ucs_status_t
uct_replay_tx_write(uct_replay_tx_t *tx, uct_replay_transfer_t *transfer);

/**
 * See that the reader gets all that was added.
 */
void uct_replay_tx_commit(uct_replay_tx_t *tx);

/**
 * The same, but without the barrier, which waits for the reader's cache. A
 * reader that falls asleep just now is only woken by the next advance or
 * commit.
 */
void uct_replay_tx_commit_soon(uct_replay_tx_t *tx);

/**
 * Get on with what waited for the mover or the reader.
 */
ucs_status_t uct_replay_tx_advance(uct_replay_tx_t *tx);

/* outbox_bulk.c and outbox_share.c. Writing adds one record, for up to
 * record->length, and sets that to what it took. */

ucs_status_t uct_replay_tx_write_bounce(uct_replay_tx_t *tx,
                                        const uct_replay_transfer_t *transfer,
                                        uct_replay_hdr_t *hdr);

void uct_replay_tx_close_chunk(uct_replay_tx_t *tx);

/**
 * @return Nonzero if it stamped any.
 */
int uct_replay_tx_stamp_chunks(uct_replay_tx_t *tx);

static inline uct_replay_bounce_chunk_t *
uct_replay_tx_chunk(uct_replay_tx_t *tx, uint64_t index)
{
    return &tx->chunks[index % UCT_REPLAY_TX_CHUNKS];
}

static inline int uct_replay_tx_is_copying(const uct_replay_tx_t *tx)
{
    return tx->num_stamped != tx->num_closed;
}

/**
 * @return UCS_ERR_NO_ELEM if the reader cannot map the source.
 */
ucs_status_t uct_replay_tx_write_shared(uct_replay_tx_t *tx,
                                        const uct_replay_transfer_t *transfer,
                                        uct_replay_hdr_t *hdr);

/**
 * @param is_large  The transfer repays a look at unregistered memory.
 */
uct_replay_source_t *
uct_replay_tx_find_source(uct_replay_tx_t *tx, uint64_t address, int is_large);

int uct_replay_tx_can_map(uct_replay_tx_t *tx);

/**
 * Have the reader map a file as a segment.
 */
ucs_status_t uct_replay_tx_map(uct_replay_tx_t *tx, unsigned id, int fd,
                               uint64_t offset, uint64_t length);

static inline int uct_replay_tx_must_sweep(const uct_replay_tx_t *tx)
{
    return (tx->last_shm_id != 0) &&
           (tx->swept_generation != uct_replay_share_generation);
}

/**
 * Have the reader unmap what has been deregistered or unmapped here.
 */
void uct_replay_tx_sweep(uct_replay_tx_t *tx);

#endif
