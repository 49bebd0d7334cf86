/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "ep.h"
#include "rma.h"

/* The state of one call */
typedef struct {
    uct_replay_ep_t *ep;
    uct_replay_verb_t verb;
    int is_blocking;
    uct_replay_op_t op;
    uct_replay_side_t local;
    uct_replay_side_t remote;
    /* The memory of the last iov. Both are NULL if it needed no copy. */
    const uct_replay_mem_t *dst;
    const uct_replay_mem_t *src;
} uct_replay_rma_t;

static UCS_F_ALWAYS_INLINE void
uct_replay_rma_init(uct_replay_rma_t *rma, uct_replay_ep_t *ep,
                    uct_replay_verb_t verb, uct_completion_t *comp)
{
    rma->ep          = ep;
    rma->verb        = verb;
    rma->is_blocking = 0;
    rma->op = (uct_replay_op_t){ep->sched, &ep->submitter, comp, NULL, 0};
    uct_replay_side_init(&rma->local, "local", ep->mem_cache);
    uct_replay_side_init(&rma->remote, "remote", ep->mem_cache);
}

/* A blocking call waits for each copy, so it needs no room in the queues */
static ucs_status_t uct_replay_rma_begin_blocking(uct_replay_rma_t *rma)
{
    if (rma->ep->has_pending_fence && uct_replay_ep_must_queue(rma->ep)) {
        return UCS_ERR_NO_RESOURCE;
    }

    rma->is_blocking = 1;
    uct_replay_sched_wait(rma->op.sched, uct_replay_self_ep_fence_sn(rma->ep));
    return uct_replay_self_ep_status(rma->ep);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_replay_rma_begin(uct_replay_rma_t *rma, size_t num_iovs, int has_key)
{
    if (ucs_likely(!uct_replay_ep_must_queue(rma->ep) &&
                   uct_replay_sched_has_room(rma->op.sched, num_iovs))) {
        return uct_replay_self_ep_status(rma->ep);
    }

    if (ucs_unlikely(rma->ep->is_closing)) {
        return UCS_ERR_CANCELED;
    }

    /* UCP's staging copies have no key. UCP does not retry them, so they block.
     */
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
                   uct_replay_op_add_one(&rma->op, copy.dst, copy.src,
                                         copy.length, rma->dst, rma->src);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_replay_rma_end(uct_replay_rma_t *rma, ucs_status_t status)
{
    if (ucs_unlikely(status != UCS_OK)) {
        if (rma->op.is_ucp_staging) {
            uct_replay_ucp_staging_check(status);
        }

        uct_replay_op_abort(&rma->op);
        return status;
    }

    status = uct_replay_op_commit(&rma->op);
    if (status == UCS_INPROGRESS) {
        uct_replay_wakeup_on_rma(rma->ep->wakeup);
    }

    return status;
}

/* Only UCP has keys from its cache, and it gives a short operation only a host
 * buffer. Knowing that saves a driver query. */
static int uct_replay_short_has_host_buffer(const uct_replay_iov_t *iov)
{
    const uct_replay_region_t *region = uct_replay_region_find(iov->rkey);

    return (region != NULL) && region->is_cached &&
           (iov->length <= UCT_REPLAY_SMALL_PINNED);
}

ucs_status_t uct_replay_self_rma_short(uct_replay_ep_t *ep,
                                       uct_replay_verb_t verb,
                                       const uct_replay_iov_t *iov)
{
    uct_replay_rma_t rma;
    ucs_status_t status;

    uct_replay_rma_init(&rma, ep, verb, NULL);
    if (uct_replay_short_has_host_buffer(iov)) {
        uct_replay_mem_set_host(&rma.local.mem, iov->local_addr,
                                iov->local_addr + iov->length);
    }

    status = uct_replay_rma_begin_blocking(&rma);
    return (status == UCS_OK) ? uct_replay_rma_add(&rma, iov) : status;
}

ucs_status_t
uct_replay_self_rma_zcopy(uct_replay_ep_t *ep, const uct_replay_zcopy_t *zcopy)
{
    const int has_key = (zcopy->rkey != UCT_INVALID_RKEY);
    uct_replay_iov_iter_t iter;
    uct_replay_rma_t rma;
    ucs_status_t status;

    uct_replay_rma_init(&rma, ep, zcopy->verb, zcopy->comp);
    rma.op.is_ucp_staging = !has_key &&
                            uct_replay_self_ep(ep)->is_opened_by_ucp;

    uct_replay_iov_iter_init(&iter, zcopy);
    status = uct_replay_rma_begin(&rma, zcopy->num_iovs, has_key);
    while ((status == UCS_OK) && uct_replay_iov_iter_next(&iter)) {
        status = uct_replay_rma_add(&rma, &iter.iov);
    }

    return uct_replay_rma_end(&rma, status);
}

/* Narrows a memory range to a registration, if there is one */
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

/* Returns the end of the iovs after the one just added that have the same keys
 * and lie in the same memory, and so need no look-up of their own. Usually that
 * is the whole list. */
static size_t uct_replay_sgl_alike_end(const uct_replay_rma_t *rma,
                                       const uct_replay_sgl_t *sgl,
                                       size_t added)
{
    const uct_rkey_t rkey = sgl->rkeys[added];
    uct_mem_h memh        = (sgl->memhs != NULL) ? sgl->memhs[added] : NULL;
    const int is_put      = (sgl->verb == UCT_REPLAY_PUT);
    uct_replay_mem_t remote, local;
    size_t i = added + 1;

    if (rma->dst == NULL) {
        return i;
    }

    remote = uct_replay_sgl_bounds(is_put ? rma->dst : rma->src,
                                   uct_replay_region_find(rkey));
    local = uct_replay_sgl_bounds(is_put ? rma->src : rma->dst, memh);
    if ((remote.start < local.end) && (local.start < remote.end)) {
        return i;
    }

    while ((i < sgl->count) && (sgl->rkeys[i] == rkey) &&
           ((sgl->memhs == NULL) || (sgl->memhs[i] == memh)) &&
           (sgl->lengths[i] > 0) &&
           uct_replay_mem_contains(&remote, sgl->remote_addrs[i],
                                   sgl->lengths[i]) &&
           uct_replay_mem_contains(&local, sgl->local_addrs[i],
                                   sgl->lengths[i])) {
        ++i;
    }

    return i;
}

static ucs_status_t
uct_replay_rma_add_sgl(uct_replay_rma_t *rma, const uct_replay_sgl_t *sgl)
{
    const int is_put     = (sgl->verb == UCT_REPLAY_PUT);
    const uint64_t *dsts = is_put ? sgl->remote_addrs : sgl->local_addrs;
    const uint64_t *srcs = is_put ? sgl->local_addrs : sgl->remote_addrs;
    ucs_status_t status  = UCS_OK;
    uct_replay_iov_t iov;
    size_t i, end;

    for (i = 0; (i < sgl->count) && (status == UCS_OK); i = end) {
        iov    = uct_replay_sgl_iov(sgl, i);
        status = uct_replay_rma_add(rma, &iov);
        if (status != UCS_OK) {
            break;
        }

        end = uct_replay_sgl_alike_end(rma, sgl, i++);
        if (end > i) {
            status = uct_replay_op_add(&rma->op, &dsts[i], &srcs[i],
                                       &sgl->lengths[i], end - i, rma->dst,
                                       rma->src);
        }
    }

    return status;
}

ucs_status_t uct_replay_self_rma_sgl(uct_replay_ep_t *ep,
                                     const uct_replay_sgl_t *sgl,
                                     uct_completion_t *comp)
{
    uct_replay_rma_t rma;
    ucs_status_t status;

    uct_replay_rma_init(&rma, ep, sgl->verb, comp);
    status = uct_replay_rma_begin(&rma, sgl->count, 1);
    if (status == UCS_OK) {
        status = uct_replay_rma_add_sgl(&rma, sgl);
    }

    return uct_replay_rma_end(&rma, status);
}
