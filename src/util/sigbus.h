/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Protection against a peer that truncates a shared file while we read it.
 * POSIX shared memory cannot be sealed, so only a SIGBUS handler can prevent
 * the crash. The handler replaces the mapping with zeros and sets has_faulted,
 * which the reader must check before it reports success. Other faults are
 * passed to the previous handler.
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
 * Start watching a mapping.
 *
 * @return NULL if out of memory.
 */
uct_replay_sigbus_watch_t *uct_replay_sigbus_watch(void *start, size_t length);

void uct_replay_sigbus_unwatch(uct_replay_sigbus_watch_t *watch);

#endif
