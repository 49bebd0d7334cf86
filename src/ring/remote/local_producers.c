/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The producers of this process. One whose owner is here too copies into its
 * window by itself, so it must be stopped before the window is freed.
 */

#include "config.h"

#include "ring/remote/wire.h"

/* Taken before a producer's own lock */
static pthread_mutex_t ring_roster_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(ring_roster);

void ring_roster_add(ring_t *ring)
{
    pthread_mutex_lock(&ring_roster_lock);
    ucs_list_add_tail(&ring_roster, &ring->roster_link);
    pthread_mutex_unlock(&ring_roster_lock);
}

void ring_roster_remove(ring_t *ring)
{
    pthread_mutex_lock(&ring_roster_lock);
    ucs_list_del(&ring->roster_link);
    pthread_mutex_unlock(&ring_roster_lock);
}

void ring_roster_cut_off(const ring_address_t *owner)
{
    ring_t *ring;

    pthread_mutex_lock(&ring_roster_lock);
    ucs_list_for_each(ring, &ring_roster, roster_link) {
        ring_lock(ring);
        if (ring->client != NULL) {
            ring_client_lose(ring, owner);
        }
        ring_leave(ring, UCS_OK);
    }
    pthread_mutex_unlock(&ring_roster_lock);
}

void ring_roster_forget(void)
{
    ring_roster_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ucs_list_head_init(&ring_roster);
}
