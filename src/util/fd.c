/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "fd.h"

#include "fork.h"
#include "util.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static UCS_LIST_HEAD(uct_replay_fds);

UCT_REPLAY_IN_CHILD(uct_replay_fd_in_child)
{
    uct_replay_fd_t *fd;

    ucs_list_for_each(fd, &uct_replay_fds, link) {
        close(fd->value);
        fd->value = -1;
    }

    ucs_list_head_init(&uct_replay_fds);
}

void uct_replay_fd_begin(void)
{
    uct_replay_lock(UCT_REPLAY_LOCK_FDS);
}

int uct_replay_fd_end(uct_replay_fd_t *fd, int value)
{
    fd->value = value;
    if (value >= 0) {
        ucs_list_add_tail(&uct_replay_fds, &fd->link);
    }

    uct_replay_unlock(UCT_REPLAY_LOCK_FDS);
    return value >= 0;
}

void uct_replay_fd_close(uct_replay_fd_t *fd)
{
    if (fd->value >= 0) {
        uct_replay_lock(UCT_REPLAY_LOCK_FDS);
        ucs_list_del(&fd->link);
        close(fd->value);
        fd->value = -1;
        uct_replay_unlock(UCT_REPLAY_LOCK_FDS);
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
