/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "fd.h"

#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t uct_replay_descriptor_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(uct_replay_descriptors);

static void uct_replay_descriptor_lock_all(void)
{
    pthread_mutex_lock(&uct_replay_descriptor_lock);
}

static void uct_replay_descriptor_unlock_all(void)
{
    pthread_mutex_unlock(&uct_replay_descriptor_lock);
}

static void uct_replay_descriptor_in_child(void)
{
    uct_replay_descriptor_t *descriptor;

    ucs_list_for_each(descriptor, &uct_replay_descriptors, link) {
        close(descriptor->fd);
        descriptor->fd = -1;
    }

    ucs_list_head_init(&uct_replay_descriptors);
    uct_replay_descriptor_unlock_all();
}

static void uct_replay_descriptor_watch_forks(void)
{
    pthread_atfork(uct_replay_descriptor_lock_all,
                   uct_replay_descriptor_unlock_all,
                   uct_replay_descriptor_in_child);
}

void uct_replay_descriptor_begin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_replay_descriptor_watch_forks);
    uct_replay_descriptor_lock_all();
}

int uct_replay_descriptor_end(uct_replay_descriptor_t *descriptor, int fd)
{
    descriptor->fd = fd;
    if (fd >= 0) {
        ucs_list_add_tail(&uct_replay_descriptors, &descriptor->link);
    }

    uct_replay_descriptor_unlock_all();
    return fd >= 0;
}

void uct_replay_descriptor_close(uct_replay_descriptor_t *descriptor)
{
    if (descriptor->fd >= 0) {
        uct_replay_descriptor_lock_all();
        ucs_list_del(&descriptor->link);
        close(descriptor->fd);
        descriptor->fd = -1;
        uct_replay_descriptor_unlock_all();
    }
}
