/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Where a scheduler counts its bytes */

#include "config.h"

#include "queue.h"

#include "util/fork.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

void uct_replay_sched_usage_open(uct_replay_sched_t *sched)
{
    const char *folder = getenv(UCT_REPLAY_USAGE_VARIABLE);
    void *usage        = MAP_FAILED;
    char path[PATH_MAX];
    int fd;

    sched->usage = &sched->private_usage;
    if (folder == NULL) {
        return;
    }

    /* This fails on the job's other machines, which have no such folder */
    snprintf(path, sizeof(path), "%s/XXXXXX", folder);
    fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0) {
        return;
    }

    if (posix_fallocate(fd, 0, sizeof(*sched->usage)) == 0) {
        usage = uct_replay_mmap(sizeof(*sched->usage), MAP_SHARED, fd, 0);
    }

    close(fd);
    if (usage != MAP_FAILED) {
        sched->usage = usage;
    }
}

void uct_replay_sched_usage_close(uct_replay_sched_t *sched)
{
    if (sched->usage != &sched->private_usage) {
        uct_replay_munmap(sched->usage, sizeof(*sched->usage));
    }
}
