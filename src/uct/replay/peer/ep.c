/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "ep.h"

#include "client.h"

typedef struct {
    uct_replay_ep_t super;
    /* A separate object, because a poll may still be using it when a callback
     * destroys the endpoint */
    uct_replay_client_t *client;
} uct_replay_peer_ep_t;

static void uct_replay_peer_ep_destroy(uct_replay_ep_t *ep);

static uct_replay_client_t *uct_replay_peer_ep_client(uct_replay_ep_t *ep)
{
    return ucs_derived_of(ep, uct_replay_peer_ep_t)->client;
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_replay_peer_rma_begin(
        uct_replay_ep_t *ep, uct_replay_verb_t verb, int is_blocking)
{
    ucs_status_t status = uct_replay_ep_admit(ep);

    if (ucs_likely(status == UCS_OK)) {
        status = uct_replay_client_begin(uct_replay_peer_ep_client(ep), verb,
                                         is_blocking);
    }

    /* Progress may have to watch for room, or to report a failure */
    if (ucs_unlikely(status != UCS_OK)) {
        uct_replay_wakeup_on_rma(ep->wakeup);
    }

    return status;
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_replay_peer_rma_add(uct_replay_ep_t *ep, const uct_replay_iov_t *iov)
{
    return (iov->length == 0) ?
                   UCS_OK :
                   uct_replay_client_add(uct_replay_peer_ep_client(ep), iov);
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_replay_peer_rma_end(
        uct_replay_ep_t *ep, ucs_status_t status, uct_completion_t *comp)
{
    uct_replay_client_t *client = uct_replay_peer_ep_client(ep);

    status = uct_replay_client_end(client, status, comp);
    if (uct_replay_client_is_unattended(client)) {
        uct_replay_tx_commit(&client->conn.tx);
    } else {
        uct_replay_wakeup_on_rma(ep->wakeup);
    }

    return status;
}

static ucs_status_t uct_replay_peer_rma_short(uct_replay_ep_t *ep,
                                              uct_replay_verb_t verb,
                                              const uct_replay_iov_t *iov)
{
    const ucs_status_t status = uct_replay_peer_rma_begin(ep, verb, 1);

    if (status != UCS_OK) {
        return status;
    }

    return uct_replay_peer_rma_end(ep, uct_replay_peer_rma_add(ep, iov), NULL);
}

static ucs_status_t
uct_replay_peer_rma_zcopy(uct_replay_ep_t *ep, const uct_replay_zcopy_t *zcopy)
{
    ucs_status_t status = uct_replay_peer_rma_begin(ep, zcopy->verb, 0);
    uct_replay_iov_iter_t iter;

    if (status != UCS_OK) {
        return status;
    }

    uct_replay_iov_iter_init(&iter, zcopy);
    while ((status == UCS_OK) && uct_replay_iov_iter_next(&iter)) {
        status = uct_replay_peer_rma_add(ep, &iter.iov);
    }

    return uct_replay_peer_rma_end(ep, status, zcopy->comp);
}

static ucs_status_t uct_replay_peer_rma_sgl(uct_replay_ep_t *ep,
                                            const uct_replay_sgl_t *sgl,
                                            uct_completion_t *comp)
{
    ucs_status_t status = uct_replay_peer_rma_begin(ep, sgl->verb, 0);
    uct_replay_iov_t iov;
    size_t i;

    if (status != UCS_OK) {
        return status;
    }

    for (i = 0; (i < sgl->count) && (status == UCS_OK); ++i) {
        iov    = uct_replay_sgl_iov(sgl, i);
        status = uct_replay_peer_rma_add(ep, &iov);
    }

    return uct_replay_peer_rma_end(ep, status, comp);
}

static ssize_t uct_replay_peer_put_bcopy(uct_replay_ep_t *ep,
                                         uct_replay_iov_t iov,
                                         uct_pack_callback_t pack, void *arg)
{
    uct_replay_client_t *client = uct_replay_peer_ep_client(ep);
    ucs_status_t status;

    if (!uct_replay_client_trusts_server(client)) {
        return uct_replay_ep_put_bcopy_blocking(ep, iov, pack, arg);
    }

    status = uct_replay_peer_rma_begin(ep, UCT_REPLAY_PUT, 1);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_client_pack_put(client, &iov, pack, arg);
    status = uct_replay_peer_rma_end(ep, status, NULL);
    return (status == UCS_OK) ? (ssize_t)iov.length : status;
}

static ucs_status_t uct_replay_peer_get_bcopy(uct_replay_ep_t *ep,
                                              uct_replay_iov_t iov,
                                              uct_unpack_callback_t unpack,
                                              void *arg, uct_completion_t *comp)
{
    ucs_status_t status;

    /* An empty get has no reply to wait for */
    if (iov.length == 0) {
        return uct_replay_ep_get_bcopy_blocking(ep, iov, unpack, arg, comp);
    }

    status = uct_replay_peer_rma_begin(ep, UCT_REPLAY_GET, 0);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_client_add_bcopy(uct_replay_peer_ep_client(ep), iov,
                                         unpack, arg);
    return uct_replay_peer_rma_end(ep, status, comp);
}

static ucs_status_t uct_replay_peer_amo(uct_replay_ep_t *ep,
                                        const uct_replay_amo_request_t *request)
{
    const ucs_status_t status = UCT_REPLAY_STEPS(
            uct_replay_ep_admit(ep),
            uct_replay_client_amo(uct_replay_peer_ep_client(ep), request));

    uct_replay_ep_wake(ep);
    return status;
}

/* If the connection has failed, progress will call the error handler */
static ucs_status_t uct_replay_peer_ep_status(uct_replay_ep_t *ep)
{
    const ucs_status_t status = uct_replay_client_check(
            uct_replay_peer_ep_client(ep));

    if (ucs_unlikely(status != UCS_OK)) {
        uct_replay_ep_wake(ep);
    }

    return status;
}

static ssize_t uct_replay_peer_ep_am_bcopy(uct_replay_ep_t *ep, uint8_t id,
                                           uct_pack_callback_t pack, void *arg)
{
    uct_replay_client_t *client = uct_replay_peer_ep_client(ep);
    ucs_status_t status;
    unsigned length;
    char *data;

    status = uct_replay_peer_ep_status(ep);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    status = uct_replay_client_reserve(client, &data);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    length = pack(data, arg);
    uct_replay_client_post(client, id, length);
    return length;
}

static ucs_status_t uct_replay_peer_ep_flush(uct_replay_ep_t *ep,
                                             unsigned flags,
                                             uct_completion_t *comp)
{
    const ucs_status_t status =
            uct_replay_client_flush(uct_replay_peer_ep_client(ep), flags, comp);

    if (status != UCS_OK) {
        uct_replay_ep_wake(ep);
    }

    return status;
}

static void uct_replay_peer_ep_fence(uct_replay_ep_t *ep)
{
    uct_replay_peer_ep_client(ep)->wants_fence = 1;
}

static ucs_status_t uct_replay_peer_ep_check(uct_replay_ep_t *ep)
{
    uct_replay_client_keepalive(uct_replay_peer_ep_client(ep));
    return uct_replay_peer_ep_status(ep);
}

static int uct_replay_peer_ep_has_resources(uct_replay_ep_t *ep)
{
    return uct_replay_client_has_resources(uct_replay_peer_ep_client(ep));
}

static void uct_replay_peer_ep_on_pending(uct_replay_ep_t *ep)
{
    uct_replay_client_await(uct_replay_peer_ep_client(ep));
}

static const uct_replay_ep_ops_t uct_replay_peer_ep_ops = {
    .destroy       = uct_replay_peer_ep_destroy,
    .rma_short     = uct_replay_peer_rma_short,
    .rma_zcopy     = uct_replay_peer_rma_zcopy,
    .rma_sgl       = uct_replay_peer_rma_sgl,
    .put_bcopy     = uct_replay_peer_put_bcopy,
    .get_bcopy     = uct_replay_peer_get_bcopy,
    .amo           = uct_replay_peer_amo,
    .am_bcopy      = uct_replay_peer_ep_am_bcopy,
    .flush         = uct_replay_peer_ep_flush,
    .fence         = uct_replay_peer_ep_fence,
    .check         = uct_replay_peer_ep_check,
    .has_resources = uct_replay_peer_ep_has_resources,
    .on_pending    = uct_replay_peer_ep_on_pending,
    .on_arm        = UCT_REPLAY_EP_IGNORE,
    .on_error      = UCT_REPLAY_EP_IGNORE};

static UCS_CLASS_INIT_FUNC(uct_replay_peer_ep_t,
                           const uct_replay_ep_params_t *params,
                           uct_replay_poller_t *poller)
{
    UCS_CLASS_CALL_SUPER_INIT(uct_replay_ep_t, &uct_replay_peer_ep_ops, params);

    return uct_replay_client_create(poller, params->peer_process_id,
                                    params->peer_iface_id,
                                    &self->super.submitter, params->mem_cache,
                                    &self->client);
}

static UCS_CLASS_CLEANUP_FUNC(uct_replay_peer_ep_t)
{
    uct_replay_client_destroy(self->client);
    uct_replay_sched_detach(self->super.sched, &self->super.submitter);
}

UCS_CLASS_DEFINE(uct_replay_peer_ep_t, uct_replay_ep_t)
UCS_CLASS_DEFINE_NAMED_NEW_FUNC(uct_replay_peer_ep_create, uct_replay_peer_ep_t,
                                uct_replay_ep_t, const uct_replay_ep_params_t *,
                                uct_replay_poller_t *)
static UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(uct_replay_peer_ep_destroy,
                                          uct_replay_peer_ep_t, uct_replay_ep_t)
