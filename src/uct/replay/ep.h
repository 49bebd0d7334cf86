/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * UCT's calls on an endpoint. Each checks its arguments, takes the scheduler
 * lock, and calls the endpoint's table of operations (base/ep.h).
 */

#ifndef UCT_REPLAY_EP_H_
#define UCT_REPLAY_EP_H_

#include "iface.h"

#include "uct/replay/sched/lock.h"

static inline uct_replay_ep_t *uct_replay_ep(uct_ep_h ep)
{
    return ucs_derived_of(ep, uct_replay_ep_t);
}

static inline uct_replay_iface_t *uct_replay_ep_iface(const uct_replay_ep_t *ep)
{
    return uct_replay_iface(ep->super.super.iface);
}

/* ep.c */

ucs_status_t
uct_replay_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p);

void uct_replay_ep_destroy(uct_ep_h ep);

int uct_replay_ep_is_connected(uct_ep_h ep,
                               const uct_ep_is_connected_params_t *params);

ucs_status_t
uct_replay_ep_flush(uct_ep_h ep, unsigned flags, uct_completion_t *comp);

ucs_status_t uct_replay_ep_fence(uct_ep_h ep, unsigned flags);

ucs_status_t
uct_replay_ep_check(uct_ep_h ep, unsigned flags, uct_completion_t *comp);

/* pending.c */

ucs_status_t
uct_replay_ep_pending_add(uct_ep_h ep, uct_pending_req_t *req, unsigned flags);

void uct_replay_ep_pending_purge(uct_ep_h ep, uct_pending_purge_callback_t cb,
                                 void *arg);

/**
 * Run pending requests while resources last, one from each endpoint in turn.
 *
 * @return The number that made progress.
 */
unsigned uct_replay_iface_resume(uct_replay_iface_t *iface);

/* am.c */

ucs_status_t uct_replay_ep_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                                    const void *payload, unsigned length);

ucs_status_t uct_replay_ep_am_short_iov(uct_ep_h ep, uint8_t id,
                                        const uct_iov_t *iov, size_t iovcnt);

ssize_t uct_replay_ep_am_bcopy(uct_ep_h ep, uint8_t id,
                               uct_pack_callback_t pack, void *arg,
                               unsigned flags);

ucs_status_t uct_replay_am_check_alignment(const uct_iface_params_t *params);

/* amo.c */

ucs_status_t uct_replay_ep_atomic32_post(uct_ep_h ep, unsigned opcode,
                                         uint32_t value, uint64_t remote_addr,
                                         uct_rkey_t rkey);

ucs_status_t uct_replay_ep_atomic64_post(uct_ep_h ep, unsigned opcode,
                                         uint64_t value, uint64_t remote_addr,
                                         uct_rkey_t rkey);

ucs_status_t uct_replay_ep_atomic32_fetch(uct_ep_h ep, unsigned opcode,
                                          uint32_t value, uint32_t *result,
                                          uint64_t remote_addr, uct_rkey_t rkey,
                                          uct_completion_t *comp);

ucs_status_t uct_replay_ep_atomic64_fetch(uct_ep_h ep, unsigned opcode,
                                          uint64_t value, uint64_t *result,
                                          uint64_t remote_addr, uct_rkey_t rkey,
                                          uct_completion_t *comp);

ucs_status_t uct_replay_ep_atomic_cswap32(uct_ep_h ep, uint32_t compare,
                                          uint32_t swap, uint64_t remote_addr,
                                          uct_rkey_t rkey, uint32_t *result,
                                          uct_completion_t *comp);

ucs_status_t uct_replay_ep_atomic_cswap64(uct_ep_h ep, uint64_t compare,
                                          uint64_t swap, uint64_t remote_addr,
                                          uct_rkey_t rkey, uint64_t *result,
                                          uct_completion_t *comp);

/* rma.c */

ucs_status_t uct_replay_ep_put_short(uct_ep_h ep, const void *buffer,
                                     unsigned length, uint64_t remote_addr,
                                     uct_rkey_t rkey);

ucs_status_t uct_replay_ep_get_short(uct_ep_h ep, void *buffer, unsigned length,
                                     uint64_t remote_addr, uct_rkey_t rkey);

ssize_t uct_replay_ep_put_bcopy(uct_ep_h ep, uct_pack_callback_t pack,
                                void *arg, uint64_t remote_addr,
                                uct_rkey_t rkey);

ucs_status_t uct_replay_ep_get_bcopy(uct_ep_h ep, uct_unpack_callback_t unpack,
                                     void *arg, size_t length,
                                     uint64_t remote_addr, uct_rkey_t rkey,
                                     uct_completion_t *comp);

ucs_status_t uct_replay_ep_put_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                     size_t iovcnt, uint64_t remote_addr,
                                     uct_rkey_t rkey, uct_completion_t *comp);

ucs_status_t uct_replay_ep_get_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                     size_t iovcnt, uint64_t remote_addr,
                                     uct_rkey_t rkey, uct_completion_t *comp);

ucs_status_t
uct_replay_ep_put_sgl_zcopy(uct_ep_h ep, void *const *buffers,
                            const size_t *lengths, uct_mem_h const *memhs,
                            const uint64_t *remote_addrs,
                            uct_rkey_t const *rkeys, const size_t *counts,
                            const size_t *strides, size_t count,
                            uct_completion_t *comp);

ucs_status_t
uct_replay_ep_get_sgl_zcopy(uct_ep_h ep, void *const *buffers,
                            const size_t *lengths, uct_mem_h const *memhs,
                            const uint64_t *remote_addrs,
                            uct_rkey_t const *rkeys, const size_t *counts,
                            const size_t *strides, size_t count,
                            uct_completion_t *comp);

#endif
