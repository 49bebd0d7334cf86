/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A stub ROCm engine for builds without HIP. It only reports why it is absent.
 */

#include "config.h"

#include "uct/engine/engine.h"

static const char *uct_replay_rocm_load(void)
{
    return "the plugin was built without HIP; configure it with --with-rocm=DIR";
}

static const uct_replay_gpu_ops_t uct_replay_rocm_gpu_ops = {
    .load = uct_replay_rocm_load};

const uct_replay_engine_t uct_replay_rocm_engine = {
    .name = "rocm", .gpu = &uct_replay_rocm_gpu_ops};
