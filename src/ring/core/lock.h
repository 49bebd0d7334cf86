/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The ring's lock, and the checks with which a public call takes it */

#ifndef UCX_REPLAY_RING_CORE_LOCK_H_
#define UCX_REPLAY_RING_CORE_LOCK_H_

#include "state.h"

typedef enum {
    RING_FOR_ANY, /* an owner or a producer may make the call */
    RING_FOR_OWNER
} ring_access_t;

/* What a sleeper may wait for */
enum {
    /* A ticket was issued, launched or completed, or a connection changed */
    RING_EVENT_TICKET = UCS_BIT(0),
    /* A slot was filled or released, or the device has failed */
    RING_EVENT_SLOT = UCS_BIT(1),
    RING_EVENT_ANY  = RING_EVENT_TICKET | RING_EVENT_SLOT,
    /* There is work that only the watcher may do: see progress/sleep.h */
    RING_EVENT_WORK = UCS_BIT(2)
};

/**
 * Have the sleepers that want any of these events woken, once the lock is
 * dropped. Woken sooner, they would only block on it.
 */
static inline void ring_raise(ring_t *ring, unsigned events)
{
    ring->sleep.raised_events |= events;
}

void ring_lock(ring_t *ring);

void ring_unlock(ring_t *ring);

/**
 * Unlock, and add @a events to one of the sets of wanted events in ring->sleep.
 * The events that the caller has raised itself do not wake it.
 *
 * @return The value of ring->sleep.futex to sleep on.
 */
unsigned
ring_unlock_to_sleep(ring_t *ring, unsigned *wanted_p, unsigned events);

/**
 * Check that a ring given by the program may be used for a call, and lock it.
 * If this fails, the ring is not locked.
 *
 * @param call  The name of the public function, for the log.
 */
ucs_status_t ring_enter(ring_t *ring, ring_access_t access, const char *call);

/**
 * Unlock a ring after ring_enter has succeeded.
 */
static inline void ring_leave(ring_t *ring)
{
    ring_unlock(ring);
}

/**
 * @return A number that changes in each forked child. ring_enter rejects a ring
 *         that was created under another number.
 */
unsigned ring_fork_count(void);

/**
 * Called in a forked child, to make the rings that it inherited unusable.
 */
void ring_fork_count_increment(void);

#endif
