/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The owner's end of one writer's connection */

#ifndef UCX_REPLAY_RING_REMOTE_WRITER_SERVER_H_
#define UCX_REPLAY_RING_REMOTE_WRITER_SERVER_H_

#include "writer_wire.h"

#include "ring/core/sampler.h"

typedef struct {
    ucs_list_link_t link;
    uct_replay_fd_t fd;
    uint32_t number;
    unsigned learner; /* zero unless it has joined */
    ring_writer_request_t request;
    size_t num_received; /* bytes of the request and its values */
    ring_envs_t envs;    /* these two come with the first add */
    char *values;
} ring_writer_conn_t;

/*
 * These two return zero if the connection is over, and must be closed.
 */

int ring_writer_conn_greet(ring_writer_conn_t *conn, ring_sampler_t *sampler);

/**
 * Read what has come, up to the end of one request, and carry that out.
 */
int ring_writer_conn_serve(ring_writer_conn_t *conn, ring_sampler_t *sampler);

void ring_writer_conn_close(ring_writer_conn_t *conn, ring_sampler_t *sampler);

/**
 * Add steps that ring_steps_pack has packed, on behalf of a writer.
 */
ucs_status_t ring_add_packed(ring_sampler_t *sampler, ring_envs_t *envs,
                             const char *packed, size_t num_steps);

#endif
