/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The writing end of a FIFO. Data travels in one of three ways. If the reader
 * can map the source, it reads the data in place. Otherwise small data goes
 * inside the element, and the scheduler copies the rest into the bounce buffer.
 */

#ifndef UCT_REPLAY_TX_H_
#define UCT_REPLAY_TX_H_

#include "bounce.h"
#include "socket.h"

#include "uct/replay/mem/share.h"
#include "uct/replay/sched/sched.h"

#define UCT_REPLAY_INLINE_MAX 8192

#define UCT_REPLAY_TX_CHUNKS  256
#define UCT_REPLAY_TX_SOURCES 8

/*
 * Space for the largest element, the padding before it, and an unmap and a map
 */
#define UCT_REPLAY_TX_ROOM \
    (2ul * (UCT_REPLAY_MESSAGE_MAX + 4 * UCT_REPLAY_CACHE_LINE))

/* The reader's cache still holds each line from the last lap. A store that
 * waits for such a line stalls all later stores, so we prefetch this far ahead
 * of the tail. */
#define UCT_REPLAY_WRITE_AHEAD (8ul * UCT_REPLAY_CACHE_LINE)

/* Data that has yet to be written. Writing advances it. */
typedef struct {
    uint64_t key;
    uint64_t remote_addr;
    uint64_t local_addr;
    size_t length;
    const uct_replay_mem_t *mem; /* the memory at local_addr */
    size_t op_length;            /* the length of the whole operation */
    int may_share; /* the source stays valid until the reader is done */
} uct_replay_transfer_t;

static inline void
uct_replay_transfer_skip(uct_replay_transfer_t *transfer, size_t length)
{
    transfer->remote_addr += length;
    transfer->local_addr  += length;
    transfer->length      -= length;
}

/* Elements whose data is copied into the bounce buffer together */
typedef struct {
    /* This element is stamped last, when the copies are done */
    uint64_t start;
    uint64_t end;
    uint64_t sn;
    uct_replay_lease_t lease;
} uct_replay_bounce_chunk_t;

typedef struct {
    uct_replay_share_t share;
    unsigned shm_id; /* zero until the reader is known to have it mapped */
} uct_replay_source_t;

typedef struct {
    uct_replay_fifo_t *fifo; /* NULL until it is opened */
    const uct_replay_socket_t *socket;
    uint64_t salt;
    uint64_t tail;
    uint64_t done; /* the reader's position, as last seen */
    /* The end of the last element that refers to outside data */
    uint64_t borrowed_end;
    int is_fenced; /* the next element will be fenced */
    int owes_commit;
    /* The kernel refused a file descriptor, so poll to retry */
    int is_held_back;
    int is_corrupt;

    uct_replay_sched_t *sched;
    uct_replay_submitter_t submitter;
    uct_replay_shm_t fifo_shm;

    /* tx_bounce.c. A chunk is closed, then stamped, and then freed. */
    uct_replay_bounce_t *bounce;
    size_t leased_length; /* of the chunks that are closed and not freed */
    uint64_t num_freed;
    uint64_t num_stamped;
    uint64_t num_closed;
    size_t open_length; /* the length of the chunk being filled */
    uct_replay_bounce_chunk_t chunks[UCT_REPLAY_TX_CHUNKS];

    /* tx_share.c */
    size_t unknown_length; /* sent from unknown memory since the last look-up */
    unsigned num_vain_looks; /* consecutive ones that found private memory */
    uint64_t source_generation;
    unsigned num_sources;
    uct_replay_source_t sources[UCT_REPLAY_TX_SOURCES];
    uint64_t swept_generation;
    uint64_t num_maps;
    uint64_t map_ends[UCT_REPLAY_MAX_FILES];
    unsigned num_evictions;
    /* The id of the block or share that the reader has mapped as each shm */
    uint64_t mapped_ids[UCT_REPLAY_MAX_SHMS];
} uct_replay_tx_t;

/* tx.c */

/**
 * Initialize a zeroed tx. It allocates nothing until it is opened.
 */
void uct_replay_tx_init(uct_replay_tx_t *tx, const uct_replay_socket_t *sock,
                        uct_replay_sched_t *sched, uct_replay_bounce_t *bounce);

ucs_status_t uct_replay_tx_open_slow(uct_replay_tx_t *tx);

/**
 * Create the FIFO and pass it to the peer, unless that has been done.
 *
 * @return UCS_ERR_NO_RESOURCE if it must be tried again.
 */
static inline ucs_status_t uct_replay_tx_open(uct_replay_tx_t *tx)
{
    return ucs_likely(tx->fifo != NULL) ? UCS_OK : uct_replay_tx_open_slow(tx);
}

/**
 * Pass a file descriptor to the peer, as uct_replay_socket_send does.
 */
ucs_status_t
uct_replay_tx_pass(uct_replay_tx_t *tx, uct_replay_ctrl_t ctrl, int fd);

/**
 * Wait for its copies, and release its memory. Its positions remain valid.
 */
void uct_replay_tx_close(uct_replay_tx_t *tx);

/**
 * @return The end of the elements that the reader can reach.
 */
uint64_t uct_replay_tx_stamped_end(uct_replay_tx_t *tx);

/**
 * Read the reader's position.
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
 * Return the next element, after padding to the FIFO's start if @a size bytes
 * do not fit before its end. The caller has checked that there is room.
 */
uct_replay_elem_t *uct_replay_tx_reserve(uct_replay_tx_t *tx, size_t size);

static inline void uct_replay_tx_stamp(uct_replay_tx_t *tx, uint64_t position)
{
    /* Pairs with the load in uct_replay_rx_has_elem */
    atomic_store_explicit(&uct_replay_fifo_elem(tx->fifo, position)->stamp,
                          position ^ tx->salt, memory_order_release);
}

/**
 * Add an element, whose payload is already in the reserved space. This is
 * inline and copies field by field, so that the header stays in registers.
 * Reading it back from the stack would wait for every earlier store to the
 * FIFO.
 *
 * @param is_ready  If zero, the caller stamps the element later.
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
        elem->origin  = hdr.origin;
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
 * Add an element that holds its data. The caller has checked that there is
 * room, and must then commit.
 */
static UCS_F_ALWAYS_INLINE void uct_replay_tx_write_inline(uct_replay_tx_t *tx,
                                                           uct_replay_hdr_t hdr,
                                                           const void *data)
{
    hdr.type = UCT_REPLAY_ELEM_INLINE;
    memcpy(UCS_PTR_BYTE_OFFSET(
                   uct_replay_tx_reserve(tx, uct_replay_elem_size(hdr.type,
                                                                  hdr.length)),
                   UCT_REPLAY_INLINE_OFFSET),
           data, hdr.length);
    uct_replay_tx_push(tx, hdr, 1);
}

/**
 * Write as much as there is room for. The caller must then commit.
 *
 * @return UCS_ERR_NO_RESOURCE if some is left.
 */
ucs_status_t
uct_replay_tx_write(uct_replay_tx_t *tx, uct_replay_transfer_t *transfer);

/**
 * Publish the elements that were added, and wake the reader if it sleeps.
 */
void uct_replay_tx_commit(uct_replay_tx_t *tx);

/**
 * Commit without the barrier, which would wait for the reader's cache. If the
 * reader falls asleep at this moment, the next advance or commit wakes it.
 */
void uct_replay_tx_commit_soon(uct_replay_tx_t *tx);

/**
 * Wait for the copies into the bounce buffer, and commit each as it ends.
 */
void uct_replay_tx_finish_copies(uct_replay_tx_t *tx);

/**
 * Continue whatever was waiting for the scheduler or the reader.
 */
ucs_status_t uct_replay_tx_advance(uct_replay_tx_t *tx);

/* tx_bounce.c and tx_share.c. Each write function adds one element of up to
 * hdr->length bytes, and sets that field to the length that it wrote. */

ucs_status_t uct_replay_tx_write_bounce(uct_replay_tx_t *tx,
                                        const uct_replay_transfer_t *transfer,
                                        uct_replay_hdr_t *hdr);

/**
 * Close the chunk that is being filled, if any, and stamp those that are done.
 */
void uct_replay_tx_end_chunk(uct_replay_tx_t *tx);

/**
 * Free the chunks that the reader is done with.
 */
void uct_replay_tx_free_chunks(uct_replay_tx_t *tx);

/**
 * Give up all the chunks and blocks. Their copies must have ended.
 */
void uct_replay_tx_leave_bounce(uct_replay_tx_t *tx);

/**
 * Stamp the chunks whose copies are done.
 *
 * @return Nonzero if there were any.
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

static inline int uct_replay_tx_holds_chunks(const uct_replay_tx_t *tx)
{
    return tx->num_freed != tx->num_closed;
}

/**
 * Have the reader map the source of a transfer, unless it has done so. The
 * caller has checked that there is room.
 *
 * @return UCS_ERR_NO_ELEM if the reader cannot map the source.
 */
ucs_status_t uct_replay_tx_export(uct_replay_tx_t *tx,
                                  const uct_replay_transfer_t *transfer,
                                  const uct_replay_source_t **source_p);

/**
 * @return As uct_replay_tx_export.
 */
ucs_status_t uct_replay_tx_write_shared(uct_replay_tx_t *tx,
                                        const uct_replay_transfer_t *transfer,
                                        uct_replay_hdr_t *hdr);

/**
 * Find out whether the memory at an address can be shared.
 *
 * @param may_look  A slow look-up of unregistered memory is justified.
 */
uct_replay_source_t *
uct_replay_tx_find_source(uct_replay_tx_t *tx, uint64_t address, int may_look);

int uct_replay_tx_can_map(uct_replay_tx_t *tx);

/**
 * Tell the reader to map a part of a file, in place of whatever has the id in
 * the map element @a hdr. With no @a fd, it is an attach element.
 */
ucs_status_t
uct_replay_tx_map(uct_replay_tx_t *tx, uct_replay_hdr_t hdr, int fd);

static inline int uct_replay_tx_must_sweep(const uct_replay_tx_t *tx)
{
    return (tx->num_maps != 0) &&
           (tx->swept_generation != uct_replay_share_generation);
}

/**
 * Tell the reader to unmap what has been deregistered, unmapped or freed here.
 */
void uct_replay_tx_sweep(uct_replay_tx_t *tx);

#endif
