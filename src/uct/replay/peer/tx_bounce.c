/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Sending private host memory and GPU memory through the bounce buffer */

#include "config.h"

#include "tx.h"

/* Enough to keep the copy threads and the PCIe link busy together */
#define UCT_REPLAY_BOUNCE_PER_PEER (14 * UCS_MBYTE)

static void uct_replay_tx_free_chunk(uct_replay_tx_t *tx)
{
    uct_replay_lease_t *lease =
            &uct_replay_tx_chunk(tx, tx->num_freed++)->lease;

    tx->leased_length -= lease->chunk.length;
    uct_replay_bounce_free(tx->bounce, lease);
}

void uct_replay_tx_free_chunks(uct_replay_tx_t *tx)
{
    while ((tx->num_freed != tx->num_stamped) &&
           (uct_replay_tx_chunk(tx, tx->num_freed)->end <= tx->done)) {
        uct_replay_tx_free_chunk(tx);
    }
}

static void uct_replay_tx_close_chunk(uct_replay_tx_t *tx)
{
    uct_replay_bounce_chunk_t *chunk = uct_replay_tx_chunk(tx,
                                                           tx->num_closed++);

    /* Launch now. Otherwise the scheduler would put many chunks in one batch,
     * and none could be sent until all were copied. */
    if (tx->open_length >= UCT_REPLAY_STAGED_MIN) {
        uct_replay_sched_issue(tx->sched);
    }

    uct_replay_arena_trim(&chunk->lease.block->arena, &chunk->lease.chunk,
                          tx->open_length);
    tx->leased_length += chunk->lease.chunk.length;
    tx->open_length    = 0;
    chunk->end         = tx->tail;
    chunk->sn          = tx->submitter.last_sn;
}

void uct_replay_tx_leave_bounce(uct_replay_tx_t *tx)
{
    const int is_reader_alive = (tx->socket->end != UCS_OK) &&
                                (tx->socket->end != UCS_ERR_CONNECTION_RESET);
    uct_replay_block_t *block;
    unsigned id;

    for (id = 0; id < tx->bounce->end; ++id) {
        block = uct_replay_bounce_find(tx->bounce, id, tx->mapped_ids[id]);
        if (block != NULL) {
            --block->num_readers;
        }
    }

    if (tx->open_length > 0) {
        uct_replay_tx_close_chunk(tx);
    }

    uct_replay_tx_free_chunks(tx);
    tx->num_stamped = tx->num_closed;
    while (uct_replay_tx_holds_chunks(tx)) {
        uct_replay_tx_chunk(tx, tx->num_freed)->lease.block->is_retired |=
                is_reader_alive;
        uct_replay_tx_free_chunk(tx);
    }

    uct_replay_bounce_shrink(tx->bounce);
}

static ucs_status_t
uct_replay_tx_map_block(uct_replay_tx_t *tx, uct_replay_block_t *block)
{
    ucs_status_t status;

    if (ucs_likely(tx->mapped_ids[block->index] == block->id)) {
        return UCS_OK;
    }

    if (!uct_replay_tx_can_map(tx)) {
        return UCS_ERR_NO_RESOURCE;
    }

    status = uct_replay_tx_map(
            tx,
            (uct_replay_hdr_t){.id      = block->index,
                               .key     = block->id,
                               .address = UCT_REPLAY_BLOCK_SIZE},
            block->shm.file);
    block->num_readers += (status == UCS_OK);
    return status;
}

static ucs_status_t uct_replay_tx_open_chunk(uct_replay_tx_t *tx, size_t size)
{
    uct_replay_bounce_chunk_t *chunk = uct_replay_tx_chunk(tx, tx->num_closed);
    ucs_status_t status;

    uct_replay_tx_refresh(tx);
    uct_replay_tx_free_chunks(tx);
    if (((tx->num_closed - tx->num_freed) == UCT_REPLAY_TX_CHUNKS) ||
        ((tx->leased_length + size) > UCT_REPLAY_BOUNCE_PER_PEER)) {
        return UCS_ERR_NO_RESOURCE;
    }

    status = uct_replay_bounce_alloc(tx->bounce, size,
                                     !uct_replay_tx_holds_chunks(tx),
                                     &chunk->lease);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_tx_map_block(tx, chunk->lease.block);
    if (status != UCS_OK) {
        uct_replay_bounce_free(tx->bounce, &chunk->lease);
        return status;
    }

    chunk->start = tx->tail;
    return UCS_OK;
}

int uct_replay_tx_stamp_chunks(uct_replay_tx_t *tx)
{
    const uint64_t before = tx->num_stamped;
    const uct_replay_bounce_chunk_t *chunk;

    for (; uct_replay_tx_is_copying(tx); ++tx->num_stamped) {
        chunk = uct_replay_tx_chunk(tx, tx->num_stamped);
        if (!uct_replay_sched_is_done(tx->sched, chunk->sn) ||
            (tx->submitter.error != UCS_OK)) {
            break;
        }
        uct_replay_tx_stamp(tx, chunk->start);
    }

    return tx->num_stamped != before;
}

void uct_replay_tx_end_chunk(uct_replay_tx_t *tx)
{
    if (tx->open_length > 0) {
        uct_replay_tx_close_chunk(tx);
        uct_replay_tx_stamp_chunks(tx);
    }
}

ucs_status_t uct_replay_tx_write_bounce(uct_replay_tx_t *tx,
                                        const uct_replay_transfer_t *transfer,
                                        uct_replay_hdr_t *hdr)
{
    uct_replay_lease_t *lease = &uct_replay_tx_chunk(tx, tx->num_closed)->lease;
    uct_replay_copy_t copy;
    uct_replay_mem_t block;
    ucs_status_t status;

    if (!uct_replay_sched_has_room(tx->sched, 1)) {
        return UCS_ERR_NO_RESOURCE;
    }

    if (tx->open_length == 0) {
        status = uct_replay_tx_open_chunk(
                tx, uct_replay_staged_step(transfer->op_length,
                                           UCT_REPLAY_BLOCK_SIZE));
        if (status != UCS_OK) {
            return status;
        }
    }

    if (transfer->mem->type != UCS_MEMORY_TYPE_HOST) {
        uct_replay_shm_pin(&lease->block->shm);
    }

    tx->submitter.whole_length = transfer->op_length;

    block = uct_replay_shm_mem(&lease->block->shm);
    copy  = (uct_replay_copy_t){(uintptr_t)lease->chunk.start + tx->open_length,
                                transfer->local_addr,
                                ucs_min(hdr->length,
                                        lease->chunk.length - tx->open_length)};
    status = uct_replay_sched_copy(tx->sched, &tx->submitter, &copy, &block,
                                   transfer->mem);
    if (status != UCS_OK) {
        if (tx->open_length == 0) {
            uct_replay_bounce_free(tx->bounce, lease);
        }
        return status;
    }

    hdr->id     = lease->block->index;
    hdr->length = copy.length;
    hdr->offset = copy.dst - block.start;
    hdr->origin = copy.dst;
    uct_replay_tx_push(tx, *hdr, tx->open_length > 0);
    if (transfer->mem->type == UCS_MEMORY_TYPE_HOST) {
        tx->sched->usage->bounced += copy.length;
    }

    tx->open_length += copy.length;
    if (tx->open_length == lease->chunk.length) {
        /* A reader that hears nothing for long takes us for absent */
        uct_replay_tx_end_chunk(tx);
    }

    return UCS_OK;
}
