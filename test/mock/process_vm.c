/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* qemu-user lacks the calls that copy another process's memory. Preloaded, this
 * makes them from /proc, since qemu gives a program its real addresses. */

#include "config.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

static ssize_t copy(__typeof__(&preadv) call, pid_t pid,
                    const struct iovec *local, unsigned long num_local,
                    const struct iovec *remote, unsigned long num_remote)
{
    ssize_t length;
    char path[32];
    int fd;

    if ((num_local != 1) || (num_remote != 1) ||
        (local->iov_len != remote->iov_len)) {
        errno = ENOSYS;
        return -1;
    }

    snprintf(path, sizeof(path), "/proc/%d/mem", pid);
    fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        return -1;
    }

    length = call(fd, local, 1, (off_t)remote->iov_base);
    close(fd);
    return length;
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *local,
                         unsigned long num_local, const struct iovec *remote,
                         unsigned long num_remote, unsigned long flags)
{
    return copy(preadv, pid, local, num_local, remote, num_remote);
}

ssize_t process_vm_writev(pid_t pid, const struct iovec *local,
                          unsigned long num_local, const struct iovec *remote,
                          unsigned long num_remote, unsigned long flags)
{
    return copy(pwritev, pid, local, num_local, remote, num_remote);
}
