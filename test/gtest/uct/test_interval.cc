/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The tree that indexes registrations, against a plain list */

#include "seeds.h"
#include "util/interval.h"

#include <list>
#include <random>
#include <set>

TEST(interval, tree_finds_what_a_list_does)
{
    for_seeds(8, [](unsigned seed) {
        std::mt19937 random(seed);
        uct_replay_interval_tree_t tree = {};
        std::list<uct_replay_interval_t> all;

        for (int step = 0; step < 1000; ++step) {
            const uint64_t start = random() % 1000;
            const uint64_t end   = start + 1 + (random() % (4u << seed % 6));

            if (((random() % 5) < 2) && !all.empty()) {
                const auto gone = std::next(all.begin(),
                                            long(random() % all.size()));
                ASSERT_TRUE(uct_replay_interval_remove(&tree, &*gone));
                all.erase(gone);
                continue;
            }

            std::multiset<const void *> expected, found;
            uct_replay_interval_t *each;
            for (const uct_replay_interval_t &other : all) {
                if ((other.start < end) && (start < other.end)) {
                    expected.insert(&other);
                }
            }

            uct_replay_interval_for_each(each, &tree, start, end) {
                found.insert(each);
            }
            ASSERT_EQ(expected, found);

            all.push_back({start, end, 0, {}, 0});
            uct_replay_interval_insert(&tree, &all.back());
        }
    });
}

static size_t depth_of(const uct_replay_interval_t *node)
{
    return (node == nullptr) ? 0 :
                               1 + std::max(depth_of(node->children[0]),
                                            depth_of(node->children[1]));
}

TEST(interval, tree_stays_shallow_when_ranges_come_in_order)
{
    std::vector<uct_replay_interval_t> all(16000);
    uct_replay_interval_tree_t tree = {};
    uint64_t start                  = 0;

    for (uct_replay_interval_t &each : all) {
        each.start = (start += 8192);
        each.end   = start + 4096;
        uct_replay_interval_insert(&tree, &each);
    }

    EXPECT_LT(depth_of(tree.root), 60u);
}
