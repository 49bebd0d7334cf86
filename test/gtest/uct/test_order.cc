/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Completions, flushes, fences, and closing with work in flight */

#include "fixture.h"

static constexpr size_t LARGE = 4 * MIB;

class order : public engine_test {};

TEST_P(order, completion_fires_once_and_only_in_progress)
{
    completion comp;

    ASSERT_EQ(UCS_INPROGRESS, e->put(target(64), pinned(64), 64, &comp));
    EXPECT_OK(e->put_short(target(8), pageable(8), 8));
    EXPECT_OK(uct_ep_fence(e->ep, 0));
    EXPECT_EQ(0u, comp.num_calls);
    finish();
    e->progress();
    EXPECT_EQ(1u, comp.num_calls);
}

TEST_P(order, flush_without_a_completion_is_in_progress_until_the_copy_ends)
{
    for (const bool is_iface : {false, true}) {
        EXPECT_OK(e->poll_flush(is_iface));
        UCS_CHECK(e->put(target(LARGE), pageable(LARGE), LARGE));
        EXPECT_EQ(UCS_INPROGRESS, e->poll_flush(is_iface));
        e->wait([&] { return e->poll_flush(is_iface) == UCS_OK; });
        EXPECT_TRUE(all_buffers_are_right());
    }
}

TEST_P(order, flush_completes_after_every_queue)
{
    completion copies(2), ep_flush, iface_flush;

    UCS_CHECK(e->put(target(LARGE), pageable(LARGE), LARGE, &copies));
    UCS_CHECK(e->get(pinned(64), target(64), 64, &copies));
    ep_flush.on_done = iface_flush.on_done = [&] {
        EXPECT_EQ(1u, copies.num_calls);
        EXPECT_TRUE(all_buffers_are_right());
    };

    ASSERT_EQ(UCS_INPROGRESS, uct_ep_flush(e->ep, 0, &ep_flush));
    ASSERT_EQ(UCS_INPROGRESS, uct_iface_flush(e->iface, 0, &iface_flush));
    EXPECT_OK(e->wait(ep_flush));
    EXPECT_OK(e->wait(iface_flush));
}

TEST_P(order, flush_of_an_idle_endpoint_ignores_the_others)
{
    uct_ep_h idle = e->connect(*e);

    UCS_CHECK(e->put(target(LARGE), pinned(LARGE), LARGE));
    EXPECT_OK(uct_ep_flush(idle, 0, nullptr));
    uct_ep_destroy(idle);
    finish();
}

TEST_P(order, fence_holds_across_queues)
{
    const place first = target(LARGE), second = target(LARGE);

    for (const bool is_iface : {false, true}) {
        const auto fence = [&] {
            EXPECT_OK(is_iface ? uct_iface_fence(e->iface, 0) :
                                 uct_ep_fence(e->ep, 0));
        };

        UCS_CHECK(e->put(first, pageable(LARGE), LARGE));
        fence();
        UCS_CHECK(e->put(second, first + (LARGE - 100), 100));
        fence();
        UCS_CHECK(e->get(pinned(100), second, 100));
        fence();
        UCS_CHECK(e->put(second, pinned(50), 50));
        finish();
    }
}

TEST_P(order, short_operation_waits_for_a_fence)
{
    const place remote = target(LARGE);
    const place copy   = pageable(8);

    UCS_CHECK(e->put(remote, pageable(LARGE), LARGE));
    EXPECT_OK(uct_ep_fence(e->ep, 0));
    EXPECT_OK(e->get_short(copy, remote + (LARGE - 8), 8));
    EXPECT_TRUE(copy.memory->is_right());
    finish();
}

TEST_P(order, fence_holds_a_message_back_until_the_puts_are_done)
{
    const auto send = [&] { return send_number(e->ep, 0); };

    e->on_message = [&](const bytes &) {
        EXPECT_TRUE(all_buffers_are_right());
    };
    UCS_CHECK(e->put(target(LARGE), pageable(LARGE), LARGE));
    EXPECT_OK(uct_ep_fence(e->ep, 0));
    EXPECT_EQ(UCS_ERR_NO_RESOURCE, send());
    EXPECT_OK(e->retry(send));
    e->wait([&] { return !e->messages.empty(); });
}

TEST_P(order, callback_may_start_operations_and_call_progress)
{
    const place local = pinned(KIB), remote = target(KIB);
    std::deque<completion> comps(KIB / 8);

    for (size_t i = 0; (i + 1) < comps.size(); ++i) {
        comps[i].on_done = [&, i] {
            UCS_CHECK(e->put(remote + (8 * (i + 1)), local + (8 * (i + 1)), 8,
                             &comps[i + 1]));
            uct_iface_progress(e->iface);
        };
    }

    UCS_CHECK(e->put(remote, local, 8, &comps.front()));
    EXPECT_OK(e->wait(comps.back()));
    finish();
}

TEST_P(order, callback_may_destroy_its_endpoint)
{
    const place local = pageable(LARGE), remote = target(LARGE);
    completion first, rest(3);

    first.on_done = [&] {
        uct_ep_destroy(std::exchange(e->ep, e->connect(*e)));
    };
    for (size_t i = 0; i < 4; ++i) {
        UCS_CHECK(e->put(remote + (i * MIB), local + (i * MIB), MIB,
                         (i == 0) ? &first : &rest));
    }

    EXPECT_OK(e->wait(first));
    EXPECT_EQ(1u, rest.num_calls);
    finish();
    EXPECT_EQ(1u, rest.num_calls);
}

TEST_P(order, destroying_an_endpoint_finishes_its_work_and_no_other)
{
    completion mine, my_flush, other;

    UCS_CHECK(e->put(target(64), pinned(64), 64, &other));
    uct_ep_h survivor = std::exchange(e->ep, e->connect(*e));
    UCS_CHECK(e->put(target(LARGE), pageable(LARGE), LARGE, &mine));
    ASSERT_EQ(UCS_INPROGRESS, uct_ep_flush(e->ep, 0, &my_flush));

    uct_ep_destroy(std::exchange(e->ep, survivor));
    EXPECT_EQ(1u, mine.num_calls);
    EXPECT_EQ(1u, my_flush.num_calls);
    EXPECT_OK(mine.status);
    EXPECT_EQ(0u, other.num_calls);
    finish();
    EXPECT_EQ(1u, mine.num_calls);
    EXPECT_EQ(1u, other.num_calls);
}

TEST_P(order, closing_the_interface_finishes_all_work)
{
    const place remote = target(LARGE);
    completion copies(2), flush;

    UCS_CHECK(e->put(remote, pageable(LARGE), LARGE, &copies));
    EXPECT_OK(uct_ep_fence(e->ep, 0));
    UCS_CHECK(e->get(pageable(LARGE), remote, LARGE, &copies));
    ASSERT_EQ(UCS_INPROGRESS, uct_iface_flush(e->iface, 0, &flush));

    /* Close the interface without destroying the endpoint first */
    e->ep = nullptr;
    e->close_iface();
    EXPECT_EQ(1u, copies.num_calls);
    EXPECT_EQ(1u, flush.num_calls);
    EXPECT_OK(copies.status);
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(order, exit_with_work_in_flight)
{
    EXPECT_EXIT(
            {
                UCS_CHECK(e->put(target(LARGE), pageable(LARGE), LARGE));
                UCS_CHECK(e->get(pinned(LARGE), target(LARGE), LARGE));
                exit(0);
            },
            ::testing::ExitedWithCode(0), "");
}

ENGINE_SUITE(order, all_engines);
