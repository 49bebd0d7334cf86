/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "owner.h"

#include "ring/core/check.h"
#include "util/unix_socket.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

/* The longest wait in one poll, which takes an int of milliseconds */
#define RING_OWNER_POLL_SEC 1000.0

ucs_status_t ring_owner_lost(void)
{
    return ring_error(
            UCS_ERR_CONNECTION_RESET,
            "the sampler has closed or failed, or its process has ended");
}

ucs_status_t ring_owner_refuse_absent(void)
{
    return ring_error(
            UCS_ERR_UNREACHABLE,
            "the sampler has closed, or belongs to another machine, network namespace or user");
}

ucs_status_t ring_owner_wait(int fd, short events, double deadline)
{
    struct pollfd watch = {.fd = fd, .events = events};
    double left;

    do {
        left = ucs_max(deadline - uct_replay_seconds(), 0.0);
        if (poll(&watch, 1,
                 (int)(ucs_min(left, RING_OWNER_POLL_SEC) * 1000) +
                         (left > 0)) > 0) {
            return UCS_OK;
        }
    } while (left > 0);

    return UCS_ERR_TIMED_OUT;
}

ucs_status_t ring_owner_connect(uct_replay_fd_t *fd, const char *handle)
{
    char name[UCX_REPLAY_HANDLE_SIZE];
    uint64_t number;
    pid_t peer;
    int error;

    if (sscanf(handle, " " RING_WRITER_PREFIX "%16lx", &number) != 1) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "the handle is not from ucx_replay_sampler_share");
    }

    snprintf(name, sizeof(name), RING_WRITER_PREFIX "%016lx", number);
    error = uct_replay_unix_connect(fd, SOCK_STREAM, name, &peer);
    if ((error == ECONNREFUSED) || (error == EPERM)) {
        return UCS_ERR_UNREACHABLE;
    }

    return (error == 0) ? UCS_OK :
                          uct_replay_system_error("reach a sampler", error);
}

ucs_status_t ring_owner_greet(const uct_replay_fd_t *fd, double deadline,
                              ring_step_table_t *table, uint32_t *number_p)
{
    ucs_status_t status = ring_owner_wait(fd->value, POLLIN, deadline);
    ring_writer_hello_t hello;
    ssize_t length;
    int file;

    if (status != UCS_OK) {
        return status;
    }

    length = uct_replay_unix_receive(fd, &hello, sizeof(hello), &file);
    if (length <= 0) {
        status = ring_owner_lost();
    } else if ((length != sizeof(hello)) ||
               (hello.version != RING_WRITER_VERSION)) {
        status = ring_error(UCS_ERR_UNSUPPORTED,
                            "the sampler is of another release");
    } else if (file == UCT_REPLAY_UNIX_FILE_LOST) {
        status = uct_replay_system_error("take a table's file", EMFILE);
    } else {
        *number_p     = hello.writer;
        table->format = hello.format;
        status        = hello.format.is_on_device ? UCS_OK :
                                                    ring_step_table_map(table, file);
    }

    if (file >= 0) {
        close(file);
    }

    return status;
}

void ring_owner_leave(const uct_replay_fd_t *fd)
{
    const ring_writer_request_t goodbye = {.type = RING_WRITER_GOODBYE};

    if (fd->value >= 0) {
        uct_replay_unix_send(fd, &goodbye, sizeof(goodbye), -1);
    }
}
