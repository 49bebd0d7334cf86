/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory whose attributes HIP reports differently from CUDA */

#include "fixture.h"

#include <cstring>

class hip_memory : public engine_test {
protected:
    ucs_status_t detect(uint64_t address)
    {
        ucs_memory_type_t type;

        return uct_md_detect_memory_type(e->md,
                                         reinterpret_cast<void *>(address), 1,
                                         &type);
    }
};

static std::vector<engine> hip_mock_engines()
{
    return (has_mock() && (strcmp(gpu().name, "rocm") == 0)) ?
                   kernel_engines() :
                   std::vector<engine>{};
}

ENGINE_SUITE(hip_memory, hip_mock_engines);

TEST_P(hip_memory, of_hsa_is_refused_by_name)
{
    SKIP_UNLESS(getenv("HIP_MOCK_VERSION") == nullptr,
                "before 5.7, HIP cannot tell it from pageable memory");
    const place remote = unregistered(kind::DEVICE, KIB);

    the_mock.disown(remote.pointer());
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, e->put(remote, pinned(KIB), KIB));
    expect_log("was allocated through HSA");
    finish();
}

TEST_P(hip_memory, by_its_device_address_is_refused_by_name)
{
    const uint64_t second_dev_offset = uint64_t(1) << 60;
    const place local                = pinned(KIB);

    EXPECT_OK(detect(local.address()));
    EXPECT_EQ(UCS_ERR_INVALID_ADDR,
              detect(local.address() + second_dev_offset));
    expect_log("name it by its host address");
}

TEST_P(hip_memory, at_null_is_the_hosts)
{
    EXPECT_OK(detect(0));
}

/* HIP truncates sizes to 32 bits, so it reports these as 0 and 1 MiB */
TEST_P(hip_memory, of_4_gib_and_more_ends_where_it_does)
{
    const place local = pinned(KIB);

    for (const size_t size : {4096 * MIB, 8193 * MIB}) {
        const buffer remote(kind::DEVICE, size, false);
        bytes received(KIB);

        EXPECT_OK(uct_ep_put_short(e->ep, local.pointer(), KIB,
                                   remote.address(size - KIB),
                                   UCT_INVALID_RKEY));
        gpu_copy(received.data(), remote.at(size - KIB), KIB);
        EXPECT_BYTES(local.memory->model, received);

        EXPECT_EQ(UCS_ERR_OUT_OF_RANGE,
                  uct_ep_put_short(e->ep, local.pointer(), KIB,
                                   remote.address(size - 1), UCT_INVALID_RKEY));
        expect_log("runs past the end");
    }
}
