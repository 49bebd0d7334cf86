/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "fd.h"

#include "util.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t uct_replay_fd_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(uct_replay_fds);

static void uct_replay_fd_lock_all(void)
{
    pthread_mutex_lock(&uct_replay_fd_lock);
}

static void uct_replay_fd_unlock_all(void)
{
    pthread_mutex_unlock(&uct_replay_fd_lock);
}

static void uct_replay_fd_in_child(void)
{
    uct_replay_fd_t *fd;

    ucs_list_for_each(fd, &uct_replay_fds, link) {
        close(fd->value);
        fd->value = -1;
    }

    ucs_list_head_init(&uct_replay_fds);
    uct_replay_fd_unlock_all();
}

static void uct_replay_fd_watch_forks(void)
{
    pthread_atfork(uct_replay_fd_lock_all, uct_replay_fd_unlock_all,
                   uct_replay_fd_in_child);
}

void uct_replay_fd_begin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_replay_fd_watch_forks);
    uct_replay_fd_lock_all();
}

int uct_replay_fd_end(uct_replay_fd_t *fd, int value)
{
    fd->value = value;
    if (value >= 0) {
        ucs_list_add_tail(&uct_replay_fds, &fd->link);
    }

    uct_replay_fd_unlock_all();
    return value >= 0;
}

void uct_replay_fd_close(uct_replay_fd_t *fd)
{
    if (fd->value >= 0) {
        uct_replay_fd_lock_all();
        ucs_list_del(&fd->link);
        close(fd->value);
        fd->value = -1;
        uct_replay_fd_unlock_all();
    }
}

ucs_status_t uct_replay_fd_dup(int fd, const char *action,
                               ucs_log_level_t log_level, int *copy_p)
{
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    if (copy < 0) {
        return uct_replay_system_status(log_level, action, errno);
    }

    *copy_p = copy;
    return UCS_OK;
}
