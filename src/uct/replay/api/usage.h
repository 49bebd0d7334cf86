/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * How a job tells ucx_replay_run --report which paths its bytes took. Each
 * worker counts in a file of its own, which it maps, so the counts outlive a
 * process that is killed.
 */

#ifndef UCT_REPLAY_USAGE_H_
#define UCT_REPLAY_USAGE_H_

#include <stdint.h>

/* Names the folder of those files */
#define UCT_REPLAY_USAGE_VARIABLE "REPLAY_COPY_USAGE_FOLDER"

/* In bytes, unless the name says otherwise */
typedef struct {
    /* Each copied byte is in one of these */
    uint64_t pinned;   /* between a GPU and pinned memory */
    uint64_t pageable; /* between a GPU and pageable memory */
    uint64_t blocking; /* to or from a GPU, while the caller waited */
    uint64_t on_device;
    uint64_t on_host;

    uint64_t num_blocking;
    uint64_t num_lingered; /* blocking copies that the lingering kernel made */
    uint64_t bounced;      /* sent from host memory that a peer cannot map */
} uct_replay_usage_t;

#endif
