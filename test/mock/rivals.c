/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Mocks of UCX's cuda_copy and gdr_copy transports. They have those names and
 * claim to copy CUDA memory, but copy nothing. That is enough to make UCP abort
 * if this transport offers to do its staging copies beside them.
 */

#include "config.h"

#include "uct/abi/compat.h"

#include <ucp/api/ucp.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STUB(_type, _function) \
    ((_type)(void (*)(void))ucs_empty_function##_function)

typedef struct {
    uct_component_t component;
    uct_tl_t tl;
    uint64_t operations;
    double latency;
} rival_t;

static rival_t *rival_of(uct_md_h md)
{
    return ucs_container_of(md->component, rival_t, component);
}

static ucs_status_t rival_md_query(uct_md_h md, uct_md_attr_v2_t *attr)
{
    uct_md_base_md_query(attr);
    attr->flags            = UCT_MD_FLAG_REG;
    attr->access_mem_types = UCS_BIT(UCS_MEMORY_TYPE_HOST) |
                             UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    attr->reg_mem_types   = attr->access_mem_types;
    attr->cache_mem_types = attr->access_mem_types;
    return UCS_OK;
}

static ucs_status_t rival_mem_reg(uct_md_h md, void *address, size_t length,
                                  const uct_md_mem_reg_params_t *params,
                                  uct_mem_h *memh_p)
{
    *memh_p = md;
    return UCS_OK;
}

static ucs_status_t rival_md_open(uct_component_t *component, const char *name,
                                  const uct_md_config_t *config, uct_md_h *md_p)
{
    static uct_md_ops_t ops = {.close     = (void (*)(uct_md_h))free,
                               .query     = rival_md_query,
                               .mem_reg   = rival_mem_reg,
                               .mem_dereg = STUB(__typeof__(ops.mem_dereg),
                                                 _return_success),
                               .mkey_pack = STUB(__typeof__(ops.mkey_pack),
                                                 _return_success)};

    *md_p  = malloc(sizeof(**md_p));
    **md_p = (struct uct_md){&ops, component};
    return UCS_OK;
}

static ucs_status_t rival_query_devices(uct_md_h md,
                                        uct_tl_device_resource_t **devices_p,
                                        unsigned *count_p)
{
    return uct_single_device_resource(md, "cuda", UCT_DEVICE_TYPE_ACC,
                                      UCS_SYS_DEVICE_ID_UNKNOWN, devices_p,
                                      count_p);
}

static ucs_status_t
rival_iface_query(uct_iface_h tl_iface, uct_iface_attr_t *attr)
{
    uct_base_iface_t *iface = ucs_derived_of(tl_iface, uct_base_iface_t);

    uct_base_iface_query(iface, attr);
    attr->cap.flags = UCT_IFACE_FLAG_CONNECT_TO_IFACE | UCT_IFACE_FLAG_PENDING |
                      rival_of(iface->md)->operations;
    attr->cap.put.max_short = attr->cap.get.max_short = 4096;
    attr->cap.put.max_zcopy = attr->cap.get.max_zcopy = SIZE_MAX;
    attr->cap.put.max_iov = attr->cap.get.max_iov = 1;
    attr->iface_addr_len                          = sizeof(pid_t);
    attr->latency.c        = rival_of(iface->md)->latency;
    attr->bandwidth.shared = 1e10;
    return UCS_OK;
}

static ucs_status_t
rival_iface_query_v2(uct_iface_h iface, uct_iface_attr_v2_t *attr)
{
    return uct_replay_compat_iface_query(iface, attr, 0);
}

static ucs_status_t
rival_get_address(uct_iface_h iface, uct_iface_addr_t *address)
{
    memcpy(address, &(pid_t){getpid()}, sizeof(pid_t));
    return UCS_OK;
}

/* Like the real ones, it reaches only its own process */
static int rival_is_reachable(uct_iface_h iface,
                              const uct_iface_is_reachable_params_t *params)
{
    return memcmp(params->iface_addr, &(pid_t){getpid()}, sizeof(pid_t)) == 0;
}

static ucs_status_t
rival_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    *ep_p          = malloc(sizeof(**ep_p));
    (*ep_p)->iface = params->iface;
    return UCS_OK;
}

ucs_status_t
uct_base_iface_estimate_perf(uct_iface_h iface, uct_perf_attr_t *attr);

static uct_iface_internal_ops_t internal_ops = {
    .iface_query_v2        = rival_iface_query_v2,
    .iface_estimate_perf   = uct_base_iface_estimate_perf,
    .iface_vfs_refresh     = STUB(__typeof__(internal_ops.iface_vfs_refresh), ),
    .ep_query              = ucs_empty_function_return_unsupported,
    .ep_invalidate         = ucs_empty_function_return_unsupported,
    .iface_is_reachable_v2 = rival_is_reachable};

static ucs_status_t rival_iface_open(uct_md_h md, uct_worker_h worker,
                                     const uct_iface_params_t *params,
                                     const uct_iface_config_t *config,
                                     uct_iface_h *iface_p)
{
    static uct_iface_ops_t ops = {
        .ep_pending_purge       = STUB(uct_ep_pending_purge_func_t, ),
        .ep_flush               = STUB(uct_ep_flush_func_t, _return_success),
        .ep_fence               = STUB(uct_ep_fence_func_t, _return_success),
        .ep_create              = rival_ep_create,
        .ep_destroy             = (uct_ep_destroy_func_t)free,
        .iface_flush            = STUB(uct_iface_flush_func_t, _return_success),
        .iface_fence            = STUB(uct_iface_fence_func_t, _return_success),
        .iface_progress_enable  = STUB(uct_iface_progress_enable_func_t, ),
        .iface_progress_disable = STUB(uct_iface_progress_disable_func_t, ),
        .iface_progress         = STUB(uct_iface_progress_func_t, _return_zero),
        .iface_close            = (uct_iface_close_func_t)ucs_class_free,
        .iface_query            = rival_iface_query,
        .iface_get_device_address = STUB(uct_iface_get_device_address_func_t,
                                         _return_success),
        .iface_get_address        = rival_get_address,
        .iface_is_reachable       = uct_base_iface_is_reachable};

    return UCS_CLASS_NEW(uct_base_iface_t, iface_p, &ops, &internal_ops, md,
                         worker, params, config);
}

static ucs_config_field_t rival_md_table[] = {{NULL}};

#define RIVAL(_component_name, _tl_name, _operations, _latency) \
    {.component  = {.name               = _component_name, \
                    .query_md_resources = uct_md_query_single_md_resource, \
                    .md_open            = rival_md_open, \
                    .md_config          = {.name   = "", \
                                           .prefix = "RIVAL_", \
                                           .table  = rival_md_table}, \
                    .cm_config          = UCS_CONFIG_EMPTY_GLOBAL_LIST_ENTRY, \
                    .md_vfs_init        = STUB(void (*)(uct_md_h), )}, \
     .tl         = {.name          = _tl_name, \
                    .query_devices = rival_query_devices, \
                    .iface_open    = rival_iface_open, \
                    .config        = {.name   = "", \
                                      .prefix = "RIVAL_", \
                                      .table  = uct_iface_config_table, \
                                      .size   = sizeof(uct_iface_config_t)}}, \
     .operations = UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_GET_SHORT | \
                   (_operations), \
     .latency = (_latency)}

static rival_t rivals[] = {RIVAL("cuda_cpy", "cuda_copy",
                                 UCT_IFACE_FLAG_PUT_ZCOPY |
                                         UCT_IFACE_FLAG_GET_ZCOPY,
                                 8e-6),
                           RIVAL("gdr_copy", "gdr_copy", 0, 1e-6)};

static void UCS_F_CTOR rivals_init(void)
{
    unsigned major, minor, patch;
    rival_t *rival;

    ucp_get_version(&major, &minor, &patch);
    uct_replay_compat_init(minor);
    uct_replay_compat_adapt_iface(&internal_ops);
    ucs_carray_for_each(rival, rivals, ucs_static_array_size(rivals)) {
        ucs_list_head_init(&rival->component.tl_list);
        uct_component_register(&rival->component);
        uct_tl_register(&rival->component, &rival->tl);
    }
}
