/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Timelines: within a ring, between processes, and imported from another API */

#include "interop_fixture.h"

#include <thread>

class ring_timeline : public interop_test {};
ENGINE_SUITE(ring_timeline, interop_engines);

TEST_P(ring_timeline, holds_a_fill_back_and_signals_when_it_is_done)
{
    create(1, MIB);
    const buffer &first = host_slot(MIB), &second = host_slot(MIB);
    const ucx_replay_timeline_t filled   = add_timeline(),
                                consumed = add_timeline();

    EXPECT_OK(signal(filled, 1, submit(0, first)));
    EXPECT_OK(reach(filled, 1));
    EXPECT_TRUE(all_buffers_are_right());

    EXPECT_OK(ucx_replay_release_at(ring, 0, consumed, 7));
    const ticket held = submit(0, second);
    if (is_gpu()) {
        EXPECT_OK(signal(filled, 2, held));
    }

    EXPECT_OK(signal(consumed, 6));
    EXPECT_EQ(UCS_ERR_TIMED_OUT, wait(held, MOMENT));
    EXPECT_EQ(UCS_ERR_TIMED_OUT, reach(filled, 2, 0));

    EXPECT_OK(signal(consumed, 7));
    EXPECT_OK(is_gpu() ? reach(filled, 2) : wait(held));
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_timeline, that_is_removed_holds_back_only_what_was_started)
{
    create(2, KIB);
    const buffer &source           = host_slot(KIB);
    const ucx_replay_timeline_t id = add_timeline();

    for (unsigned slot : {0, 1}) {
        submit(slot, source);
        EXPECT_OK(ucx_replay_release_at(ring, slot, id, 1 + slot));
    }

    const ticket held = submit(0, source);
    std::thread consumer([&] {
        EXPECT_EQ(UCS_ERR_TIMED_OUT, wait(held, MOMENT));
        EXPECT_OK(signal(id, 1));
    });
    EXPECT_OK(ucx_replay_timeline_remove(ring, id));
    EXPECT_EQ(held, attributes().completed);
    consumer.join();

    EXPECT_OK(wait(submit(1, source)));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "no timeline", signal(id, 9));
}

TEST_P(ring_timeline, signals_do_not_overtake_each_other)
{
    SKIP_UNLESS(is_gpu(), "it needs streams");
    create(1, KIB);
    const ucx_replay_timeline_t id = add_timeline();
    const ticket filled            = submit(0, host_slot(KIB));
    user_stream slow, quick;

    EXPECT_OK(signal(id, 1, filled));
    EXPECT_OK(wait(filled));
    slow.pause();
    EXPECT_OK(ucx_replay_timeline_signal(ring, id, 2, 0, slow.handle));
    EXPECT_OK(signal(id, 3, filled));
    EXPECT_OK(ucx_replay_timeline_signal(ring, id, 4, 0, quick.handle));
    EXPECT_EQ(UCS_ERR_TIMED_OUT, reach(id, 2, MOMENT));

    slow.resume();
    slow.finish();
    quick.finish();
    EXPECT_OK(reach(id, 4, 0));
}

TEST_P(ring_timeline, refuses_mistakes)
{
    create_exportable(1, KIB);
    const ucx_replay_timeline_t id = add_timeline();
    const foreign_object impostor("impostor", 16);
    descriptor memory, exported, again;
    ucx_replay_timeline_t unused;

    EXPECT_OK(signal(id, 5));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "only rises", signal(id, 5));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "below 2^63", signal(id, UINT64_MAX));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "never issued", signal(id, 6, 1));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "free already",
                   ucx_replay_release_at(ring, 0, id, 6));
    fill(0, host_slot(KIB).at(), KIB);
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "no timeline 9",
                   ucx_replay_release_at(ring, 0, 9, 6));
    EXPECT_OK(release(0));

    EXPECT_OK(ucx_replay_timeline_export(ring, id, &exported));
    const ucx_replay_timeline_t imported = add_timeline(&exported);
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "only rises", signal(imported, 4));
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "only its maker",
                   ucx_replay_timeline_export(ring, imported, &again));

    EXPECT_OK(ucx_replay_memory_export(ring, attributes().slots[0], KIB,
                                       &memory));
    const size_t num_fds = count_fds();
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "not that of a timeline",
                   ucx_replay_timeline_add(ring, &memory, &unused));
    EXPECT_REFUSED(is_gpu() ? UCS_ERR_INVALID_PARAM : UCS_ERR_UNSUPPORTED,
                   "cannot import",
                   ucx_replay_timeline_add(ring, &impostor, &unused));
    for (ucx_replay_descriptor_t bad :
         {ucx_replay_descriptor_t(memory), ucx_replay_descriptor_t(impostor)}) {
        bad.type = UCX_REPLAY_DESCRIPTOR_TIMELINE;
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "cannot import",
                       ucx_replay_timeline_add(ring, &bad, &unused));
    }
    EXPECT_EQ(num_fds, count_fds());
}

class ring_reader : public interop_test {
protected:
    static constexpr unsigned DEPTH = 2, NUM_BATCHES = 300;
    static constexpr size_t SIZE = 256 * KIB;

    /* The owner's role. Each batch starts one byte further into the same
     * source, so no two batches are equal. */
    void own()
    {
        create_exportable(DEPTH, SIZE);
        const buffer &source                 = host_slot(SIZE + NUM_BATCHES);
        const ucx_replay_timeline_t filled   = add_timeline(),
                                    consumed = add_timeline();
        std::array<descriptor, DEPTH + 2> exported;

        for (unsigned slot = 0; slot < DEPTH; ++slot) {
            UCS_CHECK(ucx_replay_memory_export(ring, attributes().slots[slot],
                                               SIZE, &exported[slot]));
        }
        UCS_CHECK(ucx_replay_timeline_export(ring, filled, &exported[DEPTH]));
        UCS_CHECK(ucx_replay_timeline_export(ring, consumed,
                                             &exported[DEPTH + 1]));
        for (const descriptor &each : exported) {
            other->send(bytes(reinterpret_cast<const uint8_t *>(&each),
                              reinterpret_cast<const uint8_t *>(&each + 1)));
            other->send_fd(each.fd);
        }
        other->send(source.model);
        sync();

        for (unsigned batch = 0; batch < NUM_BATCHES; ++batch) {
            UCS_CHECK(signal(filled, batch + 1,
                             fill(batch % DEPTH, source.at(batch), SIZE)));
            UCS_CHECK(ucx_replay_release_at(ring, batch % DEPTH, consumed,
                                            batch + 1));
        }

        EXPECT_OK(reach(consumed, NUM_BATCHES));
        EXPECT_EQ(is_gpu() ? 0 : NUM_BATCHES, num_device_copies());
    }

    void read_all()
    {
        std::array<descriptor, DEPTH + 2> received;

        create_exportable(0, 0);
        for (descriptor &each : received) {
            memcpy(static_cast<ucx_replay_descriptor_t *>(&each),
                   receive().data(), sizeof(each));
            each.fd = other->receive_fd();
        }

        const bytes source  = receive();
        const void *views[] = {import(received[0]), import(received[1])};
        const ucx_replay_timeline_t filled   = add_timeline(&received[DEPTH]),
                                    consumed = add_timeline(
                                            &received[DEPTH + 1]);
        const buffer seen(target_kind(), NUM_BATCHES * SIZE, false);
        const user_stream reader;

        sync();
        for (unsigned batch = 0; batch < NUM_BATCHES; ++batch) {
            UCS_CHECK(ucx_replay_timeline_wait(ring, filled, batch + 1,
                                               reader.handle, MAX_WAIT));
            if (is_gpu()) {
                gpu().copy(seen.at(batch * SIZE), views[batch % DEPTH], SIZE,
                           reader.handle);
            } else {
                memcpy(seen.at(batch * SIZE), views[batch % DEPTH], SIZE);
            }
            UCS_CHECK(ucx_replay_timeline_signal(ring, consumed, batch + 1, 0,
                                                 reader.handle));
        }

        EXPECT_OK(reach(consumed, NUM_BATCHES));
        reader.finish();
        for (unsigned batch = 0; (batch < NUM_BATCHES) && !HasFailure();
             ++batch) {
            const auto start = source.begin() + batch;
            EXPECT_BYTES(bytes(start, start + SIZE),
                         read(seen.at(batch * SIZE), SIZE))
                    << " in batch " << batch;
        }
    }
};
ENGINE_SUITE(ring_reader, interop_engines);

/* On a GPU, neither process waits for a batch or for the other until the end */
TEST_P(ring_reader, in_another_process_sees_each_batch_in_place_and_in_order)
{
    split([this] { own(); }, [this] { read_all(); }, child_has::THIS_ENGINE);
}

class ring_semaphore : public interop_test {};
ENGINE_SUITE(ring_semaphore, foreign_engines);

TEST_P(ring_semaphore, orders_fills_with_no_call_to_the_ring)
{
    create(1, KIB);
    const foreign_object semaphore(GPU_MOCK_FOREIGN_TIMELINE, 8);
    const ucx_replay_timeline_t id = add_timeline(&semaphore);
    auto *value = reinterpret_cast<uint64_t *>(semaphore.data);
    const std::vector<const buffer *> sources = {&host_slot(KIB),
                                                 &host_slot(KIB),
                                                 &host_slot(KIB)};

    for (uint64_t i = 0; i < sources.size(); ++i) {
        EXPECT_OK(signal(id, (2 * i) + 1, submit(0, *sources[i])));
        EXPECT_OK(ucx_replay_release_at(ring, 0, id, (2 * i) + 2));
    }

    for (uint64_t i = 0; i < sources.size(); ++i) {
        for (const stopwatch watch;
             (__atomic_load_n(value, __ATOMIC_ACQUIRE) <= (2 * i)) &&
             (watch.seconds() < MAX_WAIT);) {
            std::this_thread::yield();
        }

        std::this_thread::sleep_for(std::chrono::duration<double>(MOMENT));
        EXPECT_BYTES(sources[i]->model, slots[0]->read());
        __atomic_store_n(value, (2 * i) + 2, __ATOMIC_RELEASE);
    }

    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "only a stream can wait", reach(id, 1));

    const foreign_object memory(GPU_MOCK_FOREIGN_MEMORY, MIB);
    ucx_replay_timeline_t unused;
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "as only memory does",
                   ucx_replay_timeline_add(ring, &memory, &unused));
}

TEST_P(ring_semaphore, is_not_signalled_for_a_ticket_that_has_failed)
{
    create(1, KIB);
    const ucx_replay_timeline_t id = add_timeline();
    const table rows               = add_table(kind::DEVICE, 3, 8);
    ticket failed;

    EXPECT_OK(ucx_replay_gather(ring, 0, &rows.id, 1,
                                store(kind::DEVICE, {3}, 4).at(), 4, 1, nullptr,
                                &failed));
    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "ind", wait(failed));
    EXPECT_EQ(UCS_ERR_OUT_OF_RANGE, signal(id, 1, failed));
    EXPECT_EQ(UCS_ERR_TIMED_OUT, reach(id, 1, MOMENT));
}
