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

#include <stdatomic.h>
#include <sys/eventfd.h>

enum {
    /* A message arrived in the interface's mailbox */
    UCT_REPLAY_WAKE_ON_MESSAGE = UCS_BIT(0),
    /* Another interface's mailbox is no longer full */
    UCT_REPLAY_WAKE_ON_ROOM = UCS_BIT(1),
    /* The user started work on the interface itself */
    UCT_REPLAY_WAKE_ON_WORK = UCS_BIT(2)
};

typedef struct {
    int fd;
    atomic_uint reasons; /* for which the interface is armed */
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

#endif
