/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Keeps the library usable in a forked child.
 *
 * A child has only the thread that forked, so a lock that another thread held
 * would stay locked for good. A fork therefore waits for our process-wide
 * locks, and for every section that may hold one of UCX's.
 */

#ifndef UCT_REPLAY_FORK_H_
#define UCT_REPLAY_FORK_H_

#include <pthread.h>
#include <sys/types.h>

/* The process-wide locks. A thread takes them in this order. */
typedef enum {
    UCT_REPLAY_LOCK_MAILBOXES,
    UCT_REPLAY_LOCK_SYSV,
    UCT_REPLAY_LOCK_PINS,
    UCT_REPLAY_LOCK_REGIONS,
    UCT_REPLAY_LOCK_GPU_CONTEXTS,
    UCT_REPLAY_LOCK_GPU_STREAMS,
    UCT_REPLAY_LOCK_FDS,
    UCT_REPLAY_LOCK_MMAP,
    /* The unmap hook takes this one inside free(), so nothing may allocate or
     * free with it held. A fork does not wait for it, because it goes on to
     * wait for malloc's lock. The child must discard what it protects. */
    UCT_REPLAY_LOCK_UNMAP,
    UCT_REPLAY_NUM_LOCKS
} uct_replay_lock_id_t;

extern pthread_mutex_t uct_replay_locks[UCT_REPLAY_NUM_LOCKS];

static inline void uct_replay_lock(uct_replay_lock_id_t id)
{
    pthread_mutex_lock(&uct_replay_locks[id]);
}

static inline void uct_replay_unlock(uct_replay_lock_id_t id)
{
    pthread_mutex_unlock(&uct_replay_locks[id]);
}

/**
 * Make other threads' forks wait until uct_replay_fork_unblock. Use it around
 * calls that take UCX's process-wide locks, such as opening or closing a
 * worker. Calls may nest. Make the outermost with none of the locks above held,
 * and do not wait for a peer or the program in between.
 */
void uct_replay_fork_block(void);

void uct_replay_fork_unblock(void);

/**
 * mmap for reading and writing, at any address. UCX's hook on it holds a lock,
 * so a fork waits for this call, and for the next.
 */
void *uct_replay_mmap(size_t length, int flags, int fd, off_t offset);

void uct_replay_munmap(void *address, size_t length);

/* Defines a function that runs in each forked child, where all the locks above
 * are free again */
#define UCT_REPLAY_IN_CHILD(_name) \
    static void _name(void); \
    static void __attribute__((constructor)) _name##_register(void) \
    { \
        pthread_atfork(NULL, NULL, _name); \
    } \
    static void _name(void)

#endif
