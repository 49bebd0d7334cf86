/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Taking over from a server that does not answer.
 *
 * The server copies faster than we can, since it has threads and needs no
 * system call, so each put or get goes to it first. If it makes no progress for
 * a while, we carry out the elements of our own FIFO by direct access, oldest
 * first, and mark them as taken. The server is then "away" until it has skipped
 * them, and new operations bypass the FIFO.
 */

#include "config.h"

#include "client.h"

/* How long the server may be silent before we take over, in ns. A put waits
 * longer, because its sender seldom waits for it. */
#define UCT_REPLAY_GET_WAIT 100000
#define UCT_REPLAY_PUT_WAIT 3000000

/* A get also waits as long as its first direct copy would take, at this many
 * bytes a nanosecond. A server that is at work answers within that time. */
#define UCT_REPLAY_DIRECT_SPEED 3

/* The most elements to take over in one poll */
#define UCT_REPLAY_TAKEOVER_ROUND 256

/* A fenced operation must not overtake a message that the server has not read
 */
static int uct_replay_client_may_overtake(const uct_replay_client_t *client)
{
    return client->takeover.fenced_end <= client->conn.tx.fifo->head;
}

int uct_replay_client_can_bypass(uct_replay_client_t *client)
{
    uct_replay_tx_refresh(&client->conn.tx);
    return uct_replay_client_is_away(client) &&
           (client->rma_end <= client->acked) &&
           uct_replay_client_may_overtake(client);
}

ucs_status_t uct_replay_client_bypass(uct_replay_client_t *client,
                                      uct_replay_transfer_t *transfer)
{
    const ucs_status_t status =
            uct_replay_client_can_bypass(client) ?
                    uct_replay_direct_copy(&client->direct,
                                           client->request.verb, transfer) :
                    UCS_ERR_UNSUPPORTED;

    /* Progress must see this, to close the peer's file later */
    uct_replay_conn_activate(&client->conn);
    return ((status == UCS_OK) && (transfer->length > 0)) ?
                   UCS_ERR_NO_RESOURCE :
                   status;
}

/* Moves the cursor to the oldest put, get or atomic that is not done, and
 * copies its header. Returns zero if the server cannot reach one yet. The
 * server can write to the FIFO, so no size in it is trusted. */
static int
uct_replay_client_find_next(uct_replay_client_t *client, uct_replay_hdr_t *hdr)
{
    uct_replay_tx_t *tx = &client->conn.tx;
    const uint64_t end  = uct_replay_tx_stamped_end(tx);
    uint64_t *cursor    = &client->takeover.cursor;
    size_t size, to_end;

    for (*cursor  = ucs_max(*cursor, client->acked); *cursor < end;
         *cursor += size) {
        *hdr = uct_replay_fifo_elem(tx->fifo, *cursor)->hdr;
        atomic_signal_fence(memory_order_seq_cst);

        to_end = uct_replay_fifo_to_end(*cursor);
        size   = (hdr->type == UCT_REPLAY_ELEM_PAD) ?
                         to_end :
                         uct_replay_elem_size(hdr->type, hdr->length);
        if (size > ucs_min(to_end, end - *cursor)) {
            return 0;
        }

        if (((hdr->type >= UCT_REPLAY_ELEM_INLINE) &&
             (hdr->type <= UCT_REPLAY_ELEM_GET)) ||
            uct_replay_hdr_is_amo(hdr)) {
            return 1;
        }
    }

    return 0;
}

static void uct_replay_client_mark_taken(uct_replay_client_t *client,
                                         const uct_replay_hdr_t *hdr)
{
    client->takeover.end = client->takeover.cursor +
                           uct_replay_elem_size(hdr->type, hdr->length);
    client->takeover.num_trials     = 0;
    client->acked                   = client->takeover.end;
    client->conn.tx.fifo->taken_end = client->takeover.end;
}

/* A get may be read twice, so the server needs no warning. Whatever it still
 * replies is checked against the get as it then stands. */
static ucs_status_t uct_replay_client_take_get(uct_replay_client_t *client,
                                               const uct_replay_hdr_t *hdr)
{
    uct_replay_get_t *get = uct_replay_client_get_at(client, client->first_get);
    uct_replay_transfer_t transfer = {.key         = hdr->key,
                                      .remote_addr = get->remote_addr,
                                      .local_addr  = get->local_addr,
                                      .length      = get->length,
                                      .mem         = &get->mem};
    ucs_status_t status;

    if ((client->first_get == client->next_get) ||
        (get->position != client->takeover.cursor)) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (get->local_addr != 0) {
        status = uct_replay_direct_copy(&client->direct, UCT_REPLAY_GET,
                                        &transfer);
        if (status != UCS_OK) {
            return status;
        }

        get->remote_addr = transfer.remote_addr;
        get->local_addr  = transfer.local_addr;
        get->length      = transfer.length;
        if (get->length > 0) {
            return UCS_INPROGRESS;
        }
    }

    ++client->first_get;
    client->unanswered_get = ucs_max(client->unanswered_get, client->first_get);
    uct_replay_client_mark_taken(client, hdr);
    return UCS_OK;
}

/* A put must not land twice, because the second could overwrite newer data */
static ucs_status_t uct_replay_client_take_put(uct_replay_client_t *client,
                                               const uct_replay_hdr_t *hdr)
{
    uct_replay_tx_t *tx        = &client->conn.tx;
    const uint64_t position    = client->takeover.cursor;
    const uint64_t data        = (hdr->type == UCT_REPLAY_ELEM_SHARED) ?
                                         hdr->origin :
                                         ((uintptr_t)uct_replay_fifo_elem(tx->fifo,
                                                                          position) +
                                   UCT_REPLAY_INLINE_OFFSET);
    const uct_replay_mem_t mem = uct_replay_host_mem(data, data + hdr->length);
    uct_replay_transfer_t transfer = {.key         = hdr->key,
                                      .remote_addr = hdr->address,
                                      .local_addr  = data,
                                      .length      = hdr->length,
                                      .mem         = &mem};
    uint64_t holder                = UCT_REPLAY_PUTS_BY_NOBODY;
    ucs_status_t status;

    if (!atomic_compare_exchange_strong(&tx->fifo->puts_lock, &holder,
                                        UCT_REPLAY_PUTS_BY_WRITER)) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = (tx->fifo->head <= position) ? UCS_OK : UCS_ERR_UNSUPPORTED;
    while ((status == UCS_OK) && (transfer.length > 0)) {
        status = uct_replay_direct_copy(&client->direct, UCT_REPLAY_PUT,
                                        &transfer);
    }

    if (status == UCS_OK) {
        uct_replay_client_mark_taken(client, hdr);
    }

    tx->fifo->puts_lock = UCT_REPLAY_PUTS_BY_NOBODY;
    return status;
}

/* Returns how long the server may be silent about this element */
static uint64_t uct_replay_client_wait_for(uct_replay_client_t *client,
                                           const uct_replay_hdr_t *hdr)
{
    const uct_replay_get_t *get = uct_replay_client_get_at(client,
                                                           client->first_get);

    if (uct_replay_client_is_away(client)) {
        return 0;
    }

    if (hdr->type != UCT_REPLAY_ELEM_GET) {
        return client->takeover.is_in_trial ? UCT_REPLAY_GET_WAIT :
                                              UCT_REPLAY_PUT_WAIT;
    }

    return UCT_REPLAY_GET_WAIT +
           ((uct_replay_rx_find_mapping(&client->conn.rx, get->remote_addr) !=
             NULL) ?
                    0 :
                    (ucs_min(get->length, UCT_REPLAY_BLOCK_SIZE) /
                     UCT_REPLAY_DIRECT_SPEED));
}

/* Returns when to look again, or zero if only the server can bring news */
static uint64_t
uct_replay_client_take_some(uct_replay_client_t *client, uint64_t now)
{
    uct_replay_takeover_t *takeover = &client->takeover;
    ucs_status_t status             = UCS_OK;
    size_t length                   = 0;
    uct_replay_hdr_t hdr;
    unsigned count;
    uint64_t due;

    for (count = 0; (status == UCS_OK) && (count < UCT_REPLAY_TAKEOVER_ROUND) &&
                    (length < UCT_REPLAY_BLOCK_SIZE);
         ++count) {
        if (!uct_replay_client_find_next(client, &hdr)) {
            return 0;
        }

        due = takeover->heard_at + uct_replay_client_wait_for(client, &hdr);
        if (now < due) {
            return due;
        }

        /* The server is back, and is quicker at the rest */
        if (uct_replay_rx_has_elem(&client->conn.rx)) {
            return now;
        }

        /* No system call updates another process's memory atomically */
        length += hdr.length;
        status  = (uct_replay_hdr_is_amo(&hdr) ||
                  !uct_replay_client_may_overtake(client)) ?
                          UCS_ERR_UNSUPPORTED :
                  (hdr.type == UCT_REPLAY_ELEM_GET) ?
                          uct_replay_client_take_get(client, &hdr) :
                          uct_replay_client_take_put(client, &hdr);
    }

    /* The cause may pass, so try again, but less and less often */
    takeover->is_refused = (status == UCS_ERR_UNSUPPORTED);
    if (takeover->is_refused) {
        return now + UCT_REPLAY_PUT_WAIT + (now - takeover->heard_at);
    }

    uct_replay_conn_fail(&client->conn, status);
    return now;
}

void uct_replay_client_take_over(uct_replay_client_t *client)
{
    uct_replay_takeover_t *takeover = &client->takeover;
    uct_replay_conn_t *conn         = &client->conn;
    const uint64_t answers          = conn->rx.head + conn->tx.done;
    uint64_t now;

    /* The clock starts only at a poll that finds nothing new, which keeps it
     * off the path of a server that answers */
    if ((client->rma_end <= client->acked) || (answers != takeover->answers) ||
        uct_replay_rx_has_steps(&conn->rx) ||
        uct_replay_rx_has_elem(&conn->rx)) {
        takeover->answers    = answers;
        takeover->is_refused = 0;
        takeover->heard_at   = 0;
        conn->wake_at        = 0;
        return;
    }

    now = uct_replay_nsec();
    if (takeover->heard_at == 0) {
        takeover->heard_at = now;
        conn->wake_at      = uct_replay_client_is_away(client) ?
                                     now :
                                     (now + UCT_REPLAY_GET_WAIT);
    }

    if (now >= conn->wake_at) {
        conn->wake_at = uct_replay_client_take_some(client, now);

        /* The server may have found the puts locked, and gone to sleep */
        uct_replay_socket_doorbell(&conn->socket,
                                   &conn->tx.fifo->reader_sleeps);
    }
}
