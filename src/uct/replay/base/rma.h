/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The arguments of a put or get, as an endpoint's operations take them */

#ifndef UCT_REPLAY_BASE_RMA_H_
#define UCT_REPLAY_BASE_RMA_H_

#include <uct/api/uct.h>

#define UCT_REPLAY_BCOPY_MAX 8192

typedef enum {
    UCT_REPLAY_PUT,
    UCT_REPLAY_GET
} uct_replay_verb_t;

/* A range that is contiguous on both sides, as the caller gave it */
typedef struct {
    uint64_t local_addr;
    uct_mem_h memh;
    uint64_t remote_addr;
    uct_rkey_t rkey;
    size_t length;
} uct_replay_iov_t;

/* A zero-copy put or get */
typedef struct {
    uct_replay_verb_t verb;
    const uct_iov_t *tl_iov;
    size_t tl_iovcnt;
    size_t num_iovs; /* once strided elements of tl_iov are expanded */
    uint64_t remote_addr;
    uct_rkey_t rkey;
    uct_completion_t *comp;
} uct_replay_zcopy_t;

/* Walks over the iovs of a zero-copy operation */
typedef struct {
    uct_replay_iov_t iov; /* the current one */
    const uct_iov_t *next;
    const uct_iov_t *end;
    size_t num_strides; /* left in the element before next */
} uct_replay_iov_iter_t;

/* A scatter-gather list, with an array for each member of its iovs */
typedef struct {
    uct_replay_verb_t verb;
    const uint64_t *local_addrs;
    const uct_mem_h *memhs; /* may be NULL */
    const uint64_t *remote_addrs;
    const uct_rkey_t *rkeys;
    const size_t *lengths;
    size_t count;
} uct_replay_sgl_t;

/**
 * @return The number of contiguous ranges in one of UCT's iov elements. As in
 *         the built-in transports, a stride of zero means that it has no gaps.
 */
static inline size_t uct_replay_iov_count(const uct_iov_t *tl_iov)
{
    return ((tl_iov->stride == 0) || (tl_iov->stride == tl_iov->length)) ?
                   1 :
                   tl_iov->count;
}

static UCS_F_ALWAYS_INLINE void
uct_replay_iov_iter_init(uct_replay_iov_iter_t *iter,
                         const uct_replay_zcopy_t *zcopy)
{
    iter->iov.remote_addr = zcopy->remote_addr;
    iter->iov.rkey        = zcopy->rkey;
    iter->iov.local_addr  = 0;
    iter->iov.memh        = UCT_MEM_HANDLE_NULL;
    iter->iov.length      = 0;
    iter->next            = zcopy->tl_iov;
    iter->end             = zcopy->tl_iov + zcopy->tl_iovcnt;
    iter->num_strides     = 0;
}

/**
 * Move to the next iov, or to the first after uct_replay_iov_iter_init.
 *
 * @return Zero if there is none.
 */
static UCS_F_ALWAYS_INLINE int
uct_replay_iov_iter_next(uct_replay_iov_iter_t *iter)
{
    const uct_iov_t *tl_iov;
    size_t count;

    iter->iov.remote_addr += iter->iov.length;
    if (iter->num_strides > 0) {
        --iter->num_strides;
        iter->iov.local_addr += iter->next[-1].stride;
        return 1;
    }

    do {
        if (iter->next == iter->end) {
            return 0;
        }

        tl_iov = iter->next++;
        count  = uct_replay_iov_count(tl_iov);
    } while (ucs_unlikely(count == 0));

    iter->num_strides    = count - 1;
    iter->iov.local_addr = (uintptr_t)tl_iov->buffer;
    iter->iov.memh       = tl_iov->memh;
    if (__builtin_mul_overflow(tl_iov->length, (count == 1) ? tl_iov->count : 1,
                               &iter->iov.length)) {
        iter->iov.length = SIZE_MAX; /* which fails the range check */
    }

    return 1;
}

static inline uct_replay_iov_t
uct_replay_sgl_iov(const uct_replay_sgl_t *sgl, size_t index)
{
    return (uct_replay_iov_t){sgl->local_addrs[index],
                              (sgl->memhs != NULL) ? sgl->memhs[index] : NULL,
                              sgl->remote_addrs[index], sgl->rkeys[index],
                              sgl->lengths[index]};
}

#endif
