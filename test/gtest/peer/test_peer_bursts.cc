/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A long run of a peer's puts costs few launches and few doorbells */

#include "partner.h"
#include "raw_peer.h"
#include "sleeper.h"

class peer_burst : public engine_test {
protected:
    static constexpr size_t BLOCK = 32 * KIB, NUM_BLOCKS = 512;
    static constexpr size_t SIZE = BLOCK * NUM_BLOCKS;

    void SetUp() override
    {
        engine_test::SetUp();
        const int file = raw_peer::make_file(SIZE);
        batch          = registered(target_kind(), SIZE);
        table          = pageable(SIZE);
        ASSERT_EQ(ssize_t(SIZE), write(file, table.pointer(), SIZE));

        raw = std::make_unique<raw_peer>(*e, false);
        raw->send_fifo();
        raw->send({WIRE_VERSION, ctrl_type::SHARED_FILE}, file);
        raw->write({elem_type::MAP, 0, 1, 0, 0, SIZE, 0});
        put_block(0);
        raw->send({});
        e->wait([this] { return is_done(); });
    }

    void TearDown() override
    {
        raw.reset();
        engine_test::TearDown();
    }

    /* In reverse order, so that no two merge */
    void put_block(size_t index)
    {
        const place to    = batch + (index * BLOCK);
        const size_t from = SIZE - ((index + 1) * BLOCK);

        raw->write({elem_type::SHARED, 0, 1, BLOCK, to.keys.rkey, to.address(),
                    from});
        to.expect(table + from, BLOCK);
        if (raw->fifo->reader_sleeps.exchange(0)) {
            raw->send({});
            ++num_doorbells;
        }
    }

    bool is_done() const
    {
        return raw->fifo->done == raw->tail;
    }

    place batch = {}, table = {};
    std::unique_ptr<raw_peer> raw;
    unsigned num_doorbells = 0;
};

TEST_P(peer_burst, batches_grow_while_the_gpu_has_earlier_ones)
{
    const unsigned long before = e->counter("batches");

    for (size_t index = 0; index < NUM_BLOCKS; ++index) {
        put_block(index);
    }

    e->wait([this] { return is_done(); });
    EXPECT_TRUE(all_buffers_are_right());
    /* Of nearly 2, 2, 4 and 8 MiB, and the rest */
    EXPECT_LE(e->counter("batches") - before, 5u);
}

TEST_P(peer_burst, an_idle_gpu_does_not_wait_for_a_message_handler)
{
    const unsigned long before = e->counter("batches");

    e->on_message = [&](const bytes &) {
        EXPECT_EQ(before + 1, e->counter("batches"));
    };
    put_block(1);
    raw->write({elem_type::MESSAGE, 0, entity::AM_ID, 8, 0, 0, 0});
    e->wait([this] { return !e->messages.empty(); });
    e->wait([this] { return is_done(); });
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(peer_burst, a_server_that_waits_for_its_gpu_asks_for_no_doorbell)
{
    const sleeper sleep(*e);

    the_mock.set_pace(GPU_MOCK_HELD);
    num_doorbells = 0;
    for (size_t index = 0; index < 64; ++index) {
        put_block(index);
        spin_until([&] { return sleep.arm() == UCS_OK; },
                   [&] { e->progress(); });
    }
    EXPECT_LE(num_doorbells, 3u);
    EXPECT_FALSE(is_done());

    the_mock.set_pace(GPU_MOCK_FREE);
    EXPECT_TRUE(sleep.is_woken(20000));
    sleep.sleep_until([this] { return is_done(); });
    EXPECT_TRUE(all_buffers_are_right());
}

ENGINE_SUITE(peer_burst, mock_engines);
