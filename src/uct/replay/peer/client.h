/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The client is the endpoint's end of a connection. An operation is complete
 * when the server is done with its last element, so operations complete in
 * order. If the FIFO fills up in the middle of an operation, progress writes
 * the rest, and new operations are refused until then.
 */

#ifndef UCT_REPLAY_CLIENT_H_
#define UCT_REPLAY_CLIENT_H_

#include "conn.h"
#include "direct.h"

#include "uct/replay/base/amo.h"
#include "uct/replay/base/rma.h"
#include "uct/replay/mem/resolve.h"

#define UCT_REPLAY_CLIENT_PENDING_OPS 4096
#define UCT_REPLAY_CLIENT_GETS        1024
#define UCT_REPLAY_CLIENT_BCOPIES     16

_Static_assert(UCT_REPLAY_BCOPY_MAX <= UCT_REPLAY_INLINE_MAX,
               "the data of a buffered put fits in a FIFO element");

/* Holds the data of a get_bcopy until it is unpacked */
typedef struct {
    int is_taken;
    uct_unpack_callback_t unpack;
    void *arg;
    size_t length;
    _Alignas(max_align_t) char data[UCT_REPLAY_BCOPY_MAX];
} uct_replay_bcopy_t;

/* An operation or a flush that has not completed, with its range of the FIFO */
typedef struct {
    uct_completion_t *comp;
    uct_replay_bcopy_t *bcopy;
    uint64_t start;
    uint64_t end;
} uct_replay_pending_op_t;

/* A get or fetch element, and the part of its reply that has yet to arrive */
typedef struct {
    uint64_t position;
    uint64_t remote_start;
    uint64_t remote_addr;
    uint64_t local_addr; /* zero if the reply is to be discarded */
    size_t length;
    uint64_t sn;
    uct_replay_mem_t mem;
} uct_replay_get_t;

/* The operation that is being written */
typedef struct {
    uct_replay_verb_t verb;
    int is_blocking;
    size_t length;
    unsigned num_iovs;
    unsigned next_iov;
    uct_replay_pending_op_t *pending_op;
    uct_replay_bcopy_t *bcopy;
    uct_replay_side_t local;
    uct_replay_iov_t first_iov;
    uct_replay_iov_t *more_iovs; /* allocated on first use */
} uct_replay_request_t;

/* See client_direct.c */
typedef struct {
    /* Positions in the FIFO */
    uint64_t end;        /* of the last element that we took over */
    uint64_t cursor;     /* no put or get before this is left to do */
    uint64_t fenced_end; /* of the last message before the last fence */

    uint64_t answers;  /* changes whenever the server makes progress */
    uint64_t heard_at; /* since when it has not, in ns */
    int is_refused;    /* direct access cannot do the oldest put or get */
    int lacks_room;    /* an element was refused while the server was away */

    /* The short puts that the server has answered since we last took over */
    unsigned num_trials;
    int is_in_trial;
} uct_replay_takeover_t;

typedef struct uct_replay_client {
    uct_replay_conn_t conn;
    uct_replay_submitter_t
            *submitter; /* the endpoint's; NULL once that is destroyed */
    uct_replay_mem_cache_t *mem_cache;
    uint64_t peer_process_id;
    uint64_t key_mask;

    /* Positions in the FIFO */
    uint64_t acked; /* everything before this is done */
    uint64_t rma_end;
    uint64_t get_end;
    uint64_t message_end;
    uint64_t abandoned_end;

    int wants_fence;
    uint64_t block_timeout; /* for a blocking operation, in ticks */
    int must_report; /* call the error handler for the connection's failure */
    int has_reported;
    /* Report a close until the poller's num_checks is this */
    uint64_t keepalive_end;
    int has_failed_pending_op;
    uct_replay_request_t request;
    uct_replay_takeover_t takeover;
    uct_replay_direct_t direct;

    uct_replay_bcopy_t *bcopies; /* allocated on first use */
    uint64_t num_bcopies;
    uint64_t first_pending_op;
    uint64_t next_pending_op;
    /* Gets from first_get have their reply, and those from unanswered_get to
     * next_get wait for it */
    uint64_t first_get;
    uint64_t unanswered_get;
    uint64_t next_get;
    uct_replay_pending_op_t pending_ops[UCT_REPLAY_CLIENT_PENDING_OPS];
    uct_replay_get_t gets[UCT_REPLAY_CLIENT_GETS];
} uct_replay_client_t;

static inline uct_replay_get_t *
uct_replay_client_get_at(uct_replay_client_t *client, uint64_t index)
{
    return &client->gets[index % UCT_REPLAY_CLIENT_GETS];
}

static inline int
uct_replay_client_is_writing(const uct_replay_client_t *client)
{
    return client->request.next_iov < client->request.num_iovs;
}

static inline int
uct_replay_client_has_pending_op(const uct_replay_client_t *client)
{
    return (client->next_pending_op - client->first_pending_op) <
           UCT_REPLAY_CLIENT_PENDING_OPS;
}

static inline int uct_replay_client_has_get(const uct_replay_client_t *client)
{
    return (client->next_get - client->first_get) < UCT_REPLAY_CLIENT_GETS;
}

/**
 * Whether a flush would have to wait.
 */
static inline int uct_replay_client_is_busy(const uct_replay_client_t *client)
{
    return (client->first_pending_op != client->next_pending_op) ||
           (!client->conn.is_closed && (client->rma_end > client->acked));
}

/**
 * Whether the server has yet to see that we took over from it.
 */
static inline int uct_replay_client_is_away(const uct_replay_client_t *client)
{
    return ucs_unlikely(client->takeover.end > client->conn.tx.done);
}

/* client.c */

ucs_status_t uct_replay_client_create(uct_replay_poller_t *poller,
                                      uint64_t process_id, uint64_t iface_id,
                                      uct_replay_submitter_t *submitter,
                                      uct_replay_mem_cache_t *mem_cache,
                                      uct_replay_client_t **client_p);

/**
 * Cancel the operations that are not done, complete them all, and free the
 * client.
 */
void uct_replay_client_destroy(uct_replay_client_t *client);

/**
 * Keep polling the connection until the peer has read more of our FIFO.
 */
static inline void uct_replay_client_await(uct_replay_client_t *client)
{
    client->conn.is_waiting = 1;
    uct_replay_conn_activate(&client->conn);
}

/**
 * @return The connection's failure, if any. Progress will then call the error
 *         handler.
 */
static inline ucs_status_t uct_replay_client_check(uct_replay_client_t *client)
{
    if (ucs_unlikely(client->conn.status != UCS_OK)) {
        client->must_report = 1;
        uct_replay_client_await(client);
    }

    return client->conn.status;
}

/**
 * The peer may have closed without our noticing. If the next check of the
 * sockets shows that, call the error handler, even for a normal close.
 */
static inline void uct_replay_client_keepalive(uct_replay_client_t *client)
{
    const uint64_t next_check = client->conn.poller->num_checks + 1;

    client->keepalive_end = next_check + 1;
}

uct_replay_pending_op_t *
uct_replay_client_add_pending_op(uct_replay_client_t *client,
                                 uct_replay_pending_op_t pending_op);

ucs_status_t uct_replay_client_flush(uct_replay_client_t *client,
                                     unsigned flags, uct_completion_t *comp);

/**
 * Whether every client that a flush would wait for has room to track it.
 */
int uct_replay_client_can_flush_all(uct_replay_poller_t *poller);

/**
 * Flush an interface, as uct_iface_flush does: the copies within this process,
 * and those to other processes. The caller has checked that there is room.
 */
ucs_status_t uct_replay_client_flush_all(uct_replay_poller_t *poller,
                                         uct_completion_t *comp);

/* client_amo.c */

ucs_status_t uct_replay_client_amo(uct_replay_client_t *client,
                                   const uct_replay_amo_request_t *request);

/* client_direct.c */

/**
 * Carry out some of the puts and gets in the FIFO, if the server has been
 * silent for too long. Call this at each poll, after taking its answers.
 */
void uct_replay_client_take_over(uct_replay_client_t *client);

/**
 * Whether a new put or get may bypass the FIFO. The server must have been away.
 */
int uct_replay_client_can_bypass(uct_replay_client_t *client);

/**
 * Carry out part of the current operation by direct access. The server must
 * have been away.
 *
 * @return UCS_ERR_NO_RESOURCE if some is left, and UCS_ERR_UNSUPPORTED if it
 *         must go through the FIFO.
 */
ucs_status_t uct_replay_client_bypass(uct_replay_client_t *client,
                                      uct_replay_transfer_t *transfer);

/* client_send.c */

/**
 * Whether no operation would get UCS_ERR_NO_RESOURCE.
 */
int uct_replay_client_has_resources(uct_replay_client_t *client);

/**
 * Whether the peer can finish all that was posted with no progress here, and
 * nobody wants to be woken when it has. With more processes than cores, each
 * wake-up costs as much as copying 100 KiB.
 */
static inline int uct_replay_client_is_unattended(uct_replay_client_t *client)
{
    return ucs_unlikely(client->conn.poller->ignores_completions) &&
           client->direct.is_impossible && (client->conn.status == UCS_OK) &&
           (client->get_end <= client->acked) &&
           !client->conn.tx.is_held_back &&
           !uct_replay_tx_is_copying(&client->conn.tx) &&
           uct_replay_client_has_resources(client);
}

/**
 * Check that one element, which cannot bypass the FIFO, may be added now.
 */
ucs_status_t uct_replay_client_admit_elem(uct_replay_client_t *client);

/**
 * Check the key and the range that an operation names in the peer.
 */
static inline ucs_status_t
uct_replay_client_check_remote(uct_rkey_t rkey, uint64_t address, size_t length)
{
    if (ucs_unlikely((rkey == UCT_INVALID_RKEY) ||
                     !uct_replay_range_is_valid(address, length))) {
        uct_replay_error(
                "%zu bytes at %p in another process need a key, and a possible range",
                length, (void *)address);
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
}

/**
 * Reserve space for an active message, which the caller must then fill and
 * post.
 *
 * @param data_p  Set to space for the longest message.
 */
ucs_status_t
uct_replay_client_reserve(uct_replay_client_t *client, char **data_p);

void uct_replay_client_post(uct_replay_client_t *client, uint8_t id,
                            unsigned length);

/**
 * Begin a put or get. The caller then adds its iovs and ends it. Nothing is
 * written to the FIFO before the end.
 */
ucs_status_t uct_replay_client_begin(uct_replay_client_t *client,
                                     uct_replay_verb_t verb, int is_blocking);

/**
 * @param iov  At least one byte long.
 */
ucs_status_t
uct_replay_client_add(uct_replay_client_t *client, const uct_replay_iov_t *iov);

/**
 * Whether a short put may be left in the FIFO for the server to find.
 */
int uct_replay_client_trusts_server(const uct_replay_client_t *client);

/**
 * Pack the data of a put_bcopy straight into the FIFO, and set the iov's
 * length. The client must trust its server.
 */
ucs_status_t uct_replay_client_pack_put(uct_replay_client_t *client,
                                        uct_replay_iov_t *iov,
                                        uct_pack_callback_t pack, void *arg);

/**
 * Add the only iov of a get_bcopy, which has no local address.
 */
ucs_status_t
uct_replay_client_add_bcopy(uct_replay_client_t *client, uct_replay_iov_t iov,
                            uct_unpack_callback_t unpack, void *arg);

/**
 * @param status  The result of adding the iovs. If it is an error, they are
 *         dropped.
 */
ucs_status_t uct_replay_client_end(uct_replay_client_t *client,
                                   ucs_status_t status, uct_completion_t *comp);

/**
 * Write more of the current operation to the FIFO.
 *
 * @return UCS_ERR_NO_RESOURCE if some of it is left.
 */
ucs_status_t uct_replay_client_write(uct_replay_client_t *client);

#endif
