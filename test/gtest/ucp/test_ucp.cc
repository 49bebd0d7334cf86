/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* UCP with this transport alone */

#include "amo.h"
#include "ucp_fixture.h"

#include <atomic>
#include <random>
#include <sys/resource.h>
#include <thread>

static constexpr size_t SIZES[] = {0, 1, 1720, 9000, 70001, 3 * MIB};
static constexpr size_t ROOM    = 3 * MIB;

class ucp : public ucp_test {
protected:
    void send_every_size(const place &dst, const place &src)
    {
        for (const size_t length : SIZES) {
            for (const bool is_expected : {true, false}) {
                const auto start_receive = [&] {
                    return ucp_tag_recv_nbx(receiver, dst.pointer(), length, 7,
                                            ~0ul, &plain);
                };

                src.memory->refill();
                void *received = is_expected ? start_receive() : nullptr;
                void *sent     = ucp_tag_send_nbx(ep, src.pointer(), length, 7,
                                                  &plain);
                ucp_worker_progress(receiver);
                EXPECT_OK(wait(is_expected ? received : start_receive()));
                dst.expect(src, length);
                ASSERT_TRUE(dst.memory->is_right()) << length;
                EXPECT_OK(wait(sent));
            }
        }
    }

    void send_every_way()
    {
        const place host   = pageable(ROOM),
                    device = unregistered(target_kind(), ROOM);

        send_every_size(device, host);
        send_every_size(host, device);
        send_every_size(unregistered(is_gpu() ? kind::MANAGED : kind::HOST,
                                     ROOM),
                        device);
        EXPECT_FALSE(is_gpu() && gpu().is_pinned(host.pointer()));
    }
};

TEST_P(ucp, tagged_messages)
{
    send_every_way();
}

TEST_P(ucp, tagged_messages_by_each_rendezvous_scheme_with_one_event)
{
    for (const char *scheme :
         {"put_zcopy", "get_zcopy", "put_ppln", "get_ppln", "am"}) {
        SCOPED_TRACE(scheme);
        start({{"RNDV_SCHEME", scheme},
               {"RNDV_THRESH", "4096"},
               {"REPLAY_COPY_MAX_EVENTS", "1"},
               {"RNDV_FRAG_ALLOC_COUNT", "host:8,cuda:2,rocm:2"}});
        send_every_way();
    }
}

TEST_P(ucp, tagged_messages_to_sleeping_workers)
{
    sleeps = true;
    send_every_way();
}

TEST_P(ucp, threads_share_a_worker)
{
    constexpr size_t NUM_THREADS = 3, ROW = 1000, COUNT = 1000;
    const place table = pageable(ROOM),
                batch = unregistered(target_kind(), ROOM);
    std::vector<std::thread> threads;

    thread_mode = UCS_THREAD_MODE_MULTI;
    start();
    ucp_rkey_h key = key_of(batch);
    map(table);
    batch.expect(table, NUM_THREADS * COUNT * ROW);

    threads.reserve(NUM_THREADS);
    for (size_t first = 0; first < NUM_THREADS; ++first) {
        threads.emplace_back([&, first] {
            for (size_t at  = first * ROW; at < (NUM_THREADS * COUNT * ROW);
                 at        += NUM_THREADS * ROW) {
                post(ucp_put_nbx(ep, (table + at).pointer(), ROW,
                                 (batch + at).address(), key, &plain));
                ucp_worker_progress(sender);
            }
        });
    }

    std::for_each(threads.begin(), threads.end(),
                  std::mem_fn(&std::thread::join));
    flush();
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ucp, first_message_does_not_disturb_another_threads_graph_capture)
{
    SKIP_UNLESS(is_gpu(), "only a GPU has graphs");
    void *const program_context = current_context();

    /* Any use of the default stream breaks the capture of a blocking one. The
     * mock has no such streams. */
    for (const bool is_blocking : {false, !has_mock()}) {
        const place host            = pageable(ROOM),
                    device          = unregistered(kind::DEVICE, ROOM);
        const auto open_and_receive = [&] {
            const scoped_context scope(program_context);
            start();
            for (const size_t length : SIZES) {
                post(ucp_tag_send_nbx(ep, host.pointer(), length, 7, &plain));
                EXPECT_OK(wait(ucp_tag_recv_nbx(receiver, device.pointer(),
                                                length, 7, ~0ul, &plain)));
            }
        };

        stop();
        with_stream(
                [&](void *stream) {
                    gpu().begin_capture(stream);
                    std::thread(open_and_receive).join();
                    gpu().end_capture(stream);
                },
                is_blocking);

        device.expect(host, ROOM);
        EXPECT_TRUE(all_buffers_are_right());
    }
}

TEST_P(ucp, put_fence_and_get)
{
    const place remote = unregistered(target_kind(), ROOM);
    const place src = pageable(ROOM), dst = pageable(ROOM);
    ucp_rkey_h key = key_of(remote);

    for (const size_t length : SIZES) {
        src.memory->refill();
        post(ucp_put_nbx(ep, src.pointer(), length, remote.address(), key,
                         &plain));
        EXPECT_OK(ucp_worker_fence(sender));
        EXPECT_OK(wait(ucp_get_nbx(ep, dst.pointer(), length, remote.address(),
                                   key, &plain)));
        remote.expect(src, length);
        dst.expect(src, length);
        flush();
        ASSERT_TRUE(all_buffers_are_right()) << length;
    }
}

TEST_P(ucp, put_for_each_row_and_one_scatter_gather_put)
{
    constexpr size_t ROW = 100, COUNT = 40000;
    const place table = pageable(COUNT * ROW),
                batch = unregistered(target_kind(), COUNT * ROW);
    const std::vector<ucp_rkey_h> keys(COUNT, key_of(batch));
    const std::vector<size_t> lengths(COUNT, ROW);
    std::vector<void *> rows;
    std::vector<uint64_t> addresses;
    std::mt19937 random(1);

    map(table);
    EXPECT_TRUE(!is_gpu() || gpu().is_pinned(table.pointer()));
    for (size_t i = 0; i < COUNT; ++i) {
        const place row = table + ((random() % COUNT) * ROW);
        rows.push_back(row.pointer());
        addresses.push_back(batch.address() + (i * ROW));
        (batch + (i * ROW)).expect(row, ROW);
        post(ucp_put_nbx(ep, rows[i], ROW, addresses[i], keys[i], &plain));
    }
    flush();
    EXPECT_TRUE(all_buffers_are_right());

    stop();
    EXPECT_FALSE(is_gpu() && gpu().is_pinned(table.pointer()));
}

TEST_P(ucp, scatter_gather_put)
{
    const place table = pageable(4 * MIB),
                batch = unregistered(target_kind(), 4 * MIB);

    map(table);
    SKIP_UNLESS(put_as_list(table, batch.address(), key_of(batch)),
                "this UCX has no scatter-gather put");
    batch.expect(table, 4 * MIB);
    EXPECT_TRUE(all_buffers_are_right());
}

ENGINE_SUITE(ucp, all_engines);

TEST_P(ucp, atomics_reach_gpu_memory)
{
    const place word = unregistered(target_kind(), 8), result = pageable(8);
    const uint64_t one        = 1;
    ucp_request_param_t param = {};

    param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                         UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    param.datatype     = ucp_dt_make_contig(sizeof(one));
    param.reply_buffer = result.pointer();
    EXPECT_OK(wait(ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, &one, 1,
                                     word.address(), key_of(word), &param)));
    result.expect(word, 8);
    amo().expect(word);
    EXPECT_TRUE(all_buffers_are_right());
}

/* Arming a worker for several threads, while the GPU stands still */
class ucp_burst : public ucp_test {
protected:
    static constexpr size_t COUNT = 100;

    void SetUp() override
    {
        thread_mode = UCS_THREAD_MODE_MULTI;
        ucp_test::SetUp();
        table = pinned(COUNT * KIB);
        batch = unregistered(target_kind(), COUNT * KIB);
        key   = key_of(batch);
        put_all();
        flush();
    }

    void put_all() const
    {
        for (size_t at = 0; at < (COUNT * KIB); at += KIB) {
            post(ucp_put_nbx(ep, (table + at).pointer(), KIB,
                             batch.address() + at, key, &plain));
        }
        batch.expect(table, COUNT * KIB);
    }

    /* A nap has a least length, and unlike losing the core it is voluntary */
    bool arming_sleeps_after(const std::function<void()> &work)
    {
        rusage before, after;

        the_mock.set_pace(GPU_MOCK_HELD);
        spin_until([&] { return ucp_worker_arm(sender) == UCS_OK; },
                   [&] { drain(); });
        work();
        drain();

        getrusage(RUSAGE_THREAD, &before);
        const stopwatch clock;
        for (int i = 0; i < 3; ++i) {
            ucp_worker_arm(sender);
        }

        const double seconds = clock.seconds();
        getrusage(RUSAGE_THREAD, &after);
        the_mock.set_pace(GPU_MOCK_FREE);
        flush();
        EXPECT_TRUE(all_buffers_are_right());
        return (seconds >= 200e-6) && (after.ru_nvcsw > before.ru_nvcsw);
    }

    /* A wait for the mock's lock is a sleep too, but not in nearly every try */
    bool naps_after(const std::function<void()> &work)
    {
        int num_sleepless = 0;

        for (int tries = 0; tries < 30; ++tries) {
            if (!arming_sleeps_after(work) && (++num_sleepless == 3)) {
                return false;
            }

            /* The pause that follows a nap with no puts */
            std::this_thread::sleep_for(std::chrono::milliseconds(25));
        }

        return true;
    }

    place table, batch;
    ucp_rkey_h key = nullptr;
};

TEST_P(ucp_burst, only_another_threads_unflushed_puts_cause_a_nap)
{
    SKIP_UNLESS(
            !IS_SANITIZED,
            "it tells a nap by its length, and a sanitizer slows every call");
    const auto put_and_flush = [&] {
        put_all();
        post(ucp_ep_flush_nbx(ep, &plain));
    };

    EXPECT_FALSE(naps_after([&] { put_all(); }));
    EXPECT_FALSE(naps_after([&] { std::thread(put_and_flush).join(); }));
    EXPECT_TRUE(naps_after([&] { std::thread([&] { put_all(); }).join(); }));
}

TEST_P(ucp_burst, a_nap_wakes_whoever_armed_the_worker_before_it)
{
    struct pollfd watch = {-1, POLLIN, 0};

    EXPECT_OK(ucp_worker_get_efd(sender, &watch.fd));
    the_mock.set_pace(GPU_MOCK_HELD);
    spin_until([&] { return ucp_worker_arm(sender) == UCS_OK; },
               [&] { drain(); });
    std::thread([&] { put_all(); }).join();
    drain();
    EXPECT_EQ(UCS_ERR_BUSY, ucp_worker_arm(sender));
    EXPECT_EQ(1, poll(&watch, 1, 0));

    the_mock.set_pace(GPU_MOCK_FREE);
    flush();
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ucp_burst, puts_go_on_beside_a_thread_that_never_stops_arming)
{
    std::atomic<bool> is_done{false};
    std::thread progress([&] {
        while (!is_done) {
            ucp_worker_progress(sender);
            ucp_worker_arm(sender);
        }
    });

    for (int round = 0; round < 20; ++round) {
        table.memory->refill();
        put_all();
        flush();
        EXPECT_TRUE(all_buffers_are_right());
    }

    is_done = true;
    progress.join();
}

ENGINE_SUITE(ucp_burst, mock_engines);
