/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A peer that dies, sends a bad request, or meets an error */

#include "partner.h"
#include "sleeper.h"

class peer_faults : public pair_test {};

TEST_P(peer_faults, death_fails_every_operation_although_a_fork_lives_on)
{
    split(
            [this] {
                const place local  = target(MIB),
                            shared = registered(kind::SHARED, MIB);
                completion comps[4];
                connect_pair();
                const place remote = accept();
                other->stop();

                UCS_CHECK(e->put(remote, local, MIB, &comps[0]));
                UCS_CHECK(e->put(remote, shared, MIB, &comps[1]));
                UCS_CHECK(e->get(pageable(MIB), remote, MIB, &comps[2]));
                EXPECT_EQ(UCS_INPROGRESS, uct_ep_flush(e->ep, 0, &comps[3]));
                other->kill();

                const stopwatch clock;
                sleeper(*e).sleep_until([&] { return comps[3].num_calls > 0; });
                EXPECT_LT(clock.seconds(), 2);
                for (const completion &comp : comps) {
                    EXPECT_EQ(1u, comp.num_calls);
                    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, comp.status);
                }
                EXPECT_EQ(std::vector<ucs_status_t>{UCS_ERR_CONNECTION_RESET},
                          e->failures);
                EXPECT_EQ(UCS_ERR_CONNECTION_RESET, e->put(remote, local, 1));
                EXPECT_EQ(UCS_ERR_CONNECTION_RESET, e->poll_flush(true));
                EXPECT_OK(e->poll_flush(true));
            },
            [this] {
                connect_pair();
                EXPECT_OK(send_number(e->ep, 0));
                for (const stopwatch clock; clock.seconds() < 0.01;) {
                    e->progress();
                }

                if (fork() == 0) {
                    /* Stay alive until the test closes its socket */
                    while (!other->has_message()) {
                        usleep(10000);
                    }
                    _exit(0);
                }
                offer(pinned(MIB));
                receive();
            });
}

TEST_P(peer_faults,
       worker_flush_reports_a_put_lost_to_a_peer_with_unread_messages)
{
    open({{"MAX_POLL", "1"}, {"DIRECT", "n"}});
    split(
            [this] {
                ucs_status_t status;
                connect_pair();
                const place batch = accept();
                other->send(bytes());
                other->receive([] {});
                EXPECT_OK(e->put_short(batch, pageable(8), 8));
                other->kill();
                e->wait([&] {
                    return (status = e->poll_flush(true)) != UCS_INPROGRESS;
                });
                EXPECT_EQ(UCS_ERR_CONNECTION_RESET, status);
                EXPECT_EQ(1000u, e->messages.size());
            },
            [this] {
                connect_pair();
                offer(pinned(8));
                receive();
                for (int i = 0; i < 1000; ++i) {
                    EXPECT_OK(send_number(e->ep, i));
                }
                other->send(bytes());
                other->receive([] {});
            });
}

TEST_P(peer_faults, bad_key_range_or_access_fails_that_endpoint_alone)
{
    split(
            [this] {
                const place whole      = unregistered(target_kind(), MIB);
                const auto middle_with = [&](unsigned access) {
                    return place{whole.memory, 0,
                                 e->register_range(whole.memory->at(KIB),
                                                   MIB / 2, access)};
                };
                const place stale = middle_with(0);
                connect_pair();
                offer(middle_with(0));
                offer(middle_with(UCT_MD_MEM_ACCESS_REMOTE_GET));
                offer(middle_with(UCT_MD_MEM_ACCESS_REMOTE_PUT));
                offer(stale);
                EXPECT_OK(e->deregister(stale.keys));
                sync();
                e->wait([&] { return e->messages.size() == 1; });
                EXPECT_TRUE(all_buffers_are_right());
                expect_log("outside its registration");
            },
            [this] {
                const place local = pinned(MIB);
                connect_pair();
                uct_ep_h bystander = std::exchange(e->ep, nullptr);
                const place good = accept() + KIB, readable = accept(),
                            writable = accept(), stale = accept();
                const auto get_outcome = [&](uint64_t address, uct_rkey_t key) {
                    const uct_iov_t iov = local.iov(8);
                    return outcome([&](uct_completion_t *comp) {
                        return uct_ep_get_zcopy(e->ep, &iov, 1, address, key,
                                                comp);
                    });
                };
                sync();

                for (const uct_rkey_t key :
                     {stale.keys.rkey, local.keys.rkey, readable.keys.rkey}) {
                    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
                              put_outcome(good.address(), key, local, 8));
                }
                EXPECT_EQ(UCS_ERR_INVALID_PARAM,
                          get_outcome(good.address(), writable.keys.rkey));
                EXPECT_EQ(UCS_ERR_OUT_OF_RANGE,
                          get_outcome(good.address() - 1, good.keys.rkey));
                EXPECT_EQ(UCS_ERR_OUT_OF_RANGE,
                          put_outcome(good.address() - 1, good.keys.rkey, local,
                                      MIB / 4));
                EXPECT_EQ(UCS_ERR_OUT_OF_RANGE,
                          put_outcome(good.address() + (MIB / 2) - 7,
                                      good.keys.rkey, local, 8));
                EXPECT_TRUE(all_buffers_are_right());
                EXPECT_OK(get_outcome(good.address(), readable.keys.rkey));

                EXPECT_EQ(UCS_ERR_INVALID_PARAM,
                          uct_ep_put_short(e->ep, "", 1, good.address(),
                                           UCT_INVALID_RKEY));
                expect_log("need a key");
                EXPECT_OK(send_number(bystander, 0));
                uct_ep_destroy(bystander);
            });
}

TEST_P(peer_faults, file_that_shrinks_under_a_copy_fails_it)
{
    static constexpr size_t SIZE = 4 * MIB;

    /* With these, the copy advances one step each time that this thread polls
     */
    open({{"COPY_THREADS", "0"}, {"DIRECT", "n"}});
    split(
            [this] {
                connect_pair();
                offer(pinned(SIZE));
                e->wait([&] { return e->counter("batches") > 0; });
                other->send(bytes());
                other->receive([] {});
                receive();
                EXPECT_TRUE(e->messages.empty());
                expect_log("shrank");
            },
            [this] {
                const place table = registered(kind::SHARED, SIZE);
                completion comp;
                connect_pair();
                UCS_CHECK(e->put(accept(), table, SIZE, &comp));
                EXPECT_OK(uct_ep_fence(e->ep, 0));
                EXPECT_OK(send_number(e->ep, 0));
                receive();
                EXPECT_EQ(0, ftruncate(table.memory->file(), 0));
                other->send(bytes());
                EXPECT_EQ(UCS_ERR_OUT_OF_RANGE, e->wait(comp));
                expect_log("the peer ended the connection");
                other->send(bytes());
            });
}

TEST_P(peer_faults, cancelled_put_takes_the_message_behind_it_along)
{
    split(
            [this] {
                connect_pair();
                offer(target(MIB));
                other->receive([] {});
                e->wait([&] { return !e->messages.empty(); });
                e->wait([] { return connection_memory() == 0; });
                sync();
                ASSERT_EQ(1u, e->messages.size());
                EXPECT_EQ(1u, number_in(e->messages[0]));
                EXPECT_TRUE(all_buffers_are_right());
            },
            [this] {
                completion comp, flushed;
                connect_pair();
                const place batch = accept();
                EXPECT_OK(send_number(e->ep, 1));
                UCS_CHECK(e->put(batch, registered(kind::SHARED, MIB), MIB,
                                 &comp));
                EXPECT_OK(uct_ep_fence(e->ep, 0));
                EXPECT_OK(send_number(e->ep, 2));

                EXPECT_EQ(UCS_INPROGRESS,
                          uct_ep_flush(e->ep, UCT_FLUSH_FLAG_CANCEL, &flushed));
                e->wait(flushed);
                EXPECT_EQ(UCS_ERR_CANCELED, comp.status);
                EXPECT_TRUE(e->failures.empty());
                other->send(bytes());
                sync();
            });
}

ENGINE_SUITE(peer_faults, main_engines);

class peer_driver : public peer_faults {};

TEST_P(peer_driver, error_in_the_owner_reaches_the_sender)
{
    split(
            [this] {
                connect_pair();
                offer(target(MIB));
                the_mock.fail(gpu().calls.copy, 1, false);
                sync();
                sync();
                expect_log(gpu().calls.copy);
            },
            [this] {
                const place local = pageable(MIB);
                connect_pair();
                const place batch = accept();
                sync();
                EXPECT_EQ(UCS_ERR_IO_ERROR,
                          put_outcome(batch.address(), batch.keys.rkey, local,
                                      MIB));
                EXPECT_OK(put_outcome(batch.address(), batch.keys.rkey, local,
                                      MIB));
                sync();
            },
            child_has::THIS_ENGINE);
}

ENGINE_SUITE(peer_driver, mock_engines);
