/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_REPLAY_COPY_H_
#define UCT_REPLAY_COPY_H_

#include <stdint.h>

/* One contiguous copy. Kernels read these, so it holds no UCX type. */
typedef struct {
    uint64_t dst;
    uint64_t src;
    uint64_t length;
} uct_replay_copy_t;

#endif
