/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Helpers for file descriptors */

#ifndef UCT_REPLAY_FD_H_
#define UCT_REPLAY_FD_H_

#include <ucs/datastruct/list.h>
#include <ucs/debug/log_def.h>
#include <ucs/type/status.h>

/*
 * A file descriptor that is closed in a forked child. A peer detects our death
 * by the last close of our socket, which a surviving child would prevent.
 */
typedef struct {
    ucs_list_link_t link;
    int value; /* Negative if not open, as in a forked child */
} uct_replay_fd_t;

/**
 * Block forks until uct_replay_fd_end. Open the file descriptor in between.
 */
void uct_replay_fd_begin(void);

/**
 * Store a new file descriptor in @a fd, and allow forks again. Preserves errno.
 *
 * @param value What the call that opened it returned.
 * @return Nonzero if @a value is a valid file descriptor.
 */
int uct_replay_fd_end(uct_replay_fd_t *fd, int value);

void uct_replay_fd_close(uct_replay_fd_t *fd);

/**
 * Duplicate a plain file descriptor, with close-on-exec set.
 *
 * @param action  Completes "failed to ..." in the message that a failure logs.
 */
ucs_status_t uct_replay_fd_dup(int fd, const char *action,
                               ucs_log_level_t log_level, int *copy_p);

#endif
