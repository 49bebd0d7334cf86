/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The seeds of the property tests */

#ifndef TEST_SEEDS_H_
#define TEST_SEEDS_H_

#include "fixture.h"

/* Calls run for each seed, until the test fails. UCX_REPLAY_TEST_SEEDS
 * overrides their number. */
inline void for_seeds(unsigned usual, const std::function<void(unsigned)> &run)
{
    const char *wanted       = getenv("UCX_REPLAY_TEST_SEEDS");
    const unsigned long last = (wanted != nullptr) ? std::stoul(wanted) :
                               IS_SANITIZED        ? ((usual + 3) / 4) :
                                                     usual;

    for (unsigned seed = 1; (seed <= last) && !::testing::Test::HasFailure();
         ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        run(seed);
    }
}

#endif
