/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* UCT's put and get calls */

#include "config.h"

#include "ep.h"

_Static_assert(sizeof(void *) == sizeof(uint64_t), "an address has 64 bits");

static ucs_status_t uct_replay_rma_check_count(size_t num_iovs)
{
    if (ucs_unlikely(num_iovs > UCT_REPLAY_MAX_OP_SEGMENTS)) {
        uct_replay_error("an operation may have at most %d iovs",
                         UCT_REPLAY_MAX_OP_SEGMENTS);
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    return UCS_OK;
}

static ucs_status_t uct_replay_rma_short(uct_ep_h tl_ep, uct_replay_verb_t verb,
                                         uint64_t local_addr, size_t length,
                                         uint64_t remote_addr, uct_rkey_t rkey)
{
    const uct_replay_iov_t iov = {local_addr, UCT_MEM_HANDLE_NULL, remote_addr,
                                  rkey, length};
    uct_replay_ep_t *ep        = uct_replay_ep(tl_ep);
    ucs_status_t status;

    uct_replay_sched_lock(ep->sched);
    status = ep->ops->rma_short(ep, verb, &iov);
    uct_replay_sched_unlock(ep->sched);
    return status;
}

ucs_status_t uct_replay_ep_put_short(uct_ep_h ep, const void *buffer,
                                     unsigned length, uint64_t remote_addr,
                                     uct_rkey_t rkey)
{
    return uct_replay_rma_short(ep, UCT_REPLAY_PUT, (uintptr_t)buffer, length,
                                remote_addr, rkey);
}

ucs_status_t uct_replay_ep_get_short(uct_ep_h ep, void *buffer, unsigned length,
                                     uint64_t remote_addr, uct_rkey_t rkey)
{
    return uct_replay_rma_short(ep, UCT_REPLAY_GET, (uintptr_t)buffer, length,
                                remote_addr, rkey);
}

ssize_t uct_replay_ep_put_bcopy(uct_ep_h tl_ep, uct_pack_callback_t pack,
                                void *arg, uint64_t remote_addr,
                                uct_rkey_t rkey)
{
    const uct_replay_iov_t iov = {.remote_addr = remote_addr, .rkey = rkey};
    uct_replay_ep_t *ep        = uct_replay_ep(tl_ep);
    ssize_t length;

    uct_replay_sched_lock(ep->sched);
    length = ep->ops->put_bcopy(ep, iov, pack, arg);
    uct_replay_sched_unlock(ep->sched);
    return length;
}

ucs_status_t uct_replay_ep_get_bcopy(uct_ep_h tl_ep,
                                     uct_unpack_callback_t unpack, void *arg,
                                     size_t length, uint64_t remote_addr,
                                     uct_rkey_t rkey, uct_completion_t *comp)
{
    const uct_replay_iov_t iov = {.remote_addr = remote_addr,
                                  .rkey        = rkey,
                                  .length      = length};
    uct_replay_ep_t *ep        = uct_replay_ep(tl_ep);
    ucs_status_t status;

    if (length > UCT_REPLAY_BCOPY_MAX) {
        uct_replay_error("a buffered get of %zu bytes exceeds the limit of %d",
                         length, UCT_REPLAY_BCOPY_MAX);
        return UCS_ERR_INVALID_PARAM;
    }

    uct_replay_sched_lock(ep->sched);
    status = ep->ops->get_bcopy(ep, iov, unpack, arg, comp);
    uct_replay_sched_unlock(ep->sched);
    return status;
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_replay_rma_zcopy(
        uct_ep_h tl_ep, uct_replay_verb_t verb, const uct_iov_t *tl_iov,
        size_t iovcnt, uint64_t remote_addr, uct_rkey_t rkey,
        uct_completion_t *comp)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);
    size_t num_iovs     = (iovcnt > UCT_REPLAY_MAX_OP_SEGMENTS) ? iovcnt : 0;
    uct_replay_zcopy_t zcopy;
    ucs_status_t status;
    size_t i;

    for (i = 0; (i < iovcnt) && (num_iovs <= UCT_REPLAY_MAX_OP_SEGMENTS); ++i) {
        num_iovs += uct_replay_iov_count(&tl_iov[i]);
    }

    status = uct_replay_rma_check_count(num_iovs);
    if (status != UCS_OK) {
        return status;
    }

    zcopy = (uct_replay_zcopy_t){verb,        tl_iov, iovcnt, num_iovs,
                                 remote_addr, rkey,   comp};

    uct_replay_sched_lock(ep->sched);
    status = ep->ops->rma_zcopy(ep, &zcopy);
    uct_replay_sched_unlock(ep->sched);
    return status;
}

ucs_status_t uct_replay_ep_put_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                     size_t iovcnt, uint64_t remote_addr,
                                     uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_replay_rma_zcopy(ep, UCT_REPLAY_PUT, iov, iovcnt, remote_addr,
                                rkey, comp);
}

ucs_status_t uct_replay_ep_get_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                     size_t iovcnt, uint64_t remote_addr,
                                     uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_replay_rma_zcopy(ep, UCT_REPLAY_GET, iov, iovcnt, remote_addr,
                                rkey, comp);
}

static ucs_status_t uct_replay_rma_sgl(uct_ep_h tl_ep,
                                       const uct_replay_sgl_t *sgl,
                                       int is_strided, uct_completion_t *comp)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);
    ucs_status_t status;

    if (is_strided) {
        uct_replay_error("a scatter-gather list takes no counts or strides");
        return UCS_ERR_UNSUPPORTED;
    }

    status = uct_replay_rma_check_count(sgl->count);
    if (status != UCS_OK) {
        return status;
    }

    uct_replay_sched_lock(ep->sched);
    status = ep->ops->rma_sgl(ep, sgl, comp);
    uct_replay_sched_unlock(ep->sched);
    return status;
}

ucs_status_t
uct_replay_ep_put_sgl_zcopy(uct_ep_h ep, void *const *buffers,
                            const size_t *lengths, uct_mem_h const *memhs,
                            const uint64_t *remote_addrs,
                            uct_rkey_t const *rkeys, const size_t *counts,
                            const size_t *strides, size_t count,
                            uct_completion_t *comp)
{
    const uct_replay_sgl_t sgl = {UCT_REPLAY_PUT, (const uint64_t *)buffers,
                                  memhs,          remote_addrs,
                                  rkeys,          lengths,
                                  count};

    return uct_replay_rma_sgl(ep, &sgl, (counts != NULL) || (strides != NULL),
                              comp);
}

ucs_status_t
uct_replay_ep_get_sgl_zcopy(uct_ep_h ep, void *const *buffers,
                            const size_t *lengths, uct_mem_h const *memhs,
                            const uint64_t *remote_addrs,
                            uct_rkey_t const *rkeys, const size_t *counts,
                            const size_t *strides, size_t count,
                            uct_completion_t *comp)
{
    const uct_replay_sgl_t sgl = {UCT_REPLAY_GET, (const uint64_t *)buffers,
                                  memhs,          remote_addrs,
                                  rkeys,          lengths,
                                  count};

    return uct_replay_rma_sgl(ep, &sgl, (counts != NULL) || (strides != NULL),
                              comp);
}
