/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Sending private host memory and GPU memory through the bounce buffer */

#include "config.h"

#include "tx.h"

/* We may need two for one peer, for our puts and for its gets. Both together
 * stay under 32 MiB. */
#define UCT_REPLAY_BOUNCE_SIZE (14 * UCS_MBYTE)

static ucs_status_t uct_replay_tx_open_bounce(uct_replay_tx_t *tx)
{
    ucs_status_t status;

    if (!uct_replay_tx_can_map(tx)) {
        return UCS_ERR_NO_RESOURCE;
    }

    tx->bounce_space.size = UCT_REPLAY_BOUNCE_SIZE;
    status = uct_replay_shm_create(&tx->bounce, "replay_copy bounce",
                                   UCT_REPLAY_BOUNCE_SIZE);
    if (status == UCS_OK) {
        status = uct_replay_tx_map(tx, 0, tx->bounce.file, 0,
                                   UCT_REPLAY_BOUNCE_SIZE);
    }

    if (status == UCS_OK) {
        uct_replay_shm_close_file(&tx->bounce);
    }

    return status;
}

static void uct_replay_tx_free_chunks(uct_replay_tx_t *tx)
{
    const uct_replay_bounce_chunk_t *chunk;

    for (; tx->num_freed != tx->num_stamped; ++tx->num_freed) {
        chunk = uct_replay_tx_chunk(tx, tx->num_freed);
        if (chunk->end > tx->done) {
            return;
        }
        uct_replay_circbuf_free_to(&tx->bounce_space, chunk->bounce_end);
    }
}

static int uct_replay_tx_open_chunk(uct_replay_tx_t *tx)
{
    uct_replay_tx_refresh(tx);
    uct_replay_tx_free_chunks(tx);
    if ((tx->num_closed - tx->num_freed) == UCT_REPLAY_TX_CHUNKS) {
        return 0;
    }

    uct_replay_tx_chunk(tx, tx->num_closed)->start = tx->tail;
    return uct_replay_circbuf_room(&tx->bounce_space) > 0;
}

void uct_replay_tx_close_chunk(uct_replay_tx_t *tx)
{
    uct_replay_bounce_chunk_t *chunk = uct_replay_tx_chunk(tx,
                                                           tx->num_closed++);

    /* Launch now. Otherwise the scheduler would put many chunks in one batch,
     * and none could be sent until all were copied. */
    if (tx->open_length >= UCT_REPLAY_STAGED_MIN) {
        uct_replay_sched_issue(tx->sched);
    }

    /* Pad the chunk. That always fits, since the head is aligned too. */
    uct_replay_circbuf_take(&tx->bounce_space,
                            uct_replay_staging_align(tx->open_length) -
                                    tx->open_length);

    tx->open_length   = 0;
    chunk->end        = tx->tail;
    chunk->sn         = tx->submitter.last_sn;
    chunk->bounce_end = tx->bounce_space.tail;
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

ucs_status_t uct_replay_tx_write_bounce(uct_replay_tx_t *tx,
                                        const uct_replay_transfer_t *transfer,
                                        uct_replay_hdr_t *hdr)
{
    const size_t budget = uct_replay_staged_step(transfer->op_length,
                                                 UCT_REPLAY_STAGED_MAX);
    uct_replay_copy_t copy;
    uct_replay_mem_t bounce;
    ucs_status_t status;

    if (ucs_unlikely((tx->bounce.start == NULL) || (tx->bounce.file >= 0))) {
        status = uct_replay_tx_open_bounce(tx);
        if (status != UCS_OK) {
            return status;
        }
    }

    if ((tx->open_length >= budget) ||
        ((tx->open_length > 0) &&
         (uct_replay_circbuf_room(&tx->bounce_space) == 0))) {
        uct_replay_tx_close_chunk(tx);
    }

    if (!uct_replay_sched_has_room(tx->sched, 1) ||
        ((tx->open_length == 0) && !uct_replay_tx_open_chunk(tx))) {
        return UCS_ERR_NO_RESOURCE;
    }

    if (transfer->mem->type != UCS_MEMORY_TYPE_HOST) {
        uct_replay_shm_pin(&tx->bounce);
    }

    hdr->offset = uct_replay_circbuf_offset(&tx->bounce_space,
                                            tx->bounce_space.tail);
    hdr->length = ucs_min(ucs_min(hdr->length, budget - tx->open_length),
                          uct_replay_circbuf_room(&tx->bounce_space));
    bounce      = uct_replay_shm_mem(&tx->bounce);
    copy = (uct_replay_copy_t){bounce.start + hdr->offset, transfer->local_addr,
                               hdr->length};
    status = uct_replay_sched_copy(tx->sched, &tx->submitter, &copy, &bounce,
                                   transfer->mem);
    if (status != UCS_OK) {
        return status;
    }

    uct_replay_tx_push(tx, *hdr, tx->open_length > 0);
    tx->open_length += hdr->length;
    uct_replay_circbuf_take(&tx->bounce_space, hdr->length);
    return UCS_OK;
}
