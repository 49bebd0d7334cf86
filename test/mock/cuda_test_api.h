/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* CUDA driver functions that the tests call but the transport does not */

#ifndef TEST_CUDA_TEST_API_H_
#define TEST_CUDA_TEST_API_H_

#include "uct/cuda_copy/driver.h"

/* clang-format off */
#define CUDA_TEST_FUNCTIONS(_each) \
    _each(cuCtxCreate_v2, void**, unsigned, int) \
    _each(cuCtxDestroy_v2, void*) \
    _each(cuCtxSetCurrent, void*) \
    _each(cuDevicePrimaryCtxReset_v2, int) \
    _each(cuDeviceGetDevResource, int, void*, int) \
    _each(cuDevResourceGenerateDesc, void**, void*, unsigned) \
    _each(cuGreenCtxCreate, void**, void*, int, unsigned) \
    _each(cuCtxFromGreenCtx, void**, void*) \
    _each(cuGreenCtxDestroy, void*) \
    _each(cuMemHostAlloc, void**, size_t, unsigned) \
    _each(cuMemFreeHost, void*) \
    _each(cuMemAllocAsync, uint64_t*, size_t, void*) \
    _each(cuStreamWaitValue32_v2, void*, uint64_t, uint32_t, unsigned) \
    _each(cuStreamBeginCapture_v2, void*, int) \
    _each(cuStreamEndCapture, void*, void**) \
    _each(cuGraphDestroy, void*)
/* clang-format on */

#endif
