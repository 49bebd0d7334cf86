/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Unix sockets in the abstract namespace, which pass file descriptors */

#ifndef UCT_REPLAY_UNIX_SOCKET_H_
#define UCT_REPLAY_UNIX_SOCKET_H_

#include "fd.h"

#include <sys/socket.h>

/*
 * These three return zero or an errno, and leave the socket closed if they
 * fail. It does not block. With EPERM, the peer is another user's.
 */

int uct_replay_unix_listen(uct_replay_fd_t *fd, int type, const char *name);

int uct_replay_unix_connect(uct_replay_fd_t *fd, int type, const char *name,
                            pid_t *peer_p);

/**
 * With EPERM it leaves the socket open, so that the caller can say why.
 */
int uct_replay_unix_accept(uct_replay_fd_t *fd, const uct_replay_fd_t *listener,
                           pid_t *peer_p);

/**
 * Like send, with a file descriptor unless @a file is negative.
 */
ssize_t uct_replay_unix_send(const uct_replay_fd_t *fd, const void *data,
                             size_t length, int file);

#define UCT_REPLAY_UNIX_FILE_LOST (-2)

/**
 * Like recv. Sets *file_p to the file descriptor that came, to -1 if none did,
 * or to UCT_REPLAY_UNIX_FILE_LOST if the process has too many to take it.
 */
ssize_t uct_replay_unix_receive(const uct_replay_fd_t *fd, void *data,
                                size_t length, int *file_p);

#endif
