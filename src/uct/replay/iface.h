/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * An interface: a scheduler, a mailbox for this process, and a poller for
 * others
 */

#ifndef UCT_REPLAY_IFACE_H_
#define UCT_REPLAY_IFACE_H_

#include "address.h"
#include "uct/replay/base/ep.h"
#include "uct/replay/self/mailbox.h"
#include "uct/replay/peer/client.h"
#include "ucs/tls_name.h"
#include "util/util.h"

#define UCT_REPLAY_DEVICE_NAME "replay"

typedef struct {
    uct_base_iface_t super;
    uct_replay_sched_t sched;
    uct_replay_mem_cache_t mem_cache;
    uct_replay_mailbox_t *mailbox;
    uct_replay_iface_addr_t address;
    uct_replay_poller_t poller;
    ucs_list_link_t eps;
    ucs_list_link_t waiting_eps;     /* endpoints with pending requests */
    ucs_list_link_t waiting_flushes; /* see flush.c */
    /* The endpoint whose pending request is running. It becomes NULL if the
     * request destroys the endpoint. */
    uct_replay_ep_t *resumed_ep;
    int is_resuming;
    unsigned first_turn;
    /* If so, a copy with no key is one of UCP's staging copies */
    int is_opened_by_ucp;
    int is_opened_by_mpi; /* through UCP */
    int offers_amos;
    int is_beside_sm; /* UCP has a built-in way to copy between processes */
    int is_polled;    /* the worker's progress function calls ours */
} uct_replay_iface_t;

static inline uct_replay_iface_t *uct_replay_iface(uct_iface_h iface)
{
    return ucs_derived_of(iface, uct_replay_iface_t);
}

/* iface.c */

ucs_status_t uct_replay_iface_open(uct_md_h md, uct_worker_h worker,
                                   const uct_iface_params_t *params,
                                   const uct_iface_config_t *config,
                                   uct_iface_h *iface_p);

/* caps.c */

ucs_status_t uct_replay_iface_query(uct_iface_h iface, uct_iface_attr_t *attr);

ucs_status_t
uct_replay_iface_query_v2(uct_iface_h iface, uct_iface_attr_v2_t *attr);

ucs_status_t
uct_replay_iface_estimate_perf(uct_iface_h iface, uct_perf_attr_t *attr);

/* flush.c */

ucs_status_t uct_replay_iface_flush(uct_iface_h iface, unsigned flags,
                                    uct_completion_t *comp);

/**
 * Start the waiting flushes that can start now. Some may complete at once.
 *
 * @return The number started.
 */
unsigned uct_replay_iface_resume_flushes(uct_replay_iface_t *iface);

int uct_replay_iface_can_resume_flush(uct_replay_iface_t *iface);

/* progress.c */

unsigned uct_replay_iface_progress(uct_iface_h iface);

ucs_status_t uct_replay_iface_event_arm(uct_iface_h iface, unsigned events);

extern uct_iface_internal_ops_t uct_replay_iface_internal_ops;

/**
 * Call this in place of arming, with the scheduler lock.
 *
 * @return Nonzero if the thread has slept. Arming must then fail.
 */
int uct_replay_iface_nap(uct_replay_iface_t *iface);

#endif
