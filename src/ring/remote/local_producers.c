/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "local_producers.h"
#include "client.h"

#include "ring/core/lock.h"

/* Lock order: this lock first, then a producer's own */
static pthread_mutex_t ring_local_producers_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(ring_local_producers);

void ring_local_producers_add(ring_t *ring)
{
    pthread_mutex_lock(&ring_local_producers_lock);
    ucs_list_add_tail(&ring_local_producers, &ring->local_producers_link);
    pthread_mutex_unlock(&ring_local_producers_lock);
}

void ring_local_producers_remove(ring_t *ring)
{
    pthread_mutex_lock(&ring_local_producers_lock);
    ucs_list_del(&ring->local_producers_link);
    pthread_mutex_unlock(&ring_local_producers_lock);
}

void ring_local_producers_disconnect(const ring_address_t *owner)
{
    ring_t *ring;

    pthread_mutex_lock(&ring_local_producers_lock);
    ucs_list_for_each(ring, &ring_local_producers, local_producers_link) {
        ring_lock(ring);
        if (ring->client != NULL) {
            ring_client_disconnect(ring, owner);
        }
        ring_unlock(ring);
    }
    pthread_mutex_unlock(&ring_local_producers_lock);
}

void ring_local_producers_reset(void)
{
    ring_local_producers_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ucs_list_head_init(&ring_local_producers);
}
