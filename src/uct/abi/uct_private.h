/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The layouts and entry points of UCX that a transport needs but that no UCX
 * package installs. Each keeps its UCX name, so that test/apps/test_layouts.py
 * can compare it with the debug information of the real libuct.
 */

#ifndef UCT_REPLAY_UCT_PRIVATE_H_
#define UCT_REPLAY_UCT_PRIVATE_H_

#include "uct_v2.h"

#include <ucs/config/parser.h>
#include <ucs/datastruct/list.h>
#include <ucs/type/class.h>

BEGIN_C_DECLS

typedef struct uct_component uct_component_t;

struct uct_component {
    const char name[UCT_COMPONENT_NAME_MAX];
    ucs_status_t (*query_md_resources)(uct_component_t *component,
                                       uct_md_resource_desc_t **resources_p,
                                       unsigned *num_resources_p);
    ucs_status_t (*md_open)(uct_component_t *component, const char *md_name,
                            const uct_md_config_t *config, uct_md_h *md_p);
    uct_replay_unused_func_t cm_open;
    ucs_status_t (*rkey_unpack)(uct_component_t *component, const void *buffer,
                                const uct_rkey_unpack_params_t *params,
                                uct_rkey_t *rkey_p, void **handle_p);
    uct_replay_unused_func_t rkey_ptr;
    ucs_status_t (*rkey_release)(uct_component_t *component, uct_rkey_t rkey,
                                 void *handle);
    ucs_status_t (*rkey_compare)(uct_component_t *component, uct_rkey_t rkey1,
                                 uct_rkey_t rkey2,
                                 const uct_rkey_compare_params_t *params,
                                 int *result);
    ucs_config_global_list_entry_t md_config;
    ucs_config_global_list_entry_t cm_config;
    ucs_list_link_t tl_list;
    ucs_list_link_t list;
    uint64_t flags;
    void (*md_vfs_init)(uct_md_h md);
};

struct uct_md_ops {
    void (*close)(uct_md_h md);
    ucs_status_t (*query)(uct_md_h md, uct_md_attr_v2_t *attr);
    ucs_status_t (*mem_alloc)(uct_md_h md, size_t *length_p, void **address_p,
                              ucs_memory_type_t mem_type,
                              ucs_sys_device_t sys_dev, unsigned flags,
                              const char *name, uct_mem_h *memh_p);
    ucs_status_t (*mem_free)(uct_md_h md, uct_mem_h memh);
    uct_replay_unused_func_t mem_advise;
    ucs_status_t (*mem_reg)(uct_md_h md, void *address, size_t length,
                            const uct_md_mem_reg_params_t *params,
                            uct_mem_h *memh_p);
    ucs_status_t (*mem_dereg)(uct_md_h md,
                              const uct_md_mem_dereg_params_t *params);
    ucs_status_t (*mem_query)(uct_md_h md, const void *address, size_t length,
                              uct_md_mem_attr_v2_t *attr);
    ucs_status_t (*mkey_pack)(uct_md_h md, uct_mem_h memh, void *address,
                              size_t length,
                              const uct_md_mkey_pack_params_t *params,
                              void *buffer);
    uct_replay_unused_func_t mem_attach;
    ucs_status_t (*detect_memory_type)(uct_md_h md, const void *address,
                                       size_t length,
                                       ucs_memory_type_t *mem_type_p);
    uct_replay_unused_func_t mem_elem_pack;
    uct_replay_unused_func_t mem_elem_release;
};

struct uct_md {
    uct_md_ops_t *ops;
    uct_component_t *component;
};

typedef struct uct_tl_device_resource uct_tl_device_resource_t;

typedef struct uct_tl {
    char name[UCT_TL_NAME_MAX];
    ucs_status_t (*query_devices)(uct_md_h md,
                                  uct_tl_device_resource_t **devices_p,
                                  unsigned *num_devices_p);
    ucs_status_t (*iface_open)(uct_md_h md, uct_worker_h worker,
                               const uct_iface_params_t *params,
                               const uct_iface_config_t *config,
                               uct_iface_h *iface_p);
    ucs_config_global_list_entry_t config;
    ucs_list_link_t list;
} uct_tl_t;

struct uct_iface_config {
    uint64_t opaque[4];
};

typedef ucs_status_t (*uct_iface_query_v2_func_t)(uct_iface_h iface,
                                                  uct_iface_attr_v2_t *attr);

typedef struct uct_iface_internal_ops {
    uct_iface_query_v2_func_t iface_query_v2;
    ucs_status_t (*iface_estimate_perf)(uct_iface_h iface,
                                        uct_perf_attr_t *attr);
    void (*iface_vfs_refresh)(uct_iface_h iface);
    uct_replay_unused_func_t ep_query;
    uct_replay_unused_func_t ep_invalidate;
    uct_replay_unused_func_t ep_connect_to_ep_v2;
    int (*iface_is_reachable_v2)(uct_iface_h iface,
                                 const uct_iface_is_reachable_params_t *params);
    int (*ep_is_connected)(uct_ep_h ep,
                           const uct_ep_is_connected_params_t *params);
    uct_replay_unused_func_t ep_get_device_ep;
    uct_replay_sgl_func_t ep_put_sgl_zcopy;
    uct_replay_sgl_func_t ep_get_sgl_zcopy;
    uct_replay_unused_func_t ep_outstanding_purge;
} uct_iface_internal_ops_t;

typedef struct {
    void *iface_estimate_perf;
    void *iface_vfs_refresh;
    void *ep_query;
    void *ep_invalidate;
    void *ep_connect_to_ep_v2;
    void *iface_is_reachable_v2;
    void *ep_is_connected;
    void *ep_get_device_ep;
} uct_iface_internal_ops_1_21_t;

typedef struct {
    void *iface_query_v2;
    void *iface_estimate_perf;
    void *iface_vfs_refresh;
    void *iface_mem_element_pack;
    void *ep_query;
    void *ep_invalidate;
    void *ep_connect_to_ep_v2;
    void *iface_is_reachable_v2;
    void *ep_is_connected;
    void *ep_get_device_ep;
} uct_iface_internal_ops_1_20_t;

typedef uct_iface_internal_ops_1_21_t uct_iface_internal_ops_1_19_t;

typedef struct uct_am_handler {
    uct_am_callback_t cb;
    void *arg;
    uint32_t flags;
} uct_am_handler_t;

typedef struct uct_priv_worker {
    uct_worker_t super;
    ucs_async_context_t *async; /* which starts with its lock */
    uint64_t opaque[3];
} uct_priv_worker_t;

typedef struct uct_base_iface {
    uct_iface_t super;
    uct_iface_internal_ops_t *internal_ops;
    uct_md_h md;
    uct_priv_worker_t *worker;
    uct_am_handler_t am[UCT_AM_ID_MAX];
    uint64_t opaque[11];
} uct_base_iface_t;

typedef struct uct_base_ep {
    uct_ep_t super;
} uct_base_ep_t;

UCS_CLASS_DECLARE(uct_base_iface_t, uct_iface_ops_t *,
                  uct_iface_internal_ops_t *, uct_md_h, uct_worker_h,
                  const uct_iface_params_t *, const uct_iface_config_t *)
UCS_CLASS_DECLARE(uct_base_ep_t, uct_base_iface_t *)

extern ucs_list_link_t uct_components_list;
extern ucs_config_field_t uct_iface_config_table[];

void uct_component_register(uct_component_t *component);
void uct_component_unregister(uct_component_t *component);
void uct_tl_register(uct_component_t *component, uct_tl_t *tl);
void uct_tl_unregister(uct_tl_t *tl);

ucs_status_t
uct_md_query_single_md_resource(uct_component_t *component,
                                uct_md_resource_desc_t **resources_p,
                                unsigned *num_resources_p);
ucs_status_t
uct_md_query_empty_md_resource(uct_md_resource_desc_t **resources_p,
                               unsigned *num_resources_p);
void uct_md_base_md_query(uct_md_attr_v2_t *attr);
ucs_status_t uct_base_rkey_compare(uct_component_t *component, uct_rkey_t rkey1,
                                   uct_rkey_t rkey2,
                                   const uct_rkey_compare_params_t *params,
                                   int *result);

ucs_status_t uct_single_device_resource(uct_md_h md, const char *name,
                                        uct_device_type_t type,
                                        ucs_sys_device_t sys_device,
                                        uct_tl_device_resource_t **devices_p,
                                        unsigned *num_devices_p);
void uct_base_iface_query(uct_base_iface_t *iface, uct_iface_attr_t *attr);
/* Only in the releases that call iface_query_v2 */
ucs_status_t __attribute__((weak))
uct_iface_base_query_v2(uct_iface_h iface, uct_iface_attr_v2_t *attr);
ucs_status_t
uct_iface_handle_ep_err(uct_iface_h iface, uct_ep_h ep, ucs_status_t status);
void uct_base_iface_progress_enable(uct_iface_h iface, unsigned flags);
void uct_base_iface_progress_disable(uct_iface_h iface, unsigned flags);
int uct_base_iface_is_reachable(uct_iface_h iface,
                                const uct_device_addr_t *device_addr,
                                const uct_iface_addr_t *iface_addr);
int uct_iface_is_reachable_params_addrs_valid(
        const uct_iface_is_reachable_params_t *params);
void uct_iface_fill_info_str_buf(const uct_iface_is_reachable_params_t *params,
                                 const char *format, ...) UCS_F_PRINTF(2, 3);

END_C_DECLS

#endif
