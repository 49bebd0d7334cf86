/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A link joins an endpoint, its client, to an interface of another process, its
 * server. Requests go through the client's ring, and the data for gets comes
 * back through a ring of the server's. A hub holds an interface's links.
 *
 * Only hot links are polled. One that has been quiet for a while asks its peer
 * for a kick through the socket, and costs nothing until that comes.
 */

#ifndef UCT_REPLAY_CONN_H_
#define UCT_REPLAY_CONN_H_

#include "rx.h"
#include "tx.h"

/* In ticks, so about a millisecond. Far longer than a kick takes. */
#define UCT_REPLAY_CONN_QUIET UCS_BIT(22)

typedef struct uct_replay_conn uct_replay_conn_t;

typedef struct {
    uct_replay_sched_t *sched;
    uct_base_iface_t *iface;
    uct_replay_fd_t epoll; /* the interface's wake-up descriptor */
    uct_replay_fd_t listener;
    uct_replay_fd_t spare; /* given up, to tell a client that we have none */
    ucs_list_link_t conns;
    ucs_list_link_t active_conns;
    unsigned num_active;
    unsigned num_servers;
    unsigned num_active_servers;
    uint64_t swept_generation;
    uint64_t num_checks; /* of the sockets */
    /* In ticks */
    uint64_t checked_at;
    uint64_t moved_at;
    int is_delivering;
    int has_work; /* the last poll got on, or left a callback to a later one */
} uct_replay_poller_t;

typedef struct {
    /* Get on with the work, and call the user up to budget times. Returns how
     * often. */
    unsigned (*poll)(uct_replay_conn_t *conn, unsigned budget);
    /* Once it is destroyed, and no poll is using it */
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
    int is_idle;    /* until it is heated, only a new record can give it work */
    int is_waiting; /* for the peer to get on with our ring */
    int has_republished;
    int is_closed;
    ucs_status_t status; /* a failure, on which the next poll closes it */
    uint64_t progress_count;
    uint64_t moved_at;
    uct_replay_socket_t socket;
    uct_replay_tx_t tx;
    uct_replay_rx_t rx;
};

/* link.c */

/**
 * Enter a zeroed link, whose socket is connected, in the hub. Even if this
 * fails, the link must be destroyed.
 */
ucs_status_t uct_replay_conn_init(uct_replay_conn_t *conn,
                                  uct_replay_poller_t *poller,
                                  const uct_replay_conn_ops_t *ops);

/**
 * Wait for the link's copies, tell the peer its status, and release all but the
 * link itself. It can still be polled.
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
 * Record a status unless it is no failure, or not the first.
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
    return (int64_t)(now - conn->moved_at) >= (int64_t)UCT_REPLAY_CONN_QUIET;
}

static inline int
uct_replay_conn_needs_poll(const uct_replay_conn_t *conn, uint64_t now)
{
    return !conn->is_idle || uct_replay_rx_has_elem(&conn->rx) ||
           uct_replay_conn_is_quiet(conn, now);
}

/**
 * Take in what the peer and the mover have done, and read one round of records.
 *
 * @param take  Handles an item. UCS_ERR_NO_RESOURCE ends the round.
 */
void uct_replay_conn_read(uct_replay_conn_t *conn,
                          ucs_status_t (*take)(uct_replay_conn_t *conn,
                                               const uct_replay_item_t *item));

/**
 * After a poll: note whether the link got on, and let a quiet one go cold.
 */
void uct_replay_conn_check_activity(uct_replay_conn_t *conn, uint64_t now);

/**
 * Have the peer kick us when there is work. The caller then looks for some.
 */
void uct_replay_conn_arm_doorbell(uct_replay_conn_t *conn);

/* hub.c */

/**
 * @param wake_fd  Becomes a part of the hub's descriptor.
 */
ucs_status_t uct_replay_poller_init(uct_replay_poller_t *poller,
                                    uct_base_iface_t *iface,
                                    uct_replay_sched_t *sched,
                                    uint64_t iface_id, int wake_fd);

/**
 * Close the servers. The clients have been destroyed.
 */
void uct_replay_poller_cleanup(uct_replay_poller_t *poller);

/**
 * @param link  NULL for a descriptor that needs no handling.
 */
ucs_status_t
uct_replay_poller_watch(uct_replay_poller_t *poller, int fd, void *conn);

/**
 * Take in new clients, and the notes for every link.
 */
void uct_replay_poller_check(uct_replay_poller_t *poller);

/**
 * Poll each hot link once, and call the user up to @a budget times.
 */
unsigned uct_replay_poller_poll(uct_replay_poller_t *poller, unsigned budget);

/**
 * @return UCS_ERR_BUSY if polling would get on now.
 */
ucs_status_t uct_replay_poller_arm(uct_replay_poller_t *poller);

/* server.c */

/**
 * @return What uct_replay_socket_accept does, unless that succeeds.
 */
ucs_status_t uct_replay_server_accept(uct_replay_poller_t *poller);

#endif
