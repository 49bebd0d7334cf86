/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "cores.h"

#include <ucs/sys/math.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Where Open MPI, MPICH and torchrun give the number of ranks on the machine */
static const char *const uct_replay_rank_counts[] = {
    "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "LOCAL_WORLD_SIZE", NULL};

/* Returns what follows the key in the first record of a process's file that
 * starts with it, as a number. Returns zero if there is none. */
static long uct_replay_proc_number(pid_t pid, const char *file, int separator,
                                   const char *key)
{
    char path[64], *record = NULL;
    size_t capacity = 0;
    long number     = 0;
    FILE *stream;

    snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
    stream = fopen(path, "re");
    if (stream == NULL) {
        return 0;
    }

    while ((number == 0) &&
           (getdelim(&record, &capacity, separator, stream) > 0)) {
        /* The key is followed by '=' or ':' */
        if (!strncmp(record, key, strlen(key)) &&
            (record[strlen(key)] != '\0')) {
            number = strtol(record + strlen(key) + 1, NULL, 10);
        }
    }

    free(record);
    fclose(stream);
    return number;
}

/* The nearest ancestor outside the rank, which may be a script with children */
static pid_t uct_replay_cores_find_starter(const char *variable)
{
    pid_t pid = getppid();

    while (uct_replay_proc_number(pid, "environ", '\0', variable) > 0) {
        pid = uct_replay_proc_number(pid, "status", '\n', "PPid");
    }

    return pid;
}

static long uct_replay_cores_of(pid_t pid, cpu_set_t *cores)
{
    if (sched_getaffinity(pid, sizeof(*cores), cores) == 0) {
        return CPU_COUNT(cores);
    }

    /* The machine has more cores than the set holds, or the process is gone */
    CPU_ZERO(cores);
    return sysconf(_SC_NPROCESSORS_ONLN);
}

unsigned uct_replay_cores_share(int may_unbind, cpu_set_t *wider)
{
    const char *const *variable = uct_replay_rank_counts;
    long num_own, num_ranks = 0, share;
    cpu_set_t cores;

    CPU_ZERO(wider);
    num_own = uct_replay_cores_of(0, &cores);
    for (; (*variable != NULL) && (num_ranks < 1); ++variable) {
        num_ranks = strtol(getenv(*variable) ?: "", NULL, 10);
    }

    if (num_ranks < 1) {
        return num_own;
    }

    share = uct_replay_cores_of(uct_replay_cores_find_starter(variable[-1]),
                                &cores) /
            num_ranks;
    if (may_unbind && (share > num_own)) {
        *wider = cores;
        return share;
    }

    return ucs_max(ucs_min(share, num_own), 1);
}
