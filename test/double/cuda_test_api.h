/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Calls of the CUDA driver that only tests make */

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
/* clang-format on */

#endif
