/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "ep.h"

UCS_CLASS_INIT_FUNC(uct_replay_ep_t, const uct_replay_ep_ops_t *ops,
                    const uct_replay_ep_params_t *params)
{
    UCS_CLASS_CALL_SUPER_INIT(uct_base_ep_t, params->iface);

    self->ops               = ops;
    self->sched             = params->sched;
    self->mem_cache         = params->mem_cache;
    self->wakeup            = params->wakeup;
    self->submitter         = (uct_replay_submitter_t){0};
    self->is_resuming       = 0;
    self->has_pending_fence = 0;
    self->is_closing        = 0;
    self->peer_process_id   = params->peer_process_id;
    self->peer_iface_id     = params->peer_iface_id;
    ucs_list_head_init(&self->pending);
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(uct_replay_ep_t)
{
}

UCS_CLASS_DEFINE(uct_replay_ep_t, uct_base_ep_t)

ssize_t uct_replay_ep_put_bcopy_blocking(uct_replay_ep_t *ep,
                                         uct_replay_iov_t iov,
                                         uct_pack_callback_t pack, void *arg)
{
    _Alignas(max_align_t) char buffer[UCT_REPLAY_BCOPY_MAX];
    ucs_status_t status;

    /* Packing has side effects, so first check with an empty put that the real
     * one will not be refused */
    status = ep->ops->rma_short(ep, UCT_REPLAY_PUT, &iov);
    if (status != UCS_OK) {
        return status;
    }

    iov.local_addr = (uintptr_t)buffer;
    iov.length     = pack(buffer, arg);
    status         = ep->ops->rma_short(ep, UCT_REPLAY_PUT, &iov);
    return (status == UCS_OK) ? (ssize_t)iov.length : status;
}

ucs_status_t uct_replay_ep_get_bcopy_blocking(uct_replay_ep_t *ep,
                                              uct_replay_iov_t iov,
                                              uct_unpack_callback_t unpack,
                                              void *arg, uct_completion_t *comp)
{
    _Alignas(max_align_t) char buffer[UCT_REPLAY_BCOPY_MAX];
    ucs_status_t status;

    iov.local_addr = (uintptr_t)buffer;
    status         = ep->ops->rma_short(ep, UCT_REPLAY_GET, &iov);
    if (status == UCS_OK) {
        unpack(arg, buffer, iov.length);
    }

    return status;
}
