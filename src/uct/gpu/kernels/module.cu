/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Combines all the kernels into the one module that nvcc or hipcc builds */

#define UCT_REPLAY_LANE_FUNC static __device__ __forceinline__
#define UCT_REPLAY_UNROLL    _Pragma("unroll")

#include "amo.cu"
#include "copy.cu"
#include "gather.cu"
#include "linger.cu"
#include "sample.cu"
