/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The lists of this process's owners and producers, for when the two ends of a
 * connection are both here. The producer's own worker then copies into the
 * window, so the owner must stop it before freeing that. And no socket closes
 * with the producer, so it must wake the owner itself.
 *
 * Call these functions without holding any producer's lock.
 */

#ifndef UCX_REPLAY_RING_REMOTE_LOCAL_RINGS_H_
#define UCX_REPLAY_RING_REMOTE_LOCAL_RINGS_H_

#include "wire.h"

#include "ring/core/state.h"

void ring_local_rings_add(ring_t *ring, int is_owner);

/**
 * This does nothing to a ring that was never added.
 */
void ring_local_rings_remove(ring_t *ring);

/**
 * Fail the connections of this process's producers to an owner. When this
 * returns, none of them is copying into its window.
 */
void ring_local_rings_disconnect(const ring_address_t *owner);

/**
 * Have this process's owners check whether a producer has closed.
 */
void ring_local_rings_wake_owners(void);

/**
 * Called in a forked child, to empty the lists and reinitialize their lock.
 */
void ring_local_rings_reset(void);

#endif
