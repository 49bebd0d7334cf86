/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Driver calls that only tests make, and the controls of the driver double.
 * The double exports both sets, and a real driver only the first.
 */

#ifndef TEST_CUDA_TEST_API_H_
#define TEST_CUDA_TEST_API_H_

#include "uct/cuda_copy/driver.h"

/* CUmemAllocationProp and CUmemAccessDesc, for memory on a device */
struct cuda_vmm_properties {
    int pinned_type      = 1;
    int handle_types     = 0;
    int location_type    = 1;
    int ordinal          = 0;
    uint64_t reserved[2] = {};
};

struct cuda_vmm_access {
    int location_type = 1;
    int ordinal       = 0;
    int read_write    = 3;
};

/* clang-format off */
#define CUDA_TEST_FUNCTIONS(_each) \
    _each(cuCtxCreate_v2, void**, unsigned, int) \
    _each(cuCtxDestroy_v2, void*) \
    _each(cuCtxSetCurrent, void*) \
    _each(cuDevicePrimaryCtxReset_v2, int) \
    _each(cuMemHostAlloc, void**, size_t, unsigned) \
    _each(cuMemFreeHost, void*) \
    _each(cuMemAllocAsync, uint64_t*, size_t, void*) \
    _each(cuMemAddressReserve, uint64_t*, size_t, size_t, uint64_t, uint64_t) \
    _each(cuMemAddressFree, uint64_t, size_t) \
    _each(cuMemCreate, uint64_t*, size_t, const cuda_vmm_properties*, uint64_t) \
    _each(cuMemRelease, uint64_t) \
    _each(cuMemMap, uint64_t, size_t, size_t, uint64_t, uint64_t) \
    _each(cuMemUnmap, uint64_t, size_t) \
    _each(cuMemSetAccess, uint64_t, size_t, const cuda_vmm_access*, size_t) \
    _each(cuStreamWaitValue32_v2, void*, uint64_t, uint32_t, unsigned) \
    _each(cuStreamBeginCapture_v2, void*, int) \
    _each(cuStreamEndCapture, void*, void**) \
    _each(cuGraphDestroy, void*)

#define CUDA_DOUBLE_FUNCTIONS(_each) \
    /* Fail the nth call from now, to one function or with NULL to any. */ \
    /* A sticky failure breaks the device, as a fault in a kernel does. */ \
    _each(cuda_double_fail, const char *function, unsigned nth, int is_sticky) \
    /* Stop failing. Returns whether the failure came. */ \
    _each(cuda_double_heal, void) \
    _each(cuda_double_set_pace, int pace) \
    /* The pages at this address were replaced, so pins of it are stale */ \
    _each(cuda_double_remap, void *address, size_t length) \
    /* Returns the number of streams, events, modules, pins and allocations */ \
    _each(cuda_double_count_objects, void) \
    /* Returns nonzero, with its text, if the driver was misused */ \
    _each(cuda_double_take_violation, char *text, size_t max)
/* clang-format on */

enum cuda_double_pace {
    /* A thread runs the streams, in random order */
    CUDA_DOUBLE_FREE,
    /* Nothing runs unless someone waits for it */
    CUDA_DOUBLE_HELD,
    /* Work runs when it is polled a second time, so that runs repeat exactly */
    CUDA_DOUBLE_STEPPED
};

#endif
