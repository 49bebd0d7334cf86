/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Writing steps into a table on the device, which only the owner can do */

#ifndef UCX_REPLAY_RING_CORE_STEP_APPEND_H_
#define UCX_REPLAY_RING_CORE_STEP_APPEND_H_

#include "sampler.h"

typedef struct {
    ring_envs_t *envs;
    const void *const *values;
    /* For each field in the program's order, whether its values are on the GPU
     */
    uint8_t is_on_gpu[UCX_REPLAY_MAX_FIELDS];
    size_t num_steps;
    void *stream;
} ring_add_t;

/**
 * The caller holds add_lock. If it fails, some of the steps were added.
 */
ucs_status_t ring_step_append(ring_sampler_t *sampler, const ring_add_t *add);

#endif
