/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The description of one copy, shared by host code and kernels */

#ifndef UCT_REPLAY_COPY_H_
#define UCT_REPLAY_COPY_H_

#include <stdint.h>

/* One contiguous copy. Kernels read this structure, so it uses no UCX type. */
typedef struct {
    uint64_t dst;
    uint64_t src;
    uint64_t length;
} uct_replay_copy_t;

#endif
