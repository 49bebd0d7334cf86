/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Atomic operations, with a model of what each should do */

#ifndef TEST_AMO_H_
#define TEST_AMO_H_

#include "entity.h"

#include <cstring>
#include <random>

struct amo {
    uct_atomic_op_t op = UCT_ATOMIC_OP_ADD;
    size_t size        = sizeof(uint64_t);
    uint64_t value     = 1;
    uint64_t compare   = 0;

    /* Half of the comparisons match the word's model */
    static amo draw(std::mt19937_64 &random, const place &word)
    {
        amo drawn = {uct_atomic_op_t(random() % UCT_ATOMIC_OP_LAST),
                     size_t(4) << (random() % 2), random(), random()};

        if (random() % 2) {
            drawn.compare = drawn.model_of(word);
        }
        return drawn;
    }

    bool can_post() const
    {
        return op < UCT_ATOMIC_OP_SWAP;
    }

    /* Posts it, or with a result fetches. Leaves the models alone. */
    ucs_status_t send(uct_ep_h ep, const place &word, void *result = nullptr,
                      uct_completion_t *comp = nullptr) const
    {
        const uint64_t at    = word.address();
        const uct_rkey_t key = word.keys.rkey;
        auto *narrow         = static_cast<uint32_t *>(result);
        auto *wide           = static_cast<uint64_t *>(result);

        if (op == UCT_ATOMIC_OP_CSWAP) {
            return (size == 4) ? uct_ep_atomic_cswap32(ep, compare, value, at,
                                                       key, narrow, comp) :
                                 uct_ep_atomic_cswap64(ep, compare, value, at,
                                                       key, wide, comp);
        }

        if (result == nullptr) {
            return (size == 4) ? uct_ep_atomic32_post(ep, op, value, at, key) :
                                 uct_ep_atomic64_post(ep, op, value, at, key);
        }

        return (size == 4) ? uct_ep_atomic32_fetch(ep, op, value, narrow, at,
                                                   key, comp) :
                             uct_ep_atomic64_fetch(ep, op, value, wide, at, key,
                                                   comp);
    }

    uint64_t model_of(const place &word) const
    {
        uint64_t held = 0;

        memcpy(&held, &word.memory->model[word.offset], size);
        return held;
    }

    void expect(const place &word) const
    {
        const uint64_t old       = model_of(word);
        const bool matches       = (memcmp(&old, &compare, size) == 0);
        const uint64_t results[] = {old + value, old & value,
                                    old | value, old ^ value,
                                    value,       matches ? value : old};

        memcpy(&word.memory->model[word.offset], &results[op], size);
    }
};

/* Sends random atomics on eight words, with a fence or a fenced put between
 * them. Each fetch has 8 bytes of @a results to itself. */
inline void send_random_amos(const entity &sender, const place &words,
                             const place &results, const place &source)
{
    std::mt19937_64 random(1);
    completion comp;

    for (size_t at = 0; at < results.memory->size(); at += 8) {
        const place word   = words + (8 * (random() % 8));
        const amo next     = amo::draw(random, word);
        const bool fetches = !next.can_post() || (random() % 2);

        if (sender.retry([&] {
                return next.send(sender.ep, word,
                                 fetches ? (results + at).pointer() : nullptr,
                                 &comp);
            }) == UCS_INPROGRESS) {
            ++comp.count;
        }

        if (fetches) {
            (results + at).expect(word, next.size);
        }
        next.expect(word);

        UCS_CHECK(uct_ep_fence(sender.ep, 0));
        if (random() % 8 == 0) {
            UCS_CHECK(sender.retry(
                    [&] { return sender.put(words, source + at, 64); }));
            UCS_CHECK(uct_ep_fence(sender.ep, 0));
        }
    }

    EXPECT_OK(sender.flush());
    EXPECT_EQ(1, comp.count);
    EXPECT_OK(comp.status);
}

#endif
