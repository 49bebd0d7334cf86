/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* How a test steers a double. Each is exported as gpu_mock_NAME. */

#ifndef TEST_MOCK_CONTROLS_H_
#define TEST_MOCK_CONTROLS_H_

#include <cstddef>

/* clang-format off */
#define GPU_MOCK_CONTROLS(_each) \
    /* Fail the nth call from now, to one function or with NULL to any. */ \
    /* A sticky failure breaks the device, as a fault in a kernel does. */ \
    _each(fail, const char *function, unsigned nth, int is_sticky) \
    /* Stop failing. Returns whether the failure came. */ \
    _each(heal, void) \
    _each(set_pace, int pace) \
    /* The pages at this address were replaced, so pins of it are stale */ \
    _each(remap, void *address, size_t length) \
    /* To HIP's mock, this allocation is then one made through HSA */ \
    _each(disown, void *address) \
    /* Returns the number of streams, events, modules, pins and allocations */ \
    _each(count_objects, void) \
    /* Returns nonzero, with its text, if the driver was misused */ \
    _each(take_violation, char *text, size_t max)
/* clang-format on */

/* A memfd of such a name is another API's object. A timeline holds its value.
 */
#define GPU_MOCK_FOREIGN_MEMORY   "foreign memory"
#define GPU_MOCK_FOREIGN_TIMELINE "foreign timeline"

enum gpu_mock_pace {
    /* A thread runs the streams, in random order */
    GPU_MOCK_FREE,
    /* Nothing runs unless someone waits for it */
    GPU_MOCK_HELD,
    /* Work runs when it is polled a second time, so that runs repeat exactly */
    GPU_MOCK_STEPPED
};

#endif
