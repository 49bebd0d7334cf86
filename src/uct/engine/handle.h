/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_REPLAY_HANDLE_H_
#define UCT_REPLAY_HANDLE_H_

#include <stdint.h>

#define UCT_REPLAY_UUID_SIZE 16

typedef enum {
    UCT_REPLAY_HANDLE_OPAQUE, /* another API's memory or timeline semaphore */
    UCT_REPLAY_HANDLE_MEMORY,
    UCT_REPLAY_HANDLE_TIMELINE
} uct_replay_handle_type_t;

/* Memory or a timeline, on its way to another process or API */
typedef struct {
    int fd;
    uct_replay_handle_type_t type;
    int is_dedicated;
    uint8_t uuid[UCT_REPLAY_UUID_SIZE]; /* the host's is zero */
    uint64_t size;                      /* of all that the fd stands for */
    uint64_t offset;
    uint64_t length;
} uct_replay_handle_t;

#endif
