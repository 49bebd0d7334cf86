/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_REPLAY_HOST_SAMPLER_H_
#define UCT_REPLAY_HOST_SAMPLER_H_

#include "uct/engine/engine.h"

extern const uct_replay_sampler_ops_t uct_replay_host_sampler_ops;

#endif
