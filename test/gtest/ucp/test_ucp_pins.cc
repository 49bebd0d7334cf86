/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Under UCP, memory is pinned from ucp_mem_map to ucp_mem_unmap and at no other
 * time, whatever UCP's registration cache holds */

#include "seeds.h"
#include "ucp_fixture.h"

#include <ucm/api/ucm.h>

#include <bitset>
#include <list>
#include <random>
#include <sys/mman.h>

/* A whole number of pages on every system */
static constexpr size_t UNIT      = 64 * KIB;
static constexpr size_t NUM_UNITS = 16;
static constexpr size_t ARENA     = NUM_UNITS * UNIT;

class ucp_pins : public ucp_test {
protected:
    struct range {
        size_t start;
        size_t end;

        bool overlaps(const range &other) const
        {
            return (start < other.end) && (other.start < end);
        }
    };

    /* The model of one ucp_mem_map */
    struct mapping {
        range span;
        ucp_mem_h memh;
        std::bitset<NUM_UNITS> freed;
    };

    void SetUp() override
    {
        ucp_test::SetUp();
        host   = pageable(ARENA);
        device = unregistered(kind::DEVICE, ARENA);
    }

    void TearDown() override
    {
        unmap_all();
        ucp_test::TearDown();
    }

    void map_range(const range &span)
    {
        ucp_mem_map_params_t params = {};
        ucp_mem_h memh;

        params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                            UCP_MEM_MAP_PARAM_FIELD_LENGTH;
        params.address = host.memory->at(span.start);
        params.length  = span.end - span.start;
        UCS_CHECK(ucp_mem_map(context, &params, &memh));
        mappings.push_back({span, memh, {}});
    }

    void unmap(size_t index)
    {
        const auto gone = std::next(mappings.begin(), long(index));

        EXPECT_OK(ucp_mem_unmap(context, gone->memh));
        mappings.erase(gone);
    }

    void unmap_all()
    {
        while (!mappings.empty()) {
            unmap(0);
        }
    }

    void send(const place &to, const place &from, const range &span)
    {
        const place dst = to + span.start, src = from + span.start;
        const size_t length = span.end - span.start;

        from.memory->refill();
        void *received = ucp_tag_recv_nbx(receiver, dst.pointer(), length, 7,
                                          ~0ul, &plain);
        EXPECT_OK(wait(ucp_tag_send_nbx(ep, src.pointer(), length, 7, &plain)));
        EXPECT_OK(wait(received));
        dst.expect(src, length);
        EXPECT_TRUE(all_buffers_are_right());
    }

    /* Gives whole units new pages, by mapping over them or by madvise */
    void replace_pages(const range &span, bool is_freed)
    {
        uint8_t *address    = host.memory->at(span.start);
        const size_t length = span.end - span.start;

        if (is_freed) {
            ASSERT_EQ(address,
                      mmap(address, length, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
        } else {
            ASSERT_EQ(0, madvise(address, length, MADV_DONTNEED));
        }

        if (has_mock()) {
            the_mock.remap(address, length);
        }

        for (mapping &each : mappings) {
            for (size_t at = span.start; at < span.end; at += UNIT) {
                each.freed[at / UNIT] = each.freed[at / UNIT] ||
                                        (is_freed &&
                                         each.span.overlaps({at, at + UNIT}));
            }
        }

        host.memory->refill();
    }

    /*
     * A byte may be pinned only if a mapping holds it, with the pages that were
     * mapped. After a transfer it must be, if that mapping has lost no page.
     */
    void check_byte(size_t at, bool follows_transfer)
    {
        bool may = false, must = false;

        for (const mapping &each : mappings) {
            if (each.span.overlaps({at, at + 1})) {
                may  |= !each.freed[at / UNIT];
                must |= follows_transfer && each.freed.none();
            }
        }

        const bool is_pinned = gpu().is_pinned(host.memory->at(at));
        EXPECT_TRUE(is_pinned ? may : !must)
                << "byte " << at << (is_pinned ? " is" : " is not")
                << " pinned";
    }

    void check_pins(bool follows_transfer)
    {
        for (size_t at = 0; at < ARENA; at += UNIT) {
            check_byte(at, follows_transfer);
            check_byte(at + UNIT - 1, follows_transfer);
        }

        for (const mapping &each : mappings) {
            for (const size_t at : {each.span.start - 1, each.span.start,
                                    each.span.end - 1, each.span.end}) {
                check_byte(at % ARENA, follows_transfer);
            }
        }
    }

    /* The program's own copy reads the old pages if a stale pin is left */
    void copy_one_byte(size_t at)
    {
        gpu_copy(device.memory->at(at), host.memory->at(at), 1);
        (device + at).expect(host + at, 1);
        EXPECT_TRUE(all_buffers_are_right());
    }

    void take_random_step(std::mt19937 &random)
    {
        const size_t first    = random() % NUM_UNITS;
        const size_t count    = 1 + (random() % (NUM_UNITS - first));
        const range units     = {first * UNIT, (first + count) * UNIT};
        const range span      = ((random() % 2) == 0) ?
                                        units :
                                        range{units.start + (random() % 5000),
                                         units.end - (random() % 5000)};
        const unsigned action = random() % 8;

        SCOPED_TRACE("action " + std::to_string(action) + " on " +
                     std::to_string(span.start) + ".." +
                     std::to_string(span.end));
        if (action < 2) {
            (action == 0) ? send(device, host, span) : send(host, device, span);
        } else if (action < 4) {
            map_range(span);
        } else if (action >= 6) {
            replace_pages(units, action == 6);
            copy_one_byte(span.start);
        } else if (!mappings.empty()) {
            unmap(random() % mappings.size());
        }

        check_pins(action < 2);

        /* A mapping that has lost pages gives a warning */
        if (std::any_of(mappings.begin(), mappings.end(),
                        [](const mapping &each) { return each.freed.any(); })) {
            take_log();
        }
    }

    place host{};
    place device{};
    std::list<mapping> mappings;
};

TEST_P(ucp_pins, end_with_the_mapping_even_after_a_send)
{
    map_range({0, ARENA});
    send(device, host, {0, ARENA});
    EXPECT_TRUE(gpu().is_pinned(host.pointer()));
    unmap_all();
    EXPECT_FALSE(gpu().is_pinned(host.pointer()));
}

TEST_P(ucp_pins, begin_with_the_mapping_even_after_a_send)
{
    send(device, host, {0, ARENA});
    EXPECT_FALSE(gpu().is_pinned(host.pointer()));
    map_range({0, ARENA});
    EXPECT_TRUE(gpu().is_pinned(host.pointer()));
}

TEST_P(ucp_pins, follow_a_model_through_random_steps)
{
    SKIP_UNLESS(ucm_global_opts.enable_events, "UCX's memory events are off");

    for_seeds(6, [this](unsigned seed) {
        std::mt19937 random(seed);

        start({{"RCACHE_ENABLE", ((seed % 2) != 0) ? "y" : "n"},
               {"RNDV_THRESH", "4096"}});
        for (int step = 0; (step < 120) && !HasFailure(); ++step) {
            take_random_step(random);
        }

        unmap_all();
        check_pins(false);
    });
}

ENGINE_SUITE(ucp_pins, kernel_engines);
