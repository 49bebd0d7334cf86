/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Put and get: from UCT's forms to checked copies */

#include "config.h"

#include "ep.h"

typedef struct {
    uct_replay_ep_t *ep;
    uct_replay_client_t *client; /* takes the parts, if it has begun */
    uct_replay_verb_t verb;
    int is_blocking;
    uct_replay_op_t op;
    uct_replay_side_t local;
    uct_replay_side_t remote;
    /* Where the last part was. NULL if it needed no copy. */
    const uct_replay_mem_t *dst;
    const uct_replay_mem_t *src;
} uct_replay_rma_t;

/* A scatter-gather list, as arrays of the members of its parts */
typedef struct {
    const uint64_t *local_addrs;
    const uct_mem_h *memhs; /* may be NULL */
    const uint64_t *remote_addrs;
    const uct_rkey_t *rkeys;
    const size_t *lengths;
    size_t count;
} uct_replay_sgl_t;

_Static_assert(sizeof(void *) == sizeof(uint64_t), "an address has 64 bits");

static UCS_F_ALWAYS_INLINE void
uct_replay_rma_init(uct_replay_rma_t *rma, uct_ep_h tl_ep,
                    uct_replay_verb_t verb, uct_completion_t *comp)
{
    uct_replay_iface_t *iface = uct_replay_iface(tl_ep->iface);

    rma->ep          = uct_replay_ep(tl_ep);
    rma->client      = NULL;
    rma->verb        = verb;
    rma->is_blocking = 0;
    rma->op = (uct_replay_op_t){&iface->sched, &rma->ep->submitter, comp, NULL,
                                0};
    uct_replay_side_init(&rma->local, "local", &iface->mem_cache);
    uct_replay_side_init(&rma->remote, "remote", &iface->mem_cache);
    uct_replay_sched_lock(&iface->sched);
}

static ucs_status_t
uct_replay_rma_begin_client(uct_replay_rma_t *rma, int is_blocking)
{
    const ucs_status_t status = rma->ep->is_closing ?
                                        UCS_ERR_CANCELED :
                                uct_replay_ep_must_queue(rma->ep) ?
                                        UCS_ERR_NO_RESOURCE :
                                        uct_replay_client_begin(rma->ep->client,
                                                                rma->verb,
                                                                is_blocking);

    rma->client = (status == UCS_OK) ? rma->ep->client : NULL;
    return status;
}

/* Makes each part land before it returns, which needs no resources */
static ucs_status_t uct_replay_rma_begin_blocking(uct_replay_rma_t *rma)
{
    if (rma->ep->client != NULL) {
        return uct_replay_rma_begin_client(rma, 1);
    }

    if (rma->ep->has_pending_fence && uct_replay_ep_must_queue(rma->ep)) {
        return UCS_ERR_NO_RESOURCE;
    }

    rma->is_blocking = 1;
    uct_replay_sched_wait(rma->op.sched,
                          uct_replay_sched_fence(rma->op.sched,
                                                 rma->op.submitter));
    return uct_replay_ep_status(rma->ep);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_replay_rma_begin(uct_replay_rma_t *rma, size_t num_iovs, int has_key)
{
    if (ucs_unlikely(num_iovs > UCT_REPLAY_MAX_OP_SEGMENTS)) {
        uct_replay_error("an operation may have at most %d parts",
                         UCT_REPLAY_MAX_OP_SEGMENTS);
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    if (rma->ep->client != NULL) {
        return uct_replay_rma_begin_client(rma, 0);
    }

    if (ucs_likely(!uct_replay_ep_must_queue(rma->ep) &&
                   uct_replay_sched_has_room(rma->op.sched, num_iovs))) {
        return uct_replay_ep_status(rma->ep);
    }

    if (ucs_unlikely(rma->ep->is_closing)) {
        return UCS_ERR_CANCELED;
    }

    /* UCP's staging copies carry no key, and a refusal would fail them */
    return has_key ? UCS_ERR_NO_RESOURCE : uct_replay_rma_begin_blocking(rma);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_replay_rma_add(uct_replay_rma_t *rma, const uct_replay_iov_t *iov)
{
    const int is_put                  = (rma->verb == UCT_REPLAY_PUT);
    const uct_replay_region_t *region = NULL;
    const uct_replay_mem_t *local, *remote;
    uct_replay_copy_t copy;
    ucs_status_t status;

    rma->dst = rma->src = NULL;
    if (iov->length == 0) {
        return UCS_OK;
    }

    if (rma->client != NULL) {
        return uct_replay_client_add(rma->client, iov);
    }

    if (iov->rkey != UCT_INVALID_RKEY) {
        region = uct_replay_region_find(iov->rkey);
        if (ucs_unlikely(region == NULL)) {
            uct_replay_error("remote key 0x%lx is not that of any registered "
                             "memory",
                             iov->rkey);
            return UCS_ERR_INVALID_PARAM;
        }
    }

    status = uct_replay_side_resolve(&rma->remote, region, iov->remote_addr,
                                     iov->length, &remote);
    if (ucs_likely(status == UCS_OK)) {
        status = uct_replay_side_resolve(&rma->local, iov->memh,
                                         iov->local_addr, iov->length, &local);
    }

    if (ucs_unlikely((status != UCS_OK) ||
                     (iov->local_addr == iov->remote_addr))) {
        return status;
    }

    copy = (uct_replay_copy_t){is_put ? iov->remote_addr : iov->local_addr,
                               is_put ? iov->local_addr : iov->remote_addr,
                               iov->length};
    if (ucs_unlikely((copy.dst < (copy.src + copy.length)) &&
                     (copy.src < (copy.dst + copy.length)))) {
        uct_replay_error("the source %p and the destination %p of %zu bytes "
                         "overlap",
                         (void *)copy.src, (void *)copy.dst, iov->length);
        return UCS_ERR_INVALID_PARAM;
    }

    rma->dst = is_put ? remote : local;
    rma->src = is_put ? local : remote;
    return rma->is_blocking ?
                   uct_replay_sched_copy_now(rma->op.sched, &copy, rma->dst,
                                             rma->src) :
                   uct_replay_op_add(&rma->op, &copy.dst, &copy.src,
                                     &copy.length, 1, rma->dst, rma->src);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_replay_rma_end(uct_replay_rma_t *rma, ucs_status_t status)
{
    if (rma->client != NULL) {
        status = uct_replay_client_end(rma->client, status, rma->op.comp);
    } else if (ucs_likely(status == UCS_OK)) {
        status = uct_replay_op_commit(&rma->op);
    } else {
        if (rma->op.is_ucp_staging) {
            uct_replay_ucp_staging_check(status);
        }

        uct_replay_op_abort(&rma->op);
    }

    uct_replay_sched_unlock(uct_replay_ep_sched(rma->ep));
    if ((status == UCS_INPROGRESS) || (rma->ep->client != NULL)) {
        uct_replay_ep_wake(rma->ep);
    }

    return status;
}

static ucs_status_t uct_replay_rma_short(uct_ep_h ep, uct_replay_verb_t verb,
                                         uint64_t local_addr, size_t length,
                                         uint64_t remote_addr, uct_rkey_t rkey)
{
    const uct_replay_iov_t iov = {local_addr, UCT_MEM_HANDLE_NULL, remote_addr,
                                  rkey, length};
    uct_replay_rma_t rma;
    ucs_status_t status;

    uct_replay_rma_init(&rma, ep, verb, NULL);
    status = uct_replay_rma_begin_blocking(&rma);
    return uct_replay_rma_end(&rma, (status == UCS_OK) ?
                                            uct_replay_rma_add(&rma, &iov) :
                                            status);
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

ssize_t uct_replay_ep_put_bcopy(uct_ep_h ep, uct_pack_callback_t pack,
                                void *arg, uint64_t remote_addr,
                                uct_rkey_t rkey)
{
    _Alignas(max_align_t) char bounce[UCT_REPLAY_BCOPY_MAX];
    ucs_status_t status;
    size_t length;

    /* Packing has effects, so learn first whether the put would be refused */
    status = uct_replay_ep_put_short(ep, NULL, 0, remote_addr, rkey);
    if (status != UCS_OK) {
        return status;
    }

    length = pack(bounce, arg);
    status = uct_replay_ep_put_short(ep, bounce, length, remote_addr, rkey);
    return (status == UCS_OK) ? (ssize_t)length : status;
}

ucs_status_t uct_replay_ep_get_bcopy(uct_ep_h ep, uct_unpack_callback_t unpack,
                                     void *arg, size_t length,
                                     uint64_t remote_addr, uct_rkey_t rkey,
                                     uct_completion_t *comp)
{
    _Alignas(max_align_t) char bounce[UCT_REPLAY_BCOPY_MAX];
    uct_replay_rma_t rma;
    ucs_status_t status;

    if (length > sizeof(bounce)) {
        uct_replay_error("a buffered get of %zu bytes exceeds the limit of %zu",
                         length, sizeof(bounce));
        return UCS_ERR_INVALID_PARAM;
    }

    if ((uct_replay_ep(ep)->client != NULL) && (length > 0)) {
        uct_replay_rma_init(&rma, ep, UCT_REPLAY_GET, comp);
        status = uct_replay_rma_begin_client(&rma, 0);
        if (status == UCS_OK) {
            status = uct_replay_client_add_bcopy(
                    rma.client,
                    (uct_replay_iov_t){.remote_addr = remote_addr,
                                       .rkey        = rkey,
                                       .length      = length},
                    unpack, arg);
        }

        return uct_replay_rma_end(&rma, status);
    }

    status = uct_replay_ep_get_short(ep, bounce, length, remote_addr, rkey);
    if (status == UCS_OK) {
        unpack(arg, bounce, length);
    }

    return status;
}

/* As in UCX's own transports, a stride of zero means no gaps */
static size_t uct_replay_iov_count(const uct_iov_t *tl_iov)
{
    return ((tl_iov->stride == 0) || (tl_iov->stride == tl_iov->length)) ?
                   1 :
                   tl_iov->count;
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_replay_rma_add_iov(
        uct_replay_rma_t *rma, const uct_iov_t *tl_iov, uct_replay_iov_t *iov)
{
    size_t num_iovs     = uct_replay_iov_count(tl_iov);
    ucs_status_t status = UCS_OK;

    iov->local_addr = (uintptr_t)tl_iov->buffer;
    iov->memh       = tl_iov->memh;
    if (__builtin_mul_overflow(tl_iov->length,
                               (num_iovs == 1) ? tl_iov->count : 1,
                               &iov->length)) {
        iov->length = SIZE_MAX; /* which the range check refuses */
    }

    for (; (num_iovs > 0) && (status == UCS_OK); --num_iovs) {
        status            = uct_replay_rma_add(rma, iov);
        iov->local_addr  += tl_iov->stride;
        iov->remote_addr += iov->length;
    }

    return status;
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_replay_rma_zcopy(
        uct_ep_h ep, uct_replay_verb_t verb, const uct_iov_t *tl_iov,
        size_t iovcnt, uint64_t remote_addr, uct_rkey_t rkey,
        uct_completion_t *comp)
{
    uct_replay_iov_t iov = {.remote_addr = remote_addr, .rkey = rkey};
    size_t num_iovs      = (iovcnt > UCT_REPLAY_MAX_OP_SEGMENTS) ? iovcnt : 0;
    uct_replay_rma_t rma;
    ucs_status_t status;
    size_t i;

    for (i = 0; (i < iovcnt) && (num_iovs <= UCT_REPLAY_MAX_OP_SEGMENTS); ++i) {
        num_iovs += uct_replay_iov_count(&tl_iov[i]);
    }

    uct_replay_rma_init(&rma, ep, verb, comp);
    rma.op.is_ucp_staging = (rkey == UCT_INVALID_RKEY) &&
                            (rma.ep->client == NULL) &&
                            uct_replay_iface(ep->iface)->is_opened_by_ucp;
    status = uct_replay_rma_begin(&rma, num_iovs, rkey != UCT_INVALID_RKEY);
    for (i = 0; (i < iovcnt) && (status == UCS_OK); ++i) {
        status = uct_replay_rma_add_iov(&rma, &tl_iov[i], &iov);
    }

    return uct_replay_rma_end(&rma, status);
}

ucs_status_t uct_replay_ep_put_zcopy(uct_ep_h ep, const uct_iov_t *tl_iov,
                                     size_t iovcnt, uint64_t remote_addr,
                                     uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_replay_rma_zcopy(ep, UCT_REPLAY_PUT, tl_iov, iovcnt, remote_addr,
                                rkey, comp);
}

ucs_status_t uct_replay_ep_get_zcopy(uct_ep_h ep, const uct_iov_t *tl_iov,
                                     size_t iovcnt, uint64_t remote_addr,
                                     uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_replay_rma_zcopy(ep, UCT_REPLAY_GET, tl_iov, iovcnt, remote_addr,
                                rkey, comp);
}

/* The part of a kind of memory that a registration, if there is one, allows */
static uct_replay_mem_t uct_replay_sgl_bounds(const uct_replay_mem_t *mem,
                                              const uct_replay_region_t *region)
{
    uct_replay_mem_t bounds = *mem;

    if (region != NULL) {
        bounds.start = ucs_max(bounds.start, region->start);
        bounds.end   = ucs_min(bounds.end, region->end);
    }

    return bounds;
}

/* Finds the end of the elements after one that was just added for which all
 * that was learnt about it holds too. Mostly that is the whole list. */
static size_t uct_replay_sgl_alike_end(const uct_replay_rma_t *rma,
                                       const uct_replay_sgl_t *sgl,
                                       size_t added)
{
    const uct_rkey_t rkey = sgl->rkeys[added];
    uct_mem_h memh        = (sgl->memhs != NULL) ? sgl->memhs[added] : NULL;
    uct_replay_mem_t dst, src;
    size_t i = added + 1;

    if (rma->dst == NULL) {
        return i;
    }

    dst = uct_replay_sgl_bounds(rma->dst, uct_replay_region_find(rkey));
    src = uct_replay_sgl_bounds(rma->src, memh);
    if ((dst.start < src.end) && (src.start < dst.end)) {
        return i;
    }

    while ((i < sgl->count) && (sgl->rkeys[i] == rkey) &&
           ((sgl->memhs == NULL) || (sgl->memhs[i] == memh)) &&
           (sgl->lengths[i] > 0) &&
           uct_replay_mem_contains(&dst, sgl->remote_addrs[i],
                                   sgl->lengths[i]) &&
           uct_replay_mem_contains(&src, sgl->local_addrs[i],
                                   sgl->lengths[i])) {
        ++i;
    }

    return i;
}

static ucs_status_t
uct_replay_rma_add_sgl(uct_replay_rma_t *rma, const uct_replay_sgl_t *sgl)
{
    ucs_status_t status = UCS_OK;
    uct_replay_iov_t iov;
    size_t i, end;

    for (i = 0; (i < sgl->count) && (status == UCS_OK); i = end) {
        iov    = (uct_replay_iov_t){sgl->local_addrs[i],
                                 (sgl->memhs != NULL) ? sgl->memhs[i] : NULL,
                                    sgl->remote_addrs[i], sgl->rkeys[i],
                                    sgl->lengths[i]};
        status = uct_replay_rma_add(rma, &iov);
        if (status != UCS_OK) {
            break;
        }

        end = uct_replay_sgl_alike_end(rma, sgl, i++);
        if (end > i) {
            status = uct_replay_op_add(&rma->op, &sgl->remote_addrs[i],
                                       &sgl->local_addrs[i], &sgl->lengths[i],
                                       end - i, rma->dst, rma->src);
        }
    }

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
    const uct_replay_sgl_t sgl = {
        (const uint64_t *)buffers, memhs, remote_addrs, rkeys, lengths, count};
    uct_replay_rma_t rma;
    ucs_status_t status;

    if ((counts != NULL) || (strides != NULL)) {
        uct_replay_error("a scatter-gather put takes no counts or strides");
        return UCS_ERR_UNSUPPORTED;
    }

    uct_replay_rma_init(&rma, ep, UCT_REPLAY_PUT, comp);
    status = uct_replay_rma_begin(&rma, count, 1);
    if (status == UCS_OK) {
        status = uct_replay_rma_add_sgl(&rma, &sgl);
    }

    return uct_replay_rma_end(&rma, status);
}
