/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "socket.h"

#include "uct/replay/base/ep.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define UCT_REPLAY_SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

/* A peer that never stops sending must not keep progress from returning */
#define UCT_REPLAY_SOCKET_MAX_CTRLS 1024

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} uct_replay_socket_control_t;

static ucs_status_t
uct_replay_socket_open(uct_replay_fd_t *fd, uint64_t process_id,
                       uint64_t iface_id, struct sockaddr_un *name,
                       socklen_t *length_p)
{
    *name     = (struct sockaddr_un){.sun_family = AF_UNIX};
    *length_p = offsetof(struct sockaddr_un, sun_path) + 1 +
                snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1,
                         "replay_copy-%lx-%lx", process_id, iface_id);

    uct_replay_fd_begin();
    return uct_replay_fd_end(fd,
                             socket(AF_UNIX,
                                    SOCK_SEQPACKET | UCT_REPLAY_SOCKET_FLAGS,
                                    0)) ?
                   UCS_OK :
                   uct_replay_system_error("create a socket", errno);
}

/* Notes the peer's pid, and returns whether it is the same user's */
static int uct_replay_socket_identify(uct_replay_socket_t *sock)
{
    struct ucred peer;
    socklen_t length = sizeof(peer);

    if (getsockopt(sock->fd.value, SOL_SOCKET, SO_PEERCRED, &peer, &length) !=
        0) {
        return 0;
    }

    sock->peer_pid = peer.pid;
    return peer.uid == geteuid();
}

ucs_status_t uct_replay_socket_listen(uct_replay_fd_t *listener,
                                      uint64_t process_id, uint64_t iface_id)
{
    struct sockaddr_un name;
    ucs_status_t status;
    socklen_t length;

    status = uct_replay_socket_open(listener, process_id, iface_id, &name,
                                    &length);
    if ((status == UCS_OK) &&
        ((bind(listener->value, (struct sockaddr *)&name, length) != 0) ||
         (listen(listener->value, INT32_MAX) != 0))) {
        status = uct_replay_system_error("listen for other processes", errno);
        uct_replay_fd_close(listener);
    }

    return status;
}

ucs_status_t uct_replay_socket_connect(uct_replay_socket_t *sock,
                                       uint64_t process_id, uint64_t iface_id)
{
    struct sockaddr_un name;
    const char *problem;
    ucs_status_t status;
    socklen_t length;

    *sock  = (uct_replay_socket_t){.end = UCS_INPROGRESS};
    status = uct_replay_socket_open(&sock->fd, process_id, iface_id, &name,
                                    &length);
    if (status != UCS_OK) {
        return status;
    }

    if (connect(sock->fd.value, (struct sockaddr *)&name, length) != 0) {
        problem =
                (errno == ECONNREFUSED) ?
                        "the peer has closed" :
                (errno == EAGAIN) ?
                        "too many wait for the peer to progress; raise net.core.somaxconn" :
                        strerror(errno);
    } else if (!uct_replay_socket_identify(sock)) {
        problem = "the peer is another user's";
    } else {
        return UCS_OK;
    }

    uct_replay_fd_close(&sock->fd);
    return uct_replay_unreachable(problem);
}

ucs_status_t uct_replay_socket_accept(uct_replay_socket_t *sock,
                                      const uct_replay_fd_t *listener)
{
    *sock = (uct_replay_socket_t){.end = UCS_INPROGRESS};

    uct_replay_fd_begin();
    if (!uct_replay_fd_end(&sock->fd, accept4(listener->value, NULL, NULL,
                                              UCT_REPLAY_SOCKET_FLAGS))) {
        return ((errno == EMFILE) || (errno == ENFILE)) ?
                       UCS_ERR_EXCEEDS_LIMIT :
                       UCS_ERR_NO_ELEM;
    }

    if (!uct_replay_socket_identify(sock)) {
        uct_replay_log(UCS_LOG_LEVEL_DIAG, "refused another user's process");
        uct_replay_socket_close(sock, UCS_ERR_REJECTED);
        return UCS_ERR_REJECTED;
    }

    return UCS_OK;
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
    uct_replay_socket_control_t control = {
        .header = {.cmsg_len   = CMSG_LEN(sizeof(fd)),
                   .cmsg_level = SOL_SOCKET,
                   .cmsg_type  = SCM_RIGHTS}};
    struct iovec iov      = {&ctrl, sizeof(ctrl)};
    struct msghdr message = {.msg_iov = &iov, .msg_iovlen = 1};

    ctrl.version = UCT_REPLAY_WIRE_VERSION;
    if (fd >= 0) {
        memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
        message.msg_control    = &control;
        message.msg_controllen = sizeof(control);
    }

    /* A control message with no file descriptor may be dropped: the socket is
     * full, so the peer will wake anyway */
    if ((sendmsg(sock->fd.value, &message, MSG_NOSIGNAL) >= 0) || (fd < 0) ||
        (errno == EPIPE) || (errno == ECONNRESET)) {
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
    uct_replay_socket_control_t control = {0};
    uct_replay_ctrl_t ctrl              = {0};
    struct iovec iov                    = {&ctrl, sizeof(ctrl)};
    /*
     * Leave room for one file descriptor, so that the kernel closes any others
     */
    struct msghdr message = {.msg_iov        = &iov,
                             .msg_iovlen     = 1,
                             .msg_control    = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    const ssize_t length  = recvmsg(sock->fd.value, &message, MSG_CMSG_CLOEXEC);
    int fd                = -1;

    if ((length < 0) && ((errno == EAGAIN) || (errno == ECONNRESET))) {
        /* The kernel reports a reset before the messages that preceded it, so
         * read on */
        return errno == ECONNRESET;
    }

    if (control.header.cmsg_type == SCM_RIGHTS) {
        memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
    }

    if (length <= 0) {
        sock->end = UCS_ERR_CONNECTION_RESET;
    } else if ((message.msg_flags & MSG_CTRUNC) && (fd < 0)) {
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
