/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The memory domain, and what the interface tells UCP */

#include "fixture.h"
#include "uct/abi/uct_private.h"

#include <dlfcn.h>

class md : public engine_test {
protected:
    static std::vector<ucs_memory_type_t> types()
    {
        if (!is_gpu()) {
            return {UCS_MEMORY_TYPE_HOST};
        }

        return {UCS_MEMORY_TYPE_HOST, gpu().plain_type, gpu().managed_type};
    }

    ucs_memory_type_t detect(const void *address)
    {
        ucs_memory_type_t type;

        UCS_CHECK(uct_md_detect_memory_type(e->md, address, 1, &type));
        return type;
    }

    ucs_status_t estimate(uct_ep_operation_t op, ucs_memory_type_t local,
                          ucs_memory_type_t remote, double &bandwidth)
    {
        uct_perf_attr_t attr = {};

        attr.field_mask = UCT_PERF_ATTR_FIELD_OPERATION |
                          UCT_PERF_ATTR_FIELD_LOCAL_MEMORY_TYPE |
                          UCT_PERF_ATTR_FIELD_REMOTE_MEMORY_TYPE |
                          UCT_PERF_ATTR_FIELD_BANDWIDTH;
        attr.operation          = op;
        attr.local_memory_type  = local;
        attr.remote_memory_type = remote;

        const ucs_status_t status = uct_iface_estimate_perf(e->iface, &attr);
        bandwidth = attr.bandwidth.dedicated + attr.bandwidth.shared;
        return status;
    }
};

TEST_P(md, stream_ordered_memory_is_kept_from_network_cards)
{
    SKIP_UNLESS(is_gpu() && !strcmp(gpu().name, "cuda"),
                "that is a rule of CUDA's");
    const place pooled        = unregistered(kind::POOL, KIB);
    uct_md_mem_attr_v2_t attr = {};

    attr.field_mask = UINT64_MAX;
    ASSERT_EQ(UCS_OK,
              e->md->ops->mem_query(e->md, pooled.pointer(), KIB, &attr));
    if (ucx_minor() >= 22) {
        EXPECT_EQ(0, attr.mem_flags);
    } else {
        EXPECT_EQ(UCS_MEMORY_TYPE_CUDA_MANAGED, attr.mem_type);
    }
}

TEST_P(md, interface_advertises_the_scatter_gather_get)
{
    SKIP_UNLESS(ucx_minor() >= UCT_REPLAY_UCX_WITH_GET_SGL,
                "this UCX has none");
    const auto query = reinterpret_cast<uct_iface_query_v2_func_t>(
            dlsym(RTLD_DEFAULT, "uct_iface_query_v2"));
    uct_iface_attr_v2_t attr = {};

    attr.field_mask = UCT_IFACE_ATTR_FIELD_CAP_FLAGS |
                      UCT_IFACE_ATTR_FIELD_MAX_GET_SGL_ZCOPY_COUNT;
    UCS_CHECK(query(e->iface, &attr));
    EXPECT_EQ(UCT_IFACE_FLAG_V2_PUT_SGL_ZCOPY | UCT_IFACE_FLAG_V2_GET_SGL_ZCOPY,
              attr.cap.flags);
    EXPECT_GE(attr.max_get_sgl_zcopy_count, 1024u);
}

TEST_P(md, query_gives_a_whole_allocation_unless_it_is_cudas_managed_memory)
{
    SKIP_UNLESS(is_gpu(), "it knows no host memory");

    for (const kind type : {kind::DEVICE, kind::MANAGED}) {
        const place whole = unregistered(type, 2 * MIB), inner = whole + KIB;
        uct_md_mem_attr_t attr = {};

        attr.field_mask = UCT_MD_MEM_ATTR_FIELD_MEM_TYPE |
                          UCT_MD_MEM_ATTR_FIELD_BASE_ADDRESS |
                          UCT_MD_MEM_ATTR_FIELD_ALLOC_LENGTH;
        ASSERT_EQ(UCS_OK, uct_md_mem_query(e->md, inner.pointer(), 100, &attr));
        const bool is_cut = (type == kind::MANAGED) &&
                            (gpu().managed_type ==
                             UCS_MEMORY_TYPE_CUDA_MANAGED);
        EXPECT_EQ((is_cut ? inner : whole).pointer(), attr.base_address);
        EXPECT_EQ(is_cut ? 100 : 2 * MIB, attr.alloc_length);
    }
}

TEST_P(md, allocates_detects_and_copies_each_type)
{
    const place src = pageable(MIB), dst = pageable(MIB);

    for (const ucs_memory_type_t type : types()) {
        uct_allocated_memory_t memory;

        src.memory->refill();
        ASSERT_EQ(UCS_OK, e->allocate(type, MIB, memory));
        EXPECT_EQ(type, detect(memory.address));
        EXPECT_TRUE(!is_gpu() || (gpu().is_pinned(memory.address) ==
                                  (type == UCS_MEMORY_TYPE_HOST)));

        const auto address = uint64_t(memory.address);
        EXPECT_OK(uct_ep_put_short(e->ep, src.pointer(), MIB, address,
                                   UCT_INVALID_RKEY));
        EXPECT_OK(uct_ep_get_short(e->ep, dst.pointer(), MIB, address,
                                   UCT_INVALID_RKEY));
        EXPECT_BYTES(src.memory->model, dst.memory->read());
        EXPECT_OK(uct_mem_free(&memory));
    }
}

TEST_P(md, allocation_that_is_too_large_fails_cleanly)
{
    uct_allocated_memory_t memory;

    EXPECT_EQ(UCS_ERR_NO_MEMORY,
              e->allocate(is_gpu() ? gpu().plain_type : UCS_MEMORY_TYPE_HOST,
                          size_t(1) << (is_gpu() ? 42 : 60), memory));
    expect_log("failed");
}

TEST_P(md, bandwidth_setting_is_what_estimates_use)
{
    const ucs_memory_type_t host   = UCS_MEMORY_TYPE_HOST,
                            device = is_gpu() ? gpu().plain_type :
                                                UCS_MEMORY_TYPE_CUDA;
    double bandwidth;

    open({{"BW", "1MBs, h2d:2MBs, d2h:3MBs, d2d:4MBs"}});
    const auto megabytes = [&](uct_ep_operation_t op, ucs_memory_type_t local,
                               ucs_memory_type_t remote) {
        UCS_CHECK(estimate(op, local, remote, bandwidth));
        return bandwidth / MIB;
    };

    EXPECT_EQ(1, megabytes(UCT_EP_OP_PUT_ZCOPY, host, host));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED,
              estimate(UCT_EP_OP_PUT_ZCOPY, UCS_MEMORY_TYPE_ZE_DEVICE, host,
                       bandwidth));
    /* Remote memory may be another process's, so it can be on a GPU even if
     * this process has none */
    EXPECT_EQ(2, megabytes(UCT_EP_OP_PUT_ZCOPY, host, device));
    EXPECT_EQ(3, megabytes(UCT_EP_OP_GET_ZCOPY, host, device));
    if (is_gpu()) {
        EXPECT_EQ(3, megabytes(UCT_EP_OP_PUT_ZCOPY, device, host));
        EXPECT_EQ(4, megabytes(UCT_EP_OP_GET_ZCOPY, device, device));
    }
}

ENGINE_SUITE(md, all_engines);
