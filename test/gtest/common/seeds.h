/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The seeds of the property tests */

#ifndef TEST_SEEDS_H_
#define TEST_SEEDS_H_

#include "fixture.h"

inline unsigned num_seeds(unsigned usual)
{
    const char *wanted = getenv("UCX_REPLAY_TEST_SEEDS");

    return (wanted != nullptr) ? std::stoul(wanted) :
           IS_SANITIZED        ? ((usual + 3) / 4) :
                                 usual;
}

/* Calls run for each seed, until the test fails */
inline void for_seeds(unsigned usual, const std::function<void(unsigned)> &run)
{
    const unsigned last = num_seeds(usual);

    for (unsigned seed = 1; (seed <= last) && !::testing::Test::HasFailure();
         ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        run(seed);
    }
}

#endif
