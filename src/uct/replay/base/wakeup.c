/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "wakeup.h"

UCS_F_NOINLINE void uct_replay_wakeup_count_rma(uct_replay_wakeup_t *wakeup)
{
    uct_replay_burst_t *burst = &wakeup->burst;
    const pthread_t self      = pthread_self();

    burst->count  = pthread_equal(burst->thread, self) ? (burst->count + 1) : 1;
    burst->thread = self;
    if (wakeup->reasons & UCT_REPLAY_WAKE_ON_RMA) {
        uct_replay_wakeup_signal(wakeup, UCT_REPLAY_WAKE_ON_WORK |
                                                 UCT_REPLAY_WAKE_ON_RMA);
    }
}
