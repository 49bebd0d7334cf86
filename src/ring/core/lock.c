/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "lock.h"
#include "check.h"

static unsigned ring_num_forks;

unsigned ring_fork_count(void)
{
    return ring_num_forks;
}

void ring_fork_count_increment(void)
{
    ++ring_num_forks;
}

/* Contention is counted so that ring_yield_lock can hand the lock over */
void ring_lock(ring_t *ring)
{
    if (pthread_mutex_trylock(&ring->lock) != 0) {
        ++ring->num_contenders;
        pthread_mutex_lock(&ring->lock);
        --ring->num_contenders;
        ++ring->num_handovers;
    }
}

void ring_unlock(ring_t *ring)
{
    pthread_mutex_unlock(&ring->lock);
}

ucs_status_t ring_enter(ring_t *ring, ring_access_t access, const char *call)
{
    if (ring == NULL) {
        return ring_error(UCS_ERR_INVALID_PARAM, "%s: the ring is NULL", call);
    }

    if (ring->fork_count != ring_num_forks) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "%s: this ring is the parent process's; attach to it",
                          call);
    }

    if ((access == RING_FOR_OWNER) && (ring->cmdq == NULL)) {
        return ring_error(UCS_ERR_UNSUPPORTED, "%s is not for a producer",
                          call);
    }

    ring_lock(ring);
    return UCS_OK;
}
