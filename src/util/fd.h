/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Descriptors that a forked child must not keep. A peer learns of our death
 * from the last close of our socket, and a child that lives on would hide it.
 */

#ifndef UCT_REPLAY_FD_H_
#define UCT_REPLAY_FD_H_

#include <ucs/datastruct/list.h>

typedef struct {
    ucs_list_link_t link;
    int value; /* negative if there is none, as in a child */
} uct_replay_fd_t;

/**
 * Hold off forks until uct_replay_descriptor_end, and open one in between.
 */
void uct_replay_fd_begin(void);

/**
 * @param fd  What opening returned. This keeps errno.
 *
 * @return Nonzero if it is a descriptor.
 */
int uct_replay_fd_end(uct_replay_fd_t *fd, int value);

void uct_replay_fd_close(uct_replay_fd_t *fd);

#endif
