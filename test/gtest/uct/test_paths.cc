/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Which path a copy takes, and when it starts, by the interface's counters */

#include "fixture.h"

static constexpr size_t ROW = 1720, NUM_ROWS = 1000;

class paths : public engine_test {
protected:
    void put_rows(const place &table, size_t stride)
    {
        const place batch = target(NUM_ROWS * ROW);

        for (size_t i = 0; i < NUM_ROWS; ++i) {
            UCS_CHECK(e->put(batch + (i * ROW), table + (i * stride), ROW));
        }
        finish();
    }
};

TEST_P(paths,
       first_or_large_operation_starts_at_once_and_others_by_the_next_call)
{
    const std::function<void()> calls[] = {
        [&] { e->progress(); }, [&] { uct_ep_fence(e->ep, 0); },
        [&] { uct_ep_flush(e->ep, 0, nullptr); },
        [&] { uct_iface_event_arm(e->iface, UCT_EVENT_SEND_COMP); }};
    const place remote = target(3 * MIB), local = pinned(3 * MIB);

    for (const auto &call : calls) {
        const unsigned long before = e->counter("batches");

        UCS_CHECK(e->put(remote, local, 8));
        EXPECT_EQ(before + 1, e->counter("batches"));
        UCS_CHECK(e->put(remote + KIB, local, 2 * MIB));
        EXPECT_EQ(before + 2, e->counter("batches"));
        UCS_CHECK(e->put(remote + 100, local, 8));
        UCS_CHECK(e->put(remote + 200, local, 8));
        EXPECT_EQ(before + 2, e->counter("batches"));
        call();
        EXPECT_EQ(before + 3, e->counter("batches"));
        finish();
    }
}

ENGINE_SUITE(paths, all_engines);

class gpu_paths : public paths {};

TEST_P(gpu_paths, scattered_pinned_rows_share_a_kernel_or_else_are_packed)
{
    put_rows(pinned(NUM_ROWS * ROW * 2), ROW * 2);
    if (has_kernel()) {
        EXPECT_EQ(2u, e->counter("batches"));
        EXPECT_EQ(1u, e->counter("kernels"));
        EXPECT_EQ(0u, e->counter("staged_bytes"));
    } else {
        EXPECT_EQ(0u, e->counter("kernels"));
        EXPECT_LT(e->counter("dmas"), 20u);
    }
}

TEST_P(gpu_paths, neighbours_merge_into_one_dma)
{
    constexpr size_t CHUNK = 40 * KIB;
    const place remote = target(40 * CHUNK), local = pinned(40 * CHUNK);

    for (size_t i = 0; i < 40; ++i) {
        UCS_CHECK(e->put(remote + (i * CHUNK), local + (i * CHUNK), CHUNK));
    }
    finish();
    EXPECT_EQ(2u, e->counter("dmas"));
    EXPECT_EQ(0u, e->counter("kernels"));
}

TEST_P(gpu_paths, pageable_rows_are_staged_and_leave_in_few_dmas)
{
    put_rows(pageable(NUM_ROWS * ROW * 2), ROW * 2);
    EXPECT_EQ((NUM_ROWS - 1) * ROW, e->counter("staged_bytes"));
    EXPECT_LT(e->counter("dmas"), 20u);
}

TEST_P(gpu_paths, only_large_pageable_copies_are_staged)
{
    const place remote = target(4 * MIB);

    UCS_CHECK(e->put(remote, unregistered(kind::HOST_ALLOC, 4 * MIB), 4 * MIB));
    finish();
    UCS_CHECK(e->put(remote, pageable(KIB), KIB));
    finish();
    EXPECT_EQ(0u, e->counter("staged_bytes"));
    UCS_CHECK(e->put(remote, pageable(4 * MIB), 4 * MIB));
    finish();
    EXPECT_EQ(4 * MIB, e->counter("staged_bytes"));
}

ENGINE_SUITE(gpu_paths, gpu_engines);
