/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory whose attributes HIP reports differently from CUDA, and the last error
 * that HIP keeps for each thread */

#include "fixture.h"

#include <dlfcn.h>

#include <cstring>

/* Calls HIP as the program would. These tests are built without its headers. */
template<typename... Args> static int call_hip(const char *name, Args... args)
{
    return reinterpret_cast<int (*)(Args...)>(dlsym(gpu().library, name))(
            args...);
}

static bool is_hip_at_least(int major, int minor)
{
    int version;

    call_hip("hipRuntimeGetVersion", &version);
    return version >= ((major * 10000000) + (minor * 100000));
}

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
    SKIP_UNLESS(is_hip_at_least(5, 7),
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

class hip_last_error : public engine_test {
protected:
    static int take()
    {
        return call_hip("hipGetLastError");
    }

    /* Fails a call of the program's, and leaves the error unread */
    static int provoke()
    {
        return call_hip("hipSetDevice", -1);
    }

    /* At this pace, every other poll finds the copy "not ready" */
    void copy_and_poll(const place &remote, const place &local)
    {
        the_mock.set_pace(GPU_MOCK_STEPPED);
        for (const size_t length : {KIB, MIB}) {
            UCS_CHECK(e->put(remote, local, length));
            EXPECT_OK(e->flush());
        }
    }

    void fail_to_allocate()
    {
        uct_allocated_memory_t memory;

        the_mock.fail("hipMalloc", 1, false);
        EXPECT_NE(UCS_OK, e->allocate(UCS_MEMORY_TYPE_ROCM, KIB, memory));
        EXPECT_TRUE(the_mock.heal());
        take_log();
    }
};

ENGINE_SUITE(hip_last_error, hip_mock_engines);

TEST_P(hip_last_error, is_not_set_by_polling)
{
    copy_and_poll(target(MIB), pinned(MIB));
    EXPECT_EQ(0, take());
    finish();
}

TEST_P(hip_last_error, is_not_set_by_a_failure_of_ours)
{
    fail_to_allocate();
    EXPECT_EQ(0, take());
}

TEST_P(hip_last_error, of_the_program_survives_pinning_and_polling)
{
    SKIP_UNLESS(is_hip_at_least(7, 0), "before HIP 7, every call replaces it");
    const place remote = target(MIB);
    buffer &host       = allocate(kind::HOST, MIB);
    const int error    = provoke();
    const place local  = e->register_buffer(host);

    copy_and_poll(remote, local);
    EXPECT_OK(e->deregister(local.keys));
    EXPECT_NE(0, error);
    EXPECT_EQ(error, take());
    finish();
}

/* HIP itself replaces the code, and has no call to set it back */
TEST_P(hip_last_error, of_the_program_stays_an_error_after_a_failure_of_ours)
{
    SKIP_UNLESS(is_hip_at_least(7, 0), "before HIP 7, every call replaces it");
    provoke();
    fail_to_allocate();
    EXPECT_NE(0, take());

    /* Once the program has read it, ours are cleared again */
    fail_to_allocate();
    EXPECT_EQ(0, take());
}
