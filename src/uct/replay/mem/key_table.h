/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The key table lists this process's registrations in a memfd. A peer that
 * copies our memory without our help checks its keys there. It finds the file
 * by name in /proc, so that needs no help either.
 *
 * A reader checks its entry before and after its copy. A writer sets
 * has_writers, takes a shared lock on the entry's first byte, and then checks.
 * Deregistering waits for that lock.
 *
 * Any change to the format needs a new UCT_REPLAY_WIRE_VERSION.
 */

#ifndef UCT_REPLAY_KEY_TABLE_H_
#define UCT_REPLAY_KEY_TABLE_H_

#include "region.h"

/* It takes the process's id */
#define UCT_REPLAY_KEY_TABLE_NAME "replay_copy keys %lx"

typedef struct {
    _Alignas(64) _Atomic uint64_t key; /* Zero while the entry is free */
    uint64_t start;
    uint64_t end;
    uint32_t access;
    uint8_t is_host;
    _Atomic uint8_t has_writers;
} uct_replay_key_entry_t;

/* The file is mapped in parts of this size. The first holds the ids of exported
 * shares, and each of the others the entries for one chunk of regions. */
#define UCT_REPLAY_KEY_TABLE_PART \
    (UCT_REPLAY_REGION_CHUNK_SIZE * sizeof(uct_replay_key_entry_t))

static inline off_t uct_replay_key_table_entry_offset(uint64_t key)
{
    return UCT_REPLAY_KEY_TABLE_PART +
           ((uint32_t)key * sizeof(uct_replay_key_entry_t));
}

/* The word at this offset equals the id while the share is alive */
static inline off_t uct_replay_key_table_share_offset(uint64_t share_id)
{
    return (share_id % UCT_REPLAY_MAX_SHARES) * sizeof(share_id);
}

/**
 * Keep the table open until uct_replay_key_table_release. If it cannot be
 * created, peers always wait for our help.
 */
void uct_replay_key_table_hold(void);

void uct_replay_key_table_release(void);

void uct_replay_key_table_add(const uct_replay_region_t *region);

/**
 * @return Whether a peer may still be writing to the region.
 */
int uct_replay_key_table_remove(const uct_replay_region_t *region);

void uct_replay_key_table_await_writers(const uct_replay_region_t *region);

/**
 * Set or clear a lock on an entry, as fcntl does.
 *
 * @return Zero if that fails.
 */
int uct_replay_key_table_lock(int fd, uint64_t key, int command, short type);

#endif
