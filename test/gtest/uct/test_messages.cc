/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Active messages and the wake-up fd */

#include "fixture.h"
#include "sleeper.h"

#include <atomic>
#include <cstring>
#include <thread>

class messages : public engine_test {};

TEST_P(messages, every_form_arrives_whole_and_in_order)
{
    bytes data             = random_bytes(8256);
    const uct_iov_t iovs[] = {{data.data(), 3, nullptr, 0, 1},
                              {&data[3], 2, nullptr, 0, 1}};
    const auto pack        = [](void *dst, void *arg) {
        memcpy(dst, arg, 8256);
        return size_t(8256);
    };

    EXPECT_OK(uct_ep_am_short(e->ep, entity::AM_ID, number_in(data), &data[8],
                              8248));
    EXPECT_OK(uct_ep_am_short_iov(e->ep, entity::AM_ID, iovs, 2));
    EXPECT_EQ(8256,
              uct_ep_am_bcopy(e->ep, entity::AM_ID, pack, data.data(), 0));
    EXPECT_TRUE(e->messages.empty());

    e->wait([&] { return e->messages.size() == 3; });
    EXPECT_EQ(
            (std::vector<bytes>{data, {data.begin(), data.begin() + 5}, data}),
            e->messages);
}

TEST_P(messages, sending_to_a_closed_interface_fails)
{
    auto peer   = std::make_unique<entity>();
    uct_ep_h ep = e->connect(*peer);

    while (send_number(ep, 0) == UCS_OK) {
    }

    peer.reset();
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET,
              e->retry([&] { return send_number(ep, 0); }));
    EXPECT_EQ(1u, e->failures.size());
    uct_ep_destroy(ep);
}

TEST_P(messages, sleeping_threads_exchange_many)
{
    constexpr uint64_t NUM_SENDERS = 3, COUNT = 3000;
    std::vector<std::thread> senders;
    uint64_t next[NUM_SENDERS] = {};

    e->on_message = [&](const bytes &message) {
        EXPECT_EQ(next[number_in(message) / COUNT]++,
                  number_in(message) % COUNT);
    };

    senders.reserve(NUM_SENDERS);
    for (uint64_t sender = 0; sender < NUM_SENDERS; ++sender) {
        senders.emplace_back([&, sender] {
            const entity self;
            const sleeper sleep(self);
            uct_ep_h ep = self.connect(*e);

            for (uint64_t number = sender * COUNT;
                 number < ((sender + 1) * COUNT);) {
                static thread_local bool is_resumed;
                uct_pending_req_t req = {[](uct_pending_req_t *) {
                                             is_resumed = true;
                                             return UCS_OK;
                                         },
                                         {}};

                is_resumed = false;
                if (send_number(ep, number) == UCS_OK) {
                    ++number;
                } else if (uct_ep_pending_add(ep, &req, 0) == UCS_OK) {
                    sleep.sleep_until([] { return is_resumed; });
                }
            }
            uct_ep_destroy(ep);
        });
    }

    sleeper(*e).sleep_until(
            [&] { return e->messages.size() == (NUM_SENDERS * COUNT); });
    for (std::thread &sender : senders) {
        sender.join();
    }
}

TEST_P(messages, event_fd_is_quiet_until_a_message_comes)
{
    const sleeper sleep(*e);
    const entity peer;
    uct_ep_h ep = peer.connect(*e);

    for (int round = 0; round < 2; ++round) {
        EXPECT_OK(sleep.arm());
        EXPECT_FALSE(sleep.is_woken(10));
        EXPECT_OK(send_number(ep, 0));
        EXPECT_TRUE(sleep.is_woken(0));
        EXPECT_EQ(UCS_ERR_BUSY, sleep.arm());
        EXPECT_EQ(1u, e->progress());
    }

    uct_ep_destroy(ep);
}

TEST_P(messages, event_fd_drives_staged_and_fenced_copies_to_the_end)
{
    for (const char *threads : {"0", "2"}) {
        open({{"COPY_THREADS", threads}, {"STAGING_SIZE", "2M"}});
        const place remote = target(6 * MIB), rows = pinned(MIB);
        completion comp(102);

        UCS_CHECK(e->put(remote, pageable(6 * MIB), 6 * MIB, &comp));
        EXPECT_OK(uct_ep_fence(e->ep, 0));
        for (size_t i = 0; i < 100; ++i) {
            UCS_CHECK(
                    e->put(remote + (i * 900), rows + (i * 1000), 868, &comp));
        }
        EXPECT_OK(uct_ep_fence(e->ep, 0));
        UCS_CHECK(e->get(pageable(6 * MIB), remote, 6 * MIB, &comp));

        sleeper(*e).sleep_until([&] { return comp.num_calls > 0; });
        EXPECT_TRUE(all_buffers_are_right());
    }
}

TEST_P(messages, operation_started_after_arming_wakes)
{
    const sleeper sleep(*e);

    EXPECT_OK(sleep.arm());
    UCS_CHECK(e->put(target(64), pinned(64), 64));
    EXPECT_TRUE(sleep.is_woken(20000));
    finish();
}

ENGINE_SUITE(messages, all_engines);

class held_device : public engine_test {};

TEST_P(held_device, event_fd_fires_when_the_device_finishes_or_faults)
{
    for (const bool faults : {false, true}) {
        const sleeper sleep(*e);
        const place remote = target(MIB), local = pinned(MIB);
        completion comp;

        the_mock.set_pace(GPU_MOCK_HELD);
        UCS_CHECK(e->put(remote, local, MIB, &comp));
        EXPECT_OK(sleep.arm());
        EXPECT_FALSE(sleep.is_woken(20));
        EXPECT_EQ(0u, e->progress());

        if (faults) {
            the_mock.fail(nullptr, 1, true);
            EXPECT_FALSE(gpu().is_answering());
        }

        the_mock.set_pace(GPU_MOCK_FREE);
        EXPECT_TRUE(sleep.is_woken(20000));
        EXPECT_EQ(faults ? UCS_ERR_IO_ERROR : UCS_OK, e->wait(comp));
        EXPECT_EQ(faults, !take_log().empty());
    }
}

ENGINE_SUITE(held_device, mock_engines);
