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
#define UCT_REPLAY_LINK_QUIET UCS_BIT(22)

typedef struct uct_replay_link uct_replay_link_t;

typedef struct {
    uct_replay_guard_t guard;
    uct_base_iface_t *iface;
    uct_replay_descriptor_t poller; /* the interface's wake-up descriptor */
    uct_replay_descriptor_t listener;
    uct_replay_descriptor_t
            spare; /* given up, to tell a client that we have none */
    ucs_list_link_t links;
    ucs_list_link_t hot_links;
    unsigned num_hot;
    unsigned num_servers;
    unsigned num_hot_servers;
    uint64_t swept_generation;
    uint64_t num_checks; /* of the sockets */
    /* In ticks */
    uint64_t checked_at;
    uint64_t moved_at;
    int is_delivering;
    int has_work; /* the last poll got on, or left a callback to a later one */
} uct_replay_hub_t;

typedef struct {
    /* Get on with the work, and call the user up to budget times. Returns how
     * often. */
    unsigned (*poll)(uct_replay_link_t *link, unsigned budget);
    /* Once it is destroyed, and no poll is using it */
    void (*free)(uct_replay_link_t *link);
} uct_replay_link_ops_t;

struct uct_replay_link {
    const uct_replay_link_ops_t *ops;
    uct_replay_hub_t *hub;
    ucs_list_link_t all_link;
    ucs_list_link_t hot_link;
    unsigned refcount;
    int is_server;
    int is_hot;
    int is_idle;    /* until it is heated, only a new record can give it work */
    int is_waiting; /* for the peer to get on with our ring */
    int has_nudged;
    int is_closed;
    ucs_status_t status; /* a failure, on which the next poll closes it */
    uint64_t mark;
    uint64_t moved_at;
    uct_replay_socket_t socket;
    uct_replay_outbox_t outbox;
    uct_replay_inbox_t inbox;
};

/* link.c */

/**
 * Enter a zeroed link, whose socket is connected, in the hub. Even if this
 * fails, the link must be destroyed.
 */
ucs_status_t uct_replay_link_init(uct_replay_link_t *link,
                                  uct_replay_hub_t *hub,
                                  const uct_replay_link_ops_t *ops);

/**
 * Wait for the link's copies, tell the peer its status, and release all but the
 * link itself. It can still be polled.
 */
void uct_replay_link_close(uct_replay_link_t *link);

void uct_replay_link_destroy(uct_replay_link_t *link);

void uct_replay_link_put(uct_replay_link_t *link);

void uct_replay_link_heat_slow(uct_replay_link_t *link);

static inline void uct_replay_link_heat(uct_replay_link_t *link)
{
    link->is_idle = 0;
    if (ucs_unlikely(!link->is_hot)) {
        uct_replay_link_heat_slow(link);
    }
}

/**
 * Record a status unless it is no failure, or not the first.
 */
static inline void
uct_replay_link_fail(uct_replay_link_t *link, ucs_status_t status)
{
    if (ucs_unlikely(UCS_STATUS_IS_ERR(status)) &&
        (status != UCS_ERR_NO_RESOURCE) && (link->status == UCS_OK)) {
        link->status        = status;
        link->hub->has_work = 1;
        uct_replay_link_heat(link);
    }
}

static inline int uct_replay_link_is_hung_up(const uct_replay_link_t *link)
{
    return link->socket.end != UCS_INPROGRESS;
}

static inline int
uct_replay_link_is_quiet(const uct_replay_link_t *link, uint64_t now)
{
    return (int64_t)(now - link->moved_at) >= (int64_t)UCT_REPLAY_LINK_QUIET;
}

static inline int
uct_replay_link_needs_poll(const uct_replay_link_t *link, uint64_t now)
{
    return !link->is_idle || uct_replay_inbox_has_record(&link->inbox) ||
           uct_replay_link_is_quiet(link, now);
}

/**
 * Take in what the peer and the mover have done, and read one round of records.
 *
 * @param take  Handles an item. UCS_ERR_NO_RESOURCE ends the round.
 */
void uct_replay_link_read(uct_replay_link_t *link,
                          ucs_status_t (*take)(uct_replay_link_t *link,
                                               const uct_replay_item_t *item));

/**
 * After a poll: note whether the link got on, and let a quiet one go cold.
 */
void uct_replay_link_tend(uct_replay_link_t *link, uint64_t now);

/**
 * Have the peer kick us when there is work. The caller then looks for some.
 */
void uct_replay_link_ask_kick(uct_replay_link_t *link);

/* hub.c */

/**
 * @param wake_fd  Becomes a part of the hub's descriptor.
 */
ucs_status_t uct_replay_hub_init(uct_replay_hub_t *hub, uct_base_iface_t *iface,
                                 uct_replay_mover_t *mover, uint64_t iface_id,
                                 int wake_fd);

/**
 * Close the servers. The clients have been destroyed.
 */
void uct_replay_hub_cleanup(uct_replay_hub_t *hub);

/**
 * @param link  NULL for a descriptor that needs no handling.
 */
ucs_status_t uct_replay_hub_watch(uct_replay_hub_t *hub, int fd, void *link);

/**
 * Take in new clients, and the notes for every link.
 */
void uct_replay_hub_check(uct_replay_hub_t *hub);

/**
 * Poll each hot link once, and call the user up to @a budget times.
 */
unsigned uct_replay_hub_poll(uct_replay_hub_t *hub, unsigned budget);

/**
 * @return UCS_ERR_BUSY if polling would get on now.
 */
ucs_status_t uct_replay_hub_arm(uct_replay_hub_t *hub);

/* server.c */

/**
 * @return What uct_replay_socket_accept does, unless that succeeds.
 */
ucs_status_t uct_replay_server_accept(uct_replay_hub_t *hub);

#endif
