/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Atomic operations on another process's memory */

#include "amo.h"
#include "partner.h"

class peer_atomics : public pair_test {
protected:
    /* The child owns host memory, which the parent uses */
    void with_child_words(const std::function<void(const place &)> &use)
    {
        split(
                [&] {
                    connect_pair();
                    const place words = accept();
                    use(words);
                    finish();
                    report_model(words);
                },
                [&] {
                    const place words = pinned(KIB);
                    connect_pair();
                    offer(words);
                    expect_model(words);
                    EXPECT_TRUE(all_buffers_are_right());
                });
    }
};

ENGINE_SUITE(peer_atomics, all_engines);

TEST_P(peer_atomics, from_a_collector_match_a_model)
{
    split(
            [this] {
                const place words = target(KIB);
                connect_pair();
                offer(words);
                expect_model(words);
                EXPECT_TRUE(all_buffers_are_right());
            },
            [this] {
                connect_pair();
                const place words = accept();
                send_random_amos(*e, words, pageable(4 * KIB),
                                 pageable(8 * KIB));
                finish();
                report_model(words);
            });
}

TEST_P(peer_atomics, results_may_go_to_the_gpu)
{
    with_child_words([this](const place &words) {
        send_random_amos(*e, words, target(2 * KIB), pinned(8 * KIB));
    });
}

TEST_P(peer_atomics, a_full_queue_refuses_and_each_lands_once)
{
    with_child_words([this](const place &words) {
        for (const bool fetches : {false, true}) {
            const place results = pageable(64 * KIB);
            size_t at           = 0;

            other->stop();
            for (; amo().send(e->ep, words,
                              fetches ? (results + at).pointer() : nullptr) !=
                   UCS_ERR_NO_RESOURCE;
                 at += 8) {
                if (fetches) {
                    (results + at).expect(words, 8);
                }
                amo().expect(words);
            }

            EXPECT_GE(at, 8 * KIB);
            other->resume();
            finish();
        }
    });
}

TEST_P(peer_atomics, are_not_skipped_when_copies_bypass_a_stopped_peer)
{
    with_child_words([this](const place &words) {
        const place source = pageable(KIB), result = pageable(8);
        const auto linger = [this] {
            for (const stopwatch clock; clock.seconds() < 0.03;) {
                e->progress();
            }
        };
        completion comp;

        other->stop();
        UCS_CHECK(e->put(words + 64, source, 100));
        linger();
        EXPECT_EQ(UCS_INPROGRESS,
                  amo().send(e->ep, words, result.pointer(), &comp));
        result.expect(words, 8);
        amo().expect(words);
        EXPECT_OK(amo().send(e->ep, words + 8));
        amo().expect(words + 8);
        UCS_CHECK(e->put(words + 200, source, 100));
        linger();
        EXPECT_EQ(0u, comp.num_calls);
        other->resume();
        EXPECT_OK(e->wait(comp));
    });
}

TEST_P(peer_atomics, a_fetch_succeeds_if_its_target_then_deregisters)
{
    split(
            [this] {
                const place word = target(8);
                connect_pair();
                offer(word);
                amo().expect(word);
                e->wait([&] {
                    return word.memory->read() == word.memory->model;
                });
                EXPECT_OK(e->deregister(word.keys));
                other->send(bytes());
                sync();
            },
            [this] {
                connect_pair();
                const place word = accept(), result = pageable(8);
                completion comp;

                UCS_CHECK(amo().send(e->ep, word, result.pointer(), &comp));
                result.expect(word, 8);
                other->receive([] { usleep(200); });
                EXPECT_OK(e->wait(comp));
                finish();
                sync();
            });
}

TEST_P(peer_atomics, a_key_without_the_right_fails_the_endpoint)
{
    split(
            [this] {
                const place word = unregistered(target_kind(), 8);
                connect_pair();
                offer({word.memory, 0,
                       e->register_range(word.pointer(), 8,
                                         UCT_MD_MEM_ACCESS_RMA)});
                sync();
                expect_log("may update atomically");
                EXPECT_TRUE(all_buffers_are_right());
            },
            [this] {
                connect_pair();
                const place word = accept();
                uint64_t result;

                EXPECT_EQ(UCS_ERR_INVALID_PARAM,
                          outcome([&](uct_completion_t *comp) {
                              return amo().send(e->ep, word, &result, comp);
                          }));
                sync();
            });
}
