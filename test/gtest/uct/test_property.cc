/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Checks random operations against a model in which each copy happens when it
 * is posted. The model is right as long as a fence separates conflicting
 * copies. So the generator adds a fence wherever one is needed, and others at
 * random.
 */

#include "partner.h"
#include "seeds.h"

#include <random>

static constexpr size_t SIZE        = 2 * MIB;
static constexpr unsigned NUM_STEPS = 400;

class property : public pair_test {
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

        if (!memory.memory->is_foreign() && (below(4) == 0)) {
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

    bool picks_put(const place &to, const place &from)
    {
        return to.memory->is_foreign() ||
               (!from.memory->is_foreign() && (below(2) == 0));
    }

    void post_copy(const place &to, const place &from)
    {
        const size_t length = random_length(SIZE);
        const place dst     = random_place(to, length),
                    src     = random_place(from, length);
        const bool is_short = below(4) == 0;
        const bool is_put   = picks_put(to, from);

        order_after_conflicts({{dst, length, true}, {src, length, false}});
        post([&](uct_completion_t *comp) {
            if (is_short) {
                return is_put ? e->put_short(dst, src, length) :
                                e->get_short(dst, src, length);
            }
            return is_put ? e->put(dst, src, length, comp) :
                            e->get(dst, src, length, comp);
        });
    }

    /* Posts a list of rows, which may be adjacent in the source, the
     * destination, both or neither */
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
        const auto copy = picks_put(to, from) ? &entity::put_sgl :
                                                &entity::get_sgl;
        post([&](uct_completion_t *comp) {
            return ((*e).*copy)(dsts, srcs, lengths, comp);
        });
    }

    std::vector<place> make_memories()
    {
        std::vector<place> memories = {target(SIZE), target(SIZE), pinned(SIZE),
                                       pageable(SIZE), pageable(SIZE)};

        /* The last buffer gets two adjacent pins, with pageable memory around
         * them */
        e->register_range(memories.back().memory->at(300001), 500000);
        e->register_range(memories.back().memory->at(800001), 400000);
        if (is_gpu()) {
            memories.push_back(
                    registered(pick<kind>({kind::MANAGED, kind::POOL,
                                           gpu().device_kinds.back()}),
                               SIZE));
        }

        return memories;
    }

    void step(const place &to, const place &from)
    {
        const size_t what   = below(100);
        const bool has_list = (ucx_minor() != 20) || !to.memory->is_foreign();

        if ((what < 55) || ((what < 85) && !has_list)) {
            post_copy(to, from);
        } else if (what < 85) {
            post_list(to, from);
        } else if (what < 88) {
            fence();
        } else if (what < 99) {
            e->progress();
        } else {
            finish();
            m_unfenced.clear();
        }
    }

    void open_at_random(unsigned seed)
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
    }

    void run_alone(unsigned seed)
    {
        open_at_random(seed);

        const std::vector<place> memories = make_memories();
        for (unsigned i = 0; i < NUM_STEPS; ++i) {
            const size_t to = below(memories.size());
            step(memories[to], memories[(to + 1 + below(memories.size() - 1)) %
                                        memories.size()]);
        }

        check_completions();
    }

    void run_server(unsigned seed)
    {
        open_at_random(~seed);

        const place owned[] = {target(SIZE), pinned(SIZE),
                               registered(kind::SHARED, SIZE)};
        connect_pair();
        for (const place &memory : owned) {
            offer(memory);
        }

        for (const place &memory : owned) {
            expect_model(memory);
        }
        EXPECT_TRUE(all_buffers_are_right());
    }

    void run_client(unsigned seed)
    {
        open_at_random(seed);

        std::vector<place> locals = make_memories();
        locals.push_back(registered(kind::SHARED, SIZE));
        locals.push_back(unregistered(kind::SHARED, SIZE));
        connect_pair();

        const std::vector<place> remotes = {accept(), accept(), accept()};
        for (unsigned i = 0; i < NUM_STEPS; ++i) {
            const place local = pick(locals), remote = pick(remotes);
            (below(3) == 0) ? step(local, remote) : step(remote, local);
        }

        check_completions();
        for (const place &memory : remotes) {
            report_model(memory);
        }
    }

    void check_completions()
    {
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
    for_seeds(16, [this](unsigned seed) { run_alone(seed); });
}

TEST_P(property, random_operations_on_another_process_match_the_model)
{
    split([this] { for_seeds(4, [this](unsigned seed) { run_server(seed); }); },
          [this] { for_seeds(4, [this](unsigned seed) { run_client(seed); }); },
          child_has::THIS_ENGINE);
}

ENGINE_SUITE(property, all_engines);
