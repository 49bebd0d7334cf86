/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* HIP's NVIDIA platform, with the two calls that its older headers lack */

#ifndef TEST_HIP_ON_NVIDIA_MISSING_H_
#define TEST_HIP_ON_NVIDIA_MISSING_H_

/* The header is not quite C, in functions that nothing here calls */
#pragma GCC diagnostic push
#ifndef __cplusplus
#pragma GCC diagnostic ignored "-Wimplicit-int"
#pragma GCC diagnostic ignored "-Wimplicit-function-declaration"
#endif
#include <hip/hip_runtime_api.h>
#pragma GCC diagnostic pop

#define hipThreadExchangeStreamCaptureMode exchange_capture_mode
#define hipGetStreamDeviceId               get_stream_device

static inline hipError_t exchange_capture_mode(hipStreamCaptureMode *mode)
{
    return hipCUDAErrorTohipError(cudaThreadExchangeStreamCaptureMode(mode));
}

static inline int get_stream_device(hipStream_t stream)
{
    int ordinal = -1;

    cudaStreamGetDevice(stream, &ordinal);
    return ordinal;
}

#endif
