/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The server: carrying out another process's requests, as far as its keys allow
 */

#include "config.h"

#include "conn.h"

#include "uct/replay/mem/resolve.h"

typedef struct {
    uct_replay_conn_t super;
    uct_replay_mem_cache_t mem_cache;
    unsigned budget;     /* calls to the user left in this poll */
    size_t replied;      /* bytes sent so far, for the get at the FIFO's head */
    int is_reading_host; /* replies may still be copying from host memory */
    uint64_t host_put_sn; /* the last copy into host memory in this poll, or
                             zero */
} uct_replay_server_t;

/* A request whose key, access and range have been checked */
typedef struct {
    uct_replay_step_t *step;
    uct_replay_side_t side;
    const uct_replay_mem_t *mem;
} uct_replay_grant_t;

static uct_replay_server_t *uct_replay_server(uct_replay_conn_t *conn)
{
    return ucs_derived_of(conn, uct_replay_server_t);
}

static ucs_status_t
uct_replay_server_admit(uct_replay_conn_t *conn, const uct_replay_item_t *item,
                        unsigned access, uct_replay_grant_t *grant)
{
    const uct_replay_hdr_t *hdr = &item->hdr;
    uct_replay_region_t *region = uct_replay_region_find(hdr->key);

    if (ucs_likely(region != NULL)) {
        grant->step = uct_replay_rx_step(&conn->rx, item, region);
        if (grant->step == NULL) {
            return UCS_ERR_NO_RESOURCE;
        }
    }

    /* Read the access before the key. If the region has been reused, a new
     * access then comes with a new key, which does not match. */
    if (ucs_unlikely((region == NULL) || !(region->peer_access & access) ||
                     (region->key != hdr->key))) {
        /* The client may just have finished this get, and said so to the user
         */
        if (uct_replay_rx_is_taken(&conn->rx, conn->rx.head)) {
            conn->poller->has_work = 1;
            return UCS_ERR_NO_RESOURCE;
        }

        uct_replay_error(
                "a peer's key 0x%lx is not that of any memory that it may %s",
                hdr->key,
                (access == UCT_MD_MEM_ACCESS_REMOTE_PUT) ? "write" :
                (access == UCT_MD_MEM_ACCESS_REMOTE_GET) ? "read" :
                                                           "update atomically");
        return UCS_ERR_INVALID_PARAM;
    }

    uct_replay_side_init(&grant->side, "peer's target",
                         &uct_replay_server(conn)->mem_cache);
    return uct_replay_side_resolve(&grant->side, region, hdr->address,
                                   hdr->length, &grant->mem);
}

static ucs_status_t
uct_replay_server_put(uct_replay_conn_t *conn, const uct_replay_item_t *item)
{
    uct_replay_grant_t grant;
    ucs_status_t status;

    status = uct_replay_server_admit(conn, item, UCT_MD_MEM_ACCESS_REMOTE_PUT,
                                     &grant);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_rx_copy_in(&conn->rx, item, grant.step,
                                   item->hdr.address, grant.mem);
    if ((item->hdr.type == UCT_REPLAY_ELEM_SHARED) &&
        (grant.mem->type == UCS_MEMORY_TYPE_HOST)) {
        uct_replay_server(conn)->host_put_sn = grant.step->sn;
    }

    return status;
}

/* A client cannot take over a put that we have begun, and the user may not call
 * progress again for a long time */
static void uct_replay_server_finish_writing(uct_replay_server_t *server)
{
    uct_replay_conn_t *conn   = &server->super;
    uct_replay_sched_t *sched = conn->poller->sched;

    if ((server->host_put_sn != 0) && sched->settings.direct &&
        (conn->status == UCS_OK)) {
        uct_replay_sched_wait(sched, server->host_put_sn);
        uct_replay_conn_fail(conn, uct_replay_rx_finish_steps(&conn->rx));
    }

    server->host_put_sn = 0;
}

static ucs_status_t uct_replay_server_reply(uct_replay_server_t *server,
                                            const uct_replay_hdr_t *get,
                                            const uct_replay_grant_t *grant)
{
    uct_replay_tx_t *tx            = &server->super.tx;
    const uint64_t address         = get->address + server->replied;
    const uint64_t before          = tx->tail;
    uct_replay_transfer_t transfer = {.key         = server->super.rx.head,
                                      .remote_addr = address,
                                      .local_addr  = address,
                                      .length = get->length - server->replied,
                                      .mem    = grant->mem,
                                      .op_length = ucs_max(get->offset,
                                                           get->length),
                                      .may_share = 1};
    const ucs_status_t status      = uct_replay_tx_write(tx, &transfer);

    server->replied = (status == UCS_OK) ? 0 : (get->length - transfer.length);
    if (tx->tail != before) {
        server->is_reading_host |= (grant->mem->type == UCS_MEMORY_TYPE_HOST) &&
                                   ((tx->open_length > 0) ||
                                    uct_replay_tx_is_copying(tx));
        grant->step->reply_end = tx->tail;
        grant->step->last_get  = transfer.key;
        grant->step->sn = ucs_max(grant->step->sn, tx->submitter.last_sn);
    }

    return status;
}

static ucs_status_t
uct_replay_server_get(uct_replay_conn_t *conn, const uct_replay_item_t *item)
{
    uct_replay_grant_t grant;
    ucs_status_t status;

    if (ucs_unlikely(uct_replay_conn_is_hung_up(conn))) {
        return UCS_ERR_CANCELED;
    }

    /* A get that takes several polls to answer is read again each time, and the
     * peer may have changed it */
    if (ucs_unlikely(uct_replay_server(conn)->replied >= item->hdr.length)) {
        return uct_replay_fifo_corrupt("a get has shrunk");
    }

    status = uct_replay_tx_open(&conn->tx);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_server_admit(conn, item, UCT_MD_MEM_ACCESS_REMOTE_GET,
                                     &grant);
    if (status == UCS_OK) {
        status = uct_replay_server_reply(uct_replay_server(conn), &item->hdr,
                                         &grant);
    }

    if (status == UCS_OK) {
        uct_replay_rx_pop(&conn->rx, item);
    }

    return status;
}

static ucs_status_t
uct_replay_server_amo(uct_replay_conn_t *conn, const uct_replay_item_t *item)
{
    const uct_replay_amo_t amo = uct_replay_hdr_amo(&item->hdr);
    const int must_reply       = (item->hdr.type == UCT_REPLAY_ELEM_FETCH);
    uct_replay_amo_word_t old;
    uct_replay_grant_t grant;
    ucs_status_t status;

    if (must_reply && ucs_unlikely(uct_replay_conn_is_hung_up(conn))) {
        return UCS_ERR_CANCELED;
    }

    /* The operation must run only once, so its reply must not have to wait */
    status = UCT_REPLAY_STEPS(
            must_reply ? uct_replay_tx_open(&conn->tx) : UCS_OK,
            (!must_reply || uct_replay_tx_has_room(&conn->tx)) ?
                    UCS_OK :
                    UCS_ERR_NO_RESOURCE,
            uct_replay_server_admit(conn, item, UCT_MD_MEM_ACCESS_REMOTE_ATOMIC,
                                    &grant),
            uct_replay_sched_amo(conn->poller->sched, &amo, grant.mem, &old));
    if (status != UCS_OK) {
        return status;
    }

    if (must_reply) {
        uct_replay_tx_write_inline(&conn->tx,
                                   (uct_replay_hdr_t){.length  = amo.size,
                                                      .key     = conn->rx.head,
                                                      .address = amo.address},
                                   &old);
        grant.step->result_end = conn->tx.tail;
    }

    uct_replay_rx_pop_into(&conn->rx, item, grant.step);
    return UCS_OK;
}

/* A client that takes a get over can tell the user, who may then free the
 * source. So no copy from it may be left when the user next runs. */
static void uct_replay_server_finish_reading(uct_replay_server_t *server)
{
    if (ucs_unlikely(server->is_reading_host)) {
        server->is_reading_host = 0;
        uct_replay_tx_finish_copies(&server->super.tx);
    }
}

/* Lets the client map the source of a get that it had to read more slowly, so
 * that the next one runs at the speed of the link */
static void
uct_replay_server_export(uct_replay_conn_t *conn, const uct_replay_hdr_t *get)
{
    const uct_replay_region_t *region    = uct_replay_region_find(get->key);
    const uct_replay_transfer_t transfer = {.local_addr = get->address,
                                            .length     = get->length,
                                            .op_length  = get->offset};
    const uct_replay_source_t *source;

    if ((region != NULL) &&
        (region->peer_access & UCT_MD_MEM_ACCESS_REMOTE_GET) &&
        uct_replay_range_contains(region->start, region->end, get->address,
                                  get->length) &&
        (get->offset > UCT_REPLAY_INLINE_MAX) &&
        !uct_replay_conn_is_hung_up(conn) &&
        (uct_replay_tx_open(&conn->tx) == UCS_OK) &&
        uct_replay_tx_has_room(&conn->tx)) {
        uct_replay_tx_export(&conn->tx, &transfer, &source);
    }

    /* Nothing depends on this, so do not poll to retry it */
    conn->tx.is_held_back = 0;
}

static ucs_status_t
uct_replay_server_skip(uct_replay_conn_t *conn, const uct_replay_item_t *item)
{
    if (item->hdr.type == UCT_REPLAY_ELEM_GET) {
        uct_replay_server(conn)->replied = 0;
        uct_replay_server_export(conn, &item->hdr);
    }

    conn->rx.has_skipped = 1;
    uct_replay_rx_pop(&conn->rx, item);
    return UCS_OK;
}

static ucs_status_t uct_replay_server_deliver(uct_replay_conn_t *conn,
                                              const uct_replay_item_t *item)
{
    const uct_am_handler_t *handler = &conn->poller->iface->am[item->hdr.id];
    uct_replay_server_t *server     = uct_replay_server(conn);
    ucs_status_t status;

    if (server->budget == 0) {
        conn->poller->has_work = 1;
        return UCS_ERR_NO_RESOURCE;
    }

    uct_replay_sched_issue_idle(conn->poller->sched);
    uct_replay_server_finish_reading(server);
    --server->budget;
    conn->poller->is_delivering = 1;
    status = handler->cb(handler->arg, item->data, item->hdr.length, 0);
    conn->poller->is_delivering = 0;
    uct_replay_rx_pop(&conn->rx, item);

    /* A handler that lacks the means to answer has no other way to say so */
    if (ucs_unlikely((status == UCS_ERR_NO_MEMORY) ||
                     (status == UCS_ERR_EXCEEDS_LIMIT))) {
        uct_replay_conn_fail(conn, status);
    }

    return conn->status;
}

static ucs_status_t
uct_replay_server_take(uct_replay_conn_t *conn, const uct_replay_item_t *item)
{
    const int is_get = (item->hdr.type == UCT_REPLAY_ELEM_GET);

    if (item->hdr.type == UCT_REPLAY_ELEM_MESSAGE) {
        return uct_replay_server_deliver(conn, item);
    }

    if (ucs_unlikely(uct_replay_hdr_is_amo(&item->hdr))) {
        return uct_replay_server_amo(conn, item);
    }

    /* A client that died with the lock will never give it back */
    if (!is_get && ucs_unlikely(!conn->rx.has_puts_lock) &&
        !uct_replay_rx_lock_puts(&conn->rx)) {
        return uct_replay_conn_is_hung_up(conn) ? UCS_ERR_CANCELED :
                                                  UCS_ERR_NO_RESOURCE;
    }

    if (uct_replay_rx_is_taken(&conn->rx, conn->rx.head)) {
        return uct_replay_server_skip(conn, item);
    }

    return is_get ? uct_replay_server_get(conn, item) :
                    uct_replay_server_put(conn, item);
}

/* A message that arrives after a pause is probably alone. Deliver it and
 * return, because reading a whole round would delay the user's answer. */
static int uct_replay_server_deliver_lone(uct_replay_conn_t *conn)
{
    uct_replay_item_t item;
    const ucs_status_t status = uct_replay_rx_peek(&conn->rx, &item);

    uct_replay_conn_fail(conn, status);
    return (status == UCS_OK) && (item.hdr.type == UCT_REPLAY_ELEM_MESSAGE) &&
           (uct_replay_server_deliver(conn, &item) == UCS_OK);
}

/* If the client has gone, the server still carries out what it wrote */
static int uct_replay_server_is_over(uct_replay_conn_t *conn)
{
    if (ucs_likely(!uct_replay_conn_is_hung_up(conn))) {
        return conn->status != UCS_OK;
    }

    if ((conn->status == UCS_OK) && (conn->rx.fifo == NULL) &&
        conn->socket.has_fifo) {
        return 0;
    }

    return (conn->status != UCS_OK) || (!uct_replay_rx_has_elem(&conn->rx) &&
                                        !uct_replay_rx_has_steps(&conn->rx));
}

static unsigned uct_replay_server_poll(uct_replay_conn_t *conn, unsigned budget)
{
    uct_replay_server_t *server = uct_replay_server(conn);
    const uint64_t tail         = conn->tx.tail;

    /* If a handler calls progress, its message must stay in place and not be
     * delivered again */
    if (ucs_unlikely(conn->poller->is_delivering)) {
        return 0;
    }

    server->budget = budget;
    if (conn->is_idle && uct_replay_server_deliver_lone(conn)) {
        uct_replay_rx_show_head(&conn->rx);
        return 1;
    }

    if (conn->socket.end != UCS_ERR_CONNECTION_RESET) {
        uct_replay_conn_fail(conn, conn->socket.end);
    }

    if (ucs_likely(conn->status == UCS_OK)) {
        uct_replay_conn_read(conn, uct_replay_server_take);
    }

    uct_replay_server_finish_reading(server);
    uct_replay_server_finish_writing(server);
    if ((conn->tx.tail != tail) && (conn->status == UCS_OK)) {
        uct_replay_tx_commit(&conn->tx);
    }

    conn->is_waiting = (conn->tx.done != conn->tx.tail) &&
                       (uct_replay_rx_has_steps(&conn->rx) ||
                        uct_replay_tx_holds_chunks(&conn->tx));
    if (ucs_unlikely(uct_replay_server_is_over(conn))) {
        if ((conn->status == UCS_ERR_NO_MEMORY) ||
            (conn->status == UCS_ERR_EXCEEDS_LIMIT)) {
            conn->poller->shortage = conn->status;
        }
        uct_replay_conn_destroy(conn);
    }

    return budget - server->budget;
}

static void uct_replay_server_free(uct_replay_conn_t *conn)
{
    free(uct_replay_server(conn));
}

static int uct_replay_server_needs_acks(uct_replay_conn_t *conn)
{
    return 1;
}

static const uct_replay_conn_ops_t uct_replay_server_ops = {
    .poll       = uct_replay_server_poll,
    .needs_acks = uct_replay_server_needs_acks,
    .free       = uct_replay_server_free};

ucs_status_t uct_replay_server_accept(uct_replay_poller_t *poller)
{
    uct_replay_server_t *server = calloc(1, sizeof(*server));
    uct_replay_conn_t *conn     = &server->super;
    ucs_status_t status;

    if (server == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_replay_socket_accept(&conn->socket, &poller->listener);
    if (status != UCS_OK) {
        free(server);
        return status;
    }

    conn->is_server = 1;
    uct_replay_conn_fail(conn, uct_replay_conn_init(conn, poller,
                                                    &uct_replay_server_ops));
    uct_replay_socket_receive(&conn->socket);
    uct_replay_conn_activate(conn);
    poller->has_work = 1;
    return UCS_OK;
}
