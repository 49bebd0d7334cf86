/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What an interface can do, and how fast UCP should expect it to be */

#include "config.h"

#include "iface.h"
#include "uct/abi/compat.h"

#include <limits.h>

/* The CPU time, in seconds, to queue an operation or to send or receive a
 * message */
#define UCT_REPLAY_OVERHEAD 50e-9
/* The further time until a small copy or message is complete */
#define UCT_REPLAY_HOST_LATENCY 100e-9
#define UCT_REPLAY_GPU_LATENCY  5.5e-6

/* Our highest estimate for host memory beside UCX's own shared-memory
 * transports, which copy it once where we copy it twice. It is under a quarter
 * of theirs, so UCP does not split a message between them and us. */
#define UCT_REPLAY_BANDWIDTH_BESIDE_SM (2.0 * UCS_GBYTE)

/* What one core copies of scattered rows into a FIFO. At this rate UCP turns to
 * zcopy a little above one fragment. */
#define UCT_REPLAY_BANDWIDTH_OF_BCOPY (2.0 * UCS_GBYTE)

static uct_ppn_bandwidth_t
uct_replay_iface_bandwidth(uct_iface_h iface, uct_replay_direction_t direction)
{
    const double bandwidth =
            uct_replay_iface(iface)->sched.settings.bandwidth[direction];

    /* The processes of a node share a GPU's link, but each has its own cores */
    return (direction == UCT_REPLAY_HOST_TO_HOST) ?
                   (uct_ppn_bandwidth_t){.dedicated = bandwidth} :
                   (uct_ppn_bandwidth_t){.shared = bandwidth};
}

static void uct_replay_iface_query_amos(uct_iface_attr_t *attr)
{
    attr->cap.flags              |= UCT_IFACE_FLAG_ATOMIC_CPU;
    attr->cap.atomic32.op_flags   = UCT_REPLAY_POST_AMOS;
    attr->cap.atomic32.fop_flags  = UCT_REPLAY_FETCH_AMOS |
                                   UCT_REPLAY_CSWAP_AMOS;
    attr->cap.atomic64.op_flags  = attr->cap.atomic32.op_flags;
    attr->cap.atomic64.fop_flags = attr->cap.atomic32.fop_flags;
}

ucs_status_t uct_replay_iface_query(uct_iface_h iface, uct_iface_attr_t *attr)
{
    const int has_gpu = (uct_replay_engine_gpu() != NULL);

    uct_base_iface_query(&uct_replay_iface(iface)->super, attr);

    attr->iface_addr_len = sizeof(uct_replay_iface_addr_t);
    attr->cap.flags = UCT_IFACE_FLAG_CONNECT_TO_IFACE | UCT_IFACE_FLAG_PENDING |
                      UCT_IFACE_FLAG_CB_SYNC | UCT_IFACE_FLAG_AM_SHORT |
                      UCT_IFACE_FLAG_AM_BCOPY | UCT_IFACE_FLAG_PUT_SHORT |
                      UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY |
                      UCT_IFACE_FLAG_GET_SHORT | UCT_IFACE_FLAG_GET_BCOPY |
                      UCT_IFACE_FLAG_GET_ZCOPY |
                      UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE |
                      UCT_IFACE_FLAG_EP_CHECK;
    attr->cap.event_flags = UCT_IFACE_FLAG_EVENT_SEND_COMP |
                            UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD;

    attr->cap.put.max_short = attr->cap.get.max_short = INT_MAX;
    attr->cap.put.max_bcopy = attr->cap.get.max_bcopy = UCT_REPLAY_BCOPY_MAX;
    attr->cap.put.max_zcopy = attr->cap.get.max_zcopy = UCT_REPLAY_MAX_LENGTH;
    attr->cap.put.max_iov = attr->cap.get.max_iov = UCT_REPLAY_MAX_OP_SEGMENTS;
    attr->cap.put.opt_zcopy_align = attr->cap.get.opt_zcopy_align = 1;
    attr->cap.put.align_mtu = attr->cap.get.align_mtu = 1;

    attr->cap.am.max_short       = UCT_REPLAY_MESSAGE_MAX;
    attr->cap.am.max_bcopy       = UCT_REPLAY_MESSAGE_MAX;
    attr->cap.am.max_iov         = UCT_REPLAY_MAX_OP_SEGMENTS;
    attr->cap.am.opt_zcopy_align = 1;
    attr->cap.am.align_mtu       = 1;

    if (uct_replay_iface(iface)->offers_amos) {
        uct_replay_iface_query_amos(attr);
    }

    /*
     * UCP ranks lanes by these. The overhead and latency are those of a
     * message; the bandwidth is that of our main use, from the host to a GPU.
     */
    attr->overhead = UCT_REPLAY_OVERHEAD;
    attr->latency  = ucs_linear_func_make(UCT_REPLAY_HOST_LATENCY, 0);
    attr->bandwidth =
            uct_replay_iface_bandwidth(iface,
                                       has_gpu ? UCT_REPLAY_HOST_TO_DEVICE :
                                                 UCT_REPLAY_HOST_TO_HOST);
    return UCS_OK;
}

ucs_status_t
uct_replay_iface_query_v2(uct_iface_h iface, uct_iface_attr_v2_t *attr)
{
    return uct_replay_compat_iface_query(iface, attr,
                                         UCT_REPLAY_MAX_OP_SEGMENTS);
}

static ucs_memory_type_t uct_replay_perf_mem_type(const uct_perf_attr_t *attr,
                                                  uint64_t field,
                                                  const ucs_memory_type_t *type)
{
    return ((attr->field_mask & field) &&
            !uct_replay_compat_is_unknown(*type)) ?
                   *type :
                   UCS_MEMORY_TYPE_HOST;
}

static uct_perf_attr_t
uct_replay_perf_estimate(uct_iface_h iface, uct_ep_operation_t op,
                         ucs_memory_type_t local, ucs_memory_type_t remote)
{
    const int is_am  = (op == UCT_EP_OP_AM_SHORT) || (op == UCT_EP_OP_AM_BCOPY);
    const int is_get = (op >= UCT_EP_OP_GET_SHORT) &&
                       (op <= UCT_EP_OP_GET_ZCOPY);
    const int blocks = (op >= UCT_EP_OP_PUT_SHORT) &&
                       (op < UCT_EP_OP_GET_ZCOPY) &&
                       (op != UCT_EP_OP_PUT_ZCOPY);
    const uct_replay_direction_t direction =
            is_am  ? UCT_REPLAY_HOST_TO_HOST :
            is_get ? uct_replay_direction(remote, local) :
                     uct_replay_direction(local, remote);
    uct_perf_attr_t perf = {.send_pre_overhead = UCT_REPLAY_OVERHEAD,
                            .recv_overhead = is_am ? UCT_REPLAY_OVERHEAD : 0,
                            .bandwidth     = uct_replay_iface_bandwidth(iface,
                                                                        direction)};

    if (direction == UCT_REPLAY_HOST_TO_HOST) {
        perf.latency.c = blocks ? 0 : UCT_REPLAY_HOST_LATENCY;
    } else if (op == UCT_EP_OP_GET_SHORT) {
        /* UCP uses this to pack an eager message. It must cost less than zcopy,
         * or a small blocking send from a GPU would wait for a rendezvous. */
        perf.send_post_overhead = 0.9 * UCT_REPLAY_GPU_LATENCY;
    } else if ((op == UCT_EP_OP_PUT_BCOPY) &&
               uct_replay_iface(iface)->is_opened_by_mpi) {
        /* To another process, it is over once the data is in the FIFO. UCP
         * expects zcopy to find its source in the registration cache. But an
         * MPI program cannot register it, and a miss takes microseconds. */
        perf.bandwidth = (uct_ppn_bandwidth_t){
            .dedicated = UCT_REPLAY_BANDWIDTH_OF_BCOPY};
        return perf;
    } else if (blocks) {
        /* A blocking copy has a launch to itself, and the caller waits for it.
         * It must cost more than zcopy, or UCP would never batch small puts. */
        perf.send_post_overhead = 1.25 * UCT_REPLAY_GPU_LATENCY;
    } else {
        perf.latency.c = UCT_REPLAY_GPU_LATENCY;
    }

    /* Messages too, or they would outbid our own rendezvous. But not when UCP
     * names no operation: it drops a slow lane when it connects, and would then
     * have none to a peer's GPU. */
    if ((direction == UCT_REPLAY_HOST_TO_HOST) && (op <= UCT_EP_OP_GET_ZCOPY) &&
        uct_replay_iface(iface)->is_beside_sm) {
        perf.bandwidth.dedicated = ucs_min(perf.bandwidth.dedicated,
                                           UCT_REPLAY_BANDWIDTH_BESIDE_SM);
    }

    /* A blocking copy is made by one thread, or staged by the driver */
    if (blocks) {
        perf.bandwidth.dedicated /= 2;
        perf.bandwidth.shared    /= 2;
    }

    return perf;
}

ucs_status_t
uct_replay_iface_estimate_perf(uct_iface_h iface, uct_perf_attr_t *attr)
{
    const uint64_t mask = attr->field_mask;
    const ucs_memory_type_t local =
            uct_replay_perf_mem_type(attr,
                                     UCT_PERF_ATTR_FIELD_LOCAL_MEMORY_TYPE,
                                     &attr->local_memory_type);
    const ucs_memory_type_t remote =
            uct_replay_perf_mem_type(attr,
                                     UCT_PERF_ATTR_FIELD_REMOTE_MEMORY_TYPE,
                                     &attr->remote_memory_type);
    uct_perf_attr_t perf;

    /* Only the local type must be one of ours. Remote memory is copied by the
     * process that registered it. */
    if (!(uct_replay_engine_mem_types() & UCS_BIT(local))) {
        return UCS_ERR_UNSUPPORTED;
    }

    perf = uct_replay_perf_estimate(iface,
                                    (mask & UCT_PERF_ATTR_FIELD_OPERATION) ?
                                            attr->operation :
                                            UCT_REPLAY_EP_OP_NONE,
                                    local, remote);

    uct_replay_compat_set_perf(attr, &perf);
    return UCS_OK;
}
