/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Surviving a peer that shrinks a shared file while we read it. POSIX shared
 * memory cannot be sealed, so only a handler for SIGBUS closes that window. It
 * puts zeros in the mapping's place, and leaves a mark for the reader to find
 * before it vouches for any byte. Other faults go to the handler before ours.
 */

#ifndef UCT_REPLAY_SIGBUS_H_
#define UCT_REPLAY_SIGBUS_H_

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

typedef struct uct_replay_sigbus_watch {
    /* Watches are reused but never freed, so the handler needs no lock */
    struct uct_replay_sigbus_watch *next;
    atomic_int is_taken;
    atomic_int has_faulted;
    _Atomic uintptr_t start;
    _Atomic size_t length;
} uct_replay_sigbus_watch_t;

/**
 * @return NULL if there is no memory.
 */
uct_replay_sigbus_watch_t *uct_replay_sigbus_watch(void *start, size_t length);

void uct_replay_sigbus_unwatch(uct_replay_sigbus_watch_t *watch);

#endif
