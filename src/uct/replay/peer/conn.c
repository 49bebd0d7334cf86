/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "conn.h"

#include <sys/epoll.h>

ucs_status_t uct_replay_conn_init(uct_replay_conn_t *conn,
                                  uct_replay_poller_t *poller,
                                  const uct_replay_conn_ops_t *ops)
{
    conn->ops      = ops;
    conn->poller   = poller;
    conn->refcount = 1;
    uct_replay_rx_init(&conn->rx, &conn->socket, poller->sched);
    uct_replay_tx_init(&conn->tx, &conn->socket, poller->sched,
                       &poller->bounce);
    ucs_list_add_tail(&poller->conns, &conn->link);
    poller->num_servers += conn->is_server;
    return uct_replay_poller_watch(poller, conn->socket.fd.value, conn);
}

void uct_replay_conn_close(uct_replay_conn_t *conn)
{
    if (conn->is_closed) {
        return;
    }

    conn->is_closed        = 1;
    conn->poller->has_work = 1;
    conn->is_waiting       = 0;
    conn->wake_at          = 0;

    /* Close tx first: its copies read regions that rx keeps in use */
    uct_replay_tx_close(&conn->tx);
    uct_replay_rx_close(&conn->rx);

    /* Closing the socket would not remove it from the set if a vforked child
     * still has it open */
    epoll_ctl(conn->poller->epoll.value, EPOLL_CTL_DEL, conn->socket.fd.value,
              NULL);
    uct_replay_socket_close(&conn->socket, (conn->status == UCS_ERR_CANCELED) ?
                                                   UCS_OK :
                                                   conn->status);
}

static void uct_replay_conn_forget(uct_replay_conn_t *conn)
{
    if (conn->poller->last_server == conn) {
        conn->poller->last_server = NULL;
    }
}

void uct_replay_conn_activate_slow(uct_replay_conn_t *conn)
{
    conn->is_active     = 1;
    conn->progressed_at = uct_replay_ticks();
    ucs_list_add_tail(&conn->poller->active_conns, &conn->active_link);
    ++conn->poller->num_active;
    conn->poller->num_active_servers += conn->is_server;
    uct_replay_conn_forget(conn);
}

static void uct_replay_conn_deactivate(uct_replay_conn_t *conn)
{
    if (conn->is_active) {
        conn->is_active = 0;
        ucs_list_del(&conn->active_link);
        --conn->poller->num_active;
        conn->poller->num_active_servers -= conn->is_server;
    }
}

void uct_replay_conn_put(uct_replay_conn_t *conn)
{
    if (--conn->refcount == 0) {
        conn->ops->free(conn);
    }
}

void uct_replay_conn_destroy(uct_replay_conn_t *conn)
{
    uct_replay_conn_close(conn);
    uct_replay_conn_deactivate(conn);
    uct_replay_conn_forget(conn);
    ucs_list_del(&conn->link);
    conn->poller->num_servers -= conn->is_server;
    uct_replay_conn_put(conn);
}

static ucs_status_t uct_replay_conn_begin_round(uct_replay_conn_t *conn)
{
    ucs_status_t status = uct_replay_tx_advance(&conn->tx);

    if (ucs_unlikely(conn->rx.fifo == NULL) && (status == UCS_OK)) {
        status = uct_replay_rx_open(&conn->rx);
    }

    /* If the client has gone, treat our replies as read */
    return (status != UCS_OK) ?
                   status :
                   uct_replay_rx_begin_round(&conn->rx,
                                             uct_replay_conn_is_hung_up(conn) ?
                                                     UINT64_MAX :
                                                     conn->tx.done);
}

void uct_replay_conn_read(uct_replay_conn_t *conn,
                          ucs_status_t (*take)(uct_replay_conn_t *conn,
                                               const uct_replay_item_t *item))
{
    ucs_status_t status = uct_replay_conn_begin_round(conn);
    uct_replay_item_t item;
    unsigned count;

    for (count = 0; (count < UCT_REPLAY_RX_ROUND) && (status == UCS_OK);
         ++count) {
        status = uct_replay_rx_peek(&conn->rx, &item);
        if (status == UCS_OK) {
            status = take(conn, &item);
        }
    }

    uct_replay_sched_issue_idle(conn->poller->sched);
    uct_replay_conn_fail(conn, status);
    if (conn->status == UCS_OK) {
        uct_replay_conn_fail(conn, uct_replay_rx_end_round(&conn->rx));
    }
}

/* A number that changes whenever the connection makes progress */
static uint64_t uct_replay_conn_progress_count(const uct_replay_conn_t *conn)
{
    return conn->rx.head + conn->rx.first_step + conn->tx.tail + conn->tx.done +
           conn->tx.num_stamped + conn->num_direct_copies +
           (conn->rx.fifo != NULL);
}

static int uct_replay_conn_is_busy(const uct_replay_conn_t *conn)
{
    return conn->is_waiting || uct_replay_rx_has_steps(&conn->rx) ||
           uct_replay_rx_has_elem(&conn->rx) ||
           uct_replay_tx_is_copying(&conn->tx) ||
           uct_replay_tx_must_sweep(&conn->tx) ||
           (!conn->is_closed &&
            ((conn->status != UCS_OK) || uct_replay_conn_is_hung_up(conn)));
}

/* It reads nothing until a copy ends, which wakes it without a doorbell */
static int uct_replay_conn_waits_for_device(const uct_replay_conn_t *conn)
{
    return conn->rx.is_holding_back && uct_replay_rx_has_elem(&conn->rx);
}

int uct_replay_conn_may_sleep(const uct_replay_conn_t *conn)
{
    return !conn->tx.is_held_back &&
           (!uct_replay_rx_has_elem(&conn->rx) ||
            conn->rx.fifo->reader_sleeps || conn->rx.is_holding_back);
}

void uct_replay_conn_arm_doorbell(uct_replay_conn_t *conn)
{
    if ((conn->rx.fifo != NULL) && !uct_replay_conn_waits_for_device(conn)) {
        conn->rx.fifo->reader_sleeps = 1;
        /* Pairs with uct_replay_tx_commit. A writer that has missed the flag
         * has stored the tail, and reading that makes its stamps visible. */
        (void)atomic_load(&conn->rx.fifo->tail);
    }

    if ((conn->tx.fifo != NULL) &&
        ((conn->is_waiting && conn->ops->needs_acks(conn)) ||
         uct_replay_tx_must_sweep(&conn->tx))) {
        conn->tx.fifo->writer_sleeps = 1;
    }
}

/* Writes our positions to the FIFOs again and rings the doorbell, so that a
 * corrupted position cannot hang either side */
static void uct_replay_conn_republish(uct_replay_conn_t *conn)
{
    conn->has_republished = 1;
    if (conn->rx.fifo != NULL) {
        uct_replay_rx_publish(&conn->rx);
    }

    if (conn->is_waiting && (conn->tx.fifo != NULL)) {
        conn->tx.fifo->reader_sleeps = 1;
        uct_replay_tx_commit(&conn->tx);
    }
}

void uct_replay_conn_check_activity(uct_replay_conn_t *conn, uint64_t now)
{
    const uint64_t progress_count = uct_replay_conn_progress_count(conn);

    if (progress_count != conn->progress_count) {
        conn->progress_count        = progress_count;
        conn->progressed_at         = now;
        conn->is_idle               = 0;
        conn->has_republished       = 0;
        conn->poller->progressed_at = now;
        conn->poller->has_work      = 1;
        return;
    }

    conn->is_idle = !uct_replay_conn_is_busy(conn);
    if (ucs_likely(!uct_replay_conn_is_quiet(conn, now))) {
        return;
    }

    if (conn->status == UCS_OK) {
        uct_replay_conn_fail(conn, uct_replay_rx_audit(&conn->rx));
    }

    if ((conn->status == UCS_OK) && !conn->has_republished) {
        uct_replay_conn_republish(conn);
    }

    if (!uct_replay_conn_is_busy(conn)) {
        uct_replay_conn_arm_doorbell(conn);
        if (!uct_replay_conn_is_busy(conn)) {
            conn->has_republished = 0;
            uct_replay_conn_deactivate(conn);
            if (conn->is_server) {
                conn->poller->last_server = conn;
            }
        }
    }
}
