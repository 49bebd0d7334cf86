/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The slots on an owner's device. A slot is free until a transfer is started
 * to fill it. A consumer may then acquire it, and releases it to make it free.
 */

#ifndef UCX_REPLAY_RING_CORE_SLOTS_H_
#define UCX_REPLAY_RING_CORE_SLOTS_H_

#include "state.h"

/**
 * Set up ring->depth slots. Call ring_slots_cleanup even if this fails.
 *
 * @param adopted  The program's buffers, or NULL to allocate the slots.
 */
ucs_status_t ring_slots_init(ring_t *ring, void *const *adopted);

void ring_slots_cleanup(ring_t *ring);

/**
 * Check that a slot exists and can hold @a length bytes. This needs only the
 * depth and the slot size, so it works in a producer too.
 */
ucs_status_t ring_slots_check(const ring_t *ring, unsigned slot, size_t length);

ucs_status_t ring_slots_check_in_use(const ring_t *ring, unsigned slot);

/**
 * Choose the slot to fill.
 *
 * @param wanted  A valid slot number, or UCX_REPLAY_ANY_SLOT.
 *
 * @return UCS_ERR_BUSY, which is not logged, if no such slot is free.
 */
ucs_status_t ring_slots_choose(ring_t *ring, unsigned wanted, unsigned *slot_p);

/**
 * Mark a free slot as filled by a ticket.
 */
void ring_slots_occupy(ring_t *ring, unsigned slot, ucx_replay_ticket_t ticket);

/**
 * Acquire the unacquired slot that has the oldest ticket.
 *
 * @return Zero if there is none.
 */
int ring_slots_acquire(ring_t *ring, unsigned *slot_p,
                       ucx_replay_ticket_t *ticket_p);

/**
 * Make a slot free. The caller has set the slot's wait event, which holds back
 * the next fill until the consumer has finished.
 */
void ring_slots_release(ring_t *ring, unsigned slot);

#endif
