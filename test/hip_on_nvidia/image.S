/*
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "uct/gpu/image.inc"

        embed_image uct_replay_rocm_image, "src/uct/cuda_copy/kernel.fatbin"
