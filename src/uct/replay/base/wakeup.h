/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The eventfd through which any thread wakes an interface that sleeps.
 *
 * The atomics are sequentially consistent, so no wake-up is lost: the sleeper
 * sets its reasons and then looks for work, while the waker creates the work
 * and then looks at the reasons.
 */

#ifndef UCT_REPLAY_WAKEUP_H_
#define UCT_REPLAY_WAKEUP_H_

#include <ucs/sys/math.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/eventfd.h>

enum {
    /* A message arrived in the interface's mailbox */
    UCT_REPLAY_WAKE_ON_MESSAGE = UCS_BIT(0),
    /* Another interface's mailbox is no longer full */
    UCT_REPLAY_WAKE_ON_ROOM = UCS_BIT(1),
    /* The user started work on the interface itself */
    UCT_REPLAY_WAKE_ON_WORK = UCS_BIT(2),
    /* Even if that work is only a put, a get or a pending request */
    UCT_REPLAY_WAKE_ON_RMA = UCS_BIT(3),
    /* Never signalled. It stays set once the interface has been armed. */
    UCT_REPLAY_WAKE_WAS_ARMED = UCS_BIT(4)
};

/* The latest run of puts and gets from one thread. See burst.c. */
typedef struct {
    pthread_t thread;
    unsigned count;
    int is_napping;
    /* In ns */
    uint64_t counted_since;
    uint64_t no_nap_until;
    uint64_t last_nap; /* its length, or zero if the burst has had none */
} uct_replay_burst_t;

typedef struct {
    int fd;
    atomic_uint reasons;      /* for which the interface is armed */
    uct_replay_burst_t burst; /* under the scheduler lock */
} uct_replay_wakeup_t;

/**
 * Signal the eventfd if it is armed for @a reason, and disarm that reason.
 */
static inline void
uct_replay_wakeup_signal(uct_replay_wakeup_t *wakeup, unsigned reason)
{
    if (ucs_unlikely(wakeup->reasons & reason) &&
        (atomic_fetch_and(&wakeup->reasons, ~reason) & reason)) {
        eventfd_write(wakeup->fd, 1);
    }
}

/**
 * The user has started work that ends a burst, such as a flush.
 */
static inline void uct_replay_wakeup_on_work(uct_replay_wakeup_t *wakeup)
{
    wakeup->burst.count      = 0;
    wakeup->burst.is_napping = 0;
    uct_replay_wakeup_signal(wakeup,
                             UCT_REPLAY_WAKE_ON_WORK | UCT_REPLAY_WAKE_ON_RMA);
}

static inline void uct_replay_wakeup_end_burst(uct_replay_wakeup_t *wakeup)
{
    wakeup->burst.count = 0;
    if (ucs_unlikely(wakeup->burst.is_napping)) {
        uct_replay_wakeup_on_work(wakeup);
    }
}

void uct_replay_wakeup_count_rma(uct_replay_wakeup_t *wakeup);

/* This is on the path of every row, so a program that only polls pays one test
 */
static inline void uct_replay_wakeup_on_rma(uct_replay_wakeup_t *wakeup)
{
    if (ucs_unlikely(wakeup->reasons & UCT_REPLAY_WAKE_WAS_ARMED)) {
        uct_replay_wakeup_count_rma(wakeup);
    }
}

#endif
