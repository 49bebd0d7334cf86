/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "fork.h"

#include <sys/mman.h>

pthread_mutex_t uct_replay_locks[UCT_REPLAY_NUM_LOCKS] = {
    [0 ... UCT_REPLAY_NUM_LOCKS - 1] = PTHREAD_MUTEX_INITIALIZER};

/* Sections hold it for reading, and a fork for writing. It prefers readers, so
 * a waiting fork stops no thread that an open section depends on. */
static pthread_rwlock_t uct_replay_fork_gate = PTHREAD_RWLOCK_INITIALIZER;
static _Thread_local unsigned uct_replay_fork_depth;

void uct_replay_fork_block(void)
{
    if (uct_replay_fork_depth++ == 0) {
        pthread_rwlock_rdlock(&uct_replay_fork_gate);
    }
}

void uct_replay_fork_unblock(void)
{
    if (--uct_replay_fork_depth == 0) {
        pthread_rwlock_unlock(&uct_replay_fork_gate);
    }
}

void *uct_replay_mmap(size_t length, int flags, int fd, off_t offset)
{
    void *address;

    uct_replay_lock(UCT_REPLAY_LOCK_MMAP);
    address = mmap(NULL, length, PROT_READ | PROT_WRITE, flags, fd, offset);
    uct_replay_unlock(UCT_REPLAY_LOCK_MMAP);
    return address;
}

void uct_replay_munmap(void *address, size_t length)
{
    uct_replay_lock(UCT_REPLAY_LOCK_MMAP);
    munmap(address, length);
    uct_replay_unlock(UCT_REPLAY_LOCK_MMAP);
}

/* A fork from inside a section is a driver that starts a helper program. It
 * would wait for itself, and its child never calls us. */
static void uct_replay_fork_prepare(void)
{
    uct_replay_lock_id_t id;

    if (uct_replay_fork_depth > 0) {
        return;
    }

    pthread_rwlock_wrlock(&uct_replay_fork_gate);
    for (id = 0; id < UCT_REPLAY_LOCK_UNMAP; ++id) {
        uct_replay_lock(id);
    }
}

static void uct_replay_fork_in_parent(void)
{
    uct_replay_lock_id_t id;

    if (uct_replay_fork_depth > 0) {
        return;
    }

    for (id = 0; id < UCT_REPLAY_LOCK_UNMAP; ++id) {
        uct_replay_unlock(id);
    }
    pthread_rwlock_unlock(&uct_replay_fork_gate);
}

static void uct_replay_fork_in_child(void)
{
    uct_replay_lock_id_t id;

    if (uct_replay_fork_depth == 0) {
        for (id = 0; id < UCT_REPLAY_LOCK_UNMAP; ++id) {
            uct_replay_unlock(id);
        }
    }

    uct_replay_locks[UCT_REPLAY_LOCK_UNMAP] =
            (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    uct_replay_fork_gate = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
}

/* The priority puts this handler before those of UCT_REPLAY_IN_CHILD */
static void __attribute__((constructor(101))) uct_replay_fork_init(void)
{
    pthread_atfork(uct_replay_fork_prepare, uct_replay_fork_in_parent,
                   uct_replay_fork_in_child);
}
