/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A client's lifetime and progress: replies, completions, and the loss of the
 * peer */

#include "config.h"

#include "client.h"

static uct_replay_client_t *uct_replay_client(uct_replay_conn_t *conn)
{
    return ucs_container_of(conn, uct_replay_client_t, conn);
}

static uct_replay_pending_op_t *
uct_replay_client_pending_op_at(uct_replay_client_t *client, uint64_t index)
{
    return &client->pending_ops[index % UCT_REPLAY_CLIENT_PENDING_OPS];
}

uct_replay_pending_op_t *
uct_replay_client_add_pending_op(uct_replay_client_t *client,
                                 uct_replay_pending_op_t pending_op)
{
    uct_replay_pending_op_t *added =
            uct_replay_client_pending_op_at(client, client->next_pending_op++);

    *added = pending_op;
    uct_replay_client_await(client);
    return added;
}

/* A reply may start before what we still lack, if we have read that far by
 * direct access */
static int uct_replay_get_is_answered_by(const uct_replay_get_t *get,
                                         const uct_replay_hdr_t *hdr)
{
    return (hdr->key == get->position) && (hdr->address <= get->remote_addr) &&
           uct_replay_range_contains(get->remote_start,
                                     get->remote_addr + get->length,
                                     hdr->address, hdr->length);
}

/* The destination of a reply comes from our own list of gets, never from the
 * peer */
static ucs_status_t uct_replay_client_take_reply(uct_replay_conn_t *conn,
                                                 const uct_replay_item_t *item)
{
    const uct_replay_hdr_t *hdr = &item->hdr;
    uct_replay_client_t *client = uct_replay_client(conn);
    uct_replay_get_t *get       = uct_replay_client_get_at(client,
                                                           client->unanswered_get);
    const int is_late           = (hdr->key < client->takeover.end);
    const size_t overlap        = get->remote_addr - hdr->address;
    uct_replay_step_t *step;
    ucs_status_t status;
    size_t length;

    if (((hdr->type != UCT_REPLAY_ELEM_INLINE) &&
         (hdr->type != UCT_REPLAY_ELEM_SHARED)) ||
        (!is_late && ((client->unanswered_get == client->next_get) ||
                      !uct_replay_get_is_answered_by(get, hdr)))) {
        return uct_replay_fifo_corrupt("a reply answers no get");
    }

    step = uct_replay_rx_step(&conn->rx, item, NULL);
    if (step == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    if (is_late || (overlap >= hdr->length)) {
        uct_replay_rx_pop(&conn->rx, item);
        return UCS_OK;
    }

    length = hdr->length - overlap;
    if (get->local_addr == 0) {
        uct_replay_rx_pop(&conn->rx, item);
    } else {
        status = uct_replay_rx_copy_in(&conn->rx, item, step,
                                       get->local_addr - overlap, &get->mem);
        if (status != UCS_OK) {
            return status;
        }
        get->local_addr += length;
    }

    get->sn                 = step->sn;
    get->remote_addr       += length;
    get->length            -= length;
    client->unanswered_get += (get->length == 0);
    return UCS_OK;
}

/* Accepts the server's done position, after checking that every get before it
 * really has its bytes in place here */
static ucs_status_t uct_replay_client_take_acks(uct_replay_client_t *client)
{
    const uct_replay_rx_t *rx = &client->conn.rx;
    const uint64_t done       = client->conn.tx.done;
    const uct_replay_get_t *get;

    if (done <= client->acked) {
        return UCS_OK;
    }

    if (ucs_unlikely(client->conn.tx.fifo->taken_end != client->takeover.end)) {
        return uct_replay_fifo_corrupt("its reader may have skipped a copy");
    }

    for (; client->first_get != client->next_get; ++client->first_get) {
        get = uct_replay_client_get_at(client, client->first_get);
        if (get->position >= done) {
            break;
        }

        if ((client->first_get == client->unanswered_get) ||
            !uct_replay_sched_is_done(rx->sched, get->sn)) {
            return uct_replay_fifo_corrupt("a get was done before its reply");
        }
    }

    client->acked = done;
    return UCS_OK;
}

static void uct_replay_client_advance(uct_replay_client_t *client)
{
    uct_replay_conn_t *conn = &client->conn;
    /* Read this first. Whatever the peer wrote before it went away is then
     * still processed below. */
    const ucs_status_t end = conn->socket.end;

    uct_replay_conn_read(conn, uct_replay_client_take_reply);
    if (conn->status == UCS_OK) {
        uct_replay_conn_fail(conn, uct_replay_client_take_acks(client));
    }

    if (ucs_unlikely(end != UCS_INPROGRESS) && (conn->status == UCS_OK)) {
        uct_replay_log((end == UCS_OK)                   ? UCS_LOG_LEVEL_DEBUG :
                       (end == UCS_ERR_CONNECTION_RESET) ? UCS_LOG_LEVEL_DIAG :
                                                           UCS_LOG_LEVEL_ERROR,
                       "the peer ended the connection: %s",
                       ucs_status_string(end));
        uct_replay_conn_fail(conn,
                             (end == UCS_OK) ? UCS_ERR_CONNECTION_RESET : end);
    }

    if (!client->direct.is_impossible && (conn->status == UCS_OK)) {
        uct_replay_client_take_over(client);
    }

    if (uct_replay_client_is_writing(client) && (conn->status == UCS_OK)) {
        uct_replay_conn_fail(conn, uct_replay_client_write(client));
    }
}

static int uct_replay_client_has_lost(const uct_replay_client_t *client)
{
    return client->rma_end > client->acked;
}

static void uct_replay_client_close(uct_replay_client_t *client)
{
    uct_replay_conn_t *conn = &client->conn;
    const int can_tell      = (conn->tx.fifo != NULL) &&
                         (conn->socket.fd.value >= 0);
    const uct_replay_pending_op_t *pending_op;
    uint64_t index;

    /* The user is about to get these buffers back, so tell the server not to
     * read them. A forked child has no socket, and must not cancel its parent's
     * operations. */
    for (index = client->first_pending_op;
         (index != client->next_pending_op) && can_tell; ++index) {
        pending_op = uct_replay_client_pending_op_at(client, index);
        if ((pending_op->end > client->acked) &&
            (pending_op->start < pending_op->end)) {
            conn->tx.fifo->cancel_at = pending_op->start;
            /* Pairs with the check in uct_replay_rx_peek_any */
            uct_replay_keep_order();
            break;
        }
    }

    if (uct_replay_client_is_writing(client)) {
        client->rma_end          = UINT64_MAX;
        client->request.num_iovs = 0;
    }

    /* A peer that closes normally, with nothing in flight, is not an error */
    client->must_report |= (conn->socket.end != UCS_OK) ||
                           uct_replay_client_has_lost(client) ||
                           (conn->poller->num_checks < client->keepalive_end);
    uct_replay_direct_cleanup(&client->direct);
    uct_replay_conn_close(conn);
}

/* Whether a dead peer's puts are still being copied here. The error handler
 * must wait for those, because the user will then free their destinations. */
static int uct_replay_client_is_peer_writing(const uct_replay_client_t *client)
{
    const uct_replay_conn_t *conn;

    if (client->conn.socket.end != UCS_ERR_CONNECTION_RESET) {
        return 0;
    }

    uct_replay_poller_check(client->conn.poller);
    ucs_list_for_each(conn, &client->conn.poller->conns, link) {
        if (conn->is_server &&
            (conn->socket.peer_process_id == client->peer_process_id) &&
            (uct_replay_rx_has_elem(&conn->rx) ||
             uct_replay_rx_has_steps(&conn->rx) || (conn->rx.fifo == NULL))) {
            return 1;
        }
    }

    return 0;
}

static int uct_replay_client_owes_report(const uct_replay_client_t *client)
{
    return client->must_report && !client->has_reported &&
           (client->conn.status != UCS_ERR_CANCELED);
}

static void uct_replay_client_report(uct_replay_client_t *client)
{
    uct_replay_poller_t *poller = client->conn.poller;

    if (uct_replay_client_is_peer_writing(client)) {
        return;
    }

    client->has_reported = 1;
    poller->has_work     = 1;
    if (uct_replay_client_has_lost(client)) {
        uct_replay_submitter_fail(poller->sched, client->submitter, 0,
                                  client->conn.status);
    } else {
        uct_replay_submitter_announce(poller->sched, client->submitter,
                                      client->conn.status);
    }
}

static void uct_replay_client_complete_one(uct_replay_client_t *client)
{
    const uct_replay_pending_op_t pending_op =
            *uct_replay_client_pending_op_at(client,
                                             client->first_pending_op++);

    client->has_failed_pending_op |= (pending_op.end > client->acked);
    if (client->has_failed_pending_op && (pending_op.comp != NULL)) {
        uct_completion_update_status(pending_op.comp, client->conn.status);
    }

    if (pending_op.bcopy != NULL) {
        if (!client->has_failed_pending_op) {
            pending_op.bcopy->unpack(pending_op.bcopy->arg,
                                     pending_op.bcopy->data,
                                     pending_op.bcopy->length);
        }
        pending_op.bcopy->is_taken = 0;
    }

    uct_replay_invoke_completion(pending_op.comp);
}

static unsigned
uct_replay_client_complete(uct_replay_client_t *client, unsigned budget)
{
    unsigned count = 0;

    while ((client->first_pending_op != client->next_pending_op) &&
           (client->conn.is_closed ||
            (uct_replay_client_pending_op_at(client, client->first_pending_op)
                     ->end <= client->acked))) {
        if (count == budget) {
            client->conn.poller->has_work = 1;
            break;
        }

        uct_replay_client_complete_one(client);
        ++count;
    }

    return count;
}

static unsigned uct_replay_client_poll(uct_replay_conn_t *conn, unsigned budget)
{
    uct_replay_client_t *client = uct_replay_client(conn);
    unsigned count              = 0;

    if (ucs_likely(conn->status == UCS_OK)) {
        uct_replay_client_advance(client);
    }

    if (ucs_unlikely(conn->status != UCS_OK) && !conn->is_closed) {
        uct_replay_client_close(client);
    }

    /* Reporting makes the error handler run after this poll. Completions wait
     * for the next poll, so that they come after it. */
    if (ucs_unlikely(uct_replay_client_owes_report(client))) {
        uct_replay_client_report(client);
    } else {
        count = uct_replay_client_complete(client, budget);
    }

    conn->is_waiting = (client->submitter != NULL) &&
                       (uct_replay_client_is_busy(client) ||
                        uct_replay_client_owes_report(client) ||
                        uct_replay_tx_holds_chunks(&conn->tx) ||
                        !uct_replay_client_has_resources(client));
    uct_replay_direct_rest(&client->direct);
    return count;
}

static void uct_replay_client_free(uct_replay_conn_t *conn)
{
    uct_replay_client_t *client = uct_replay_client(conn);

    free(client->request.more_iovs);
    free(client->bcopies);
    free(client);
}

static int uct_replay_client_needs_acks(uct_replay_conn_t *conn)
{
    return !uct_replay_client_is_unattended(uct_replay_client(conn));
}

static const uct_replay_conn_ops_t uct_replay_client_ops = {
    .poll       = uct_replay_client_poll,
    .needs_acks = uct_replay_client_needs_acks,
    .free       = uct_replay_client_free};

ucs_status_t uct_replay_client_create(uct_replay_poller_t *poller,
                                      uint64_t process_id, uint64_t iface_id,
                                      uct_replay_submitter_t *submitter,
                                      uct_replay_mem_cache_t *mem_cache,
                                      uct_replay_client_t **client_p)
{
    uct_replay_client_t *client = uct_replay_calloc(sizeof(*client),
                                                    "an endpoint");
    uct_replay_conn_t *conn     = &client->conn;
    ucs_status_t status;

    if (client == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_replay_socket_connect(&conn->socket, process_id, iface_id);
    if (status != UCS_OK) {
        free(client);
        return status;
    }

    status = uct_replay_conn_init(conn, poller, &uct_replay_client_ops);
    if (status != UCS_OK) {
        uct_replay_conn_destroy(conn);
        return status;
    }

    uct_replay_direct_init(&client->direct, conn, process_id);
    client->submitter       = submitter;
    client->mem_cache       = mem_cache;
    client->peer_process_id = process_id;
    client->key_mask        = uct_replay_key_mask(process_id);
    *client_p               = client;
    return UCS_OK;
}

/* Operations that are already done still succeed */
static void uct_replay_client_cancel(uct_replay_client_t *client)
{
    uct_replay_conn_t *conn = &client->conn;

    if (conn->status == UCS_OK) {
        if (conn->tx.fifo != NULL) {
            uct_replay_tx_refresh(&conn->tx);
            uct_replay_conn_fail(conn, uct_replay_client_take_acks(client));
        }

        uct_replay_conn_fail(conn, UCS_ERR_CANCELED);
    }

    client->has_reported = 1;
    if (!conn->is_closed) {
        uct_replay_client_close(client);
    }
}

void uct_replay_client_destroy(uct_replay_client_t *client)
{
    uct_replay_client_cancel(client);
    client->submitter = NULL;
    uct_replay_client_complete(client, UINT_MAX);
    uct_replay_conn_destroy(&client->conn);
}

/* A flush has no buffer to cancel, so its range of elements is empty */
static void
uct_replay_client_add_flush(uct_replay_client_t *client, uct_completion_t *comp)
{
    uct_replay_client_add_pending_op(
            client, (uct_replay_pending_op_t){.comp  = comp,
                                              .start = client->rma_end,
                                              .end   = client->rma_end});
}

ucs_status_t uct_replay_client_flush(uct_replay_client_t *client,
                                     unsigned flags, uct_completion_t *comp)
{
    const int is_cancel = flags & UCT_FLUSH_FLAG_CANCEL;

    if (is_cancel && uct_replay_client_is_busy(client)) {
        uct_replay_client_cancel(client);
    }

    if (!uct_replay_client_is_busy(client)) {
        return (uct_replay_client_has_lost(client) && !is_cancel) ?
                       client->conn.status :
                       UCS_OK;
    }

    if (comp == NULL) {
        return UCS_INPROGRESS;
    }

    if (!uct_replay_client_has_pending_op(client)) {
        return UCS_ERR_NO_RESOURCE;
    }

    uct_replay_client_add_flush(client, comp);
    return UCS_INPROGRESS;
}

/* A busy client is always active, so only active connections need this check */
static int uct_replay_conn_needs_flush(uct_replay_conn_t *conn)
{
    const uct_replay_client_t *client = uct_replay_client(conn);

    /* Lost operations fail the worker's flush only once they are reported, so
     * wait for that too */
    return !conn->is_server && (uct_replay_client_is_busy(client) ||
                                (uct_replay_client_has_lost(client) &&
                                 uct_replay_client_owes_report(client)));
}

int uct_replay_client_can_flush_all(uct_replay_poller_t *poller)
{
    uct_replay_conn_t *conn;

    ucs_list_for_each(conn, &poller->active_conns, active_link) {
        if (uct_replay_conn_needs_flush(conn) &&
            !uct_replay_client_has_pending_op(uct_replay_client(conn))) {
            return 0;
        }
    }

    return 1;
}

ucs_status_t
uct_replay_client_flush_all(uct_replay_poller_t *poller, uct_completion_t *comp)
{
    uct_replay_conn_t *conn;
    ucs_status_t status;

    ucs_list_for_each(conn, &poller->active_conns, active_link) {
        if ((comp == NULL) && uct_replay_conn_needs_flush(conn)) {
            uct_replay_sched_issue(poller->sched);
            return UCS_INPROGRESS;
        }
    }

    status = uct_replay_sched_flush(poller->sched, NULL, comp);
    if (comp == NULL) {
        return status;
    }

    ucs_list_for_each(conn, &poller->active_conns, active_link) {
        if (!uct_replay_conn_needs_flush(conn)) {
            continue;
        }

        if (status == UCS_INPROGRESS) {
            ++comp->count;
        } else {
            uct_completion_update_status(comp, status);
        }

        uct_replay_client_add_flush(uct_replay_client(conn), comp);
        status = UCS_INPROGRESS;
    }

    return status;
}
