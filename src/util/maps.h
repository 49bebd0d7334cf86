/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the kernel says is mapped at an address of this process */

#ifndef UCT_REPLAY_MAPS_H_
#define UCT_REPLAY_MAPS_H_

#include <stdint.h>
#include <sys/types.h>

typedef struct {
    uint64_t start;
    uint64_t end;
    int is_writable;
    int is_shared; /* and writable, without which it cannot be pinned */
    uint64_t offset;
    dev_t device;
    ino_t inode;
} uct_replay_map_t;

/**
 * This reads a file in /proc, and takes from 0.1 ms up.
 *
 * @return Zero if nothing is known.
 */
int uct_replay_map_find(uint64_t address, uct_replay_map_t *map);

/**
 * Whether a part of the range is known to be unmapped or read-only.
 */
int uct_replay_maps_refuse_writes(uint64_t address, size_t length);

/**
 * @return A new descriptor for the shared memory behind a mapping, or -1 if it
 *         is on disk, is locked, or has neither a name nor an open descriptor.
 */
int uct_replay_map_open(const uct_replay_map_t *map);

/**
 * Whether a mapping up to this offset has the file behind each of its pages.
 */
int uct_replay_file_reaches(int fd, uint64_t end);

#endif
