/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The thread that serves a sampler's writers on other machines */

#ifndef UCX_REPLAY_RING_PROGRESS_NETWORK_SERVICE_H_
#define UCX_REPLAY_RING_PROGRESS_NETWORK_SERVICE_H_

#include "ring/core/sampler.h"

/**
 * Start it unless it is running.
 *
 * @param handle_p  Receives the local handle with what other machines need.
 */
ucs_status_t ring_network_service_start(ring_sampler_t *sampler,
                                        const char *local_handle,
                                        const char **handle_p);

void ring_network_service_stop(ring_sampler_t *sampler);

#endif
