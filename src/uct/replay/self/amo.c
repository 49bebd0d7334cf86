/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Atomic operations within the process, which are done when the call returns */

#include "config.h"

#include "ep.h"
#include "rma.h"

static ucs_status_t
uct_replay_self_amo_target(uct_replay_side_t *side,
                           const uct_replay_amo_request_t *request,
                           const uct_replay_mem_t **mem_p)
{
    const uct_replay_region_t *region = NULL;

    if (request->rkey != UCT_INVALID_RKEY) {
        region = uct_replay_region_find(request->rkey);
        if ((region == NULL) ||
            !(region->peer_access & UCT_MD_MEM_ACCESS_REMOTE_ATOMIC)) {
            uct_replay_error(
                    "remote key 0x%lx is not that of any memory that is registered for atomic operations",
                    request->rkey);
            return UCS_ERR_INVALID_PARAM;
        }
    }

    return uct_replay_side_resolve(side, region, request->amo.address,
                                   request->amo.size, mem_p);
}

ucs_status_t uct_replay_self_amo(uct_replay_ep_t *ep,
                                 const uct_replay_amo_request_t *request)
{
    uct_replay_amo_word_t old;
    const uct_replay_copy_t copy = {request->result_addr, (uintptr_t)&old,
                                    request->amo.size};
    const uct_replay_mem_t host  = uct_replay_host_mem(copy.src,
                                                       copy.src + copy.length);
    const uct_replay_mem_t *target, *result;
    uct_replay_side_t local, remote;
    ucs_status_t status;

    status = uct_replay_ep_admit(ep);
    if (status != UCS_OK) {
        return status;
    }

    uct_replay_sched_wait(ep->sched, uct_replay_self_ep_fence_sn(ep));
    uct_replay_side_init(&local, "local", ep->mem_cache);
    uct_replay_side_init(&remote, "remote", ep->mem_cache);

    /* Check the result's place first, since the operation cannot be undone */
    return UCT_REPLAY_STEPS(
            uct_replay_self_ep_status(ep),
            (copy.dst == 0) ? UCS_OK :
                              uct_replay_side_resolve(&local, NULL, copy.dst,
                                                      copy.length, &result),
            uct_replay_self_amo_target(&remote, request, &target),
            uct_replay_sched_amo(ep->sched, &request->amo, target, &old),
            (copy.dst == 0) ?
                    UCS_OK :
                    uct_replay_sched_copy_now(ep->sched, &copy, result, &host));
}
