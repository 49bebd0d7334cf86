/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Sending through the bulk area: private memory, and a GPU's */

#include "config.h"

#include "tx.h"

/* A peer may need two, for our puts and for its gets, and both fit in 32 MiB */
#define UCT_REPLAY_BULK_SIZE (14 * UCS_MBYTE)

static ucs_status_t uct_replay_outbox_open_bulk(uct_replay_outbox_t *outbox)
{
    ucs_status_t status;

    if (!uct_replay_outbox_can_map(outbox)) {
        return UCS_ERR_NO_RESOURCE;
    }

    status = uct_replay_segment_create(&outbox->bulk, "replay_copy bulk",
                                       UCT_REPLAY_BULK_SIZE);
    if (status == UCS_OK) {
        status = uct_replay_outbox_map(outbox, 0, outbox->bulk.file, 0,
                                       UCT_REPLAY_BULK_SIZE);
    }

    if (status == UCS_OK) {
        uct_replay_segment_close_file(&outbox->bulk);
    }

    return status;
}

static void uct_replay_outbox_free_chunks(uct_replay_outbox_t *outbox)
{
    const uct_replay_bulk_chunk_t *chunk;

    for (; outbox->num_freed != outbox->num_stamped; ++outbox->num_freed) {
        chunk = uct_replay_outbox_chunk(outbox, outbox->num_freed);
        if (chunk->end > outbox->done) {
            return;
        }
        outbox->bulk_head = chunk->bulk_end;
    }

    /* An empty area starts over, to stay in the cache */
    if (outbox->num_freed == outbox->num_closed) {
        outbox->bulk_head = outbox->bulk_tail = 0;
    }
}

/* What follows the tail, without a gap */
static size_t uct_replay_outbox_bulk_room(const uct_replay_outbox_t *outbox)
{
    return UCT_REPLAY_BULK_SIZE -
           ucs_max(outbox->bulk_tail % UCT_REPLAY_BULK_SIZE,
                   outbox->bulk_tail - outbox->bulk_head);
}

static int uct_replay_outbox_open_chunk(uct_replay_outbox_t *outbox)
{
    uct_replay_outbox_refresh(outbox);
    uct_replay_outbox_free_chunks(outbox);
    if ((outbox->num_closed - outbox->num_freed) == UCT_REPLAY_OUTBOX_CHUNKS) {
        return 0;
    }

    uct_replay_outbox_chunk(outbox, outbox->num_closed)->start = outbox->tail;
    return uct_replay_outbox_bulk_room(outbox) > 0;
}

void uct_replay_outbox_close_chunk(uct_replay_outbox_t *outbox)
{
    uct_replay_bulk_chunk_t *chunk =
            uct_replay_outbox_chunk(outbox, outbox->num_closed++);

    /* The mover would make one batch of many chunks, and they would all be late
     */
    if (outbox->open_length >= UCT_REPLAY_STAGED_MIN) {
        uct_replay_mover_issue(outbox->mover);
    }

    outbox->bulk_tail   = uct_replay_staging_align(outbox->bulk_tail);
    outbox->open_length = 0;
    chunk->end          = outbox->tail;
    chunk->sn           = outbox->origin.last_sn;
    chunk->bulk_end     = outbox->bulk_tail;
}

int uct_replay_outbox_stamp_chunks(uct_replay_outbox_t *outbox)
{
    const uint64_t before = outbox->num_stamped;
    const uct_replay_bulk_chunk_t *chunk;

    for (; uct_replay_outbox_is_copying(outbox); ++outbox->num_stamped) {
        chunk = uct_replay_outbox_chunk(outbox, outbox->num_stamped);
        if (!uct_replay_mover_has_landed(outbox->mover, chunk->sn) ||
            (outbox->origin.error != UCS_OK)) {
            break;
        }
        uct_replay_outbox_stamp(outbox, chunk->start);
    }

    return outbox->num_stamped != before;
}

ucs_status_t uct_replay_outbox_write_bulk(uct_replay_outbox_t *outbox,
                                          const uct_replay_transfer_t *transfer,
                                          uct_replay_record_t *record)
{
    const size_t budget = uct_replay_staged_step(transfer->op_length,
                                                 UCT_REPLAY_STAGED_MAX);
    uct_replay_copy_t copy;
    uct_replay_mem_t bulk;
    ucs_status_t status;

    if (ucs_unlikely((outbox->bulk.start == NULL) ||
                     (outbox->bulk.file >= 0))) {
        status = uct_replay_outbox_open_bulk(outbox);
        if (status != UCS_OK) {
            return status;
        }
    }

    if ((outbox->open_length >= budget) ||
        ((outbox->open_length > 0) &&
         (uct_replay_outbox_bulk_room(outbox) == 0))) {
        uct_replay_outbox_close_chunk(outbox);
    }

    if (!uct_replay_mover_has_room(outbox->mover, 1) ||
        ((outbox->open_length == 0) && !uct_replay_outbox_open_chunk(outbox))) {
        return UCS_ERR_NO_RESOURCE;
    }

    if (transfer->mem->type != UCS_MEMORY_TYPE_HOST) {
        uct_replay_segment_pin(&outbox->bulk);
    }

    record->offset = outbox->bulk_tail % UCT_REPLAY_BULK_SIZE;
    record->length = ucs_min(ucs_min(record->length,
                                     budget - outbox->open_length),
                             uct_replay_outbox_bulk_room(outbox));
    bulk           = uct_replay_segment_mem(&outbox->bulk);
    copy           = (uct_replay_copy_t){bulk.start + record->offset,
                                         transfer->local_addr, record->length};
    status = uct_replay_mover_copy(outbox->mover, &outbox->origin, &copy, &bulk,
                                   transfer->mem);
    if (status != UCS_OK) {
        return status;
    }

    uct_replay_outbox_push(outbox, *record, outbox->open_length > 0);
    outbox->open_length += record->length;
    outbox->bulk_tail   += record->length;
    return UCS_OK;
}
