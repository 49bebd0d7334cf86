/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Hides the differences between UCX's releases. The transport is written for
 * the newest, and adapts itself at run time to the one that has loaded it.
 */

#ifndef UCT_REPLAY_COMPAT_H_
#define UCT_REPLAY_COMPAT_H_

#include "uct_private.h"

#include <ucs/memory/memtype_cache.h>
#include <ucs/sys/topo/base/topo.h>
#include <ucs/type/spinlock.h>

/**
 * Call this before any other function here.
 */
void uct_replay_compat_init(unsigned minor);

/**
 * These three rewrite a table for the release. Call each once for a table.
 * There can be only one component, and one table of a memory domain.
 */
void uct_replay_compat_adapt_component(uct_component_t *component);
void uct_replay_compat_adapt_md(uct_md_ops_t *ops);
void uct_replay_compat_adapt_iface(uct_iface_internal_ops_t *ops);

/**
 * If UCP has failed to create its registration cache, most releases crash on
 * GPU memory that is declared cacheable. UCX 1.18 asserts that it is.
 */
int uct_replay_compat_needs_rcache(void);

int uct_replay_compat_is_unknown(ucs_memory_type_t type);

/**
 * Record whether a network card may register the memory, and put the memory in
 * UCX's memory type cache.
 */
void uct_replay_compat_announce(uct_md_mem_attr_v2_t *attr, int is_registrable);

/**
 * Give an answer to mem_query, whose struct may be shorter than ours.
 */
void uct_replay_compat_set_mem_attr(uct_md_mem_attr_v2_t *attr,
                                    const uct_md_mem_attr_v2_t *answer);

/**
 * Set those results of iface_estimate_perf that were asked for.
 */
void uct_replay_compat_set_perf(uct_perf_attr_t *attr,
                                const uct_perf_attr_t *perf);

/**
 * Implements iface_query_v2, which advertises scatter-gather operations unless
 * @a max_sgl_count is zero.
 */
ucs_status_t uct_replay_compat_iface_query(uct_iface_h iface,
                                           uct_iface_attr_v2_t *attr,
                                           size_t max_sgl_count);

/**
 * Get the system device id that UCX's cuda_copy uses for the same GPU.
 */
ucs_status_t uct_replay_compat_find_device(const ucs_sys_bus_id_t *bus_id,
                                           int ordinal,
                                           ucs_sys_device_t *sys_dev_p);

/**
 * @return The lock of the interface's worker, if that is a spinlock which this
 *         thread holds exactly once. Otherwise NULL.
 */
static inline ucs_recursive_spinlock_t *
uct_replay_compat_held_lock(const uct_base_iface_t *iface)
{
    ucs_recursive_spinlock_t *lock =
            (ucs_recursive_spinlock_t *)iface->worker->async;

    /* No other kind of lock has a pthread_t in the owner's place */
    return ((lock != NULL) &&
            ucs_recursive_spin_is_owner(lock, pthread_self()) &&
            (lock->count == 1)) ?
                   lock :
                   NULL;
}

#endif
