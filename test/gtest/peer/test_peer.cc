/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Between two processes: every form of operation, order, sleep and
 * back-pressure */

#include "partner.h"
#include "sleeper.h"

#include <cstring>

class peer : public pair_test {
protected:
    /* Runs in_child with a target buffer that the parent owns. The parent
     * checks the buffer afterwards. */
    void with_remote_target(size_t size,
                            const std::function<void(const place &)> &in_child)
    {
        split(
                [&] {
                    const place batch = target(size);
                    connect_pair();
                    offer(batch);
                    expect_model(batch);
                    EXPECT_TRUE(all_buffers_are_right());
                },
                [&] {
                    connect_pair();
                    const place batch = accept();
                    in_child(batch);
                    finish();
                    report_model(batch);
                });
    }
};

TEST_P(peer, copies_larger_than_all_the_buffers)
{
    static constexpr size_t SIZE = (17 * MIB) + 3;

    with_remote_target(SIZE, [this](const place &batch) {
        const place from = pageable(SIZE), back = pageable(SIZE);
        completion comp(2);

        EXPECT_EQ(UCS_INPROGRESS, e->put(batch, from, SIZE, &comp));
        EXPECT_OK(uct_ep_fence(e->ep, 0));
        EXPECT_EQ(UCS_INPROGRESS,
                  e->retry([&] { return e->get(back, batch, SIZE, &comp); }));
        EXPECT_OK(e->wait(comp));
        EXPECT_OK(e->retry(
                [&] { return e->put_short(batch, from + 1, SIZE - 1); }));
    });
}

TEST_P(peer, buffered_puts_of_any_length_go_round_the_fifo)
{
    with_remote_target(4 * MIB, [this](const place &batch) {
        const place local = pageable(4 * MIB);

        for (size_t i = 0; i < 512; ++i) {
            const size_t length = (i % 3) ? ((i * 1001) % 8193) :
                                            (i % 2 * 8192);
            UCS_CHECK(e->retry([&] {
                return e->put_bcopy(batch + (i * 8192), local + (i * 7),
                                    length);
            }));
        }

        /* As in a short put, the key is checked before anything is sent */
        place keyless     = batch;
        keyless.keys.rkey = UCT_INVALID_RKEY;
        EXPECT_OK(e->flush());
        EXPECT_EQ(UCS_ERR_INVALID_PARAM, e->put_bcopy(keyless, local, 100));
        expect_log("need a key");
    });
}

TEST_P(peer, buffered_and_strided_copies)
{
    with_remote_target(MIB, [this](const place &batch) {
        const place local = pageable(MIB);
        const auto unpack = [](void *dst, const void *src, size_t length) {
            memcpy(dst, src, length);
        };
        const uct_iov_t strided = {local.pointer(), 868, nullptr, 1000, 100};
        completion gets(40);

        EXPECT_OK(e->put_bcopy(batch, local, 8192));
        UCS_CHECK(uct_ep_put_zcopy(e->ep, &strided, 1, (batch + 9000).address(),
                                   batch.keys.rkey, nullptr));
        for (size_t i = 0; i < 100; ++i) {
            (batch + 9000 + (i * 868)).expect(local + (i * 1000), 868);
        }

        EXPECT_OK(uct_ep_fence(e->ep, 0));
        for (size_t at = 0; at < (40 * 8192ul); at += 8192) {
            EXPECT_EQ(UCS_INPROGRESS, e->retry([&] {
                return uct_ep_get_bcopy(e->ep, unpack,
                                        (local + (MIB / 2) + at).pointer(),
                                        8192, (batch + at).address(),
                                        batch.keys.rkey, &gets);
            }));
            (local + (MIB / 2) + at).expect(batch + at, 8192);
        }
        EXPECT_OK(e->wait(gets));
    });
}

TEST_P(peer, unpack_callback_may_destroy_its_endpoint)
{
    with_remote_target(KIB, [this](const place &batch) {
        const auto destroy = [](void *owner, const void *, size_t) {
            uct_ep_destroy(
                    std::exchange(static_cast<entity *>(owner)->ep, nullptr));
        };
        completion comp;

        UCS_CHECK(uct_ep_get_bcopy(e->ep, destroy, e.get(), 8, batch.address(),
                                   batch.keys.rkey, &comp));
        EXPECT_OK(e->wait(comp));
        e->reconnect(other_address);
    });
}

TEST_P(peer, worker_flush_waits_for_each_peer_and_for_its_own_copies)
{
    with_remote_target(MIB, [this](const place &batch) {
        const place local = pageable(MIB), near = pinned(MIB);
        const uct_iov_t iov = local.iov(MIB);
        uct_ep_h own        = e->connect(*e);
        completion far_put, near_put, flushed;

        EXPECT_EQ(UCS_INPROGRESS, e->put(batch, local, MIB, &far_put));
        UCS_CHECK(uct_ep_put_zcopy(own, &iov, 1, near.address(), near.keys.rkey,
                                   &near_put));
        near.expect(local, MIB);
        EXPECT_EQ(UCS_INPROGRESS, e->poll_flush(true));
        EXPECT_EQ(UCS_INPROGRESS, uct_iface_flush(e->iface, 0, &flushed));
        EXPECT_OK(e->wait(flushed));
        EXPECT_EQ(2u, far_put.num_calls + near_put.num_calls);
        EXPECT_OK(e->poll_flush(true));
        uct_ep_destroy(own);
    });
}

TEST_P(peer, message_behind_a_fence_finds_the_put_done_while_both_sleep)
{
    static constexpr size_t SIZES[] = {8, 1720, 100 * KIB, 3 * MIB};
    static constexpr size_t SIZE = 3 * MIB, NUM_ROUNDS = 2 * std::size(SIZES);

    split(
            [this] {
                const place batch = target(SIZE);
                connect_pair();
                offer(batch);
                e->on_message = [&](const bytes &) {
                    const bytes seen = batch.memory->read();
                    EXPECT_OK(send_number(e->ep, 0));
                    expect_model(batch);
                    EXPECT_BYTES(batch.memory->model, seen);
                };
                sleeper(*e).sleep_until(
                        [&] { return e->messages.size() == NUM_ROUNDS; });
            },
            [this] {
                const place sources[] = {pageable(SIZE),
                                         registered(kind::SHARED, SIZE)};
                const sleeper sleep(*e);
                connect_pair();
                const place batch = accept();
                for (size_t round = 0; round < NUM_ROUNDS; ++round) {
                    /* Long enough for the connection to become inactive */
                    usleep(5000);
                    UCS_CHECK(e->put(batch, sources[round % 2],
                                     SIZES[round / 2]));
                    EXPECT_OK(uct_ep_fence(e->ep, 0));
                    EXPECT_OK(send_number(e->ep, round));
                    sleep.sleep_until(
                            [&] { return e->messages.size() > round; });
                    report_model(batch);
                }
            });
}

TEST_P(peer, stopped_receiver_gives_back_pressure_and_loses_nothing)
{
    split(
            [this] {
                struct request : uct_pending_req_t {
                    bool is_resumed;
                } waiting = {{[](uct_pending_req_t *self) {
                                  static_cast<request *>(self)->is_resumed =
                                          true;
                                  return UCS_OK;
                              },
                              {}},
                             false};
                const sleeper sleep(*e);
                uint64_t count = 0;
                connect_pair();
                const place batch = accept();
                other->stop();

                while (send_number(e->ep, count) == UCS_OK) {
                    ++count;
                }
                EXPECT_EQ(UCS_ERR_NO_RESOURCE, e->put(batch, pageable(8), 8));
                EXPECT_OK(uct_ep_pending_add(e->ep, &waiting, 0));
                e->wait([&] { return sleep.arm() == UCS_OK; });
                EXPECT_FALSE(sleep.is_woken(20));

                other->resume();
                sleep.sleep_until([&] { return waiting.is_resumed; });
                other->send(count);
            },
            [this] {
                connect_pair();
                offer(pinned(8));
                const uint64_t count = number_in(receive());
                e->wait([&] { return e->messages.size() == count; });
                for (uint64_t i = 0; i < count; ++i) {
                    ASSERT_EQ(i, number_in(e->messages[i]));
                }
            });
}

TEST_P(peer, short_get_gives_up_on_a_stopped_peer_and_keeps_off_the_buffer)
{
    open({{"DIRECT", "n"}});
    split(
            [this] {
                const place given_up = target(KIB), local = target(KIB);
                connect_pair();
                const place remote = accept();
                other->stop();
                EXPECT_EQ(UCS_ERR_NO_RESOURCE,
                          e->get_short(given_up, remote, KIB));
                other->resume();
                EXPECT_OK(e->retry(
                        [&] { return e->get_short(local, remote, KIB); }));
                finish();
                sync();
            },
            [this] {
                connect_pair();
                offer(pinned(KIB));
                sync();
            });
}

TEST_P(peer, short_gets_cross_behind_messages)
{
    const role both = [this] {
        const place local = pageable(KIB);
        connect_pair();
        offer(target(KIB));
        const place remote = accept();
        for (size_t at = 0; at < 5; ++at) {
            EXPECT_OK(e->retry([&] { return send_number(e->ep, at); }));
            EXPECT_OK(e->retry(
                    [&] { return e->get_short(local + at, remote + at, 1); }));
        }
        finish();
        sync();
    };

    split(both, both);
}

TEST_P(peer, what_was_sent_before_a_close_arrives_and_the_close_is_no_error)
{
    split(
            [this] {
                const place batch = target(KIB);
                connect_pair();
                offer(batch);
                batch.memory->model = other->receive([] {});
                EXPECT_TRUE(other->join([] {}));

                e->wait([&] { return e->messages.size() == 1; });
                e->wait([&] { return connection_memory() == 0; });
                finish();
                EXPECT_TRUE(e->failures.empty());

                uct_ep_check(e->ep, 0, nullptr);
                e->wait([&] { return !e->failures.empty(); });
                EXPECT_EQ(UCS_ERR_CONNECTION_RESET, send_number(e->ep, 0));
            },
            [this] {
                connect_pair();
                const place batch = accept();
                EXPECT_OK(e->put_short(batch, pageable(KIB), KIB));
                EXPECT_OK(uct_ep_fence(e->ep, 0));
                EXPECT_OK(send_number(e->ep, 0));
                report_model(batch);
            });
}

TEST_P(peer, shared_memory_is_taken_on_first_use_and_bounded)
{
    with_remote_target(MIB, [this](const place &batch) {
        const place local = pageable(MIB);

        UCS_CHECK(e->put(batch, local, 1720));
        finish();
        EXPECT_LT(connection_memory(), MIB);

        UCS_CHECK(e->put(batch, local, MIB / 2));
        UCS_CHECK(e->get(local + (MIB / 2), batch + (MIB / 2), MIB / 2));
        finish();
        EXPECT_GT(connection_memory(), MIB);
        EXPECT_LE(connection_memory(), 32 * MIB);
    });
}

ENGINE_SUITE(peer, main_engines);
