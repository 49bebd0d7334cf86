/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Bursts of blocking copies, which the lingering kernel makes */

#include "fixture.h"

#include "uct/gpu/kernels/linger.h"

#include <chrono>
#include <random>
#include <thread>

class linger : public engine_test {
protected:
    static constexpr unsigned BURST = 2000;

    void SetUp() override
    {
        engine_test::SetUp();
#ifdef __SANITIZE_THREAD__
        GTEST_SKIP() << "under this sanitizer, copies are too slow for a burst";
#endif
        SKIP_UNLESS(has_kernel(), "the build has no kernels");
        if (has_mock()) {
            the_mock.set_pace(GPU_MOCK_PROMPT);
        }
    }

    /* Returns how many of a burst's copies needed a launch of their own */
    unsigned long put_burst(const place &remote, const place &local)
    {
        const unsigned long before = e->counter("batches");

        for (size_t i = 0; i < BURST; ++i) {
            UCS_CHECK(e->put_short(remote + (i * 7), local + i, 7));
        }

        return e->counter("batches") - before;
    }

    /* The kernel stays away for a while if other programs have the GPU */
    bool comes_to_linger(const place &remote, const place &local)
    {
        for (unsigned tries = 0; tries < 200; ++tries) {
            if (put_burst(remote, local) < BURST) {
                return true;
            }
        }

        return false;
    }
};

ENGINE_SUITE(linger, cuda_engines);

TEST_P(linger, copies_every_size_and_alignment)
{
    constexpr size_t ROOM    = 2ul * UCT_REPLAY_LINGER_MAX;
    constexpr size_t edges[] = {8, 128, UCT_REPLAY_LINGER_INLINE_MAX, 16 * KIB,
                                UCT_REPLAY_LINGER_MAX};
    const place remote = target(ROOM), source = pageable(ROOM),
                sink = pageable(ROOM);
    std::minstd_rand random(1);

    ASSERT_TRUE(comes_to_linger(remote, source));
    for (unsigned round = 0; round < 20; ++round) {
        /* More than there are tags */
        for (unsigned i = 0; i < 300; ++i) {
            const size_t length = edges[random() % ((i % 16) ? 3 : 5)] - 7 +
                                  (random() % 15);
            const size_t near = random() % (ROOM - length);
            const size_t far  = random() % (ROOM - length);

            UCS_CHECK(
                    (random() % 3) ?
                            e->put_short(remote + far, source + near, length) :
                            e->get_short(sink + near, remote + far, length));
        }

        ASSERT_TRUE(all_buffers_are_right());
    }
}

TEST_P(linger, loses_no_copy_that_comes_as_the_kernel_leaves)
{
    const place remote = target(MIB), source = pageable(MIB);
    const unsigned longest_pause = has_mock() ? 400000 : 16000;
    std::minstd_rand random(2);

    ASSERT_TRUE(comes_to_linger(remote, source));
    for (size_t i = 0; i < 8192; ++i) {
        const auto until = std::chrono::steady_clock::now() +
                           std::chrono::nanoseconds(
                                   (i % 16) ? 0 : (random() % longest_pause));

        while (std::chrono::steady_clock::now() < until) {
            std::this_thread::yield();
        }

        UCS_CHECK(e->put_short(remote + (i * 128), source + (i * 101), 128));
    }

    finish();
}

/* Freeing device memory waits for every kernel */
TEST_P(linger, leaves_by_itself)
{
    auto spare         = std::make_unique<buffer>(kind::DEVICE, MIB);
    const place remote = target(MIB), source = pageable(MIB);

    ASSERT_TRUE(comes_to_linger(remote, source));
    spare.reset();
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(linger, does_not_disturb_a_graph_capture)
{
    const place remote = target(MIB), source = pageable(MIB);

    UCS_CHECK(e->put_short(remote, source, 1));
    with_stream([&](void *stream) {
        gpu().begin_capture(stream);
        EXPECT_TRUE(comes_to_linger(remote, source));
        gpu().end_capture(stream);
    });
    finish();
}

TEST_P(linger, is_not_launched_for_lone_copies)
{
    const place remote = target(KIB), source = pageable(KIB);

    for (unsigned long i = 1; i <= 20; ++i) {
        UCS_CHECK(e->put_short(remote + i, source, 100));
        EXPECT_EQ(i, e->counter("batches"));
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }

    finish();
}

TEST_P(linger, can_be_turned_off)
{
    open({{"LINGER", "n"}});
    EXPECT_EQ(BURST, put_burst(target(MIB), pageable(MIB)));
    finish();
}
