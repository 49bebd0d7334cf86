/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Atomic operations within one process */

#include "amo.h"
#include "fixture.h"

#include <thread>

class atomics : public engine_test {};

ENGINE_SUITE(atomics, all_engines);

TEST_P(atomics, match_a_model_on_any_memory)
{
    for (const place &words : {target(KIB), pinned(KIB)}) {
        send_random_amos(*e, words, pageable(4 * KIB), pageable(8 * KIB));
        send_random_amos(*e, words, target(KIB), pinned(8 * KIB));
    }
    finish();
}

TEST_P(atomics, threads_with_their_own_workers_lose_no_update)
{
    constexpr size_t NUM_THREADS = 3, COUNT = 300;
    const place word     = target(8);
    const uint64_t first = amo().model_of(word);
    std::vector<uint64_t> seen(NUM_THREADS * COUNT);
    std::deque<entity> senders;
    std::vector<std::thread> threads(NUM_THREADS);

    for (size_t i = 0; i < NUM_THREADS; ++i) {
        threads[i] = std::thread(
                [&, i, ep = senders.emplace_back(engine_settings({})).ep] {
                    for (size_t j = 0; j < COUNT; ++j) {
                        EXPECT_OK(amo().send(ep, word, &seen[(i * COUNT) + j]));
                    }
                });
    }

    std::for_each(threads.begin(), threads.end(),
                  std::mem_fn(&std::thread::join));
    std::sort(seen.begin(), seen.end());
    for (size_t i = 0; i < seen.size(); ++i) {
        ASSERT_EQ(first + i, seen[i]);
        amo().expect(word);
    }
    finish();
}

TEST_P(atomics, bad_arguments_change_nothing)
{
    const place word = target(KIB), other = unregistered(target_kind(), KIB);
    const place for_puts      = {other.memory, 0,
                                 e->register_range(other.pointer(), KIB,
                                                   UCT_MD_MEM_ACCESS_RMA)};
    const auto expect_refusal = [](ucs_status_t status,
                                   const std::string &cause) {
        EXPECT_TRUE(UCS_STATUS_IS_ERR(status)) << cause;
        expect_log(cause);
    };
    uint64_t result;

    expect_refusal(amo().send(e->ep, word + 4), "multiple of 8");
    expect_refusal(amo{UCT_ATOMIC_OP_OR, 4}.send(e->ep, word + 2),
                   "multiple of 4");
    expect_refusal(amo().send(e->ep, word + KIB), "outside its registration");
    expect_refusal(amo().send(e->ep, for_puts), "registered for atomic");
    expect_refusal(amo{UCT_ATOMIC_OP_SWAP}.send(e->ep, word), "no operation 4");
    expect_refusal(amo{UCT_ATOMIC_OP_LAST}.send(e->ep, word, &result),
                   "no operation 6");
    expect_refusal(amo{UCT_ATOMIC_OP_CSWAP}.send(e->ep, word),
                   "place for its result");
    finish();
}

class atomic_faults : public engine_test {};

ENGINE_SUITE(atomic_faults, mock_engines);

TEST_P(atomic_faults, a_driver_failure_is_reported_and_passes)
{
    bool has_failed = true;

    for (unsigned nth = 1; has_failed; ++nth) {
        open();
        const place word = target(8);
        uint64_t result  = 0;

        the_mock.fail(nullptr, nth, 0);
        const ucs_status_t status = amo().send(e->ep, word, &result);
        has_failed                = the_mock.heal();
        EXPECT_TRUE((status == UCS_OK) || (has_failed && !take_log().empty()));
        take_log();

        /* A failed operation may have landed, but only before it returned */
        if ((status == UCS_OK) || (word.memory->read() != word.memory->model)) {
            EXPECT_TRUE((status != UCS_OK) || (result == amo().model_of(word)));
            amo().expect(word);
        }

        EXPECT_OK(amo().send(e->ep, word));
        amo().expect(word);
        finish();
        clear();
    }
}
