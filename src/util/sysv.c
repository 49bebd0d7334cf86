/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "sysv.h"

#include "util.h"

#include <stdio.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

int uct_replay_sysv_is_common(pid_t pid)
{
    struct stat ours, theirs;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/ns/ipc", pid);
    return (stat("/proc/self/ns/ipc", &ours) == 0) &&
           (stat(path, &theirs) == 0) && (ours.st_ino == theirs.st_ino);
}

int uct_replay_sysv_holds(int id, uint64_t offset, uint64_t length)
{
    struct shmid_ds segment;
    uint64_t size;

    if (shmctl(id, IPC_STAT, &segment) != 0) {
        return 0;
    }

    size  = uct_replay_align_up(segment.shm_segsz, getpagesize());
    errno = EACCES;
    return (segment.shm_perm.uid == geteuid()) && (offset < size) &&
           (length <= (size - offset));
}

char *uct_replay_sysv_attach(int id)
{
    void *start = shmat(id, NULL, 0);

    return (start == (void *)-1) ? NULL : start;
}
