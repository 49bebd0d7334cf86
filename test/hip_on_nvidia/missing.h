/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Includes HIP's NVIDIA platform, and adds what HIP 5's headers lack to compile
 * with CUDA 12 and gcc. */

#ifndef TEST_HIP_ON_NVIDIA_MISSING_H_
#define TEST_HIP_ON_NVIDIA_MISSING_H_

/* CUDA 12 removed these. HIP uses them only in functions that we never call. */
#define cudaBindTexture(...)               cudaErrorNotSupported
#define cudaBindTexture2D(...)             cudaErrorNotSupported
#define cudaGetTextureAlignmentOffset(...) cudaErrorNotSupported

#pragma GCC diagnostic push
#ifndef __cplusplus
#pragma GCC diagnostic ignored "-Wimplicit-int"
#endif
#include <hip/hip_runtime_api.h>
#pragma GCC diagnostic pop

/* The engine takes the addresses of these, so they must be functions */
#define hipGetStreamDeviceId               get_stream_device
#define hipStreamIsCapturing               is_stream_capturing
#define hipThreadExchangeStreamCaptureMode exchange_capture_mode

/* Only the tests call these */
#define hipGraphDestroy(...) \
    hipCUDAErrorTohipError(cudaGraphDestroy(__VA_ARGS__))
#define hipStreamBeginCapture(...) \
    hipCUDAErrorTohipError(cudaStreamBeginCapture(__VA_ARGS__))
#define hipStreamEndCapture(...) \
    hipCUDAErrorTohipError(cudaStreamEndCapture(__VA_ARGS__))
#define hipStreamWaitValue32(_stream, _word, _value, _flags, _mask) \
    hipCUResultTohipError(cuStreamWaitValue32(_stream, (CUdeviceptr)(_word), \
                                              _value, _flags))

static inline int get_stream_device(hipStream_t stream)
{
    int ordinal = -1;

    cudaStreamGetDevice(stream, &ordinal);
    return ordinal;
}

static inline hipError_t
is_stream_capturing(hipStream_t stream, hipStreamCaptureStatus *status)
{
    return hipCUDAErrorTohipError(cudaStreamIsCapturing(stream, status));
}

static inline hipError_t exchange_capture_mode(hipStreamCaptureMode *mode)
{
    return hipCUDAErrorTohipError(cudaThreadExchangeStreamCaptureMode(mode));
}

#endif
