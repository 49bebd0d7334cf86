/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Turning an owner's transfers into commands for its command queue */

#ifndef UCX_REPLAY_RING_CORE_START_H_
#define UCX_REPLAY_RING_CORE_START_H_

#include "state.h"

/**
 * Check a transfer against the slots and tables, start it and issue its ticket.
 *
 * @return UCS_ERR_BUSY if its slot is in use, or UCS_ERR_NO_RESOURCE if too
 * many transfers are in flight. Neither is logged, and the caller may retry.
 */
ucs_status_t ring_start(ring_t *ring, ring_transfer_t *transfer);

#endif
