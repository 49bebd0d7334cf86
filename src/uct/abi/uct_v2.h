/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The part of the UCT v2 API that this project uses. UCX exports these
 * functions but does not install their header.
 *
 * Here and in uct_private.h, a declaration is that of the newest release. An
 * older one may lack a struct's last members. Where it differs more, a second
 * declaration is named for the last release that has it, as in "_1_18".
 */

#ifndef UCT_REPLAY_UCT_V2_H_
#define UCT_REPLAY_UCT_V2_H_

#include "release.h"

#include <uct/api/uct.h>

BEGIN_C_DECLS

/* The type of an operation that the transport does not support */
typedef ucs_status_t (*uct_replay_unused_func_t)(void);

typedef enum uct_ep_operation {
    UCT_EP_OP_AM_SHORT  = 0,
    UCT_EP_OP_AM_BCOPY  = 1,
    UCT_EP_OP_PUT_SHORT = 3,
    UCT_EP_OP_PUT_BCOPY = 4,
    UCT_EP_OP_PUT_ZCOPY = 5,
    UCT_EP_OP_GET_SHORT = 6,
    UCT_EP_OP_GET_BCOPY = 7,
    UCT_EP_OP_GET_ZCOPY = 8,

    /* Ours: above every operation of any release */
    UCT_REPLAY_EP_OP_NONE = 255
} uct_ep_operation_t;

enum uct_perf_attr_field {
    UCT_PERF_ATTR_FIELD_OPERATION          = UCS_BIT(0),
    UCT_PERF_ATTR_FIELD_LOCAL_MEMORY_TYPE  = UCS_BIT(1),
    UCT_PERF_ATTR_FIELD_REMOTE_MEMORY_TYPE = UCS_BIT(2),
    UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD  = UCS_BIT(5),
    UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD = UCS_BIT(6),
    UCT_PERF_ATTR_FIELD_RECV_OVERHEAD      = UCS_BIT(7),
    UCT_PERF_ATTR_FIELD_BANDWIDTH          = UCS_BIT(8),
    UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH     = UCS_BIT(9),
    UCT_PERF_ATTR_FIELD_LATENCY            = UCS_BIT(10),
    UCT_PERF_ATTR_FIELD_MAX_INFLIGHT_EPS   = UCS_BIT(11),
    UCT_PERF_ATTR_FIELD_FLAGS              = UCS_BIT(12),

    UCT_PERF_ATTR_FIELD_LATENCY_1_18          = UCS_BIT(9),
    UCT_PERF_ATTR_FIELD_MAX_INFLIGHT_EPS_1_18 = UCS_BIT(10),
    UCT_PERF_ATTR_FIELD_FLAGS_1_18            = UCS_BIT(11)
};

typedef struct {
    uint64_t field_mask;
    uct_ep_operation_t operation;
    ucs_memory_type_t local_memory_type;
    ucs_memory_type_t remote_memory_type;
    ucs_sys_device_t local_sys_device;
    ucs_sys_device_t remote_sys_device;
    double send_pre_overhead;
    double send_post_overhead;
    double recv_overhead;
    uct_ppn_bandwidth_t bandwidth;
    uct_ppn_bandwidth_t path_bandwidth;
    ucs_linear_func_t latency;
    size_t max_inflight_eps;
    uint64_t flags;
} uct_perf_attr_t;

typedef struct {
    uint64_t opaque[8];
    ucs_linear_func_t latency;
    size_t max_inflight_eps;
    uint64_t flags;
} uct_perf_attr_1_18_t;

enum {
    UCT_MD_FLAG_INVALIDATE_RMA = UCS_BIT(11),
    UCT_MD_FLAG_MEMTYPE_COPY   = UCS_BIT(13) /* UCX 1.18 ignores it */
};

typedef struct {
    uint64_t field_mask;
    uint64_t max_alloc;
    size_t max_reg;
    uint64_t flags;
    uint64_t reg_mem_types;
    uint64_t reg_nonblock_mem_types;
    uint64_t cache_mem_types;
    uint64_t gva_mem_types;
    uint64_t detect_mem_types;
    uint64_t alloc_mem_types;
    uint64_t access_mem_types;
    uint64_t dmabuf_mem_types;
    ucs_linear_func_t reg_cost;
    char component_name[UCT_COMPONENT_NAME_MAX];
    size_t rkey_packed_size;
    ucs_cpu_set_t local_cpus;
    size_t exported_mkey_packed_size;
    char global_id[UCT_MD_GLOBAL_ID_MAX];
    size_t reg_alignment;
    uint8_t required_mem_flags;
} uct_md_attr_v2_t;

enum {
    UCT_MD_MEM_REG_FIELD_FLAGS = UCS_BIT(0)
};

typedef struct uct_md_mem_reg_params {
    uint64_t field_mask;
    uint64_t flags;
    int dmabuf_fd;
    size_t dmabuf_offset;
    ucs_memory_type_t mem_type;
} uct_md_mem_reg_params_t;

enum {
    UCT_MD_MEM_DEREG_FIELD_MEMH       = UCS_BIT(0),
    UCT_MD_MEM_DEREG_FIELD_FLAGS      = UCS_BIT(1),
    UCT_MD_MEM_DEREG_FIELD_COMPLETION = UCS_BIT(2)
};

enum {
    UCT_MD_MEM_DEREG_FLAG_INVALIDATE = UCS_BIT(0)
};

typedef struct uct_md_mem_dereg_params {
    uint64_t field_mask;
    unsigned flags;
    uct_mem_h memh;
    uct_completion_t *comp;
} uct_md_mem_dereg_params_t;

typedef struct uct_md_mem_attr_v2 {
    uint64_t field_mask;
    ucs_memory_type_t mem_type;
    ucs_sys_device_t sys_dev;
    void *base_address;
    size_t alloc_length;
    int dmabuf_fd;
    size_t dmabuf_offset;
    uint8_t mem_flags;
} uct_md_mem_attr_v2_t;

/* UCS_MEM_FLAG_REGISTRABLE, which older headers lack */
#define UCT_REPLAY_MEM_FLAG_REGISTRABLE UCS_BIT(0)

enum {
    UCT_IFACE_ATTR_FIELD_MAX_PUT_SGL_ZCOPY_COUNT = UCS_BIT(0),
    UCT_IFACE_ATTR_FIELD_MAX_GET_SGL_ZCOPY_COUNT = UCS_BIT(1),
    UCT_IFACE_ATTR_FIELD_CAP_FLAGS               = UCS_BIT(2),

    UCT_IFACE_ATTR_FIELD_CAP_FLAGS_1_22 = UCS_BIT(1)
};

#define UCT_IFACE_FLAG_V2_PUT_SGL_ZCOPY UCS_BIT(0)
#define UCT_IFACE_FLAG_V2_GET_SGL_ZCOPY UCS_BIT(1)

/* Before UCX 1.22 it has other members, none of which we set */
typedef struct {
    uint64_t field_mask;
    size_t max_put_sgl_zcopy_count;
    size_t max_get_sgl_zcopy_count;
    struct {
        uint64_t flags;
    } cap;
    uint64_t opaque[4];
} uct_iface_attr_v2_t;

typedef struct {
    uint64_t field_mask;
    size_t max_put_sgl_zcopy_count;
    struct {
        uint64_t flags;
    } cap;
    uint64_t opaque[4];
} uct_iface_attr_v2_1_22_t;

enum {
    UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR       = UCS_BIT(0),
    UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR        = UCS_BIT(1),
    UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR_LENGTH = UCS_BIT(6)
};

typedef struct uct_iface_is_reachable_params {
    uint64_t field_mask;
    const uct_device_addr_t *device_addr;
    const uct_iface_addr_t *iface_addr;
    char *info_string;
    size_t info_string_length;
    unsigned scope;
    size_t device_addr_length;
    size_t iface_addr_length;
} uct_iface_is_reachable_params_t;

enum {
    UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR = UCS_BIT(1)
};

typedef struct uct_ep_is_connected_params {
    uint64_t field_mask;
    const uct_device_addr_t *device_addr;
    const uct_iface_addr_t *iface_addr;
    const uct_ep_addr_t *ep_addr;
} uct_ep_is_connected_params_t;

typedef struct uct_md_mkey_pack_params uct_md_mkey_pack_params_t;
typedef struct uct_rkey_unpack_params uct_rkey_unpack_params_t;
typedef struct uct_rkey_compare_params uct_rkey_compare_params_t;

int uct_iface_is_reachable_v2(uct_iface_h iface,
                              const uct_iface_is_reachable_params_t *params);

ucs_status_t uct_iface_estimate_perf(uct_iface_h iface, uct_perf_attr_t *attr);

typedef ucs_status_t (*uct_replay_sgl_func_t)(
        uct_ep_h ep, void *const *buffers, const size_t *lengths,
        uct_mem_h const *memhs, const uint64_t *remote_addrs,
        uct_rkey_t const *rkeys, const size_t *counts, const size_t *strides,
        size_t count, uct_completion_t *comp);

END_C_DECLS

#endif
