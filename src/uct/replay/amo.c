/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* UCT's atomic memory operations */

#include "config.h"

#include "ep.h"

#define UCT_REPLAY_AMO_IS_UCTS(_, _op) \
    ((int)UCT_REPLAY_AMO_##_op == (int)UCT_ATOMIC_OP_##_op) &&

_Static_assert(UCS_PP_FOREACH(UCT_REPLAY_AMO_IS_UCTS, _, ADD, AND, OR, XOR,
                              SWAP, CSWAP) 1,
               "the operations have UCT's numbers");

/* @a allowed is the bitmap of operations that the calling function may have */
static ucs_status_t uct_replay_ep_amo(uct_ep_h tl_ep, uint64_t allowed,
                                      uct_replay_amo_t amo, uct_rkey_t rkey,
                                      void *result, uct_completion_t *comp)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);
    ucs_status_t status;

    if ((amo.op >= UCT_REPLAY_AMO_NUM_OPS) || !(allowed & UCS_BIT(amo.op))) {
        uct_replay_error("this atomic call has no operation %u", amo.op);
        return UCS_ERR_UNSUPPORTED;
    }

    if (!uct_replay_amo_is_valid(&amo)) {
        uct_replay_error(
                "an atomic operation needs an address that is a multiple of %u, not %p",
                amo.size, (void *)amo.address);
        return UCS_ERR_INVALID_PARAM;
    }

    if ((allowed != UCT_REPLAY_POST_AMOS) && (result == NULL)) {
        uct_replay_error(
                "a fetching atomic operation needs a place for its result");
        return UCS_ERR_INVALID_PARAM;
    }

    uct_replay_sched_lock(ep->sched);
    status = ep->ops->amo(ep,
                          &(uct_replay_amo_request_t){amo, rkey,
                                                      (uintptr_t)result, comp});
    uct_replay_sched_unlock(ep->sched);
    return status;
}

ucs_status_t uct_replay_ep_atomic32_post(uct_ep_h ep, unsigned opcode,
                                         uint32_t value, uint64_t remote_addr,
                                         uct_rkey_t rkey)
{
    return uct_replay_ep_amo(ep, UCT_REPLAY_POST_AMOS,
                             (uct_replay_amo_t){remote_addr, value, 0, opcode,
                                                sizeof(value)},
                             rkey, NULL, NULL);
}

ucs_status_t uct_replay_ep_atomic64_post(uct_ep_h ep, unsigned opcode,
                                         uint64_t value, uint64_t remote_addr,
                                         uct_rkey_t rkey)
{
    return uct_replay_ep_amo(ep, UCT_REPLAY_POST_AMOS,
                             (uct_replay_amo_t){remote_addr, value, 0, opcode,
                                                sizeof(value)},
                             rkey, NULL, NULL);
}

ucs_status_t uct_replay_ep_atomic32_fetch(uct_ep_h ep, unsigned opcode,
                                          uint32_t value, uint32_t *result,
                                          uint64_t remote_addr, uct_rkey_t rkey,
                                          uct_completion_t *comp)
{
    return uct_replay_ep_amo(ep, UCT_REPLAY_FETCH_AMOS,
                             (uct_replay_amo_t){remote_addr, value, 0, opcode,
                                                sizeof(value)},
                             rkey, result, comp);
}

ucs_status_t uct_replay_ep_atomic64_fetch(uct_ep_h ep, unsigned opcode,
                                          uint64_t value, uint64_t *result,
                                          uint64_t remote_addr, uct_rkey_t rkey,
                                          uct_completion_t *comp)
{
    return uct_replay_ep_amo(ep, UCT_REPLAY_FETCH_AMOS,
                             (uct_replay_amo_t){remote_addr, value, 0, opcode,
                                                sizeof(value)},
                             rkey, result, comp);
}

ucs_status_t uct_replay_ep_atomic_cswap32(uct_ep_h ep, uint32_t compare,
                                          uint32_t swap, uint64_t remote_addr,
                                          uct_rkey_t rkey, uint32_t *result,
                                          uct_completion_t *comp)
{
    return uct_replay_ep_amo(ep, UCT_REPLAY_CSWAP_AMOS,
                             (uct_replay_amo_t){remote_addr, swap, compare,
                                                UCT_REPLAY_AMO_CSWAP,
                                                sizeof(swap)},
                             rkey, result, comp);
}

ucs_status_t uct_replay_ep_atomic_cswap64(uct_ep_h ep, uint64_t compare,
                                          uint64_t swap, uint64_t remote_addr,
                                          uct_rkey_t rkey, uint64_t *result,
                                          uct_completion_t *comp)
{
    return uct_replay_ep_amo(ep, UCT_REPLAY_CSWAP_AMOS,
                             (uct_replay_amo_t){remote_addr, swap, compare,
                                                UCT_REPLAY_AMO_CSWAP,
                                                sizeof(swap)},
                             rkey, result, comp);
}
