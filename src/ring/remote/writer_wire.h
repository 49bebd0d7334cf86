/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * What a writer and its owner say over their stream socket.
 *
 * The owner begins with a hello, which brings the file of a table on the host.
 * Such a writer sends nothing but a goodbye, and the socket's end without one
 * shows that it died. Any other writer sends requests. A second learner is a
 * writer that asks to join.
 */

#ifndef UCX_REPLAY_RING_REMOTE_WRITER_WIRE_H_
#define UCX_REPLAY_RING_REMOTE_WRITER_WIRE_H_

#include "ring/core/step_layout.h"

#include <ucs/sys/math.h>

/* It covers the table's file too */
#define RING_WRITER_VERSION 1

/* A handle is the socket's name, which is this and a random number */
#define RING_WRITER_PREFIX "ucx-replay-sampler-"

#define RING_WRITER_REQUEST_SIZE UCS_MBYTE

typedef struct {
    uint32_t version;
    uint32_t writer; /* its number in a busy stamp */
    ring_step_format_t format;
} ring_writer_hello_t;

typedef enum {
    /* The values follow, field after field, in the layout's order */
    RING_WRITER_ADD,
    RING_WRITER_FLUSH, /* the owner answers with one byte */
    RING_WRITER_GOODBYE,
    RING_WRITER_JOIN /* as a learner; the answer is below */
} ring_writer_request_type_t;

typedef struct {
    uint32_t type;
    uint32_t num_envs;
    uint64_t num_steps;
} ring_writer_request_t;

typedef struct {
    int32_t status;
    uint32_t learner;
    uint32_t has_priorities;
    float max_mass;
    double alpha;
    double eps;
    uint64_t admitted; /* the masses below this id are in the table's file */
    uint64_t journal_ends[UCT_REPLAY_MAX_LEARNERS]; /* that those have taken in
                                                     */
} ring_learner_welcome_t;

/* The most steps of each environment in one request */
static inline size_t
ring_writer_request_steps(const ring_step_format_t *format, size_t num_envs)
{
    return (RING_WRITER_REQUEST_SIZE / (num_envs * format->step_size)) + 1;
}

#endif
