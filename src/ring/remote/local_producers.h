/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The list of this process's producers. When a producer and its owner are in
 * one process, the producer's own worker copies into the window. So the owner
 * must stop that producer before it frees the window.
 *
 * Call these functions without holding any producer's lock.
 */

#ifndef UCX_REPLAY_RING_REMOTE_LOCAL_PRODUCERS_H_
#define UCX_REPLAY_RING_REMOTE_LOCAL_PRODUCERS_H_

#include "wire.h"

#include "ring/core/state.h"

void ring_local_producers_add(ring_t *ring);

/**
 * This does nothing to a ring that was never added, such as an owner.
 */
void ring_local_producers_remove(ring_t *ring);

/**
 * Fail the connections of this process's producers to an owner. When this
 * returns, none of them is copying into its window.
 */
void ring_local_producers_disconnect(const ring_address_t *owner);

/**
 * Called in a forked child, to empty the list and reinitialize its lock.
 */
void ring_local_producers_reset(void);

#endif
