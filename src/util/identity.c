/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "identity.h"

#include "util.h"

#include <ucs/sys/uid.h>

#include <pthread.h>
#include <sys/random.h>

uint64_t uct_replay_random(void)
{
    uint64_t value;

    if (getrandom(&value, sizeof(value), GRND_NONBLOCK) == sizeof(value)) {
        return value;
    }

    return ucs_get_system_id() ^ (uintptr_t)&value ^ (uct_replay_nsec() << 16);
}

static uint64_t uct_replay_own_id;

static void uct_replay_process_id_draw(void)
{
    uct_replay_own_id = uct_replay_random();
}

static void uct_replay_process_id_init(void)
{
    uct_replay_process_id_draw();
    pthread_atfork(NULL, NULL, uct_replay_process_id_draw);
}

uint64_t uct_replay_process_id(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_replay_process_id_init);
    return uct_replay_own_id;
}
