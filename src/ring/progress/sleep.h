/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Spinning and sleeping between rounds of progress.
 *
 * At most one sleeper, the watcher, sleeps on the ring's file descriptors. It
 * is the progress thread if there is one. Any other sleeps until a thread that
 * holds the lock raises an event that it wants.
 */

#ifndef UCX_REPLAY_RING_PROGRESS_SLEEP_H_
#define UCX_REPLAY_RING_PROGRESS_SLEEP_H_

#include "ring/core/state.h"

/* A thread that waits. Zero the members that have no comment. */
typedef struct {
    double deadline;        /* no sleep lasts beyond it */
    uct_replay_need_t need; /* the result of the last progress */
    unsigned events;        /* the RING_EVENT_ bits that it waits for */
    int must_poll;          /* it waits for something that raises no event */
    int is_progress_thread; /* and not a public call */
    int is_idle;
    double idle_since;
    double spin_until;
    unsigned num_misses;
} ring_wait_t;

/**
 * Drop the lock until progress is worth making again. If the last progress did
 * some work, or did so only a moment ago, this just lets other threads in.
 */
void ring_pause(ring_t *ring, ring_wait_t *wait, double now);

#endif
