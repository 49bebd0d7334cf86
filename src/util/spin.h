/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * When a waiter spins before it sleeps. Spinning saves the cost of waking up,
 * but only if the work comes in time. If it keeps coming late, then it is rare,
 * or whoever makes it needs this core.
 */

#ifndef UCT_REPLAY_SPIN_H_
#define UCT_REPLAY_SPIN_H_

/* About twice what it costs to sleep and be woken on an idle machine */
#define UCT_REPLAY_SPIN_SEC 100e-6

#define UCT_REPLAY_SPIN_FREE_MISSES 3
#define UCT_REPLAY_SPIN_RETRY       64

/**
 * Whether to spin. After a few misses, a waiter does so only now and then, to
 * see whether things have changed.
 *
 * @param num_misses  The waits since one last ended while it was spinning.
 */
static inline int uct_replay_should_spin(unsigned num_misses)
{
    return (num_misses <= UCT_REPLAY_SPIN_FREE_MISSES) ||
           ((num_misses % UCT_REPLAY_SPIN_RETRY) == 0);
}

#endif
