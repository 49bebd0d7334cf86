/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "compat.h"

#include <string.h>

#define UCT_REPLAY_SET_IF(_mask, _field, _member, _value) \
    do { \
        if ((_mask) & (_field)) { \
            (_member) = (_value); \
        } \
    } while (0)

/* These two are as in UCX 1.22, which the headers may predate. Before that, the
 * first ignores its last argument, and the second does not exist. */
void uct_replay_memtype_cache_update(
        const void *address, size_t size, ucs_memory_type_t type,
        ucs_sys_device_t sys_dev,
        uint8_t flags) __asm__("ucs_memtype_cache_update");
ucs_status_t __attribute__((weak)) uct_replay_topo_find_device(
        const ucs_sys_bus_id_t *bus_id, uintptr_t user_value,
        ucs_sys_device_t *
                sys_dev_p) __asm__("ucs_topo_find_device_by_bus_id_and_user_value");

static struct {
    unsigned minor;
    /* What the wrappers for UCX 1.18 call */
    typeof(((uct_component_t *)NULL)->rkey_unpack) rkey_unpack;
    typeof(((uct_md_ops_t *)NULL)->mem_alloc) mem_alloc;
} uct_replay_compat;

static ucs_config_field_t uct_replay_plugin_path_table[] = {
    {"PLUGIN_PATH", "", "", 0, UCS_CONFIG_TYPE_STRING}, {NULL}};

UCS_CONFIG_DECLARE_TABLE(uct_replay_plugin_path_table, "plugin path", NULL,
                         char *)

void uct_replay_compat_init(unsigned minor)
{
    ucs_config_global_list_entry_t entry =
            uct_replay_plugin_path_table_config_entry;
    char *path;

    uct_replay_compat.minor = minor;

    /* A job has this variable for any UCX, and an older one would call it
     * unused */
    if ((minor < UCT_REPLAY_UCX_WITH_PLUGINS) &&
        (ucs_config_parser_fill_opts((void *)&path, &entry,
                                     UCS_DEFAULT_ENV_PREFIX, 0) == UCS_OK)) {
        ucs_config_parser_release_opts((void *)&path, entry.table);
    }
}

static ucs_status_t
uct_replay_rkey_unpack_1_18(uct_component_t *component, const void *buffer,
                            uct_rkey_t *rkey_p, void **handle_p)
{
    return uct_replay_compat.rkey_unpack(component, buffer, NULL, rkey_p,
                                         handle_p);
}

void uct_replay_compat_adapt_component(uct_component_t *component)
{
    if (uct_replay_compat.minor == 18) {
        uct_replay_compat.rkey_unpack = component->rkey_unpack;
        component->rkey_unpack        = (void *)uct_replay_rkey_unpack_1_18;
    }
}

static ucs_status_t
uct_replay_mem_alloc_1_18(uct_md_h md, size_t *length_p, void **address_p,
                          ucs_memory_type_t type, unsigned flags,
                          const char *name, uct_mem_h *memh_p)
{
    return uct_replay_compat.mem_alloc(md, length_p, address_p, type,
                                       UCS_SYS_DEVICE_ID_UNKNOWN, flags, name,
                                       memh_p);
}

void uct_replay_compat_adapt_md(uct_md_ops_t *ops)
{
    ops->mem_elem_pack    = ucs_empty_function_return_unsupported;
    ops->mem_elem_release = (void *)ucs_empty_function;
    if (uct_replay_compat.minor == 18) {
        uct_replay_compat.mem_alloc = ops->mem_alloc;
        ops->mem_alloc              = (void *)uct_replay_mem_alloc_1_18;
    }
}

void uct_replay_compat_adapt_iface(uct_iface_internal_ops_t *ops)
{
    void *const unsupported = ucs_empty_function_return_unsupported;
    const uct_iface_internal_ops_1_20_t in_1_20   = {ops->iface_query_v2,
                                                     ops->iface_estimate_perf,
                                                     ops->iface_vfs_refresh,
                                                     unsupported,
                                                     ops->ep_query,
                                                     ops->ep_invalidate,
                                                     ops->ep_connect_to_ep_v2,
                                                     ops->iface_is_reachable_v2,
                                                     ops->ep_is_connected,
                                                     unsupported};
    const uct_iface_internal_ops_1_21_t in_others = {ops->iface_estimate_perf,
                                                     ops->iface_vfs_refresh,
                                                     ops->ep_query,
                                                     ops->ep_invalidate,
                                                     ops->ep_connect_to_ep_v2,
                                                     ops->iface_is_reachable_v2,
                                                     ops->ep_is_connected,
                                                     unsupported};

    ops->ep_get_device_ep = ops->ep_outstanding_purge = unsupported;
    if (uct_replay_compat.minor == 20) {
        memcpy(ops, &in_1_20, sizeof(in_1_20));
    } else if (uct_replay_compat.minor <= 21) {
        memcpy(ops, &in_others, sizeof(in_others));
    }
}

int uct_replay_compat_needs_rcache(void)
{
    return uct_replay_compat.minor >= 19;
}

/* UCS_MEMORY_TYPE_UNKNOWN follows the last type, and UCX 1.21 added one */
int uct_replay_compat_is_unknown(ucs_memory_type_t type)
{
    return (int)type >
           (UCS_MEMORY_TYPE_ZE_MANAGED + (uct_replay_compat.minor >= 21));
}

void uct_replay_compat_announce(uct_md_mem_attr_v2_t *attr, int is_registrable)
{
    attr->mem_flags = is_registrable ? UCT_REPLAY_MEM_FLAG_REGISTRABLE : 0;

    /* These releases have no flag for it. Like cuda_copy, report such memory as
     * managed. */
    if ((uct_replay_compat.minor <= 21) && !is_registrable &&
        (attr->mem_type == UCS_MEMORY_TYPE_CUDA)) {
        attr->mem_type = UCS_MEMORY_TYPE_CUDA_MANAGED;
    }

    uct_replay_memtype_cache_update(attr->base_address, attr->alloc_length,
                                    attr->mem_type, attr->sys_dev,
                                    attr->mem_flags);
}

void uct_replay_compat_set_mem_attr(uct_md_mem_attr_v2_t *attr,
                                    const uct_md_mem_attr_v2_t *answer)
{
    const uint64_t field_mask = attr->field_mask;

    memcpy(attr, answer,
           (uct_replay_compat.minor <= 21) ? sizeof(uct_md_mem_attr_t) :
                                             sizeof(*attr));
    attr->field_mask = field_mask;
}

void uct_replay_compat_set_perf(uct_perf_attr_t *attr,
                                const uct_perf_attr_t *perf)
{
    uct_perf_attr_1_18_t *old = (uct_perf_attr_1_18_t *)attr;
    const uint64_t mask       = attr->field_mask;

    UCT_REPLAY_SET_IF(mask, UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD,
                      attr->send_pre_overhead, perf->send_pre_overhead);
    UCT_REPLAY_SET_IF(mask, UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD,
                      attr->send_post_overhead, perf->send_post_overhead);
    UCT_REPLAY_SET_IF(mask, UCT_PERF_ATTR_FIELD_RECV_OVERHEAD,
                      attr->recv_overhead, perf->recv_overhead);
    UCT_REPLAY_SET_IF(mask, UCT_PERF_ATTR_FIELD_BANDWIDTH, attr->bandwidth,
                      perf->bandwidth);
    if (uct_replay_compat.minor == 18) {
        UCT_REPLAY_SET_IF(mask, UCT_PERF_ATTR_FIELD_LATENCY_1_18, old->latency,
                          perf->latency);
        UCT_REPLAY_SET_IF(mask, UCT_PERF_ATTR_FIELD_MAX_INFLIGHT_EPS_1_18,
                          old->max_inflight_eps, SIZE_MAX);
        UCT_REPLAY_SET_IF(mask, UCT_PERF_ATTR_FIELD_FLAGS_1_18, old->flags, 0);
    } else {
        UCT_REPLAY_SET_IF(mask, UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH,
                          attr->path_bandwidth, perf->bandwidth);
        UCT_REPLAY_SET_IF(mask, UCT_PERF_ATTR_FIELD_LATENCY, attr->latency,
                          perf->latency);
        UCT_REPLAY_SET_IF(mask, UCT_PERF_ATTR_FIELD_MAX_INFLIGHT_EPS,
                          attr->max_inflight_eps, SIZE_MAX);
        UCT_REPLAY_SET_IF(mask, UCT_PERF_ATTR_FIELD_FLAGS, attr->flags, 0);
    }
}

ucs_status_t uct_replay_compat_iface_query(uct_iface_h iface,
                                           uct_iface_attr_v2_t *attr,
                                           size_t max_sgl_count)
{
    uct_iface_attr_v2_1_22_t *old = (uct_iface_attr_v2_1_22_t *)attr;
    const ucs_status_t status     = uct_iface_base_query_v2(iface, attr);
    const uint64_t mask           = attr->field_mask;

    if ((max_sgl_count == 0) ||
        (uct_replay_compat.minor < UCT_REPLAY_UCX_WITH_PUT_SGL)) {
        return status;
    }

    UCT_REPLAY_SET_IF(mask, UCT_IFACE_ATTR_FIELD_MAX_PUT_SGL_ZCOPY_COUNT,
                      attr->max_put_sgl_zcopy_count, max_sgl_count);
    if (uct_replay_compat.minor < UCT_REPLAY_UCX_WITH_GET_SGL) {
        UCT_REPLAY_SET_IF(mask, UCT_IFACE_ATTR_FIELD_CAP_FLAGS_1_22,
                          old->cap.flags, UCT_IFACE_FLAG_V2_PUT_SGL_ZCOPY);
    } else {
        UCT_REPLAY_SET_IF(mask, UCT_IFACE_ATTR_FIELD_MAX_GET_SGL_ZCOPY_COUNT,
                          attr->max_get_sgl_zcopy_count, max_sgl_count);
        UCT_REPLAY_SET_IF(mask, UCT_IFACE_ATTR_FIELD_CAP_FLAGS, attr->cap.flags,
                          UCT_IFACE_FLAG_V2_PUT_SGL_ZCOPY |
                                  UCT_IFACE_FLAG_V2_GET_SGL_ZCOPY);
    }

    return status;
}

ucs_status_t uct_replay_compat_find_device(const ucs_sys_bus_id_t *bus_id,
                                           int ordinal,
                                           ucs_sys_device_t *sys_dev_p)
{
    return (uct_replay_compat.minor >= 22) ?
                   uct_replay_topo_find_device(bus_id, ordinal, sys_dev_p) :
                   ucs_topo_find_device_by_bus_id(bus_id, sys_dev_p);
}
