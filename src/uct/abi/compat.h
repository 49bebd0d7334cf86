/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Wrappers that hide the differences between UCX releases */

#ifndef UCT_REPLAY_COMPAT_H_
#define UCT_REPLAY_COMPAT_H_

#include "uct_private.h"

#include <ucs/memory/memtype_cache.h>
#include <ucs/sys/topo/base/topo.h>

/* Initializers that mark as unsupported the operations that only some releases
 * have */
#if UCT_REPLAY_UCX_MINOR >= 21
#define UCT_REPLAY_COMPAT_MD_OPS \
    .mem_elem_pack = ucs_empty_function_return_unsupported
#define UCT_REPLAY_COMPAT_IFACE_OPS \
    .ep_get_device_ep = ucs_empty_function_return_unsupported
#elif UCT_REPLAY_UCX_MINOR == 20
#define UCT_REPLAY_COMPAT_MD_OPS
#define UCT_REPLAY_COMPAT_IFACE_OPS \
    .ep_get_device_ep       = ucs_empty_function_return_unsupported, \
    .iface_mem_element_pack = ucs_empty_function_return_unsupported
#else
#define UCT_REPLAY_COMPAT_MD_OPS
#define UCT_REPLAY_COMPAT_IFACE_OPS
#endif

/* Parameters that UCX 1.18 lacks, each with its comma, and the value to use for
 * sys_dev */
#if UCT_REPLAY_UCX_MINOR >= 19
#define UCT_REPLAY_COMPAT_UNPACK_PARAMS const uct_rkey_unpack_params_t *params,
#define UCT_REPLAY_COMPAT_SYS_DEV_PARAM ucs_sys_device_t sys_dev,
#define UCT_REPLAY_COMPAT_SYS_DEV       sys_dev
#else
#define UCT_REPLAY_COMPAT_UNPACK_PARAMS
#define UCT_REPLAY_COMPAT_SYS_DEV_PARAM
#define UCT_REPLAY_COMPAT_SYS_DEV UCS_SYS_DEVICE_ID_UNKNOWN
#endif

/* If UCP has failed to create its registration cache, later releases crash on
 * GPU memory that is declared cacheable. UCX 1.18 asserts that it is. */
#define UCT_REPLAY_COMPAT_NEEDS_RCACHE (UCT_REPLAY_UCX_MINOR >= 19)

/* Record whether a network card may register the memory */
static inline void
uct_replay_compat_set_registrable(uct_replay_mem_attr_t *attr,
                                  int is_registrable)
{
#if UCT_REPLAY_UCX_MINOR >= 22
    attr->mem_flags = is_registrable ? UCS_MEM_FLAG_REGISTRABLE : 0;
#else
    /* These releases have no flag for it. Like cuda_copy, report such memory as
     * managed. */
    if (!is_registrable && (attr->mem_type == UCS_MEMORY_TYPE_CUDA)) {
        attr->mem_type = UCS_MEMORY_TYPE_CUDA_MANAGED;
    }
#endif
}

static inline void
uct_replay_compat_cache_mem_type(const uct_replay_mem_attr_t *attr)
{
#if UCT_REPLAY_UCX_MINOR >= 22
    ucs_memtype_cache_update(attr->base_address, attr->alloc_length,
                             attr->mem_type, attr->sys_dev, attr->mem_flags);
#else
    ucs_memtype_cache_update(attr->base_address, attr->alloc_length,
                             attr->mem_type, attr->sys_dev);
#endif
}

/* Implements iface_query_v2, which advertises the scatter-gather put unless
 * max_sgl_count is zero */
static inline ucs_status_t
uct_replay_compat_iface_query(uct_iface_h iface, uct_iface_attr_v2_t *attr,
                              size_t max_sgl_count)
{
#if UCT_REPLAY_UCX_HAS_SGL
    const ucs_status_t status = uct_iface_base_query_v2(iface, attr);

    if (attr->field_mask & UCT_IFACE_ATTR_FIELD_CAP_FLAGS) {
        attr->cap.flags = (max_sgl_count > 0) ?
                                  UCT_IFACE_FLAG_V2_PUT_SGL_ZCOPY :
                                  0;
    }

    if (attr->field_mask & UCT_IFACE_ATTR_FIELD_MAX_PUT_SGL_ZCOPY_COUNT) {
        attr->max_put_sgl_zcopy_count = max_sgl_count;
    }

    return status;
#elif UCT_REPLAY_UCX_HAS_QUERY_V2
    return uct_iface_base_query_v2(iface, attr);
#else
    return UCS_ERR_UNSUPPORTED;
#endif
}

/* Get the system device id that UCX's cuda_copy uses for the same GPU */
static inline ucs_status_t
uct_replay_compat_find_device(const ucs_sys_bus_id_t *bus_id, int ordinal,
                              ucs_sys_device_t *sys_dev_p)
{
#if UCT_REPLAY_UCX_MINOR >= 22
    return ucs_topo_find_device_by_bus_id_and_user_value(bus_id, ordinal,
                                                         sys_dev_p);
#else
    return ucs_topo_find_device_by_bus_id(bus_id, sys_dev_p);
#endif
}

#endif
