/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "tx.h"

#include "uct/replay/mem/region.h"

#include <string.h>

/* Up to this, a copy costs less than a reader's trip to the source */
#define UCT_REPLAY_UNSHARED_MAX 256

void uct_replay_outbox_init(uct_replay_outbox_t *outbox,
                            const uct_replay_socket_t *sock,
                            uct_replay_mover_t *mover)
{
    outbox->socket             = sock;
    outbox->mover              = mover;
    outbox->origin.is_internal = 1;
}

ucs_status_t uct_replay_outbox_pass(uct_replay_outbox_t *outbox,
                                    uct_replay_note_t note, int fd)
{
    const ucs_status_t status = uct_replay_socket_send(outbox->socket, note,
                                                       fd);

    outbox->is_held_back = (status == UCS_ERR_NO_RESOURCE);
    return status;
}

ucs_status_t uct_replay_outbox_open_slow(uct_replay_outbox_t *outbox)
{
    /* Odd, so that no stamp is the zero that a new ring holds */
    const uct_replay_note_t note = {.type       = UCT_REPLAY_NOTE_RING,
                                    .salt       = uct_replay_random() | 1,
                                    .process_id = uct_replay_process_id()};
    uct_replay_segment_t *memory = &outbox->ring_memory;
    ucs_status_t status;

    status = uct_replay_segment_create(memory, "replay_copy ring",
                                       sizeof(*outbox->ring));
    if (status != UCS_OK) {
        return status;
    }

    ((uct_replay_ring_t *)memory->start)->cancel_at = UINT64_MAX;
    status = uct_replay_outbox_pass(outbox, note, memory->file);
    if (status != UCS_OK) {
        return status;
    }

    uct_replay_segment_close_file(memory);
    outbox->ring = (uct_replay_ring_t *)memory->start;
    outbox->salt = note.salt;
    return UCS_OK;
}

void uct_replay_outbox_close(uct_replay_outbox_t *outbox)
{
    uct_replay_mover_detach(outbox->mover, &outbox->origin);
    uct_replay_segment_close(&outbox->bulk);
    uct_replay_segment_close(&outbox->ring_memory);
    outbox->ring            = NULL;
    outbox->is_held_back    = 0;
    outbox->num_stamped     = outbox->num_closed;
    outbox->last_segment_id = 0;
}

/* The end of the records that the reader can get to */
static uint64_t uct_replay_outbox_stamped_end(uct_replay_outbox_t *outbox)
{
    return (uct_replay_outbox_is_copying(outbox) || (outbox->open_length > 0)) ?
                   uct_replay_outbox_chunk(outbox, outbox->num_stamped)->start :
                   outbox->tail;
}

void uct_replay_outbox_refresh(uct_replay_outbox_t *outbox)
{
    const uint64_t done = outbox->ring->done;

    if (ucs_unlikely((done < outbox->done) ||
                     (done > uct_replay_outbox_stamped_end(outbox)))) {
        outbox->is_corrupt = 1;
    } else {
        outbox->done = done;
    }
}

uct_replay_slot_t *
uct_replay_outbox_reserve(uct_replay_outbox_t *outbox, size_t size)
{
    const size_t to_end = uct_replay_ring_to_end(outbox->tail);

    if (ucs_unlikely(size > to_end)) {
        uct_replay_ring_slot(outbox->ring, outbox->tail)->record =
                (uct_replay_record_t){.type = UCT_REPLAY_RECORD_PAD};
        uct_replay_outbox_stamp(outbox, outbox->tail);
        outbox->tail += to_end;
    }

    return uct_replay_ring_slot(outbox->ring, outbox->tail);
}

static void
uct_replay_outbox_write_inline(uct_replay_outbox_t *outbox,
                               const uct_replay_transfer_t *transfer,
                               uct_replay_record_t *record)
{
    record->type = UCT_REPLAY_RECORD_INLINE;
    memcpy(UCS_PTR_BYTE_OFFSET(uct_replay_outbox_reserve(
                                       outbox,
                                       uct_replay_record_size(record->type,
                                                              record->length)),
                               UCT_REPLAY_INLINE_OFFSET),
           (const void *)transfer->local_addr, record->length);
    uct_replay_outbox_push(outbox, *record, 1);
}

static ucs_status_t
uct_replay_outbox_write_record(uct_replay_outbox_t *outbox,
                               const uct_replay_transfer_t *transfer,
                               uct_replay_record_t *record)
{
    const int is_host = (transfer->mem->type == UCS_MEMORY_TYPE_HOST);
    ucs_status_t status;

    if (is_host && transfer->may_share &&
        (transfer->op_length > UCT_REPLAY_UNSHARED_MAX)) {
        status = uct_replay_outbox_write_shared(outbox, transfer, record);
        if (status != UCS_ERR_NO_ELEM) {
            return status;
        }
    }

    if (is_host && (transfer->op_length <= UCT_REPLAY_INLINE_MAX)) {
        uct_replay_outbox_write_inline(outbox, transfer, record);
        return UCS_OK;
    }

    return uct_replay_outbox_write_bulk(outbox, transfer, record);
}

ucs_status_t uct_replay_outbox_write(uct_replay_outbox_t *outbox,
                                     uct_replay_transfer_t *transfer)
{
    uct_replay_record_t record;
    ucs_status_t status;

    outbox->is_held_back = 0;
    while (transfer->length > 0) {
        record = (uct_replay_record_t){
            .type    = UCT_REPLAY_RECORD_SHARED,
            .length  = ucs_min(transfer->length, UCT_REPLAY_RECORD_MAX_DATA),
            .key     = transfer->key,
            .address = transfer->remote_addr};
        status = uct_replay_outbox_has_room(outbox) ?
                         uct_replay_outbox_write_record(outbox, transfer,
                                                        &record) :
                         UCS_ERR_NO_RESOURCE;
        if (status != UCS_OK) {
            return status;
        }

        if (record.type == UCT_REPLAY_RECORD_SHARED) {
            outbox->borrowed_end = outbox->tail;
        }

        uct_replay_transfer_skip(transfer, record.length);
    }

    return UCS_OK;
}

static void uct_replay_outbox_end_chunk(uct_replay_outbox_t *outbox)
{
    if (outbox->open_length > 0) {
        uct_replay_outbox_close_chunk(outbox);
        uct_replay_outbox_stamp_chunks(outbox);
    }
}

void uct_replay_outbox_commit(uct_replay_outbox_t *outbox)
{
    uct_replay_outbox_end_chunk(outbox);
    outbox->owes_commit = 0;

    /* This store is the barrier that the kick needs, too */
    outbox->ring->tail = uct_replay_outbox_stamped_end(outbox);
    uct_replay_socket_kick(outbox->socket, &outbox->ring->reader_sleeps);
}

void uct_replay_outbox_commit_soon(uct_replay_outbox_t *outbox)
{
    uct_replay_outbox_end_chunk(outbox);
    outbox->owes_commit = 1;
    uct_replay_socket_kick(outbox->socket, &outbox->ring->reader_sleeps);
}

ucs_status_t uct_replay_outbox_advance(uct_replay_outbox_t *outbox)
{
    if (outbox->ring == NULL) {
        return UCS_OK;
    }

    if (outbox->done != outbox->tail) {
        uct_replay_outbox_refresh(outbox);
    }

    if (uct_replay_outbox_stamp_chunks(outbox) || outbox->owes_commit) {
        uct_replay_outbox_commit(outbox);
    }

    if (ucs_unlikely(uct_replay_outbox_must_sweep(outbox))) {
        uct_replay_outbox_sweep(outbox);
    }

    return ucs_unlikely(outbox->is_corrupt) ?
                   uct_replay_ring_corrupt(
                           "its reader's position is impossible") :
                   outbox->origin.error;
}
