/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The description of a transfer: a submit, a gather or an append */

#ifndef UCX_REPLAY_RING_CORE_REQUEST_H_
#define UCX_REPLAY_RING_CORE_REQUEST_H_

#include <ucx_replay/ring.h>

typedef enum {
    RING_OP_SUBMIT,
    RING_OP_GATHER,
    RING_OP_APPEND
} ring_op_t;

/* What a transfer does. It holds no pointers, and a producer sends it to the
 * owner as it is, so its layout is part of the wire format. */
typedef struct {
    uint32_t op; /* ring_op_t */
    uint32_t slot;
    uint32_t is_timed;
    uint32_t num_buffers; /* 1 for a submit, otherwise one for each table */
    uint64_t tick;
    uint64_t seed;
    uint64_t sample_count;
    ucx_replay_table_t tables[UCX_REPLAY_MAX_TABLES];
    uint64_t lengths[UCX_REPLAY_MAX_TABLES];
} ring_request_t;

/* The rows that a gather reads, and where in the slot it puts them */
typedef struct {
    const void *indices;
    size_t index_size;
    size_t num_indices;
    size_t run_length;
    const size_t *offsets; /* NULL for the default layout */
} ring_selection_t;

/* A request, with the arguments that are valid only in this process */
typedef struct {
    ring_request_t request;
    const void *sources[UCX_REPLAY_MAX_TABLES];
    ring_selection_t selection;
    void *destination; /* NULL unless it is filled instead of a slot */
    size_t destination_size;
    void *stream;
    int is_remote;       /* a producer started it */
    int may_be_in_place; /* UCX_REPLAY_TRANSFER_FLAG_ASSIGN */
    double start_time;   /* when the call began */
} ring_transfer_t;

/* The name of the public function, for logs, traces and profilers */
static inline const char *ring_op_name(ring_op_t op)
{
    return (op == RING_OP_SUBMIT) ? "ucx_replay_submit" :
           (op == RING_OP_GATHER) ? "ucx_replay_gather" :
                                    "ucx_replay_append";
}

static inline size_t ring_request_bytes(const ring_request_t *request)
{
    size_t bytes = 0;
    unsigned i;

    for (i = 0; i < request->num_buffers; ++i) {
        bytes += request->lengths[i];
    }

    return bytes;
}

#endif
