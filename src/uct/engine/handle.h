/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The description of memory or a timeline that is exported or imported */

#ifndef UCT_REPLAY_HANDLE_H_
#define UCT_REPLAY_HANDLE_H_

#include <stdint.h>

#define UCT_REPLAY_UUID_SIZE 16

typedef enum {
    UCT_REPLAY_HANDLE_OPAQUE, /* Another API's memory or timeline semaphore */
    UCT_REPLAY_HANDLE_MEMORY,
    UCT_REPLAY_HANDLE_TIMELINE
} uct_replay_handle_type_t;

/* Memory or a timeline, as passed to or from another process or API */
typedef struct {
    int fd;
    uct_replay_handle_type_t type;
    int is_dedicated;
    /* Of the device; all zeros for the host */
    uint8_t uuid[UCT_REPLAY_UUID_SIZE];
    uint64_t size; /* Size of the whole object behind the fd */
    uint64_t offset;
    uint64_t length;
} uct_replay_handle_t;

#endif
