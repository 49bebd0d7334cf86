/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Writing a client's messages, puts and gets to the FIFO */

#include "config.h"

#include "client.h"

#include <sched.h>

/* In ticks: from about 10 ms to a few seconds */
#define UCT_REPLAY_BLOCK_TIMEOUT_MIN UCS_BIT(25)
#define UCT_REPLAY_BLOCK_TIMEOUT_MAX UCS_BIT(33)

#define UCT_REPLAY_TRIALS 32

/* In ticks. It is long, so that losing our core cannot end a trial early. */
#define UCT_REPLAY_TRIAL_TIMEOUT UCS_BIT(30)

_Static_assert(UCT_REPLAY_BCOPY_MAX <= UCT_REPLAY_INLINE_MAX,
               "a buffered put fits in an element");

static uct_replay_bcopy_t *
uct_replay_client_next_bcopy(const uct_replay_client_t *client)
{
    return &client->bcopies[client->num_bcopies % UCT_REPLAY_CLIENT_BCOPIES];
}

/* The server enforces a fence among its own copies. But a get's last copy, and
 * the worker's other copies, run in this process, so we wait for those here. */
static int uct_replay_client_is_fenced(const uct_replay_client_t *client)
{
    uct_replay_sched_t *sched = client->conn.poller->sched;

    return (client->wants_fence && (client->get_end > client->acked)) ||
           ((sched->fence_sn != 0) &&
            !uct_replay_sched_is_done(sched, sched->fence_sn));
}

/* An absent server leaves the FIFO full, but puts and gets can bypass it */
static UCS_F_ALWAYS_INLINE int
uct_replay_client_can_write(uct_replay_client_t *client, int needs_fifo)
{
    return !uct_replay_client_is_writing(client) &&
           (client->abandoned_end <= client->acked) &&
           !uct_replay_client_is_fenced(client) &&
           (uct_replay_tx_has_room(&client->conn.tx) ||
            (!needs_fifo && uct_replay_client_is_away(client) &&
             uct_replay_client_can_bypass(client)));
}

static int uct_replay_client_can_track(const uct_replay_client_t *client)
{
    return uct_replay_client_has_pending_op(client) &&
           ((client->bcopies == NULL) ||
            !uct_replay_client_next_bcopy(client)->is_taken);
}

int uct_replay_client_has_resources(uct_replay_client_t *client)
{
    if (ucs_unlikely(client->conn.status != UCS_OK)) {
        return client->conn.is_closed &&
               (client->has_reported || !client->must_report) &&
               uct_replay_client_has_pending_op(client);
    }

    /* Retry only after the kernel has accepted the FIFO's file descriptor */
    if (ucs_unlikely(client->conn.tx.is_held_back) &&
        (uct_replay_tx_open(&client->conn.tx) == UCS_ERR_NO_RESOURCE)) {
        return 0;
    }

    return uct_replay_client_can_write(client, client->takeover.lacks_room) &&
           uct_replay_client_can_track(client) &&
           uct_replay_client_has_get(client);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_replay_client_admit(uct_replay_client_t *client, int needs_fifo)
{
    ucs_status_t status;

    if (ucs_unlikely(client->conn.status != UCS_OK)) {
        return uct_replay_client_check(client);
    }

    status = uct_replay_client_can_write(client, needs_fifo) ?
                     uct_replay_tx_open(&client->conn.tx) :
                     UCS_ERR_NO_RESOURCE;
    if (ucs_unlikely(status != UCS_OK)) {
        uct_replay_client_await(client);
        return status;
    }

    if (client->wants_fence) {
        client->wants_fence         = 0;
        client->conn.tx.is_fenced   = 1;
        client->takeover.fenced_end = client->message_end;
    }

    return UCS_OK;
}

ucs_status_t uct_replay_client_admit_elem(uct_replay_client_t *client)
{
    const ucs_status_t status = uct_replay_client_admit(client, 1);

    client->takeover.lacks_room = (status != UCS_OK);
    return status;
}

ucs_status_t
uct_replay_client_reserve(uct_replay_client_t *client, char **data_p)
{
    const ucs_status_t status = uct_replay_client_admit_elem(client);

    if (ucs_likely(status == UCS_OK)) {
        *data_p = (char *)uct_replay_tx_reserve(
                          &client->conn.tx,
                          uct_replay_elem_size(UCT_REPLAY_ELEM_MESSAGE,
                                               UCT_REPLAY_MESSAGE_MAX)) +
                  UCT_REPLAY_MESSAGE_OFFSET;
    }

    return status;
}

void uct_replay_client_post(uct_replay_client_t *client, uint8_t id,
                            unsigned length)
{
    uct_replay_tx_push(&client->conn.tx,
                       (uct_replay_hdr_t){.type   = UCT_REPLAY_ELEM_MESSAGE,
                                          .id     = id,
                                          .length = length},
                       1);
    client->message_end = client->conn.tx.tail;
    uct_replay_tx_commit(&client->conn.tx);
}

ucs_status_t uct_replay_client_begin(uct_replay_client_t *client,
                                     uct_replay_verb_t verb, int is_blocking)
{
    uct_replay_request_t *request = &client->request;
    const ucs_status_t status     = uct_replay_client_admit(client, 0);

    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    if (ucs_unlikely(!uct_replay_client_can_track(client))) {
        return UCS_ERR_NO_RESOURCE;
    }

    request->verb        = verb;
    request->is_blocking = is_blocking;
    request->length      = 0;
    request->num_iovs    = 0;
    request->next_iov    = 0;
    request->pending_op  = NULL;
    request->bcopy       = NULL;
    uct_replay_side_init(&request->local, "local", client->mem_cache);
    return UCS_OK;
}

static uct_replay_iov_t *
uct_replay_request_iov(uct_replay_request_t *request, unsigned index)
{
    return (index == 0) ? &request->first_iov : &request->more_iovs[index];
}

static ucs_status_t uct_replay_client_resolve(uct_replay_client_t *client,
                                              const uct_replay_iov_t *iov,
                                              const uct_replay_mem_t **mem_p)
{
    uct_replay_side_t *local = &client->request.local;
    const uct_replay_source_t *source;

    /* Knowing that a source is host memory saves a driver query for each row */
    if ((iov->memh == NULL) &&
        !uct_replay_mem_contains(&local->mem, iov->local_addr, iov->length)) {
        source = uct_replay_tx_find_source(&client->conn.tx, iov->local_addr,
                                           0);
        if (source->share.is_host || (source->shm_id != 0)) {
            uct_replay_mem_set_host(&local->mem, source->share.map.start,
                                    source->share.map.end);
        }
    }

    return uct_replay_side_resolve(local, iov->memh, iov->local_addr,
                                   iov->length, mem_p);
}

ucs_status_t
uct_replay_client_add(uct_replay_client_t *client, const uct_replay_iov_t *iov)
{
    uct_replay_request_t *request = &client->request;
    const uct_replay_mem_t *mem;
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(uct_replay_client_check_remote(iov->rkey,
                                                             iov->remote_addr,
                                                             iov->length),
                              uct_replay_client_resolve(client, iov, &mem));
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    if ((request->num_iovs > 0) && (request->more_iovs == NULL)) {
        request->more_iovs = uct_replay_calloc(UCT_REPLAY_MAX_OP_SEGMENTS *
                                                       sizeof(*iov),
                                               "the iovs of an operation");
        if (request->more_iovs == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
    }

    *uct_replay_request_iov(request, request->num_iovs++)  = *iov;
    request->length                                       += iov->length;
    return UCS_OK;
}

int uct_replay_client_trusts_server(const uct_replay_client_t *client)
{
    return (client->takeover.num_trials >= UCT_REPLAY_TRIALS) &&
           !uct_replay_client_is_away(client);
}

ucs_status_t uct_replay_client_pack_put(uct_replay_client_t *client,
                                        uct_replay_iov_t *iov,
                                        uct_pack_callback_t pack, void *arg)
{
    uct_replay_tx_t *tx     = &client->conn.tx;
    uct_replay_elem_t *elem = uct_replay_tx_reserve(
            tx,
            uct_replay_elem_size(UCT_REPLAY_ELEM_INLINE, UCT_REPLAY_BCOPY_MAX));
    ucs_status_t status;

    iov->length = pack(UCS_PTR_BYTE_OFFSET(elem, UCT_REPLAY_INLINE_OFFSET),
                       arg);
    if (iov->length == 0) {
        return UCS_OK;
    }

    status = uct_replay_client_check_remote(iov->rkey, iov->remote_addr,
                                            iov->length);
    if (status != UCS_OK) {
        return status;
    }

    uct_replay_tx_push(tx,
                       (uct_replay_hdr_t){.type   = UCT_REPLAY_ELEM_INLINE,
                                          .length = iov->length,
                                          .key = iov->rkey ^ client->key_mask,
                                          .address = iov->remote_addr},
                       1);
    client->rma_end = tx->tail;
    uct_replay_tx_commit_soon(tx);
    uct_replay_client_await(client);
    return UCS_OK;
}

ucs_status_t
uct_replay_client_add_bcopy(uct_replay_client_t *client, uct_replay_iov_t iov,
                            uct_unpack_callback_t unpack, void *arg)
{
    uct_replay_bcopy_t *bcopy;

    if (client->bcopies == NULL) {
        client->bcopies = uct_replay_calloc(UCT_REPLAY_CLIENT_BCOPIES *
                                                    sizeof(*bcopy),
                                            "buffered gets");
        if (client->bcopies == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
    }

    bcopy          = uct_replay_client_next_bcopy(client);
    bcopy->unpack  = unpack;
    bcopy->arg     = arg;
    bcopy->length  = iov.length;
    iov.local_addr = (uintptr_t)bcopy->data;

    client->request.bcopy = bcopy;
    client->request.local.mem =
            uct_replay_host_mem(iov.local_addr, iov.local_addr + iov.length);
    return uct_replay_client_add(client, &iov);
}

static ucs_status_t uct_replay_client_write_get(uct_replay_client_t *client,
                                                uct_replay_transfer_t *transfer)
{
    uct_replay_tx_t *tx = &client->conn.tx;
    size_t length;

    while (transfer->length > 0) {
        if (!uct_replay_client_has_get(client) || !uct_replay_tx_has_room(tx)) {
            return UCS_ERR_NO_RESOURCE;
        }

        length = ucs_min(transfer->length, UCT_REPLAY_ELEM_MAX_DATA);
        *uct_replay_client_get_at(client, client->next_get++) =
                (uct_replay_get_t){.position     = tx->tail,
                                   .remote_start = transfer->remote_addr,
                                   .remote_addr  = transfer->remote_addr,
                                   .local_addr   = transfer->local_addr,
                                   .length       = length,
                                   .mem          = *transfer->mem};
        uct_replay_tx_push(tx,
                           (uct_replay_hdr_t){.type    = UCT_REPLAY_ELEM_GET,
                                              .length  = length,
                                              .key     = transfer->key,
                                              .address = transfer->remote_addr,
                                              .offset  = transfer->op_length},
                           1);
        client->get_end = tx->tail;
        uct_replay_transfer_skip(transfer, length);
    }

    return UCS_OK;
}

static ucs_status_t uct_replay_client_transfer(uct_replay_client_t *client,
                                               uct_replay_transfer_t *transfer)
{
    ucs_status_t status;

    if (uct_replay_client_is_away(client)) {
        status = uct_replay_client_bypass(client, transfer);
        if (status != UCS_ERR_UNSUPPORTED) {
            return status;
        }
    }

    return (client->request.verb == UCT_REPLAY_PUT) ?
                   uct_replay_tx_write(&client->conn.tx, transfer) :
                   uct_replay_client_write_get(client, transfer);
}

static ucs_status_t
uct_replay_client_write_iov(uct_replay_client_t *client, uct_replay_iov_t *iov)
{
    const uct_replay_request_t *request = &client->request;
    uct_replay_transfer_t transfer      = {.key = iov->rkey ^ client->key_mask,
                                           .remote_addr = iov->remote_addr,
                                           .local_addr  = iov->local_addr,
                                           .length      = iov->length,
                                           .op_length   = request->length,
                                           .may_share   = !request->is_blocking};
    ucs_status_t status = uct_replay_client_resolve(client, iov, &transfer.mem);

    if (ucs_likely(status == UCS_OK)) {
        status = uct_replay_client_transfer(client, &transfer);
    }

    iov->remote_addr = transfer.remote_addr;
    iov->local_addr  = transfer.local_addr;
    iov->length      = transfer.length;
    return status;
}

ucs_status_t uct_replay_client_write(uct_replay_client_t *client)
{
    uct_replay_request_t *request = &client->request;
    uct_replay_tx_t *tx           = &client->conn.tx;
    const uint64_t before         = tx->tail;
    ucs_status_t status           = UCS_OK;

    while (uct_replay_client_is_writing(client) && (status == UCS_OK)) {
        status = uct_replay_client_write_iov(
                client, uct_replay_request_iov(request, request->next_iov));
        request->next_iov += (status == UCS_OK);
    }

    if (tx->tail != before) {
        client->rma_end = tx->tail;
        uct_replay_tx_commit_soon(tx);
    }

    if ((status == UCS_OK) && (request->pending_op != NULL)) {
        request->pending_op->end = client->rma_end;
    }

    return status;
}

static int uct_replay_client_is_blocked(const uct_replay_client_t *client)
{
    return uct_replay_client_is_writing(client) ||
           ((client->request.verb == UCT_REPLAY_PUT) ?
                    uct_replay_tx_is_copying(&client->conn.tx) :
                    (client->rma_end > client->acked));
}

/* Gives up on a blocking operation, so that the caller has its buffer back. The
 * caller will retry, and repeating the operation is harmless. */
static void
uct_replay_client_abandon(uct_replay_client_t *client, uint64_t start)
{
    uct_replay_sched_t *sched = client->conn.poller->sched;
    uct_replay_get_t *get;
    uint64_t index;

    for (index = client->unanswered_get; index != client->next_get; ++index) {
        get             = uct_replay_client_get_at(client, index);
        get->local_addr = (get->position >= start) ? 0 : get->local_addr;
    }

    uct_replay_sched_wait(sched, sched->last_sn);
    client->conn.tx.is_held_back = 0;
    client->request.num_iovs     = 0;
    client->abandoned_end        = client->rma_end;
    client->block_timeout        = ucs_min(2 * client->block_timeout,
                                           UCT_REPLAY_BLOCK_TIMEOUT_MAX);
}

/*
 * A short operation must be done when its call returns. But the peer may be
 * stopped, or blocked on a message to us, so this gives up after a timeout,
 * which doubles each time.
 */
static ucs_status_t
uct_replay_client_block(uct_replay_client_t *client, uint64_t start)
{
    uct_replay_conn_t *conn = &client->conn;
    const uint64_t began_at = uct_replay_ticks();

    client->block_timeout = ucs_max(client->block_timeout,
                                    UCT_REPLAY_BLOCK_TIMEOUT_MIN);
    while (!conn->is_closed && uct_replay_client_is_blocked(client)) {
        if ((int64_t)(uct_replay_ticks() -
                      ucs_max(began_at, conn->progressed_at)) >
            (int64_t)client->block_timeout) {
            uct_replay_client_abandon(client, start);
            return UCS_ERR_NO_RESOURCE;
        }

        uct_replay_sched_poll(conn->poller->sched);
        uct_replay_poller_poll(conn->poller, 0);
        if (conn->has_republished) {
            sched_yield();
        }
    }

    client->block_timeout = 0;
    return (client->rma_end <= client->acked) ? UCS_OK : conn->status;
}

/*
 * After a short put, both programs may just watch their memory and never call
 * progress, which UCX's shared memory transports allow. So we see the first few
 * through, until the server has shown that it is there. Meanwhile we serve
 * nobody, or our own peer would conclude that we call progress.
 */
static void uct_replay_client_try_server(uct_replay_client_t *client)
{
    uct_replay_takeover_t *takeover = &client->takeover;
    uct_replay_conn_t *conn         = &client->conn;
    const uint64_t began_at         = uct_replay_ticks();

    ++takeover->num_trials;
    takeover->is_in_trial = 1;
    while (!client->direct.is_impossible && !conn->is_closed &&
           !takeover->is_refused && (client->rma_end > client->acked) &&
           ((uct_replay_ticks() - began_at) < UCT_REPLAY_TRIAL_TIMEOUT)) {
        uct_replay_sched_poll(conn->poller->sched);
        conn->ops->poll(conn, 0);
    }
    takeover->is_in_trial = 0;
}

ucs_status_t uct_replay_client_end(uct_replay_client_t *client,
                                   ucs_status_t status, uct_completion_t *comp)
{
    uct_replay_request_t *request = &client->request;
    const uct_replay_tx_t *tx     = &client->conn.tx;
    const uint64_t start          = tx->tail;

    if (ucs_likely(status == UCS_OK)) {
        status = uct_replay_client_write(client);
    }

    /* Nothing was written, so there is nothing to undo. Only a buffered get
     * that bypassed the FIFO has more to do. */
    if (ucs_unlikely(tx->tail == start) && (status != UCS_ERR_NO_RESOURCE) &&
        ((status != UCS_OK) || (request->bcopy == NULL))) {
        request->num_iovs = 0;
        return status;
    }

    uct_replay_client_await(client);
    if ((status == UCS_OK) && (request->verb == UCT_REPLAY_PUT) &&
        (tx->borrowed_end <= start)) {
        if (ucs_unlikely(client->takeover.num_trials < UCT_REPLAY_TRIALS) &&
            request->is_blocking) {
            uct_replay_client_try_server(client);
        }
        return UCS_OK;
    }

    uct_replay_conn_fail(&client->conn, status);
    if (request->is_blocking) {
        return uct_replay_client_block(client, start);
    }

    if (request->bcopy != NULL) {
        request->bcopy->is_taken = 1;
        ++client->num_bcopies;
    }

    request->pending_op = uct_replay_client_add_pending_op(
            client, (uct_replay_pending_op_t){.comp  = comp,
                                              .bcopy = request->bcopy,
                                              .start = start,
                                              .end   = (status == UCS_OK) ?
                                                               client->rma_end :
                                                               UINT64_MAX});
    return UCS_INPROGRESS;
}
