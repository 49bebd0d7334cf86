/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A connection joins an endpoint (the client) to an interface in another
 * process (the server). Requests go through the client's FIFO, and the data for
 * gets comes back through the server's. The poller holds all the connections of
 * an interface.
 *
 * Only active connections are polled. One that has been quiet for a while asks
 * its peer for a doorbell on the socket, and costs nothing until that arrives.
 */

#ifndef UCT_REPLAY_CONN_H_
#define UCT_REPLAY_CONN_H_

#include "rx.h"
#include "tx.h"

/* In ticks: about a millisecond, which is far longer than a doorbell takes */
#define UCT_REPLAY_CONN_QUIET UCS_BIT(22)

typedef struct uct_replay_conn uct_replay_conn_t;

typedef struct {
    uct_replay_sched_t *sched;
    uct_base_iface_t *iface;
    uct_replay_fd_t epoll; /* the interface's event fd */
    uct_replay_fd_t listener;
    /* Closed when we run out, so that we can still refuse a client */
    uct_replay_fd_t spare;
    uct_replay_fd_t timer; /* opened on first use */
    uct_replay_bounce_t bounce;
    ucs_list_link_t conns;
    ucs_list_link_t active_conns;
    /* The inactive server that was active last, or NULL */
    uct_replay_conn_t *last_server;
    unsigned num_active;
    unsigned num_servers;
    unsigned num_active_servers;
    uint64_t swept_generation;
    uint64_t num_checks; /* of the sockets, so far */
    /* The times, in ticks, of the last check of the sockets and the last
     * progress */
    uint64_t checked_at;
    uint64_t progressed_at;
    ucs_status_t shortage; /* the last that cost us a client */
    int is_delivering;
    /* The interface was last armed without UCT_EVENT_SEND_COMP */
    int ignores_completions;
    /* The last poll made progress, or left a callback for the next */
    int has_work;
} uct_replay_poller_t;

typedef struct {
    /* Make progress, calling the user up to budget times. Returns the number of
     * calls. */
    unsigned (*poll)(uct_replay_conn_t *conn, unsigned budget);
    /* Whether a sleeper must wake when the peer has read more of our FIFO */
    int (*needs_acks)(uct_replay_conn_t *conn);
    /* Called once the connection is destroyed and no poll is using it */
    void (*free)(uct_replay_conn_t *conn);
} uct_replay_conn_ops_t;

struct uct_replay_conn {
    const uct_replay_conn_ops_t *ops;
    uct_replay_poller_t *poller;
    ucs_list_link_t link;
    ucs_list_link_t active_link;
    unsigned refcount;
    int is_server;
    int is_active;
    int is_idle;    /* only a new element or activation can give it work */
    int is_waiting; /* for the peer to read more of our FIFO */
    int has_republished;
    int is_closed;
    ucs_status_t status; /* if this is an error, the next poll closes it */
    uint64_t wake_at;    /* if not zero, it needs a poll at this time, in ns */
    uint64_t num_direct_copies;
    uint64_t progress_count;
    uint64_t progressed_at;
    uct_replay_socket_t socket;
    uct_replay_tx_t tx;
    uct_replay_rx_t rx;
};

/* conn.c */

/**
 * Add a zeroed connection, whose socket is connected, to the poller. Even if
 * this fails, the connection must be destroyed.
 */
ucs_status_t uct_replay_conn_init(uct_replay_conn_t *conn,
                                  uct_replay_poller_t *poller,
                                  const uct_replay_conn_ops_t *ops);

/**
 * Wait for the connection's copies, send its status to the peer, and release
 * its resources. It can still be polled afterwards.
 */
void uct_replay_conn_close(uct_replay_conn_t *conn);

void uct_replay_conn_destroy(uct_replay_conn_t *conn);

void uct_replay_conn_put(uct_replay_conn_t *conn);

void uct_replay_conn_activate_slow(uct_replay_conn_t *conn);

static inline void uct_replay_conn_activate(uct_replay_conn_t *conn)
{
    conn->is_idle = 0;
    if (ucs_unlikely(!conn->is_active)) {
        uct_replay_conn_activate_slow(conn);
    }
}

/**
 * Record @a status if it is the connection's first error. UCS_ERR_NO_RESOURCE
 * does not count as one.
 */
static inline void
uct_replay_conn_fail(uct_replay_conn_t *conn, ucs_status_t status)
{
    if (ucs_unlikely(UCS_STATUS_IS_ERR(status)) &&
        (status != UCS_ERR_NO_RESOURCE) && (conn->status == UCS_OK)) {
        conn->status           = status;
        conn->poller->has_work = 1;
        uct_replay_conn_activate(conn);
    }
}

static inline int uct_replay_conn_is_hung_up(const uct_replay_conn_t *conn)
{
    return conn->socket.end != UCS_INPROGRESS;
}

static inline int
uct_replay_conn_is_quiet(const uct_replay_conn_t *conn, uint64_t now)
{
    return (int64_t)(now - conn->progressed_at) >=
           (int64_t)UCT_REPLAY_CONN_QUIET;
}

static inline int
uct_replay_conn_needs_poll(const uct_replay_conn_t *conn, uint64_t now)
{
    return !conn->is_idle || uct_replay_rx_has_elem(&conn->rx) ||
           uct_replay_conn_is_quiet(conn, now);
}

/**
 * Catch up with what the peer and the scheduler have done, and read one round
 * of elements.
 *
 * @param take  Handles one element. UCS_ERR_NO_RESOURCE from it ends the round.
 */
void uct_replay_conn_read(uct_replay_conn_t *conn,
                          ucs_status_t (*take)(uct_replay_conn_t *conn,
                                               const uct_replay_item_t *item));

/**
 * Call this after a poll. It notes whether the connection made progress, and
 * deactivates it if it has been quiet for long enough.
 */
void uct_replay_conn_check_activity(uct_replay_conn_t *conn, uint64_t now);

/**
 * Ask the peer to ring the doorbell when there is work. The caller must then
 * look for work once more.
 */
void uct_replay_conn_arm_doorbell(uct_replay_conn_t *conn);

/**
 * Whether the caller may sleep. Call it after arming the doorbell and polling
 * once more.
 */
int uct_replay_conn_may_sleep(const uct_replay_conn_t *conn);

/* poller.c */

/**
 * @param wake_fd  Added to the poller's epoll set.
 */
ucs_status_t uct_replay_poller_init(uct_replay_poller_t *poller,
                                    uct_base_iface_t *iface,
                                    uct_replay_sched_t *sched,
                                    uint64_t iface_id, int wake_fd);

/**
 * Close the servers. The clients must have been destroyed.
 */
void uct_replay_poller_cleanup(uct_replay_poller_t *poller);

/**
 * @param conn  NULL for a file descriptor that only wakes the interface.
 */
ucs_status_t
uct_replay_poller_watch(uct_replay_poller_t *poller, int fd, void *conn);

/**
 * Accept new clients, and receive every connection's control messages.
 */
void uct_replay_poller_check(uct_replay_poller_t *poller);

/**
 * Poll each active connection once, calling the user up to @a budget times.
 */
unsigned uct_replay_poller_poll(uct_replay_poller_t *poller, unsigned budget);

/**
 * @return UCS_ERR_BUSY if polling would make progress now.
 */
ucs_status_t uct_replay_poller_arm(uct_replay_poller_t *poller);

/* server.c */

/**
 * Accept one client.
 *
 * @return As uct_replay_socket_accept, or UCS_ERR_NO_MEMORY.
 */
ucs_status_t uct_replay_server_accept(uct_replay_poller_t *poller);

#endif
