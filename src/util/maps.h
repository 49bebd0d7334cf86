/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Queries about a process's memory and its mappings, through /proc */

#ifndef UCT_REPLAY_MAPS_H_
#define UCT_REPLAY_MAPS_H_

#include <stdint.h>
#include <sys/types.h>

typedef struct {
    pid_t pid; /* Whose mapping it is; zero for this process */
    uint64_t start;
    uint64_t end;
    int is_writable;
    /* Shared and writable; a read-only mapping cannot be pinned */
    int is_shared;
    int is_for_sending; /* Its file is named UCT_REPLAY_MEMFD_SHAREABLE */
    int is_sysv;        /* A System V segment, whose id is the inode */
    uint64_t offset;
    dev_t device;
    ino_t inode;
} uct_replay_map_t;

/**
 * Find the mapping that contains an address. This reads a file in /proc, which
 * takes at least 0.1 ms.
 *
 * @return Zero if the address is not mapped or /proc cannot be read.
 */
int uct_replay_map_find_in(pid_t pid, uint64_t address, uct_replay_map_t *map);

static inline int uct_replay_map_find(uint64_t address, uct_replay_map_t *map)
{
    return uct_replay_map_find_in(0, address, map);
}

/**
 * Whether part of the range is known to be unmapped or read-only.
 */
int uct_replay_maps_refuse_writes(uint64_t address, size_t length);

/**
 * Whether every page of the range is mapped, with any protection. This is
 * quick.
 */
int uct_replay_is_mapped(uint64_t start, uint64_t end);

/**
 * @return The bytes of memory that the machine has, or its container if that
 *         has fewer.
 */
uint64_t uct_replay_memory_limit(void);

/**
 * @return A new file descriptor for the shared memory behind a mapping, or -1
 *         if the file is on disk, is locked, or has neither a name nor an open
 *         fd.
 */
int uct_replay_map_open(const uct_replay_map_t *map);

/**
 * @return A new file descriptor for the memfd of this name that a process has
 *         open, or -1 with errno set.
 */
int uct_replay_memfd_open(pid_t pid, const char *name);

/**
 * Whether the file is long enough to back every page up to offset @a end.
 */
int uct_replay_file_reaches(int fd, uint64_t end);

#endif
