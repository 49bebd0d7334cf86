/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A real kernel consumes a ring of two slots, more slowly than they are filled
 */

#include "ring_fixture.h"

#include <cstring>
#include <numeric>

class ring_consumer : public ring_test {
protected:
    static constexpr unsigned ROW_WORDS = 430, BATCH_ROWS = 256,
                              NUM_BATCHES = 61;
    static constexpr unsigned BATCH_WORDS = ROW_WORDS * BATCH_ROWS;
    static constexpr size_t BATCH_SIZE    = BATCH_WORDS * sizeof(uint32_t);

    enum class omission {
        NONE,
        NO_RELEASE_ON_THE_STREAM,
        NO_WAIT
    };

    void SetUp() override
    {
        ring_test::SetUp();
        SKIP_UNLESS(has_kernel() && !has_mock(),
                    "it needs a real GPU, and the kernels' compiler");
        m_module = gpu().load_consumer();
    }

    void TearDown() override
    {
        if (m_module != nullptr) {
            gpu().unload_consumer(m_module);
        }

        ring_test::TearDown();
    }

    /* Every third fill is a submit and the others are gathers, so each slot
     * gets both kinds */
    ticket fill(const table &rows, unsigned tick)
    {
        const size_t batch = tick % NUM_BATCHES;
        uint32_t indices[BATCH_ROWS];
        ticket issued = 0;

        std::iota(std::begin(indices), std::end(indices), batch * BATCH_ROWS);
        UCS_CHECK((tick % 3) ?
                          ucx_replay_gather(ring, tick % 2, &rows.id, 1,
                                            indices, 4, BATCH_ROWS, nullptr,
                                            &issued) :
                          ucx_replay_submit(ring, tick % 2,
                                            rows.memory->at(batch * BATCH_SIZE),
                                            BATCH_SIZE, nullptr, &issued));
        return issued;
    }

    void consume(unsigned tick, long long cycles, const buffer &counter,
                 void *stream)
    {
        uint64_t batch     = slots[tick % 2]->address(),
                 num_wrong = counter.address();
        unsigned num_words = BATCH_WORDS,
                 stamp     = (tick % NUM_BATCHES) * BATCH_WORDS;
        void *arguments[]  = {&batch, &num_words, &stamp, &cycles, &num_wrong};

        gpu().launch_consumer(m_module, stream, arguments);
    }

    /* The host never waits for a ticket or a stream inside the loop */
    uint64_t count_wrong_words(unsigned num_ticks, omission mistake)
    {
        const long long cycles = (mistake == omission::NO_WAIT) ? 0 : 400000;
        buffer &counter        = allocate(kind::DEVICE, sizeof(uint64_t));
        uint64_t num_wrong;
        user_stream learner;

        create(2, BATCH_SIZE);
        write(counter, bytes(sizeof(uint64_t)));
        const table rows = add_table(kind::HOST,
                                     size_t(NUM_BATCHES) * BATCH_ROWS,
                                     ROW_WORDS * sizeof(uint32_t));
        auto *words      = reinterpret_cast<uint32_t *>(rows.memory->at());
        std::iota(words, words + (size_t(NUM_BATCHES) * BATCH_WORDS), 0);

        for (unsigned tick = 0; tick < num_ticks; ++tick) {
            const ticket filled = fill(rows, tick);

            if (mistake != omission::NO_WAIT) {
                UCS_CHECK(ucx_replay_stream_wait(ring, filled, learner.handle));
            }

            consume(tick, cycles, counter, learner.handle);
            UCS_CHECK(ucx_replay_release(ring, tick % 2,
                                         (mistake ==
                                          omission::NO_RELEASE_ON_THE_STREAM) ?
                                                 UCX_REPLAY_NO_STREAM :
                                                 learner.handle));
        }

        learner.finish();
        memcpy(&num_wrong, counter.read().data(), sizeof(num_wrong));
        printf("%lu wrong words in %u ticks\n", num_wrong, num_ticks);
        return num_wrong;
    }

private:
    void *m_module = nullptr;
};
ENGINE_SUITE(ring_consumer, kernel_engines);

TEST_P(ring_consumer, sees_no_torn_or_stale_batch)
{
    EXPECT_EQ(0u, count_wrong_words(10000, omission::NONE));
}

TEST_P(ring_consumer, sees_torn_batches_without_the_release)
{
    EXPECT_GT(count_wrong_words(10000, omission::NO_RELEASE_ON_THE_STREAM), 0u);
}

TEST_P(ring_consumer, sees_stale_batches_without_the_wait)
{
    EXPECT_GT(count_wrong_words(1000, omission::NO_WAIT), 0u);
}
