/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Writers on other machines, which reach their owner through UCP.
 *
 * The writer sends an active message with the secret and its own address. The
 * owner answers with a tagged welcome, which names a random tag. Each message
 * with that tag is one add, laid out as on the local socket. UCP keeps their
 * order, and a rendezvous or a full socket holds the writer back.
 *
 * An owner that closes sends an empty message after the welcome. A process that
 * it has forked may hold its sockets open, so the writer would never notice.
 */

#ifndef UCX_REPLAY_RING_REMOTE_NETWORK_H_
#define UCX_REPLAY_RING_REMOTE_NETWORK_H_

#include "writer_wire.h"

#include <ucp/api/ucp.h>

#define RING_NETWORK_HELLO_ID 0

/* The receives that the owner has posted for each writer */
#define RING_NETWORK_DEPTH 2

/* A message stays in the CPU's cache, and fits a segment of UCX's tcp */
#define RING_NETWORK_MESSAGE_SIZE (256 * UCS_KBYTE)
#define RING_NETWORK_SEGMENT_SIZE "260k"

/* How long each stage of closing may wait for the other side */
#define RING_NETWORK_CLOSE_SEC 1.0

/* Of one step of all of a writer's environments */
#define RING_NETWORK_MAX_STEP_SIZE UCS_GBYTE

/* After the local handle come the secret and the worker's address, in hex */
#define RING_NETWORK_HANDLE        " %016lx%016lx"
#define RING_NETWORK_SECRET_DIGITS 32

/* The header of the active message, whose data is the writer's address */
typedef struct {
    uint64_t secret[2];
    uint64_t tag; /* for the welcome */
    uint32_t version;
    uint32_t num_envs;
} ring_network_hello_t;

typedef struct {
    int64_t status;
    uint64_t tag;
    ring_step_format_t format;
} ring_network_welcome_t;

/* A worker, which one thread at a time uses */
typedef struct {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_worker_attr_t attr; /* with its address */
    int fd;                 /* readable when it has work, once armed */
} ring_network_t;

/**
 * Open a zeroed worker. Call ring_network_close even if this fails.
 */
ucs_status_t ring_network_open(ring_network_t *network);

void ring_network_close(ring_network_t *network);

/**
 * @param status_p  Receives the endpoint's failure, whenever that comes.
 */
ucs_status_t ring_network_connect(ring_network_t *network, const void *address,
                                  ucs_status_t *status_p, ucp_ep_h *ep_p);

/**
 * Close an endpoint at once, which fails all that is under way on it.
 */
void ring_network_disconnect(ucp_ep_h ep);

/* The most steps of each environment in one message */
static inline size_t
ring_network_message_steps(const ring_step_format_t *format, size_t num_envs)
{
    return (RING_NETWORK_MESSAGE_SIZE / (num_envs * format->step_size)) ?: 1;
}

static inline size_t
ring_network_message_size(const ring_step_format_t *format, size_t num_envs)
{
    return ring_network_message_steps(format, num_envs) * num_envs *
           format->step_size;
}

#endif
