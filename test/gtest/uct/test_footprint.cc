/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The transport's use of the heap, of threads and of CPU time */

#include "partner.h"

#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <sched.h>
#include <thread>

namespace fs = std::filesystem;

static thread_local bool is_counting;
static thread_local unsigned num_allocations;

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
/* The test and the driver allocate too, so count only UCX and the plugin */
static void count_allocation(void *caller)
{
    Dl_info info;

    if (is_counting && (dladdr(caller, &info) != 0) &&
        (strstr(info.dli_fname, "/libuc") != nullptr)) {
        ++num_allocations;
    }
}

extern "C" {
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
/* NOLINTEND(bugprone-reserved-identifier) */

void *malloc(size_t size)
{
    count_allocation(__builtin_return_address(0));
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    count_allocation(__builtin_return_address(0));
    return __libc_calloc(count, size);
}
}
#endif

class footprint : public pair_test {
protected:
    /*
     * One letter for each copy thread: its state in /proc, where S is sleeping
     */
    static std::string copy_threads()
    {
        std::string states;

        for (const fs::path &task : fs::directory_iterator("/proc/self/task")) {
            std::string id, name, state;
            std::ifstream(task / "stat") >> id >> name >> state;
            states += (name == "(replay_copy)") ? state : "";
        }

        return states;
    }

    static void wait_for_threads(const std::string &states)
    {
        spin_until([&] { return copy_threads() == states; },
                   [] {
                       std::this_thread::sleep_for(
                               std::chrono::milliseconds(1));
                   });
    }

    void put_pageable()
    {
        UCS_CHECK(e->put(target(MIB), pageable(MIB), MIB));
        finish();
    }
};

TEST_P(footprint, warm_operations_do_not_allocate)
{
    SKIP_UNLESS(!IS_SANITIZED, "the sanitizer has its own allocator");

    /* The event pool allocates until it is full, so limit it to one event */
    open({{"MAX_EVENTS", "1"}});
    const place remote = target(MIB), table = pinned(MIB), cold = pageable(MIB);

    const auto count_allocations = [&](int num_rounds) {
        num_allocations = 0;
        is_counting     = true;
        for (int round = 0; round < num_rounds; ++round) {
            for (size_t at = 0; at < (100 * KIB); at += KIB) {
                UCS_CHECK(e->retry(
                        [&] { return e->put(remote + at, table + at, 868); }));
            }
            UCS_CHECK(e->retry(
                    [&] { return e->get(cold, remote + (MIB / 2), MIB / 2); }));
            UCS_CHECK(e->retry([&] {
                return e->put(remote + (MIB / 8), cold + (MIB / 2), MIB / 4);
            }));
            EXPECT_OK(e->put_short(remote + (400 * KIB), table, 8));
            EXPECT_OK(uct_ep_am_short(e->ep, entity::AM_ID, 0, table.pointer(),
                                      4096));
            EXPECT_OK(e->flush());
        }
        is_counting = false;
        return num_allocations;
    };

    EXPECT_GT(count_allocations(has_mock() ? 10 : 50), 0u);
    EXPECT_EQ(0u, count_allocations(has_mock() ? 20 : 200));
}

TEST_P(footprint, warm_operations_between_processes_do_not_allocate)
{
    SKIP_UNLESS(!IS_SANITIZED, "the sanitizer has its own allocator");

    const role both = [this] {
        const place local = pageable(MIB),
                    table = registered(kind::SHARED, MIB);
        const auto post =
                [this](const std::function<ucs_status_t()> &operation) {
                    UCS_CHECK(e->retry(operation));
                };
        connect_pair();
        /* Keep it small: both processes send the model at once, so it must fit
         * in the socket's buffer */
        offer(target(64 * KIB));
        const place remote = accept();

        const auto count_allocations = [&] {
            num_allocations = 0;
            is_counting     = true;
            for (int round = 0; round < 20; ++round) {
                for (const size_t length : {size_t(868), 32 * KIB}) {
                    post([&] { return e->put(remote, local, length); });
                    post([&] { return e->put(remote, table, length); });
                    post([&] {
                        return e->get(local + (MIB / 2), remote + (32 * KIB),
                                      length);
                    });
                    post([&] { return send_number(e->ep, 0); });
                }
                EXPECT_OK(e->flush());
            }
            sync();
            is_counting = false;
            return num_allocations;
        };

        EXPECT_GT(count_allocations(), 0u);
        EXPECT_EQ(0u, count_allocations());
    };

    /* Direct access has its own warm-up, whenever the peer is first slow */
    open({{"MAX_EVENTS", "1"}, {"DIRECT", "n"}});
    split(both, both);
}

TEST_P(footprint,
       copy_threads_start_on_first_use_sleep_when_idle_and_end_on_close)
{
    open({{"COPY_THREADS", "3"}});
    wait_for_threads("");
    put_pageable();
    wait_for_threads("SSS");
    e.reset();
    wait_for_threads("");
}

TEST_P(footprint, default_thread_count_follows_the_affinity_mask)
{
    cpu_set_t all, some;

    ASSERT_EQ(0, sched_getaffinity(0, sizeof(all), &all));
    CPU_ZERO(&some);
    for (int cpu = 0; (cpu < CPU_SETSIZE) && (CPU_COUNT(&some) < 3); ++cpu) {
        if (CPU_ISSET(cpu, &all)) {
            CPU_SET(cpu, &some);
            ASSERT_EQ(0, sched_setaffinity(0, sizeof(some), &some));
            open({{"COPY_THREADS", "auto"}});
            put_pageable();
            wait_for_threads(std::string(CPU_COUNT(&some) - 1, 'S'));
        }
    }

    EXPECT_EQ(0, sched_setaffinity(0, sizeof(all), &all));
}

ENGINE_SUITE(footprint, all_engines);
