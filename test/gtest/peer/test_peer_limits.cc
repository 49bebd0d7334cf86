/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Running out of file descriptors and memory */

#include "partner.h"
#include "scoped_limit.h"

class peer_limits : public pair_test {};

TEST_P(peer_limits, lack_of_fds_or_memory_is_an_error_at_set_up)
{
    /* Direct access would bypass the shortage if the server lost its core */
    open({{"DIRECT", "n"}});
    split(
            [this] {
                const place local = pageable(MIB);
                uct_ep_h ep;
                connect_pair();
                const place remote = accept();
                {
                    const scoped_limit limit(RLIMIT_NOFILE, fd_limit(0));
                    EXPECT_EQ(UCS_ERR_EXCEEDS_LIMIT,
                              e->try_connect(other_address, ep));
                    expect_log("ulimit -n");
                    EXPECT_EQ(UCS_ERR_EXCEEDS_LIMIT, e->put(remote, local, 8));
                    expect_log("ulimit -n");
                }
                {
                    /* This limit is the only way to make the allocation of a
                     * memfd's pages fail on demand */
                    const scoped_limit limit(RLIMIT_FSIZE, MIB);
                    EXPECT_OK(put_outcome(remote.address(), remote.keys.rkey,
                                          local, 8));
                    UCS_CHECK(e->put(remote, local, MIB));
                    EXPECT_OK(e->flush());
                    EXPECT_EQ(0u, mapped_size("replay_copy bounce"));
                    expect_log("failed to create shared memory");
                }
                EXPECT_OK(put_outcome(remote.address(), remote.keys.rkey, local,
                                      MIB));

                /* The server has no fd left for the socket, and in the second
                 * round none for the FIFO */
                for (int room = 0; room < 2; ++room) {
                    uct_ep_h kept = std::exchange(e->ep, nullptr);
                    sync();
                    sync();
                    EXPECT_EQ(UCS_ERR_EXCEEDS_LIMIT,
                              put_outcome(remote.address(), remote.keys.rkey,
                                          local, 8));
                    sync();
                    uct_ep_destroy(std::exchange(e->ep, kept));
                }
                EXPECT_OK(put_outcome(remote.address(), remote.keys.rkey, local,
                                      8));
                sync();
            },
            [this] {
                connect_pair();
                offer(pinned(MIB));
                for (int room = 0; room < 2; ++room) {
                    sync();
                    const scoped_limit limit(RLIMIT_NOFILE, fd_limit(room));
                    sync();
                    sync();
                    expect_log("ulimit -n");
                }
                sync();
            });
}

TEST_P(peer_limits, shortage_in_a_message_handler_reaches_the_sender)
{
    split(
            [this] {
                connect_pair();
                EXPECT_OK(send_number(e->ep, 0));
                e->wait([&] { return !e->failures.empty(); });
                EXPECT_EQ(UCS_ERR_EXCEEDS_LIMIT, e->failures[0]);
                expect_log("the peer ended the connection");
                sync();
            },
            [this] {
                e->message_status = UCS_ERR_EXCEEDS_LIMIT;
                connect_pair();
                sync();
            });
}

TEST_P(peer_limits, fds_that_wait_in_sockets_give_back_pressure)
{
    constexpr size_t LIMIT = 200;

    split(
            [this] {
                other->send(e->address());
                other->receive([] {});
                e->wait([&] { return e->messages.size() == (LIMIT + 1); });
                other->send(bytes());
                sync();
            },
            [this] {
                std::vector<uct_ep_h> eps(LIMIT + 1);
                other_address = receive();
                for (uct_ep_h &ep : eps) {
                    UCS_CHECK(e->try_connect(other_address, ep));
                }

                /* Leave one fd free below the limit. The limit on fds in
                 * transit does not apply to root, so change user. */
                close(STDIN_FILENO);
                const scoped_limit limit(RLIMIT_NOFILE, LIMIT / 2);
                EXPECT_EQ(0, (geteuid() == 0) ? seteuid(65534) : 0);

                auto next =
                        std::find_if(eps.begin(), eps.end(), [](uct_ep_h ep) {
                            return send_number(ep, 0) != UCS_OK;
                        });
                ASSERT_NE(eps.end(), next);
                EXPECT_EQ(UCS_ERR_NO_RESOURCE, send_number(*next, 0));
                EXPECT_EQ(UCS_ERR_BUSY,
                          uct_iface_event_arm(e->iface, UCT_EVENT_SEND_COMP));
                other->send(bytes());
                for (; next != eps.end(); ++next) {
                    EXPECT_OK(e->retry([&] { return send_number(*next, 0); }));
                }
                receive();
                EXPECT_EQ(0, seteuid(getuid()));
                sync();
            });
}

TEST_P(peer_limits, allocations_leave_the_program_its_fds)
{
    const scoped_limit limit(RLIMIT_NOFILE, 2 * fd_limit(8));
    std::vector<uct_allocated_memory_t> allocations(200);
    const size_t before = count_fds();

    for (uct_allocated_memory_t &memory : allocations) {
        UCS_CHECK(e->allocate(UCS_MEMORY_TYPE_HOST, 64 * KIB, memory));
    }

    EXPECT_GT(count_fds(), before);
    EXPECT_LE(count_fds(), before + 8);
    for (const uct_allocated_memory_t &memory : allocations) {
        EXPECT_OK(uct_mem_free(&memory));
    }
    EXPECT_EQ(before, count_fds());
}

TEST_P(peer_limits, allocations_can_be_kept_private)
{
    uct_allocated_memory_t memory;

    setenv("UCX_REPLAY_COPY_SHARE_ALLOC", "n", 1);
    open();
    unsetenv("UCX_REPLAY_COPY_SHARE_ALLOC");
    UCS_CHECK(e->allocate(UCS_MEMORY_TYPE_HOST, MIB, memory));
    EXPECT_EQ(0u, mapped_size("replay_copy memory"));
    EXPECT_OK(uct_mem_free(&memory));
}

ENGINE_SUITE(peer_limits, main_engines);
