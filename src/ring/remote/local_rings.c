/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "local_rings.h"
#include "client.h"

#include "ring/core/lock.h"

#include <sys/eventfd.h>

/* Lock order: this lock first, then a producer's own */
static pthread_mutex_t ring_local_rings_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(ring_local_owners);
static UCS_LIST_HEAD(ring_local_producers);

void ring_local_rings_add(ring_t *ring, int is_owner)
{
    pthread_mutex_lock(&ring_local_rings_lock);
    ucs_list_add_tail(is_owner ? &ring_local_owners : &ring_local_producers,
                      &ring->local_link);
    pthread_mutex_unlock(&ring_local_rings_lock);
}

void ring_local_rings_remove(ring_t *ring)
{
    pthread_mutex_lock(&ring_local_rings_lock);
    ucs_list_del(&ring->local_link);
    pthread_mutex_unlock(&ring_local_rings_lock);
}

void ring_local_rings_disconnect(const ring_address_t *owner)
{
    ring_t *ring;

    pthread_mutex_lock(&ring_local_rings_lock);
    ucs_list_for_each(ring, &ring_local_producers, local_link) {
        ring_lock(ring);
        if (ring->client != NULL) {
            ring_client_disconnect(ring, owner);
        }
        ring_unlock(ring);
    }
    pthread_mutex_unlock(&ring_local_rings_lock);
}

void ring_local_rings_wake_owners(void)
{
    const ring_t *ring;

    pthread_mutex_lock(&ring_local_rings_lock);
    ucs_list_for_each(ring, &ring_local_owners, local_link) {
        eventfd_write(ring->sleep.wake_fd, 1);
    }
    pthread_mutex_unlock(&ring_local_rings_lock);
}

void ring_local_rings_reset(void)
{
    ring_local_rings_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ucs_list_head_init(&ring_local_owners);
    ucs_list_head_init(&ring_local_producers);
}
