/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "idle_iface.h"

/* Casts one of UCS's empty functions to the type of an operation */
#define UCT_REPLAY_EMPTY_OP(_name, _function) \
    ._name = (__typeof__(((uct_iface_ops_t *)NULL)->_name))(void (*)(void))( \
            _function)

typedef struct {
    uct_base_iface_t super;
} uct_replay_idle_iface_t;

static void uct_replay_idle_iface_close(uct_iface_h iface);

static ucs_status_t
uct_replay_idle_iface_query(uct_iface_h iface, uct_iface_attr_t *attr)
{
    uct_base_iface_query((uct_base_iface_t *)iface, attr);
    /* UCP asserts that an interface can connect, and divides by its speed */
    attr->cap.flags           = UCT_IFACE_FLAG_CONNECT_TO_IFACE;
    attr->bandwidth.dedicated = 1;
    return UCS_OK;
}

static ucs_status_t
uct_replay_idle_iface_query_v2(uct_iface_h iface, uct_iface_attr_v2_t *attr)
{
    return uct_replay_compat_iface_query(iface, attr, 0);
}

static ucs_status_t
uct_replay_idle_iface_estimate_perf(uct_iface_h iface, uct_perf_attr_t *attr)
{
    return UCS_ERR_UNSUPPORTED;
}

static int uct_replay_idle_iface_is_reachable(
        uct_iface_h iface, const uct_iface_is_reachable_params_t *params)
{
    uct_iface_fill_info_str_buf(params, "this interface only holds mappings");
    return 0;
}

static uct_iface_ops_t uct_replay_idle_iface_ops = {
    UCT_REPLAY_EMPTY_OP(ep_create, ucs_empty_function_return_unsupported),
    UCT_REPLAY_EMPTY_OP(ep_destroy, ucs_empty_function),
    UCT_REPLAY_EMPTY_OP(ep_flush, ucs_empty_function_return_success),
    UCT_REPLAY_EMPTY_OP(ep_fence, ucs_empty_function_return_success),
    UCT_REPLAY_EMPTY_OP(iface_flush, ucs_empty_function_return_success),
    UCT_REPLAY_EMPTY_OP(iface_fence, ucs_empty_function_return_success),
    UCT_REPLAY_EMPTY_OP(iface_progress_enable, ucs_empty_function),
    UCT_REPLAY_EMPTY_OP(iface_progress_disable, ucs_empty_function),
    UCT_REPLAY_EMPTY_OP(iface_progress, ucs_empty_function_return_zero),
    UCT_REPLAY_EMPTY_OP(iface_get_device_address,
                        ucs_empty_function_return_success),
    UCT_REPLAY_EMPTY_OP(iface_get_address, ucs_empty_function_return_success),
    .iface_close        = uct_replay_idle_iface_close,
    .iface_query        = uct_replay_idle_iface_query,
    .iface_is_reachable = uct_base_iface_is_reachable};

uct_iface_internal_ops_t uct_replay_idle_iface_internal_ops = {
    .iface_query_v2        = uct_replay_idle_iface_query_v2,
    .iface_estimate_perf   = uct_replay_idle_iface_estimate_perf,
    .iface_vfs_refresh     = (void (*)(uct_iface_h))ucs_empty_function,
    .ep_query              = ucs_empty_function_return_unsupported,
    .ep_invalidate         = ucs_empty_function_return_unsupported,
    .ep_connect_to_ep_v2   = ucs_empty_function_return_unsupported,
    .iface_is_reachable_v2 = uct_replay_idle_iface_is_reachable};

static UCS_CLASS_INIT_FUNC(uct_replay_idle_iface_t, uct_md_h md,
                           uct_worker_h worker,
                           const uct_iface_params_t *params,
                           const uct_iface_config_t *config)
{
    UCS_CLASS_CALL_SUPER_INIT(uct_base_iface_t, &uct_replay_idle_iface_ops,
                              &uct_replay_idle_iface_internal_ops, md, worker,
                              params, config);
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(uct_replay_idle_iface_t)
{
}

UCS_CLASS_DEFINE(uct_replay_idle_iface_t, uct_base_iface_t)
UCS_CLASS_DEFINE_NAMED_NEW_FUNC(uct_replay_idle_iface_open,
                                uct_replay_idle_iface_t, uct_iface_t, uct_md_h,
                                uct_worker_h, const uct_iface_params_t *,
                                const uct_iface_config_t *)
static UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(uct_replay_idle_iface_close,
                                          uct_replay_idle_iface_t, uct_iface_t)
