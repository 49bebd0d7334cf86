/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory is pinned while it is registered, and a stale pin is never used */

#include "fixture.h"

#include <ucm/api/ucm.h>

#include <atomic>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>

static constexpr size_t SIZE = MIB;

class pins : public engine_test {
protected:
    void SetUp() override
    {
        engine_test::SetUp();
        host   = pageable(SIZE);
        device = target(SIZE);
    }

    registration register_host(size_t begin, size_t end)
    {
        return e->register_range(host.memory->at(begin), end - begin);
    }

    bool is_pinned_at(size_t offset) const
    {
        return gpu().is_pinned(host.memory->at(offset));
    }

    /* Copies in both directions, as a whole and in rows that cross the edges of
     * any pins */
    void copy_every_way()
    {
        for (const size_t length : {SIZE, size_t(100000), size_t(1720)}) {
            for (const bool is_get : {false, true}) {
                (is_get ? device : host).memory->refill();
                for (size_t at  = 0; (at + length) <= SIZE;
                     at        += length + (at % 2)) {
                    UCS_CHECK(is_get ? e->get(host + at, device + at, length) :
                                       e->put(device + at, host + at, length));
                }
                finish();
            }
        }
    }

    /* Replaces a range of the host buffer with new pages */
    void remap(size_t begin, size_t end)
    {
        void *address = host.memory->at(begin);

        ASSERT_EQ(address,
                  mmap(address, end - begin, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
        if (has_mock()) {
            the_mock.remap(address, end - begin);
        }
    }

    place host{};
    place device{};
};

TEST_P(pins, last_exactly_as_long_as_the_registration)
{
    const registration keys = register_host(100, 5000);

    EXPECT_TRUE(is_pinned_at(100) && is_pinned_at(4999));
    copy_every_way();
    EXPECT_OK(e->deregister(keys));
    EXPECT_FALSE(is_pinned_at(100));
    copy_every_way();
}

TEST_P(pins, longest_list_of_rows_that_all_cross_from_pin_to_pin)
{
    constexpr size_t COUNT = 4096, ROW = 100;
    std::vector<place> dsts;

    register_host(0, 5000);
    register_host(5000, 5050);
    register_host(5050, SIZE);
    dsts.reserve(COUNT);
    for (size_t i = 0; i < COUNT; ++i) {
        dsts.push_back(device + (2 * i * ROW));
    }

    UCS_CHECK(e->put_sgl(dsts, std::vector<place>(COUNT, host + 4990),
                         std::vector<size_t>(COUNT, ROW)));
    finish();
}

TEST_P(pins, forking_while_another_thread_frees_memory)
{
    SKIP_UNLESS(!IS_SANITIZED, "it needs glibc's allocator");
    std::atomic<bool> is_done{false};

    register_host(0, SIZE);
    mallopt(M_TRIM_THRESHOLD, 128 * KIB);
    std::thread other([&] {
        while (!is_done) {
            const std::vector<bytes> allocations(8, bytes(100000));
        }
    });

    /* A deadlock here would hang until the suite's time limit */
    for (int round = 0; round < 200; ++round) {
        int status        = -1;
        const pid_t child = fork();
        if (child == 0) {
            _exit(0);
        }
        waitpid(child, &status, 0);
        EXPECT_EQ(0, status);
    }

    is_done = true;
    other.join();
}

TEST_P(pins, child_may_register_though_another_thread_was_doing_so)
{
    SKIP_UNLESS(!IS_SANITIZED, "a sanitizer's locks do not survive a fork");
    std::atomic<bool> is_done{false};
    std::thread other([&] {
        while (!is_done) {
            EXPECT_OK(e->deregister(register_host(0, 4 * KIB)));
        }
    });

    for (int round = 0; (round < 30) && !HasFailure(); ++round) {
        int status        = -1;
        const pid_t child = fork();
        if (child == 0) {
            uct_mem_h memh;

            alarm(20);
            _exit((uct_md_mem_reg(e->md, host.pointer(), SIZE,
                                  UCT_MD_MEM_ACCESS_ALL, &memh) != UCS_OK) ||
                  (uct_md_mem_dereg(e->md, memh) != UCS_OK));
        }
        waitpid(child, &status, 0);
        EXPECT_EQ(0, status);
    }

    is_done = true;
    other.join();
}

TEST_P(pins, same_range_twice)
{
    const registration first  = register_host(0, SIZE);
    const registration second = register_host(0, SIZE);

    EXPECT_OK(e->deregister(first));
    EXPECT_TRUE(is_pinned_at(0));
    copy_every_way();
    EXPECT_OK(e->deregister(second));
    EXPECT_FALSE(is_pinned_at(0));
}

TEST_P(pins, overlapping_ranges_each_keep_only_their_own)
{
    const registration low = register_host(0, 600001);

    register_host(300003, SIZE);
    EXPECT_TRUE(is_pinned_at(0) && is_pinned_at(600001) &&
                is_pinned_at(SIZE - 1));
    copy_every_way();

    EXPECT_OK(e->deregister(low));
    EXPECT_FALSE(is_pinned_at(300002));
    remap(0, 256 * KIB);
    copy_every_way();
    EXPECT_TRUE(is_pinned_at(300003));
    EXPECT_FALSE(is_pinned_at(0));
}

TEST_P(pins, pin_of_the_program_is_used_and_never_removed)
{
    for (const auto &[begin, end] : {std::pair<size_t, size_t>{0, SIZE},
                                     {0, 7777},
                                     {500001, 500100},
                                     {SIZE - 7777, SIZE}}) {
        gpu().pin(host.memory->at(begin), end - begin);
        const registration keys = register_host(0, SIZE);

        EXPECT_TRUE(is_pinned_at(0) && is_pinned_at(400000) &&
                    is_pinned_at(SIZE - 1));
        copy_every_way();
        EXPECT_OK(e->deregister(keys));
        EXPECT_EQ((end - begin) == SIZE, is_pinned_at(400000));
        copy_every_way();
        gpu().unpin(host.memory->at(begin));
    }
}

TEST_P(pins, program_may_remove_its_own_pin_under_a_registration)
{
    gpu().pin(host.pointer(), SIZE);
    host.keys = register_host(0, SIZE);
    copy_every_way();
    gpu().unpin(host.pointer());
    copy_every_way();
}

TEST_P(pins, read_only_pin_is_not_written_by_the_device)
{
    SKIP_UNLESS(gpu().try_pin_read_only(host.pointer(), SIZE),
                "this GPU has no read-only pins");
    copy_every_way();
    gpu().unpin(host.pointer());
}

TEST_P(pins, address_reused_after_deregistration)
{
    for (int round = 0; round < 2; ++round) {
        const registration keys = register_host(0, SIZE);
        copy_every_way();
        EXPECT_OK(e->deregister(keys));
        remap(0, SIZE);
    }
}

TEST_P(pins, address_reused_before_deregistration)
{
    SKIP_UNLESS(ucm_global_opts.enable_events, "UCX's memory events are off");

    const registration old = register_host(0, SIZE);
    copy_every_way();
    remap(256 * KIB, 512 * KIB);
    copy_every_way();
    expect_log("lost pages");

    register_host(0, SIZE);
    remap(0, SIZE);
    register_host(0, SIZE);
    EXPECT_OK(e->deregister(old));
    EXPECT_TRUE(is_pinned_at(0));
    copy_every_way();
    expect_log("lost pages");
}

TEST_P(pins, deregistering_under_rows_in_flight_loses_none)
{
    const registration keys = register_host(0, SIZE);

    if (has_mock()) {
        the_mock.set_pace(GPU_MOCK_HELD);
    }

    for (size_t at = 0; at < (SIZE - 1000); at += 1000) {
        UCS_CHECK(e->put(device + at, host + at, 868));
        if (at == 500000) {
            e->progress();
        }
    }

    EXPECT_OK(e->deregister(keys));
    if (has_mock()) {
        the_mock.set_pace(GPU_MOCK_FREE);
    }
    finish();
}

TEST_P(pins, another_thread_may_register_and_deregister_meanwhile)
{
    std::atomic<bool> is_done{false};
    std::thread other([&] {
        entity self;
        while (!is_done) {
            const registration keys = self.register_range(host.memory->at(5000),
                                                          SIZE / 2);
            std::this_thread::sleep_for(std::chrono::microseconds(300));
            EXPECT_OK(self.deregister(keys));
        }
    });

    for (int round = 0; round < 3; ++round) {
        EXPECT_NO_THROW(copy_every_way());
    }

    is_done = true;
    other.join();
}

TEST_P(pins, read_only_memory_is_pinned)
{
    SKIP_UNLESS(gpu().try_pin_read_only(host.pointer(), SIZE),
                "this GPU has no read-only pins");
    gpu().unpin(host.pointer());

    ASSERT_EQ(0, mprotect(host.pointer(), SIZE, PROT_READ));
    host.keys = register_host(0, SIZE);
    EXPECT_TRUE(is_pinned_at(0));
    UCS_CHECK(e->put(device, host, SIZE));
    finish();
    EXPECT_EQ(0u, e->counter("staged_bytes"));
}

TEST_P(pins, memory_that_cannot_be_pinned_is_staged_with_one_warning)
{
    SKIP_UNLESS(has_mock(), "it needs a driver that fails on request");

    the_mock.fail(gpu().calls.pin, 1, false);
    host.keys = register_host(0, SIZE);
    EXPECT_TRUE(the_mock.heal());
    expect_log("is not pinned, so its copies are slower");

    copy_every_way();
    EXPECT_FALSE(is_pinned_at(0));
}

TEST_P(pins, range_with_an_unmapped_page_is_refused)
{
    registration keys;

    ASSERT_EQ(0, munmap(host.memory->at(64 * KIB), 64 * KIB));
    EXPECT_EQ(UCS_ERR_INVALID_ADDR,
              e->try_register(host.pointer(), SIZE, keys));
    remap(64 * KIB, 128 * KIB);
    host.memory->refill();
    expect_log("not all of it is mapped");
}

TEST_P(pins, pin_is_gone_before_its_address_can_be_reused)
{
    SKIP_UNLESS(ucm_global_opts.enable_events, "UCX's memory events are off");

    register_host(0, SIZE);
    remap(256 * KIB, 512 * KIB);
    EXPECT_FALSE(is_pinned_at(256 * KIB));

    /* The program's own copy would read the old pages through a stale pin */
    host.memory->refill();
    gpu_copy(device.pointer(), host.pointer(), SIZE);
    device.expect(host, SIZE);
    finish();

    copy_every_way();
    expect_log("lost pages");

    /* A pin of the rest would make the driver refuse this */
    gpu_copy(device.pointer(), host.pointer(), SIZE);
    device.expect(host, SIZE);
    finish();
}

TEST_P(pins, table_that_is_registered_after_its_row_has_one_pin)
{
    register_host(256 * KIB, 260 * KIB);
    register_host(0, SIZE);

    gpu_copy(device.pointer(), host.pointer(), SIZE);
    device.expect(host, SIZE);
    finish();
}

TEST_P(pins, memory_is_pinned_again_after_madvise)
{
    SKIP_UNLESS(ucm_global_opts.enable_events, "UCX's memory events are off");

    host.keys = register_host(0, SIZE);
    for (const size_t length : {64 * KIB, SIZE}) {
        ASSERT_EQ(0, madvise(host.pointer(), length, MADV_DONTNEED));
        if (has_mock()) {
            the_mock.remap(host.pointer(), length);
        }

        host.memory->refill();
        UCS_CHECK(e->put(device, host, SIZE));
        finish();
        EXPECT_TRUE(is_pinned_at(0));
    }

    EXPECT_EQ(0u, e->counter("staged_bytes"));
}

TEST_P(pins, giving_up_one_byte_unpins_its_whole_page)
{
    SKIP_UNLESS(ucm_global_opts.enable_events, "UCX's memory events are off");
    const size_t page = getpagesize();

    register_host(page - 8, page);
    register_host(page, page + 8);
    ASSERT_EQ(0, madvise(host.pointer(), 1, MADV_DONTNEED));
    EXPECT_FALSE(is_pinned_at(page - 8));
    EXPECT_TRUE(is_pinned_at(page));
    host.memory->refill();
}

TEST_P(pins, nonblocking_registration_pins_at_the_first_copy)
{
    e->register_range(host.pointer(), SIZE, UCT_MD_MEM_FLAG_NONBLOCK);
    EXPECT_FALSE(is_pinned_at(0));
    UCS_CHECK(e->put(device, host, SIZE));
    finish();
    EXPECT_TRUE(is_pinned_at(0));
    EXPECT_EQ(0u, e->counter("staged_bytes"));
}

TEST_P(pins, closing_the_memory_domain_unpins_what_was_left)
{
    uct_mem_h memh;

    EXPECT_OK(uct_md_mem_reg(entity().md, host.pointer(), SIZE,
                             UCT_MD_MEM_ACCESS_ALL, &memh));
    EXPECT_FALSE(is_pinned_at(0));
}

ENGINE_SUITE(pins, gpu_engines);
