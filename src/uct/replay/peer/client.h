/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * An endpoint to another process. An operation is complete when the server is
 * done with its last record, so operations complete in order. One that finds no
 * room half way goes on in progress, and others wait until it is all written.
 */

#ifndef UCT_REPLAY_CLIENT_H_
#define UCT_REPLAY_CLIENT_H_

#include "conn.h"

#include "uct/replay/base/rma.h"
#include "uct/replay/mem/resolve.h"

#define UCT_REPLAY_CLIENT_PENDING_OPS 4096
#define UCT_REPLAY_CLIENT_GETS        1024
#define UCT_REPLAY_CLIENT_BCOPIES     16

_Static_assert(UCT_REPLAY_BCOPY_MAX <= UCT_REPLAY_INLINE_MAX,
               "the data of a buffered put fits in a FIFO element");

/* Where a buffered get lands, before it is unpacked */
typedef struct {
    int is_taken;
    uct_unpack_callback_t unpack;
    void *arg;
    size_t length;
    _Alignas(max_align_t) char data[UCT_REPLAY_BCOPY_MAX];
} uct_replay_bcopy_t;

/* An operation or a flush, with the positions of its records */
typedef struct {
    uct_completion_t *comp;
    uct_replay_bcopy_t *bcopy;
    uint64_t start;
    uint64_t end;
} uct_replay_pending_op_t;

/* A get record, and the part of its reply that has yet to come */
typedef struct {
    uint64_t position;
    uint64_t remote_addr;
    uint64_t local_addr; /* zero if nobody wants the reply any more */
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
    uct_replay_iov_t *more_iovs; /* taken on first use */
} uct_replay_request_t;

typedef struct uct_replay_client {
    uct_replay_conn_t conn;
    uct_replay_submitter_t
            *submitter; /* the endpoint's; NULL once that is gone */
    uct_replay_mem_cache_t *mem_cache;
    uint64_t peer_process_id;
    uint64_t key_mask;

    /* Positions in the ring */
    uint64_t acked; /* all before it has landed */
    uint64_t rma_end;
    uint64_t get_end;
    uint64_t abandoned_end;

    int wants_fence;
    uint64_t block_timeout; /* of a blocking operation, in ticks */
    int must_report; /* the link's failure is one for the error handler */
    int has_reported;
    uint64_t keepalive_end; /* in the hub's checks */
    int has_failed_pending_op;
    uct_replay_request_t request;

    uct_replay_bcopy_t *bcopies; /* taken on first use */
    uint64_t num_bcopies;
    uint64_t first_pending_op;
    uint64_t next_pending_op;
    /* Gets are landed, answered and written in that order */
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

/**
 * Whether a flush would have to wait.
 */
static inline int uct_replay_client_is_busy(const uct_replay_client_t *client)
{
    return (client->first_pending_op != client->next_pending_op) ||
           (!client->conn.is_closed && (client->rma_end > client->acked));
}

/* client.c */

ucs_status_t uct_replay_client_create(uct_replay_poller_t *poller,
                                      uint64_t process_id, uint64_t iface_id,
                                      uct_replay_submitter_t *submitter,
                                      uct_replay_mem_cache_t *mem_cache,
                                      uct_replay_client_t **client_p);

/**
 * Cancel the operations that are not complete, and complete them.
 */
void uct_replay_client_destroy(uct_replay_client_t *client);

/**
 * Have progress watch for the peer to get on.
 */
static inline void uct_replay_client_await(uct_replay_client_t *client)
{
    client->conn.is_waiting = 1;
    uct_replay_conn_activate(&client->conn);
}

/**
 * @return The link's failure, if any, which the error handler is then due.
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
 * The peer may have closed unnoticed. If the next check of the sockets finds
 * so, the error handler is due that too.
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
 * Flush a worker, as UCT does: its own copies, and those to other processes.
 */
ucs_status_t uct_replay_client_flush_all(uct_replay_poller_t *poller,
                                         uct_completion_t *comp);

/* client_send.c */

/**
 * Whether no operation would get UCS_ERR_NO_RESOURCE.
 */
int uct_replay_client_has_resources(uct_replay_client_t *client);

/**
 * @param data_p  Room for the longest message, for the caller to fill and post.
 */
ucs_status_t
uct_replay_client_reserve(uct_replay_client_t *client, char **data_p);

void uct_replay_client_post(uct_replay_client_t *client, uint8_t id,
                            unsigned length);

/**
 * An operation is begun, given its parts, and ended. It is only written then.
 */
ucs_status_t uct_replay_client_begin(uct_replay_client_t *client,
                                     uct_replay_verb_t verb, int is_blocking);

/**
 * @param part  Of at least one byte.
 */
ucs_status_t
uct_replay_client_add(uct_replay_client_t *client, const uct_replay_iov_t *iov);

/**
 * Add the one part of a buffered get, which has no local address.
 */
ucs_status_t
uct_replay_client_add_bcopy(uct_replay_client_t *client, uct_replay_iov_t iov,
                            uct_unpack_callback_t unpack, void *arg);

/**
 * @param status  Of adding the parts. If that is a failure, they are dropped.
 */
ucs_status_t uct_replay_client_end(uct_replay_client_t *client,
                                   ucs_status_t status, uct_completion_t *comp);

/**
 * Write more of the operation.
 *
 * @return UCS_ERR_NO_RESOURCE if some is left.
 */
ucs_status_t uct_replay_client_write(uct_replay_client_t *client);

#endif
