/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Removing memory that transfers may still use */

#ifndef UCX_REPLAY_RING_API_MEMORY_H_
#define UCX_REPLAY_RING_API_MEMORY_H_

#include "ring/core/memory.h"

/**
 * Take memory off its list so that no new transfer finds it, wait for all the
 * transfers so far, and destroy it. If a producer's wait times out, the memory
 * goes back on the list.
 */
ucs_status_t
ring_memory_remove(ring_t *ring, ucs_list_link_t *list, ring_memory_t *memory);

#endif
