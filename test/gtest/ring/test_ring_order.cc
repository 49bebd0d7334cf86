/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Ordering between a ring and the program's streams and threads */

#include "ring_fixture.h"

#include <cstring>
#include <thread>

class ring_order : public ring_test {};
ENGINE_SUITE(ring_order, gpu_engines);

/* A first transfer may pin memory or load a kernel, and a paused stream could
 * block that. So each test does one transfer before it pauses a stream. */

TEST_P(ring_order, has_a_fill_wait_for_the_consumer)
{
    create(1, MIB);
    const buffer &first = host_slot(MIB), &second = host_slot(MIB);
    buffer &consumed = allocate(kind::DEVICE, MIB);
    user_stream consumer;

    EXPECT_OK(ucx_replay_stream_wait(ring, submit(0, first), consumer.handle));
    consumer.pause();
    consumer.copy(consumed, *slots[0], MIB);
    consumed.model = first.model;
    EXPECT_OK(ucx_replay_release(ring, 0, consumer.handle));

    const ticket refill = submit(0, second);
    EXPECT_EQ(UCS_ERR_TIMED_OUT, wait(refill, MOMENT));
    EXPECT_EQ(UCS_INPROGRESS, ucx_replay_ticket_query(ring, refill, nullptr));
    consumer.resume();
    EXPECT_OK(wait(refill));
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_order, has_a_consumer_wait_for_a_fill_while_the_host_goes_on)
{
    create(2, MIB);
    const buffer &source = host_slot(MIB);
    buffer &consumed     = allocate(kind::DEVICE, MIB);
    user_stream producer, consumer;

    EXPECT_OK(wait(submit(1, source)));
    producer.pause();
    const ticket filled = submit(0, source,
                                 transfer_params().after(producer.handle));
    EXPECT_OK(ucx_replay_stream_wait(ring, filled, consumer.handle));
    consumer.copy(consumed, *slots[0], MIB);
    consumed.model = source.model;

    EXPECT_EQ(UCS_ERR_TIMED_OUT, wait(filled, MOMENT));
    EXPECT_FALSE(consumer.is_idle());
    producer.resume();
    consumer.finish();
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_order, gathers_by_indices_that_a_stream_has_yet_to_write)
{
    create(1, 300);
    const table rows    = add_table(kind::HOST, 10, 100);
    const buffer &drawn = store(kind::DEVICE, {7, 1, 4}, 4);
    buffer &indices     = store(kind::DEVICE, {99, 99, 99}, 4);
    user_stream sampler;
    ticket issued;

    EXPECT_OK(wait(gather(0, {rows}, {0, 1, 2})));
    EXPECT_OK(release(0));
    sampler.pause();
    sampler.copy(indices, drawn, drawn.size());
    indices.model = drawn.model;
    EXPECT_OK(ucx_replay_gather(ring, 0, &rows.id, 1, indices.at(), 4, 3,
                                &transfer_params().after(sampler.handle),
                                &issued));
    expect_gather(0, {rows}, {7, 1, 4});

    EXPECT_EQ(UCS_ERR_TIMED_OUT, wait(issued, MOMENT));
    sampler.resume();
    EXPECT_OK(wait(issued));
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_order, stages_a_source_only_once_a_stream_has_written_it)
{
    create(2, 300);
    const table rows      = add_table(kind::HOST, 10, 100);
    const buffer &written = allocate(kind::DEVICE, 1000);
    buffer &pageable      = allocate(kind::HOST, 300);
    user_stream writer;

    EXPECT_OK(wait(gather(0, {rows}, {0, 1, 2})));
    EXPECT_OK(release(0));
    writer.pause();
    writer.copy(*rows.memory, written, 1000);
    rows.memory->model = written.model;
    gather(0, {rows}, {4, 9, 2}, transfer_params().after(writer.handle));
    pageable.model    = random_bytes(300);
    const ticket last = submit(1, pageable,
                               transfer_params().after(writer.handle));
    EXPECT_EQ(UCS_ERR_TIMED_OUT, wait(last, MOMENT));
    EXPECT_EQ(has_kernel() ? 2u : 1u, attributes().launched);

    /* Write the source only now, as a host function on the stream would */
    memcpy(pageable.at(), pageable.model.data(), 300);
    writer.resume();
    EXPECT_OK(wait(last));
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_order, commits_rows_only_once_they_are_written)
{
    for (const kind type : {kind::DEVICE, kind::HOST}) {
        create(0, 0);
        table rows           = add_table(type, 10, 100);
        const buffer &source = host_slot(600);
        user_stream reader;

        EXPECT_OK(wait(append(rows, source)));
        reader.pause();
        const ticket second = append(rows, source,
                                     transfer_params().after(reader.handle));
        EXPECT_EQ(UCS_ERR_TIMED_OUT, wait(second, MOMENT));
        EXPECT_EQ(std::pair(6ul, 6ul),
                  std::pair(attributes(rows).head, attributes(rows).size));

        reader.resume();
        EXPECT_OK(wait(second));
        EXPECT_EQ(std::pair(2ul, 10ul),
                  std::pair(attributes(rows).head, attributes(rows).size));
        EXPECT_TRUE(all_buffers_are_right());
    }
}

TEST_P(ring_order, keeps_an_append_to_a_host_table_behind_a_gather)
{
    create(2, 1000);
    table rows           = add_table(kind::HOST, 10, 100);
    const buffer &source = host_slot(1000);
    user_stream sampler;

    EXPECT_OK(wait(gather(1, {rows}, {0, 1, 2})));
    EXPECT_OK(release(1));
    sampler.pause();
    gather(0, {rows}, {9, 0, 5}, transfer_params().after(sampler.handle));
    EXPECT_EQ(UCS_ERR_TIMED_OUT, wait(append(rows, source), MOMENT));
    const ticket last = gather(1, {rows}, {9, 0, 5});

    sampler.resume();
    EXPECT_OK(wait(last));
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_order, gives_back_pressure_when_the_host_runs_far_ahead)
{
    create(0, 0);
    table rows           = add_table(kind::DEVICE, 1000, 8);
    const buffer &source = host_slot(8);
    const void *row      = source.at();
    user_stream reader;

    EXPECT_OK(wait(append(rows, source)));
    reader.pause();
    append(rows, source, transfer_params().after(reader.handle));
    for (int count = 1; count < UCX_REPLAY_MAX_IN_FLIGHT; ++count) {
        append(rows, source, transfer_params().within(0));
    }

    EXPECT_EQ(UCS_ERR_TIMED_OUT,
              ucx_replay_append(ring, &rows.id, 1, &row, &rows.row_size,
                                &transfer_params().within(MOMENT), nullptr));
    EXPECT_EQ(1u, attributes().num_stalls);
    reader.resume();
    EXPECT_OK(wait(append(rows, source)));
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_order, takes_the_default_stream)
{
    SKIP_UNLESS(!has_mock(), "the mock has no default stream");
    create(1, 32 * MIB);
    const buffer &first = host_slot(32 * MIB), &second = host_slot(32 * MIB);
    buffer &consumed = allocate(kind::DEVICE, 32 * MIB);

    EXPECT_OK(ucx_replay_stream_wait(ring, submit(0, first), nullptr));
    gpu().copy(consumed.at(), slots[0]->at(), 32 * MIB, nullptr);
    consumed.model = first.model;
    EXPECT_OK(ucx_replay_release(ring, 0, nullptr));
    EXPECT_OK(wait(submit(0, second)));
    EXPECT_TRUE(all_buffers_are_right());
}

class ring_threads : public ring_test {};
ENGINE_SUITE(ring_threads, all_engines);

TEST_P(ring_threads, fill_and_consume_at_once)
{
    constexpr size_t ticks = 200, size = 100 * KIB;

    for (const uint64_t flags : {0ul, uint64_t(UCX_REPLAY_RING_FLAG_THREAD)}) {
        create(2, size, flags);
        const table batches = add_table(kind::HOST, 7, size);
        buffer &consumed    = allocate(target_kind(), size);
        user_stream consumer;

        std::thread filler([&] {
            for (uint64_t tick = 0; tick < ticks; ++tick) {
                const uint64_t index = tick % 7;
                EXPECT_OK(ucx_replay_gather(ring, UCX_REPLAY_ANY_SLOT,
                                            &batches.id, 1, &index, 8, 1,
                                            &transfer_params().within(MAX_WAIT),
                                            nullptr));
            }
        });

        for (size_t tick = 0; tick < ticks; ++tick) {
            unsigned slot = 0;
            ticket filled = 0;

            EXPECT_OK(ucx_replay_acquire(ring, MAX_WAIT, &slot, &filled));
            EXPECT_OK(ucx_replay_stream_wait(ring, filled, consumer.handle));
            consumer.copy(consumed, *slots[slot], size);
            EXPECT_OK(ucx_replay_release(ring, slot, consumer.handle));
            consumer.finish();
            consumed.expect_copy(0, *batches.memory, (tick % 7) * size, size);
            EXPECT_TRUE(consumed.is_right()) << "at tick " << tick;
        }

        filler.join();
    }
}
