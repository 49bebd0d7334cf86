/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The bounce buffer, which all the peers of a worker share */

#include "partner.h"

#include <sys/wait.h>

class bounce : public pair_test {
protected:
    void SetUp() override
    {
        pair_test::SetUp();
        open({{"DIRECT", "n"}});
    }

    /* Puts on a new endpoint, which replaces "ep" but leaves the old one open
     */
    void put_on_new_ep(const place &remote, const place &local, size_t length)
    {
        m_eps.push_back(std::exchange(e->ep, nullptr));
        e->reconnect(other_address);
        UCS_CHECK(e->put(remote, local, length));
    }

    void close_old_eps()
    {
        std::for_each(m_eps.begin(), m_eps.end(), uct_ep_destroy);
        m_eps.clear();
    }

    static size_t size()
    {
        return mapped_size("replay_copy bounce");
    }

private:
    std::vector<uct_ep_h> m_eps;
};

TEST_P(bounce, follows_the_data_in_flight_and_goes_with_the_peers)
{
    static constexpr size_t COUNT = 30, LENGTH = 64 * KIB;

    split(
            [this] {
                const place local = target(LENGTH);
                connect_pair();
                const place remote = accept();
                for (size_t i = 0; i < COUNT; ++i) {
                    put_on_new_ep(remote + (i * LENGTH), local, LENGTH);
                }
                e->wait([&] { return e->poll_flush(true) != UCS_INPROGRESS; });
                EXPECT_EQ(2 * MIB, size());

                close_old_eps();
                e->reconnect(other_address);
                EXPECT_EQ(0u, size());
                report_model(remote);
                sync();
            },
            [this] {
                const place owned = pinned(COUNT * LENGTH);
                connect_pair();
                offer(owned);
                expect_model(owned);
                EXPECT_TRUE(all_buffers_are_right());
                e->wait([] { return connection_memory() == 0; });
                sync();
            });
}

TEST_P(bounce, peers_that_do_not_read_block_nobody_else)
{
    static constexpr size_t LENGTH = 15 * MIB;

    split(
            [this] {
                const place local = target(LENGTH);
                connect_pair();
                const place remote  = accept();
                const bytes healthy = other_address;
                other_address       = receive();
                for (int i = 0; i < 8; ++i) {
                    put_on_new_ep(remote, local, LENGTH);
                }
                EXPECT_GE(size(), 64 * MIB);

                other_address = healthy;
                put_on_new_ep(remote, local, LENGTH);
                finish();
                EXPECT_LE(size(), 66 * MIB);
                close_old_eps();
                report_model(remote);
                sync();
            },
            [this] {
                const place owned = pinned(LENGTH);
                const entity stalled;
                connect_pair();
                offer(owned);
                other->send(stalled.address());
                expect_model(owned);
                EXPECT_TRUE(all_buffers_are_right());
                sync();
            });
}

TEST_P(bounce, put_that_was_left_behind_by_a_close_is_not_overwritten)
{
    static constexpr size_t LENGTH = 100 * KIB;

    split(
            [this] {
                connect_pair();
                const place remote = accept();
                UCS_CHECK(e->put(remote, pageable(LENGTH), LENGTH));
                finish();
                other->stop();

                /* The first endpoint keeps the block alive */
                uct_ep_h first = std::exchange(e->ep, nullptr);
                e->reconnect(other_address);
                EXPECT_OK(e->put_short(remote, pageable(LENGTH), LENGTH));
                uct_ep_destroy(std::exchange(e->ep, first));
                UCS_CHECK(e->put(remote + LENGTH, pageable(LENGTH), LENGTH));
                other->resume();
                finish();
                report_model(remote);
                sync();
            },
            [this] {
                const place owned = pinned(2 * LENGTH);
                connect_pair();
                offer(owned);
                expect_model(owned);
                e->wait([] {
                    return mapped_size("replay_copy fifo") < (512 * KIB);
                });
                EXPECT_TRUE(all_buffers_are_right());
                EXPECT_EQ(2 * MIB, size());
                sync();
            });
}

TEST_P(bounce, forked_child_keeps_no_shared_file_alive)
{
    const role both = [this] {
        int status = 0;

        connect_pair();
        offer(pinned(32 * KIB));
        UCS_CHECK(e->put(accept(), pageable(32 * KIB), 32 * KIB));
        EXPECT_OK(e->flush());
        sync();
        EXPECT_GT(connection_memory(), 4 * MIB);

        const size_t num_fds = count_fds();
        const pid_t child    = fork();
        if (child == 0) {
            _exit((mapped_size("replay_copy") > 0) || (count_fds() >= num_fds));
        }

        waitpid(child, &status, 0);
        EXPECT_EQ(0, status);
        sync();
    };

    split(both, both);
}

ENGINE_SUITE(bounce, main_engines);
