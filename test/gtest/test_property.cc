/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Random operations against the simplest model: each copy happens when it is
 * posted. That is right as long as copies that conflict have a fence between
 * them, so the generator adds one exactly where it must, and at random.
 */

#include "fixture.h"

#include <random>

static constexpr size_t SIZE        = 2 * MIB;
static constexpr unsigned NUM_STEPS = 400;

class property : public engine_test {
protected:
    struct access {
        place where;
        size_t length;
        bool is_write;

        bool conflicts(const access &other) const
        {
            return (is_write || other.is_write) &&
                   (where.address() < (other.where.address() + other.length)) &&
                   (other.where.address() < (where.address() + length));
        }
    };

    size_t below(size_t limit)
    {
        return m_random() % limit;
    }

    template<typename T> T pick(const std::vector<T> &options)
    {
        return options[below(options.size())];
    }

    size_t random_length(size_t most)
    {
        return below(std::min(most, size_t(2) << below(21)) + 1);
    }

    place random_place(const place &memory, size_t length)
    {
        place result = memory + below(SIZE - length + 1);

        if (below(4) == 0) {
            result.keys = {};
        }
        return result;
    }

    void fence()
    {
        EXPECT_OK((below(2) == 0) ? uct_ep_fence(e->ep, 0) :
                                    uct_iface_fence(e->iface, 0));
        m_unfenced.clear();
    }

    void order_after_conflicts(const std::vector<access> &accesses)
    {
        const auto conflicts = [&](const access &earlier) {
            return std::any_of(accesses.begin(), accesses.end(),
                               [&](const access &later) {
                                   return later.conflicts(earlier);
                               });
        };

        if (std::any_of(m_unfenced.begin(), m_unfenced.end(), conflicts)) {
            fence();
        }
        m_unfenced.insert(m_unfenced.end(), accesses.begin(), accesses.end());
    }

    void post(const std::function<ucs_status_t(uct_completion_t *)> &operation)
    {
        completion *comp = (below(3) == 0) ? nullptr : &m_comps.emplace_back();
        const ucs_status_t status = e->retry([&] { return operation(comp); });

        UCS_CHECK(status);
        if ((status == UCS_OK) && (comp != nullptr)) {
            m_comps.pop_back();
        }
    }

    void post_copy(const place &to, const place &from)
    {
        const size_t length = random_length(SIZE);
        const place dst     = random_place(to, length),
                    src     = random_place(from, length);
        const size_t form   = below(8);

        order_after_conflicts({{dst, length, true}, {src, length, false}});
        post([&](uct_completion_t *comp) {
            return (form == 0) ? e->put_short(dst, src, length) :
                   (form == 1) ? e->get_short(dst, src, length) :
                   (form < 5)  ? e->put(dst, src, length, comp) :
                                 e->get(dst, src, length, comp);
        });
    }

    /* Rows that are neighbours on either side, on both or on neither */
    void post_list(const place &to, const place &from)
    {
        const size_t count   = 1 + below(60);
        const size_t most    = random_length(SIZE / count / 2);
        const bool is_packed = below(2) == 0;
        place dst            = random_place(to, 2 * count * most),
              src            = random_place(from, 2 * count * most);
        std::vector<place> dsts, srcs;
        std::vector<size_t> lengths;
        std::vector<access> accesses;

        for (size_t i = 0; i < count; ++i) {
            lengths.push_back((below(4) == 0) ? below(most + 1) : most);
            dsts.push_back(dst);
            srcs.push_back((below(3) == 0) ? random_place(from, most) : src);
            accesses.push_back({dsts.back(), lengths.back(), true});
            accesses.push_back({srcs.back(), lengths.back(), false});
            dst = dst + lengths.back() + (is_packed ? 0 : below(most + 1));
            src = src + lengths.back();
        }

        order_after_conflicts(accesses);
        post([&](uct_completion_t *comp) {
            return e->put_sgl(dsts, srcs, lengths, comp);
        });
    }

    std::vector<place> make_memories()
    {
        std::vector<place> memories = {target(SIZE), target(SIZE), pinned(SIZE),
                                       pageable(SIZE), pageable(SIZE)};

        /* The last has two pins that touch, with pageable memory around them */
        e->register_range(memories.back().memory->at(300001), 500000);
        e->register_range(memories.back().memory->at(800001), 400000);
        if (is_gpu()) {
            memories.push_back(registered(
                    pick<kind>({kind::MANAGED, kind::POOL, kind::VMM}), SIZE));
        }

        return memories;
    }

    void step(const std::vector<place> &memories)
    {
        const size_t to   = below(memories.size());
        const size_t from = (to + 1 + below(memories.size() - 1)) %
                            memories.size();
        const size_t what = below(100);

        if (what < 55) {
            post_copy(memories[to], memories[from]);
        } else if (what < 85) {
            post_list(memories[to], memories[from]);
        } else if (what < 88) {
            fence();
        } else if (what < 99) {
            e->progress();
        } else {
            finish();
            m_unfenced.clear();
        }
    }

    void run(unsigned seed)
    {
        m_random.seed(seed);
        clear();
        open({{"MAX_POLL", pick<std::string>({"1", "7", "1024"})},
              {"MAX_EVENTS", pick<std::string>({"1", "3", "256"})},
              {"COPY_THREADS", pick<std::string>({"0", "1", "3"})},
              {"BATCH_SIZE", pick<std::string>({"1", "64K", "2M", "inf"})},
              {"DMA_THRESH", pick<std::string>({"0", "5000", "1M", "inf"})},
              {"STAGING_SIZE", pick<std::string>({"1M", "1500001", "32M"})},
              {"STAGING_THRESH", pick<std::string>({"0", "256K", "inf"})}});

        const std::vector<place> memories = make_memories();
        for (unsigned i = 0; i < NUM_STEPS; ++i) {
            step(memories);
        }

        finish();
        for (const completion &comp : m_comps) {
            EXPECT_EQ(1u, comp.num_calls);
            EXPECT_OK(comp.status);
        }
        m_comps.clear();
        m_unfenced.clear();
    }

private:
    std::mt19937_64 m_random;
    std::vector<access> m_unfenced;
    std::deque<completion> m_comps;
};

TEST_P(property, random_operations_match_the_model)
{
    const char *wanted       = getenv("UCX_REPLAY_TEST_SEEDS");
    const unsigned long last = (wanted != nullptr) ? std::stoul(wanted) :
                               IS_SANITIZED        ? 4 :
                                                     16;

    for (unsigned seed = 1; (seed <= last) && !HasFailure(); ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        run(seed);
    }
}

ENGINE_SUITE(property, all_engines);
