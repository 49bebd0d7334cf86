/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The thread of a shared sampler. It greets writers, cleans up after those that
 * die, appends their steps to a table on the device, and pins a table on the
 * host ahead of them, since a graph's launches never call us. A second
 * learner has one too, only to pin.
 */

#ifndef UCX_REPLAY_RING_PROGRESS_WRITER_SERVICE_H_
#define UCX_REPLAY_RING_PROGRESS_WRITER_SERVICE_H_

#include "ring/core/sampler.h"

/**
 * Start it unless it is running, and get the handle for writers.
 */
ucs_status_t ring_service_start(ring_sampler_t *sampler,
                                char handle[UCX_REPLAY_HANDLE_SIZE]);

void ring_service_stop(ring_sampler_t *sampler);

#endif
