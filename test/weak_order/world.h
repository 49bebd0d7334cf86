/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Two processes in the model: a real client and a real server, with stand-ins
 * for the kernel, the clock and the scheduler */

#ifndef TEST_WORLD_H_
#define TEST_WORLD_H_

#include "model.h"

#include "uct/replay/peer/client.h"

#define WORLD_KEY       UCS_BIT(32)
#define WORLD_NUM_WORDS 2

typedef struct {
    uct_replay_fifo_t fifo;
    /* The server's memory that WORLD_KEY opens */
    uint64_t plain[WORLD_NUM_WORDS];
    _Atomic uint64_t polled[WORLD_NUM_WORDS];
} world_memory_t;

typedef struct {
    uct_replay_poller_t poller;
    uct_replay_sched_t sched;
    uct_base_iface_t iface;
    uct_replay_conn_t *conn;
    int has_doorbell;
    int has_timer;
    int has_slept;
} world_side_t;

extern world_memory_t world_memory;
extern world_side_t world_client, world_server;

/**
 * Connect the two sides, with an empty FIFO. The last run's are freed.
 *
 * @param has_direct  The client may take over from a silent server.
 */
uct_replay_client_t *world_open(int has_direct, uct_am_callback_t on_message);

/**
 * Do as a worker does: make progress, or arm the interface and sleep.
 *
 * @param is_done  If this holds once the interface is armed, do not sleep.
 */
void world_progress(world_side_t *side, int (*is_done)(void));

#endif
