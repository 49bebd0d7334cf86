/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "tx.h"

#include "uct/replay/mem/region.h"

#include <string.h>

/* Up to this size, copying into the FIFO costs less than the reader's fetch
 * from the source */
#define UCT_REPLAY_UNSHARED_MAX 256

void uct_replay_tx_init(uct_replay_tx_t *tx, const uct_replay_socket_t *sock,
                        uct_replay_sched_t *sched, uct_replay_bounce_t *bounce)
{
    tx->bounce                = bounce;
    tx->socket                = sock;
    tx->sched                 = sched;
    tx->submitter.is_internal = 1;
}

ucs_status_t
uct_replay_tx_pass(uct_replay_tx_t *tx, uct_replay_ctrl_t ctrl, int fd)
{
    const ucs_status_t status = uct_replay_socket_send(tx->socket, ctrl, fd);

    tx->is_held_back = (status == UCS_ERR_NO_RESOURCE);
    return status;
}

ucs_status_t uct_replay_tx_open_slow(uct_replay_tx_t *tx)
{
    /* The salt is odd, so that no valid stamp is zero, which a new FIFO is
     * filled with */
    const uct_replay_ctrl_t ctrl = {.type       = UCT_REPLAY_CTRL_FIFO,
                                    .salt       = uct_replay_random() | 1,
                                    .process_id = uct_replay_process_id()};
    uct_replay_shm_t *memory     = &tx->fifo_shm;
    ucs_status_t status;

    status = uct_replay_shm_create(memory, "replay_copy fifo",
                                   sizeof(*tx->fifo), UCT_REPLAY_MEMFD_SPARSE,
                                   UCS_LOG_LEVEL_ERROR);
    if (status != UCS_OK) {
        return status;
    }

    ((uct_replay_fifo_t *)memory->start)->cancel_at = UINT64_MAX;
    status = uct_replay_tx_pass(tx, ctrl, memory->file);
    if (status != UCS_OK) {
        return status;
    }

    uct_replay_shm_close_file(memory);
    tx->fifo = (uct_replay_fifo_t *)memory->start;
    tx->salt = ctrl.salt;
    return UCS_OK;
}

void uct_replay_tx_close(uct_replay_tx_t *tx)
{
    uct_replay_sched_detach(tx->sched, &tx->submitter);
    uct_replay_tx_leave_bounce(tx);
    uct_replay_shm_close(&tx->fifo_shm);
    tx->fifo         = NULL;
    tx->is_held_back = 0;
    tx->num_maps     = 0;
}

uint64_t uct_replay_tx_stamped_end(uct_replay_tx_t *tx)
{
    return (uct_replay_tx_is_copying(tx) || (tx->open_length > 0)) ?
                   uct_replay_tx_chunk(tx, tx->num_stamped)->start :
                   tx->tail;
}

void uct_replay_tx_refresh(uct_replay_tx_t *tx)
{
    const uint64_t done = tx->fifo->done;

    if (ucs_unlikely((done < tx->done) ||
                     (done > uct_replay_tx_stamped_end(tx)))) {
        tx->is_corrupt = 1;
    } else {
        tx->done = done;
    }
}

uct_replay_elem_t *uct_replay_tx_reserve(uct_replay_tx_t *tx, size_t size)
{
    const size_t to_end = uct_replay_fifo_to_end(tx->tail);

    if (ucs_unlikely(size > to_end)) {
        uct_replay_fifo_elem(tx->fifo, tx->tail)->hdr = (uct_replay_hdr_t){
            .type = UCT_REPLAY_ELEM_PAD};
        uct_replay_tx_stamp(tx, tx->tail);
        tx->tail += to_end;
    }

    return uct_replay_fifo_elem(tx->fifo, tx->tail);
}

static ucs_status_t
uct_replay_tx_write_elem(uct_replay_tx_t *tx,
                         const uct_replay_transfer_t *transfer,
                         uct_replay_hdr_t *hdr)
{
    const int is_host = (transfer->mem->type == UCS_MEMORY_TYPE_HOST);
    ucs_status_t status;

    if (is_host && transfer->may_share &&
        (transfer->op_length > UCT_REPLAY_UNSHARED_MAX)) {
        status = uct_replay_tx_write_shared(tx, transfer, hdr);
        if (status != UCS_ERR_NO_ELEM) {
            return status;
        }
    }

    if (!is_host || (transfer->op_length > UCT_REPLAY_INLINE_MAX)) {
        status = uct_replay_tx_write_bounce(tx, transfer, hdr);

        /* During a shortage, the FIFO can carry host memory by itself */
        if (!is_host || (status == UCS_OK) || (status == UCS_ERR_NO_RESOURCE)) {
            return status;
        }

        hdr->length = ucs_min(hdr->length, UCT_REPLAY_INLINE_MAX);
    }

    hdr->type = UCT_REPLAY_ELEM_INLINE;
    uct_replay_tx_write_inline(tx, *hdr, (const void *)transfer->local_addr);
    return UCS_OK;
}

ucs_status_t
uct_replay_tx_write(uct_replay_tx_t *tx, uct_replay_transfer_t *transfer)
{
    uct_replay_hdr_t hdr;
    ucs_status_t status;

    tx->is_held_back = 0;
    while (transfer->length > 0) {
        hdr    = (uct_replay_hdr_t){.type    = UCT_REPLAY_ELEM_SHARED,
                                    .length  = ucs_min(transfer->length,
                                                       UCT_REPLAY_ELEM_MAX_DATA),
                                    .key     = transfer->key,
                                    .address = transfer->remote_addr};
        status = uct_replay_tx_has_room(tx) ?
                         uct_replay_tx_write_elem(tx, transfer, &hdr) :
                         UCS_ERR_NO_RESOURCE;
        if (status != UCS_OK) {
            return status;
        }

        if (hdr.type == UCT_REPLAY_ELEM_SHARED) {
            tx->borrowed_end = tx->tail;
        }

        uct_replay_transfer_skip(transfer, hdr.length);
    }

    return UCS_OK;
}

void uct_replay_tx_commit(uct_replay_tx_t *tx)
{
    uct_replay_tx_end_chunk(tx);
    tx->owes_commit = 0;

    /* This store is also the barrier that the doorbell needs. Pairs with
     * uct_replay_conn_arm_doorbell. */
    tx->fifo->tail = uct_replay_tx_stamped_end(tx);
    uct_replay_socket_doorbell(tx->socket, &tx->fifo->reader_sleeps);
}

void uct_replay_tx_commit_soon(uct_replay_tx_t *tx)
{
    uct_replay_tx_end_chunk(tx);
    tx->owes_commit = 1;
    uct_replay_socket_doorbell(tx->socket, &tx->fifo->reader_sleeps);
}

void uct_replay_tx_finish_copies(uct_replay_tx_t *tx)
{
    uct_replay_tx_commit(tx);
    while (uct_replay_tx_is_copying(tx) && (tx->submitter.error == UCS_OK)) {
        uct_replay_sched_wait(tx->sched,
                              uct_replay_tx_chunk(tx, tx->num_stamped)->sn);
        uct_replay_tx_stamp_chunks(tx);
        uct_replay_tx_commit(tx);
    }
}

ucs_status_t uct_replay_tx_advance(uct_replay_tx_t *tx)
{
    if (tx->fifo == NULL) {
        return UCS_OK;
    }

    if (tx->done != tx->tail) {
        uct_replay_tx_refresh(tx);
    }

    if (uct_replay_tx_holds_chunks(tx)) {
        uct_replay_tx_free_chunks(tx);
    }

    if (uct_replay_tx_stamp_chunks(tx) || tx->owes_commit) {
        uct_replay_tx_commit(tx);
    }

    if (ucs_unlikely(uct_replay_tx_must_sweep(tx))) {
        uct_replay_tx_sweep(tx);
    }

    return ucs_unlikely(tx->is_corrupt) ?
                   uct_replay_fifo_corrupt(
                           "its reader's position is impossible") :
                   tx->submitter.error;
}
