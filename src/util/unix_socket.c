/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "unix_socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#define UCT_REPLAY_UNIX_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} uct_replay_unix_control_t;

static int uct_replay_unix_identify(const uct_replay_fd_t *fd, pid_t *peer_p)
{
    struct ucred peer;
    socklen_t length = sizeof(peer);

    if (getsockopt(fd->value, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0) {
        return EPERM;
    }

    *peer_p = peer.pid;
    return (peer.uid == geteuid()) ? 0 : EPERM;
}

/* Listens if there is no peer_p, and otherwise connects */
static int uct_replay_unix_open(uct_replay_fd_t *fd, int type, const char *name,
                                pid_t *peer_p)
{
    struct sockaddr_un local       = {.sun_family = AF_UNIX};
    const struct sockaddr *address = (struct sockaddr *)&local;
    socklen_t length;
    int error;

    snprintf(local.sun_path + 1, sizeof(local.sun_path) - 1, "%s", name);
    length = offsetof(struct sockaddr_un, sun_path) + 1 +
             strlen(local.sun_path + 1);

    uct_replay_fd_begin();
    if (!uct_replay_fd_end(fd,
                           socket(AF_UNIX, type | UCT_REPLAY_UNIX_FLAGS, 0))) {
        return errno;
    }

    if (peer_p == NULL) {
        error = ((bind(fd->value, address, length) == 0) &&
                 (listen(fd->value, INT32_MAX) == 0)) ?
                        0 :
                        errno;
    } else {
        error = (connect(fd->value, address, length) == 0) ?
                        uct_replay_unix_identify(fd, peer_p) :
                        errno;
    }

    if (error != 0) {
        uct_replay_fd_close(fd);
    }

    return error;
}

int uct_replay_unix_listen(uct_replay_fd_t *fd, int type, const char *name)
{
    return uct_replay_unix_open(fd, type, name, NULL);
}

int uct_replay_unix_connect(uct_replay_fd_t *fd, int type, const char *name,
                            pid_t *peer_p)
{
    return uct_replay_unix_open(fd, type, name, peer_p);
}

int uct_replay_unix_accept(uct_replay_fd_t *fd, const uct_replay_fd_t *listener,
                           pid_t *peer_p)
{
    uct_replay_fd_begin();
    return uct_replay_fd_end(fd, accept4(listener->value, NULL, NULL,
                                         UCT_REPLAY_UNIX_FLAGS)) ?
                   uct_replay_unix_identify(fd, peer_p) :
                   errno;
}

ssize_t uct_replay_unix_send(const uct_replay_fd_t *fd, const void *data,
                             size_t length, int file)
{
    uct_replay_unix_control_t control = {
        .header = {.cmsg_len   = CMSG_LEN(sizeof(file)),
                   .cmsg_level = SOL_SOCKET,
                   .cmsg_type  = SCM_RIGHTS}};
    struct iovec iov      = {(void *)data, length};
    struct msghdr message = {.msg_iov = &iov, .msg_iovlen = 1};

    if (file >= 0) {
        memcpy(CMSG_DATA(&control.header), &file, sizeof(file));
        message.msg_control    = &control;
        message.msg_controllen = sizeof(control);
    }

    return sendmsg(fd->value, &message, MSG_NOSIGNAL);
}

ssize_t uct_replay_unix_receive(const uct_replay_fd_t *fd, void *data,
                                size_t length, int *file_p)
{
    uct_replay_unix_control_t control = {0};
    struct iovec iov                  = {data, length};
    /* Room for one file descriptor, so that the kernel closes any others */
    struct msghdr message  = {.msg_iov        = &iov,
                              .msg_iovlen     = 1,
                              .msg_control    = &control,
                              .msg_controllen = CMSG_LEN(sizeof(int))};
    const ssize_t received = recvmsg(fd->value, &message, MSG_CMSG_CLOEXEC);

    *file_p = (message.msg_flags & MSG_CTRUNC) ? UCT_REPLAY_UNIX_FILE_LOST : -1;
    if (control.header.cmsg_type == SCM_RIGHTS) {
        memcpy(file_p, CMSG_DATA(&control.header), sizeof(*file_p));
    }

    return received;
}
