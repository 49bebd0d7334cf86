/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Deregistering memory that another process is using */

#include "partner.h"

#include <atomic>
#include <thread>

class revoking : public pair_test {};

TEST_P(revoking, no_byte_is_written_after_another_thread_has_deregistered)
{
    static constexpr size_t SIZE = 4 * MIB;

    open({{"COPY_THREADS", "0"}});
    split(
            [this] {
                const place batch = target(SIZE);
                connect_pair();
                offer(batch);
                e->wait([&] { return e->counter("batches") > 2; });

                std::thread([&] {
                    EXPECT_OK(e->deregister(batch.keys));
                }).join();
                batch.memory->refill();
                sync();
                EXPECT_TRUE(all_buffers_are_right());
                expect_log("key");
            },
            [this] {
                const place table = registered(kind::SHARED, SIZE);
                connect_pair();
                const place batch   = accept();
                const uct_iov_t iov = table.iov(SIZE);
                const auto put      = [&] {
                    return uct_ep_put_zcopy(e->ep, &iov, 1, batch.address(),
                                                 batch.keys.rkey, nullptr);
                };
                while (e->retry(put) == UCS_INPROGRESS) {
                }
                expect_log("the peer ended the connection");
                sync();
            });
}

TEST_P(revoking, get_in_place_fails_if_its_source_is_deregistered_meanwhile)
{
    split(
            [this] {
                const place batch = target(MIB);
                completion comp;
                connect_pair();
                UCS_CHECK(e->get(batch, accept(), MIB, &comp));
                other->receive([] {});
                EXPECT_EQ(UCS_ERR_INVALID_PARAM, e->wait(comp));
                expect_log("the peer ended the connection");
                sync();
            },
            [this] {
                const place table = registered(kind::SHARED, MIB);
                connect_pair();
                offer(table);
                e->wait([&] { return connection_memory() > (512 * KIB); });
                EXPECT_OK(e->deregister(table.keys));
                other->send(bytes());
                sync();
            });
}

TEST_P(revoking, two_workers_deregister_in_their_handlers_at_once)
{
    split(
            [this] {
                entity workers[2];
                const place shared = {&allocate(kind::HOST, KIB), 0, {}};
                place places[2];
                std::atomic<int> num_inside{0};

                for (int i = 0; i < 2; ++i) {
                    places[i] = workers[i].register_buffer(*shared.memory);
                    offer(places[i]);
                }
                for (const entity &worker : workers) {
                    other->send(worker.address());
                }
                other->receive([] {});

                const auto serve = [&](int i) {
                    workers[i].on_message = [&, i](const bytes &) {
                        ++num_inside;
                        spin_until([&] { return num_inside == 2; },
                                   sched_yield);
                        /* The other worker's memory, which is in use until that
                         * worker's handler returns */
                        EXPECT_OK(
                                workers[1 - i].deregister(places[1 - i].keys));
                    };
                    workers[i].wait(
                            [&] { return !workers[i].messages.empty(); });
                };
                std::thread thread(serve, 0);
                serve(1);
                thread.join();
                sync();
            },
            [this] {
                const place places[] = {accept(), accept()},
                            local    = pageable(8);
                for (size_t i = 0; i < 2; ++i) {
                    e->reconnect(receive());
                    EXPECT_OK(e->put_short(places[i] + (i * 8), local, 8));
                    EXPECT_OK(send_number(e->ep, 0));
                }
                other->send(bytes());
                sync();
            });
}

ENGINE_SUITE(revoking, main_engines);

class revoking_held : public pair_test {};

TEST_P(revoking_held, waits_for_the_get_of_a_peer_that_has_died)
{
    split(
            [this] {
                open({{"MAX_POLL", "1"}});
                const place source = target(MIB);
                std::atomic<bool> is_released{false};
                connect_pair();
                offer(source);
                sync();
                the_mock.set_pace(GPU_MOCK_HELD);
                other->send(bytes());
                other->receive([] {});

                e->on_message = [&](const bytes &message) {
                    if (number_in(message) == 0) {
                        return other->kill();
                    }

                    std::thread releaser([&] {
                        usleep(50000);
                        is_released = true;
                        the_mock.set_pace(GPU_MOCK_FREE);
                    });
                    EXPECT_OK(e->deregister(source.keys));
                    EXPECT_TRUE(is_released);
                    releaser.join();
                };
                e->wait([&] { return e->messages.size() == 2; });
            },
            [this] {
                const place local = pageable(MIB);
                connect_pair();
                const place source = accept();
                UCS_CHECK(e->get(local, source, MIB));
                finish();
                sync();
                receive();
                UCS_CHECK(e->get(local, source, MIB));
                EXPECT_OK(send_number(e->ep, 0));
                EXPECT_OK(send_number(e->ep, 1));
                other->send(bytes());
                other->receive([] {});
            },
            child_has::THIS_ENGINE);
}

ENGINE_SUITE(revoking_held, mock_engines);
