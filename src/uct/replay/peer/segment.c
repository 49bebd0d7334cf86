/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "segment.h"

#include "descriptor.h"
#include "maps.h"

#include "uct/engine/util.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

int uct_replay_segment_make_file(const char *name, size_t length)
{
    struct rlimit limit;
    int fd, error;

    /* Exceeding this limit would raise a signal */
    if ((getrlimit(RLIMIT_FSIZE, &limit) == 0) && (length > limit.rlim_cur)) {
        errno = EFBIG;
        return -1;
    }

    fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0) {
        return -1;
    }

    do {
        error = posix_fallocate(fd, 0, length);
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

static ucs_status_t uct_replay_segment_map(uct_replay_segment_t *segment,
                                           int fd, uint64_t offset,
                                           size_t length, int flags)
{
    void *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED | flags,
                       fd, offset);

    if (start == MAP_FAILED) {
        return uct_replay_system_error("map shared memory", errno);
    }

    *segment = (uct_replay_segment_t){.start = start, .length = length};
    return UCS_OK;
}

ucs_status_t uct_replay_segment_create(uct_replay_segment_t *segment,
                                       const char *name, size_t length,
                                       int *fd_p)
{
    const int fd = uct_replay_segment_make_file(name, length);
    ucs_status_t status;

    if (fd < 0) {
        return uct_replay_system_error("create shared memory", errno);
    }

    status = uct_replay_segment_map(segment, fd, 0, length, MAP_POPULATE);
    if (status != UCS_OK) {
        close(fd);
        return status;
    }

    *fd_p = fd;
    return UCS_OK;
}

ucs_status_t uct_replay_segment_open(uct_replay_segment_t *segment, int fd,
                                     uint64_t offset, uint64_t length)
{
    /* Before the size is read, which could change until there is a seal */
    const int seals     = fcntl(fd, F_GET_SEALS);
    ucs_status_t status = UCS_ERR_OUT_OF_RANGE;

    if ((length > (UINT64_MAX - offset)) ||
        !uct_replay_file_reaches(fd, offset + length)) {
        uct_replay_error("a peer's shared file is shorter than its mapping");
        goto out_close;
    }

    status = uct_replay_segment_map(segment, fd, offset, length, 0);
    if ((status != UCS_OK) || ((seals >= 0) && (seals & F_SEAL_SHRINK))) {
        goto out_close;
    }

    segment->watch = uct_replay_shrink_watch(segment->start, length);
    if (segment->watch == NULL) {
        uct_replay_segment_close(segment);
        status = UCS_ERR_NO_MEMORY;
        goto out_close;
    }

    segment->fd       = fd;
    segment->file_end = offset + length;
    return UCS_OK;

out_close:
    close(fd);
    return status;
}

void uct_replay_segment_close(uct_replay_segment_t *segment)
{
    if (segment->start == NULL) {
        return;
    }

    if (segment->is_pinned) {
        uct_replay_pin_remove(&segment->pin);
    }

    if (segment->watch != NULL) {
        uct_replay_shrink_unwatch(segment->watch);
        close(segment->fd);
    }

    munmap(segment->start, segment->length);
    segment->start = NULL;
}

int uct_replay_segment_is_whole(uct_replay_segment_t *segment, uint64_t round)
{
    if (segment->watch == NULL) {
        return 1;
    }

    if (segment->watch->has_faulted ||
        ((segment->checked_in != round) &&
         !uct_replay_file_reaches(segment->fd, segment->file_end))) {
        return 0;
    }

    segment->checked_in = round;
    return 1;
}
