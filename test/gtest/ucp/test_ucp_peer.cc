/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* UCP between two processes */

#include "ucp_fixture.h"

static constexpr size_t SIZES[] = {8, 1720, 100 * KIB, 3 * MIB};
static constexpr size_t ROOM    = 3 * MIB;

class ucp_peer : public ucp_test {
protected:
    void step_while_waiting() const override
    {
        if (context != nullptr) {
            drain();
        }
        sched_yield();
    }

    /* Connects each process's sender to the other process's receiver */
    void join_workers(ucp_err_handling_mode_t mode)
    {
        EXPECT_OK(wait(ucp_ep_close_nbx(ep, &plain)));
        other->send(receiver_address());
        connect(receive(), mode);
        flush();
        sync();
    }

    void disconnect()
    {
        flush();
        sync();
        wait(ucp_ep_close_nbx(std::exchange(ep, nullptr), &plain));
        sync();
    }
};

TEST_P(ucp_peer, collector_gets_no_context_while_both_sleep)
{
    sleeps = true;
    split(
            [this] {
                const place batch = unregistered(target_kind(), ROOM);
                join_workers(UCP_ERR_HANDLING_MODE_PEER);
                for (const size_t size : SIZES) {
                    EXPECT_OK(wait(ucp_tag_recv_nbx(receiver, batch.pointer(),
                                                    size, 0, 0, &plain)));
                    EXPECT_OK(wait(ucp_tag_send_nbx(ep, batch.pointer(), size,
                                                    0, &plain)));
                }
                disconnect();
            },
            [this] {
                const place out = pageable(ROOM), back = pageable(ROOM);
                join_workers(UCP_ERR_HANDLING_MODE_PEER);
                for (const size_t size : SIZES) {
                    EXPECT_OK(wait(ucp_tag_send_nbx(ep, out.pointer(), size, 0,
                                                    &plain)));
                    EXPECT_OK(wait(ucp_tag_recv_nbx(receiver, back.pointer(),
                                                    size, 0, 0, &plain)));
                    back.expect(out, size);
                    EXPECT_TRUE(all_buffers_are_right());
                }
                disconnect();
                EXPECT_FALSE(has_gpu() && gpu().has_primary_context(0));
            },
            child_has::NO_CONTEXT);
}

TEST_P(ucp_peer, puts_reach_a_worker_that_has_had_no_message)
{
    split(
            [this] {
                const place batch = unregistered(target_kind(), ROOM);
                join_workers(UCP_ERR_HANDLING_MODE_NONE);
                other->send(batch.address());
                other->send(packed_key_of(batch));
                expect_model(batch);
                EXPECT_TRUE(all_buffers_are_right());
                disconnect();
            },
            [this] {
                const place table = pageable(ROOM);
                join_workers(UCP_ERR_HANDLING_MODE_NONE);
                const uint64_t batch = number_in(receive());
                ucp_rkey_h key       = unpack(receive());
                for (size_t at = 0; at < ROOM; at += KIB) {
                    post(ucp_put_nbx(ep, (table + at).pointer(), KIB,
                                     batch + at, key, &plain));
                }
                flush();
                report_model(table);
                disconnect();
            });
}

TEST_P(ucp_peer, a_list_of_rows_goes_there_and_back)
{
    SKIP_UNLESS(ucx_minor() >= UCT_REPLAY_UCX_WITH_PUT_SGL,
                "this UCX has no scatter-gather put");
    split(
            [this] {
                const place batch = unregistered(target_kind(), ROOM);
                join_workers(UCP_ERR_HANDLING_MODE_PEER);
                other->send(batch.address());
                other->send(packed_key_of(batch));
                expect_model(batch);
                EXPECT_TRUE(all_buffers_are_right());
                disconnect();
            },
            [this] {
                const place table = pageable(ROOM), back = pageable(ROOM);
                join_workers(UCP_ERR_HANDLING_MODE_PEER);
                const uint64_t batch = number_in(receive());
                ucp_rkey_h key       = unpack(receive());
                EXPECT_TRUE(put_as_list(table, batch, key));
                EXPECT_OK(wait(ucp_get_nbx(ep, back.pointer(), ROOM, batch, key,
                                           &plain)));
                back.expect(table, ROOM);
                EXPECT_TRUE(all_buffers_are_right());
                report_model(table);
                disconnect();
            });
}

TEST_P(ucp_peer, death_fails_a_send_that_waits_for_its_receiver)
{
    split(
            [this] {
                join_workers(UCP_ERR_HANDLING_MODE_PEER);
                ucs_status_ptr_t request = ucp_tag_send_nbx(
                        ep, unregistered(target_kind(), ROOM).pointer(), ROOM,
                        0, &plain);
                sync();
                other->kill();

                const stopwatch clock;
                EXPECT_EQ(UCS_ERR_CONNECTION_RESET, wait(request));
                EXPECT_EQ(UCS_ERR_CONNECTION_RESET, ep_error);
                EXPECT_LT(clock.seconds(), 2);
            },
            [this] {
                join_workers(UCP_ERR_HANDLING_MODE_PEER);
                sync();
                receive();
            });
}

TEST_P(ucp_peer, death_fails_a_receive_that_has_begun)
{
    split(
            [this] {
                const place batch = unregistered(target_kind(), ROOM);
                join_workers(UCP_ERR_HANDLING_MODE_PEER);
                ucp_tag_recv_info_t info;
                spin_until(
                        [&] {
                            return ucp_tag_probe_nb(receiver, 0, 0, 0, &info) !=
                                   nullptr;
                        },
                        [this] { drain(); });
                other->stop();
                ucs_status_ptr_t request = ucp_tag_recv_nbx(receiver,
                                                            batch.pointer(),
                                                            ROOM, 0, 0, &plain);
                drain();
                other->kill();
                EXPECT_EQ(UCS_ERR_CONNECTION_RESET, wait(request));
            },
            [this] {
                join_workers(UCP_ERR_HANDLING_MODE_PEER);
                post(ucp_tag_send_nbx(ep, pageable(ROOM).pointer(), ROOM, 0,
                                      &plain));
                receive();
            });
}

TEST_P(ucp_peer, keepalive_finds_a_worker_that_has_closed)
{
    start({{"KEEPALIVE_INTERVAL", "10ms"}});
    split(
            [this] {
                join_workers(UCP_ERR_HANDLING_MODE_PEER);
                spin_until([this] { return ep_error != UCS_OK; },
                           [this] { drain(); });
                other->send(bytes());
            },
            [this] {
                join_workers(UCP_ERR_HANDLING_MODE_PEER);
                ep = nullptr;
                stop();
                receive();
            });
}

ENGINE_SUITE(ucp_peer, main_engines);
