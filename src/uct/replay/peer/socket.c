/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "socket.h"

#include "uct/replay/base/ep.h"
#include "util/unix_socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A peer that never stops sending must not keep progress from returning */
#define UCT_REPLAY_SOCKET_MAX_CTRLS 1024

#define UCT_REPLAY_SOCKET_NAME     "replay_copy-%lx-%lx"
#define UCT_REPLAY_SOCKET_NAME_MAX 64

ucs_status_t uct_replay_socket_listen(uct_replay_fd_t *listener,
                                      uint64_t process_id, uint64_t iface_id)
{
    char name[UCT_REPLAY_SOCKET_NAME_MAX];
    int error;

    snprintf(name, sizeof(name), UCT_REPLAY_SOCKET_NAME, process_id, iface_id);
    error = uct_replay_unix_listen(listener, SOCK_SEQPACKET, name);
    return (error == 0) ? UCS_OK :
                          uct_replay_system_error(
                                  "create a socket for other processes", error);
}

ucs_status_t uct_replay_socket_connect(uct_replay_socket_t *sock,
                                       uint64_t process_id, uint64_t iface_id)
{
    char name[UCT_REPLAY_SOCKET_NAME_MAX];
    int error;

    snprintf(name, sizeof(name), UCT_REPLAY_SOCKET_NAME, process_id, iface_id);
    *sock = (uct_replay_socket_t){.end = UCS_INPROGRESS};
    error = uct_replay_unix_connect(&sock->fd, SOCK_SEQPACKET, name,
                                    &sock->peer_pid);
    switch (error) {
    case 0:
        return UCS_OK;
    case ECONNREFUSED:
        return uct_replay_unreachable("the peer has closed");
    case EAGAIN:
        return uct_replay_unreachable(
                "too many wait for the peer to progress; raise net.core.somaxconn");
    case EPERM:
        return uct_replay_unreachable("the peer is another user's");
    default:
        return uct_replay_system_error("create a socket", error);
    }
}

ucs_status_t uct_replay_socket_accept(uct_replay_socket_t *sock,
                                      const uct_replay_fd_t *listener)
{
    *sock = (uct_replay_socket_t){.end = UCS_INPROGRESS};
    switch (uct_replay_unix_accept(&sock->fd, listener, &sock->peer_pid)) {
    case 0:
        return UCS_OK;
    case EMFILE:
    case ENFILE:
        return UCS_ERR_EXCEEDS_LIMIT;
    case EPERM:
        uct_replay_log(UCS_LOG_LEVEL_DIAG, "refused another user's process");
        uct_replay_socket_close(sock, UCS_ERR_REJECTED);
        return UCS_ERR_REJECTED;
    default:
        return UCS_ERR_NO_ELEM;
    }
}

void uct_replay_socket_close(uct_replay_socket_t *sock, ucs_status_t status)
{
    uct_replay_socket_send(sock,
                           (uct_replay_ctrl_t){.type   = UCT_REPLAY_CTRL_BYE,
                                               .status = status},
                           -1);
    uct_replay_fd_close(&sock->fd);
    while (sock->num_files > 0) {
        close(sock->files[--sock->num_files]);
    }
}

ucs_status_t uct_replay_socket_send(const uct_replay_socket_t *sock,
                                    uct_replay_ctrl_t ctrl, int fd)
{
    ctrl.version = UCT_REPLAY_WIRE_VERSION;

    /* A control message with no file descriptor may be dropped: the socket is
     * full, so the peer will wake anyway */
    if ((uct_replay_unix_send(&sock->fd, &ctrl, sizeof(ctrl), fd) >= 0) ||
        (fd < 0) || (errno == EPIPE) || (errno == ECONNRESET)) {
        return UCS_OK;
    }

    /* ETOOMANYREFS is temporary: it limits the file descriptors that all of a
     * user's processes have in flight */
    return ((errno == EAGAIN) || (errno == ETOOMANYREFS)) ?
                   UCS_ERR_NO_RESOURCE :
                   uct_replay_system_error("pass a file descriptor to a peer",
                                           errno);
}

/* Returns how the connection ended, or UCS_INPROGRESS */
static ucs_status_t uct_replay_socket_handle(uct_replay_socket_t *sock,
                                             const uct_replay_ctrl_t *ctrl,
                                             int *fd_p)
{
    const int is_file = (ctrl->type == (sock->has_fifo ? UCT_REPLAY_CTRL_FILE :
                                                         UCT_REPLAY_CTRL_FIFO));

    if (ctrl->version != UCT_REPLAY_WIRE_VERSION) {
        uct_replay_error("a peer has another version of replay_copy");
        return UCS_ERR_UNREACHABLE;
    }

    if (ctrl->type == UCT_REPLAY_CTRL_DOORBELL) {
        return UCS_INPROGRESS;
    }

    if (ctrl->type == UCT_REPLAY_CTRL_BYE) {
        return ((ctrl->status <= 0) && (ctrl->status > UCS_ERR_LAST)) ?
                       (ucs_status_t)ctrl->status :
                       UCS_ERR_IO_ERROR;
    }

    if (!is_file || (*fd_p < 0) ||
        (sock->num_files == ucs_static_array_size(sock->files))) {
        uct_replay_error("a peer sent an invalid control message");
        return UCS_ERR_IO_ERROR;
    }

    if (!sock->has_fifo) {
        sock->has_fifo        = 1;
        sock->peer_salt       = ctrl->salt;
        sock->peer_process_id = ctrl->process_id;
    }

    sock->files[sock->num_files++] = *fd_p;
    *fd_p                          = -1;
    return UCS_INPROGRESS;
}

/* Returns zero if no control message was waiting */
static int uct_replay_socket_receive_one(uct_replay_socket_t *sock)
{
    uct_replay_ctrl_t ctrl = {0};
    int fd;
    const ssize_t length = uct_replay_unix_receive(&sock->fd, &ctrl,
                                                   sizeof(ctrl), &fd);

    if ((length < 0) && ((errno == EAGAIN) || (errno == ECONNRESET))) {
        /* The kernel reports a reset before the messages that preceded it, so
         * read on */
        return errno == ECONNRESET;
    }

    if (length <= 0) {
        sock->end = UCS_ERR_CONNECTION_RESET;
    } else if (fd == UCT_REPLAY_UNIX_FILE_LOST) {
        sock->end = uct_replay_system_error("take a peer's file descriptor",
                                            EMFILE);
    } else {
        sock->end = uct_replay_socket_handle(sock, &ctrl, &fd);
    }

    if (fd >= 0) {
        close(fd);
    }

    return 1;
}

void uct_replay_socket_receive(uct_replay_socket_t *sock)
{
    unsigned count = 0;

    while ((sock->end == UCS_INPROGRESS) &&
           (count++ < UCT_REPLAY_SOCKET_MAX_CTRLS) &&
           uct_replay_socket_receive_one(sock)) {
    }
}

int uct_replay_socket_take_file(uct_replay_socket_t *sock)
{
    int fd;

    if (sock->num_files == 0) {
        uct_replay_socket_receive(sock);
    }

    if (sock->num_files == 0) {
        return -1;
    }

    fd = sock->files[0];
    memmove(sock->files, sock->files + 1, --sock->num_files * sizeof(fd));
    return fd;
}
