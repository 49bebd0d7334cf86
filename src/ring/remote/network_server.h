/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The owner's end of the connections of writers on other machines */

#ifndef UCX_REPLAY_RING_REMOTE_NETWORK_SERVER_H_
#define UCX_REPLAY_RING_REMOTE_NETWORK_SERVER_H_

#include "network.h"

#include "ring/core/sampler.h"

typedef struct {
    ring_sampler_t *sampler;
    ring_network_t network;
    uint64_t secret[2];
    ucs_list_link_t conns;
    unsigned num_conns;
    int has_warned;
} ring_network_server_t;

/**
 * Start a zeroed server. Call ring_network_server_stop even if this fails.
 */
ucs_status_t ring_network_server_start(ring_network_server_t *server,
                                       ring_sampler_t *sampler);

void ring_network_server_stop(ring_network_server_t *server);

/**
 * @return Zero if there was nothing to do.
 */
unsigned ring_network_server_progress(ring_network_server_t *server);

#endif
