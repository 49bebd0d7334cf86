/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

int uct_replay_memfd_make(const char *name, size_t length,
                          uct_replay_memfd_fill_t fill)
{
    struct rlimit limit;
    int fd, error;

    /* Exceeding this limit would raise SIGXFSZ */
    if ((getrlimit(RLIMIT_FSIZE, &limit) == 0) && (length > limit.rlim_cur)) {
        errno = EFBIG;
        return -1;
    }

    fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0) {
        return -1;
    }

    do {
        error = (fill == UCT_REPLAY_MEMFD_FULL) ?
                        posix_fallocate(fd, 0, length) :
                (ftruncate(fd, length) == 0) ? 0 :
                                               errno;
    } while (error == EINTR);

    if ((error == 0) &&
        (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0)) {
        return fd;
    }

    error = (error != 0) ? error : errno;
    close(fd);
    errno = error;
    return -1;
}

int uct_replay_memfd_make_shareable(size_t length)
{
    const int file = uct_replay_memfd_make(UCT_REPLAY_MEMFD_SHAREABLE, length,
                                           UCT_REPLAY_MEMFD_FULL);

    /* A new fd has the lowest free number, so it shows how many are in use */
    if (file >= (sysconf(_SC_OPEN_MAX) / 2)) {
        close(file);
        errno = EMFILE;
        return -1;
    }

    return file;
}
