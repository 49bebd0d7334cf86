/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* All the kernels, as the one module that nvcc and hipcc build for an engine */

#define UCT_REPLAY_LANE_FUNC static __device__ __forceinline__
#define UCT_REPLAY_UNROLL    _Pragma("unroll")

#include "copy.cu"
#include "gather.cu"
