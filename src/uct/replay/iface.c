/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* An interface's lifetime, address and tables of operations */

#include "config.h"

#include "ep.h"
#include "uct/abi/abi.h"
#include "uct/abi/compat.h"
#include "uct/replay/config/select.h"
#include "util/fork.h"

#include <ucs/vfs/base/vfs_cb.h>
#include <ucs/vfs/base/vfs_obj.h>

#include <string.h>

/* For an operation that the interface does not advertise */
#define UCT_REPLAY_UNSUPPORTED(_type) \
    ((_type)(void (*)(void))ucs_empty_function_return_unsupported)

static void uct_replay_iface_close(uct_iface_h iface);

static ucs_status_t
uct_replay_iface_get_device_address(uct_iface_h iface, uct_device_addr_t *addr)
{
    return UCS_OK;
}

static ucs_status_t
uct_replay_iface_get_address(uct_iface_h iface, uct_iface_addr_t *addr)
{
    *(uct_replay_iface_addr_t *)addr = uct_replay_iface(iface)->address;
    return UCS_OK;
}

static int
uct_replay_iface_is_reachable(uct_iface_h iface,
                              const uct_iface_is_reachable_params_t *params)
{
    const char *problem;

    if (!uct_iface_is_reachable_params_addrs_valid(params)) {
        return 0;
    }

    problem = uct_replay_address_problem(
            &uct_replay_iface(iface)->address, (const void *)params->iface_addr,
            (params->field_mask &
             UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR_LENGTH) ?
                    params->iface_addr_length :
                    SIZE_MAX);
    if (problem != NULL) {
        uct_iface_fill_info_str_buf(params, "%s", problem);
        return 0;
    }

    return 1;
}

static ucs_status_t uct_replay_iface_fence(uct_iface_h tl_iface, unsigned flags)
{
    uct_replay_iface_t *iface = uct_replay_iface(tl_iface);
    uct_replay_ep_t *ep;

    uct_replay_sched_lock(&iface->sched);
    ucs_list_for_each(ep, &iface->eps, link) {
        ep->has_pending_fence |= !ucs_list_is_empty(&ep->pending);
        ep->ops->fence(ep);
    }

    iface->sched.fence_sn = iface->sched.last_sn;
    uct_replay_sched_issue(&iface->sched);
    uct_replay_sched_unlock(&iface->sched);
    return UCS_OK;
}

static ucs_status_t uct_replay_iface_event_fd_get(uct_iface_h iface, int *fd_p)
{
    *fd_p = uct_replay_iface(iface)->poller.epoll.value;
    return UCS_OK;
}

static void uct_replay_iface_progress_enable(uct_iface_h iface, unsigned flags)
{
    uct_replay_iface(iface)->is_polled = 1;
    uct_base_iface_progress_enable(iface, flags);
}

static void uct_replay_iface_progress_disable(uct_iface_h iface, unsigned flags)
{
    uct_replay_iface(iface)->is_polled = 0;
    uct_base_iface_progress_disable(iface, flags);
}

static void uct_replay_iface_vfs_refresh(uct_iface_h iface)
{
    static const char *const names[UCT_REPLAY_NUM_COUNTERS] = {
        [UCT_REPLAY_COUNTER_BATCHES]      = "batches",
        [UCT_REPLAY_COUNTER_DMAS]         = "dmas",
        [UCT_REPLAY_COUNTER_KERNELS]      = "kernels",
        [UCT_REPLAY_COUNTER_STAGED_BYTES] = "staged_bytes"};
    unsigned i;

    for (i = 0; i < UCT_REPLAY_NUM_COUNTERS; ++i) {
        ucs_vfs_obj_add_ro_file(iface, ucs_vfs_show_primitive,
                                &uct_replay_iface(iface)->sched.counters[i],
                                UCS_VFS_TYPE_ULONG, "counters/%s", names[i]);
    }
}

static uct_iface_ops_t uct_replay_iface_ops = {
    .ep_put_short             = uct_replay_ep_put_short,
    .ep_put_bcopy             = uct_replay_ep_put_bcopy,
    .ep_put_zcopy             = uct_replay_ep_put_zcopy,
    .ep_get_short             = uct_replay_ep_get_short,
    .ep_get_bcopy             = uct_replay_ep_get_bcopy,
    .ep_get_zcopy             = uct_replay_ep_get_zcopy,
    .ep_am_short              = uct_replay_ep_am_short,
    .ep_am_short_iov          = uct_replay_ep_am_short_iov,
    .ep_am_bcopy              = uct_replay_ep_am_bcopy,
    .ep_am_zcopy              = UCT_REPLAY_UNSUPPORTED(uct_ep_am_zcopy_func_t),
    .ep_atomic32_post         = uct_replay_ep_atomic32_post,
    .ep_atomic64_post         = uct_replay_ep_atomic64_post,
    .ep_atomic32_fetch        = uct_replay_ep_atomic32_fetch,
    .ep_atomic64_fetch        = uct_replay_ep_atomic64_fetch,
    .ep_atomic_cswap32        = uct_replay_ep_atomic_cswap32,
    .ep_atomic_cswap64        = uct_replay_ep_atomic_cswap64,
    .ep_check                 = uct_replay_ep_check,
    .ep_pending_add           = uct_replay_ep_pending_add,
    .ep_pending_purge         = uct_replay_ep_pending_purge,
    .ep_flush                 = uct_replay_ep_flush,
    .ep_fence                 = uct_replay_ep_fence,
    .ep_create                = uct_replay_ep_create,
    .ep_destroy               = uct_replay_ep_destroy,
    .iface_flush              = uct_replay_iface_flush,
    .iface_fence              = uct_replay_iface_fence,
    .iface_progress_enable    = uct_replay_iface_progress_enable,
    .iface_progress_disable   = uct_replay_iface_progress_disable,
    .iface_progress           = uct_replay_iface_progress,
    .iface_event_fd_get       = uct_replay_iface_event_fd_get,
    .iface_event_arm          = uct_replay_iface_event_arm,
    .iface_close              = uct_replay_iface_close,
    .iface_query              = uct_replay_iface_query,
    .iface_get_device_address = uct_replay_iface_get_device_address,
    .iface_get_address        = uct_replay_iface_get_address,
    .iface_is_reachable       = uct_base_iface_is_reachable};

uct_iface_internal_ops_t uct_replay_iface_internal_ops = {
    .iface_query_v2        = uct_replay_iface_query_v2,
    .iface_estimate_perf   = uct_replay_iface_estimate_perf,
    .iface_vfs_refresh     = uct_replay_iface_vfs_refresh,
    .ep_query              = ucs_empty_function_return_unsupported,
    .ep_invalidate         = ucs_empty_function_return_unsupported,
    .ep_connect_to_ep_v2   = ucs_empty_function_return_unsupported,
    .iface_is_reachable_v2 = uct_replay_iface_is_reachable,
    .ep_is_connected       = uct_replay_ep_is_connected,
    .ep_put_sgl_zcopy      = uct_replay_ep_put_sgl_zcopy,
    .ep_get_sgl_zcopy      = uct_replay_ep_get_sgl_zcopy};

/* UCP opens every interface with an error handler from its own library */
static int uct_replay_iface_params_are_ucps(const uct_iface_params_t *params)
{
    return (params->field_mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER) &&
           uct_replay_abi_is_in_ucp(params->err_handler);
}

static UCS_CLASS_INIT_FUNC(uct_replay_iface_t, uct_md_h md, uct_worker_h worker,
                           const uct_iface_params_t *params,
                           const uct_iface_config_t *config)
{
    ucs_status_t status;

    if ((params->field_mask & UCT_IFACE_PARAM_FIELD_DEVICE) &&
        (params->mode.device.dev_name != NULL) &&
        (strcmp(params->mode.device.dev_name, UCT_REPLAY_DEVICE_NAME) != 0)) {
        uct_replay_error("there is no device '%s', only '%s'",
                         params->mode.device.dev_name, UCT_REPLAY_DEVICE_NAME);
        return UCS_ERR_NO_DEVICE;
    }

    status = uct_replay_am_check_alignment(params);
    if (status != UCS_OK) {
        return status;
    }

    UCS_CLASS_CALL_SUPER_INIT(uct_base_iface_t, &uct_replay_iface_ops,
                              &uct_replay_iface_internal_ops, md, worker,
                              params, config);

    self->mem_cache        = (uct_replay_mem_cache_t){0};
    self->resumed_ep       = NULL;
    self->is_resuming      = 0;
    self->first_turn       = 0;
    self->is_polled        = 0;
    self->is_opened_by_ucp = uct_replay_iface_params_are_ucps(params);
    self->is_opened_by_mpi = self->is_opened_by_ucp &&
                             uct_replay_abi_is_within_mpi();
    self->is_beside_sm = self->is_opened_by_ucp && uct_replay_select_has_sm();
    /* UCP would prefer our atomics to a network card's. Unlike those, they wait
     * for the target, and the two kinds are not atomic with each other. */
    self->offers_amos = !self->is_opened_by_ucp || uct_replay_select_is_alone();
    ucs_list_head_init(&self->eps);
    ucs_list_head_init(&self->waiting_eps);
    ucs_list_head_init(&self->waiting_flushes);

    status = uct_replay_mailbox_create(&self->mailbox);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_sched_init(
            &self->sched,
            &((const uct_replay_iface_config_t *)config)->settings);
    if (status != UCS_OK) {
        goto err_close_mailbox;
    }

    self->address = uct_replay_address_make(self->mailbox->id);
    status = uct_replay_poller_init(&self->poller, &self->super, &self->sched,
                                    self->mailbox->id,
                                    self->mailbox->wakeup.fd);
    if (status != UCS_OK) {
        goto err_cleanup_sched;
    }

    return UCS_OK;

err_cleanup_sched:
    uct_replay_sched_cleanup(&self->sched);
err_close_mailbox:
    uct_replay_mailbox_close(self->mailbox);
    return status;
}

static UCS_CLASS_CLEANUP_FUNC(uct_replay_iface_t)
{
    uct_base_iface_progress_disable(&self->super.super,
                                    UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);

    while (!ucs_list_is_empty(&self->eps)) {
        uct_ep_destroy(
                &ucs_list_head(&self->eps, uct_replay_ep_t, link)->super.super);
    }

    uct_replay_sched_lock(&self->sched);
    uct_replay_iface_resume_flushes(self);
    uct_replay_sched_unlock(&self->sched);

    uct_replay_fork_block();
    uct_replay_poller_cleanup(&self->poller);
    uct_replay_sched_cleanup(&self->sched);
    uct_replay_mailbox_close(self->mailbox);
    uct_replay_fork_unblock();
}

UCS_CLASS_DEFINE(uct_replay_iface_t, uct_base_iface_t)
static UCS_CLASS_DEFINE_NEW_FUNC(
        uct_replay_iface_t, uct_iface_t, uct_md_h, uct_worker_h,
        const uct_iface_params_t *,
        const uct_iface_config_t
                *) static UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(uct_replay_iface_close,
                                                             uct_replay_iface_t,
                                                             uct_iface_t)

ucs_status_t uct_replay_iface_open(uct_md_h md, uct_worker_h worker,
                                   const uct_iface_params_t *params,
                                   const uct_iface_config_t *config,
                                   uct_iface_h *iface_p)
{
    ucs_status_t status;

    uct_replay_fork_block();
    status = UCS_CLASS_NEW_FUNC_NAME(uct_replay_iface_t)(md, worker, params,
                                                         config, iface_p);
    uct_replay_fork_unblock();
    return status;
}
