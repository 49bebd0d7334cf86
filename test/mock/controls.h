/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The functions with which a test controls a mock driver. Each is exported as
 * gpu_mock_NAME, and a gtest case calls it as the_mock.NAME.
 *
 * The mocks also read the environment. GPU_MOCK_CORRUPTS makes each DMA to the
 * device change one byte. GPU_MOCK_LACKS is the number of a CUDA device
 * attribute to report as zero. GPU_MOCK_IS_PROMPT makes that pace the default.
 */

#ifndef TEST_MOCK_CONTROLS_H_
#define TEST_MOCK_CONTROLS_H_

#include <cstddef>

/* clang-format off */
#define GPU_MOCK_CONTROLS(_each) \
    /* Makes the nth call from now fail, counting calls to one function, */ \
    /* or with NULL to any. After a sticky failure every call fails, as */ \
    /* after a fault in a kernel. */ \
    _each(fail, const char *function, unsigned nth, int is_sticky) \
    /* Cancels fail(). Returns whether the failing call was reached. */ \
    _each(heal, void) \
    /* Takes a gpu_mock_pace */ \
    _each(set_pace, int pace) \
    /* Reports that these pages were replaced, which makes their pins stale */ \
    _each(remap, void *address, size_t length) \
    /* Makes the HIP mock treat an allocation as one made through HSA */ \
    _each(disown, void *address) \
    /* Counts streams, events, modules, pins, allocations and handles */ \
    _each(count_objects, void) \
    /* If the driver was misused, returns nonzero and the first violation, */ \
    /* and clears them all */ \
    _each(take_violation, char *text, size_t max)
/* clang-format on */

/* The mock imports a memfd with one of these names as another API's memory or
 * timeline. A timeline's file holds its 64-bit value. */
#define GPU_MOCK_FOREIGN_MEMORY   "foreign memory"
#define GPU_MOCK_FOREIGN_TIMELINE "foreign timeline"

/* When the work that is queued on streams runs */
enum gpu_mock_pace {
    /* A background thread runs the streams, in random order. The default. */
    GPU_MOCK_FREE,
    /* Work runs only when a call blocks on it. Polling does not advance it. */
    GPU_MOCK_HELD,
    /* Work runs on every second poll, so a test is exactly repeatable */
    GPU_MOCK_STEPPED,
    /* As FREE, but work on an idle stream runs before its call returns. Only
     * then do copies follow one another as closely as on a GPU. */
    GPU_MOCK_PROMPT
};

#endif
