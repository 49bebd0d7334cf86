/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Finds out which of this process's host memory a peer can map. UCP passes no
 * memory handle for a source buffer, so memory is looked up by address. A
 * result is valid until the memory is deregistered or unmapped.
 */

#ifndef UCT_REPLAY_SHARE_H_
#define UCT_REPLAY_SHARE_H_

#include "util/interval.h"
#include "util/maps.h"

#include <stdatomic.h>

/* Size of the cache. When it is full, the oldest entry is evicted. */
#define UCT_REPLAY_MAX_SHARES 1024

/* A range that the program has registered */
typedef uct_replay_interval_t uct_replay_share_offer_t;

typedef enum {
    UCT_REPLAY_SHARE_UNKNOWN, /* Not registered and not looked up */
    UCT_REPLAY_SHARE_PRIVATE,
    UCT_REPLAY_SHARE_SHARED
} uct_replay_share_kind_t;

/* A range in which all memory is of one kind */
typedef struct {
    uct_replay_share_kind_t kind;
    int is_host; /* Known not to be a device's memory */
    uint64_t id; /* Never reused */
    uct_replay_map_t map;
} uct_replay_share_t;

extern _Atomic uint64_t uct_replay_share_generation;

void uct_replay_share_offer(uct_replay_share_offer_t *offer, uint64_t start,
                            uint64_t end);

void uct_replay_share_withdraw(uct_replay_share_offer_t *offer);

/**
 * Describe the memory around an address. Read uct_replay_share_generation
 * before the call; the result may be cached until that changes.
 *
 * @param map_max If nonzero, also look up unregistered memory, which is slow,
 *         and share a whole mapping of up to this size, or any that was
 *         allocated for sending.
 */
void uct_replay_share_find(uint64_t address, size_t map_max,
                           uct_replay_share_t *share);

/**
 * @return A file descriptor that the caller must close, or -1 if the file
 *         cannot be opened. The range is then marked as private.
 */
int uct_replay_share_open(uct_replay_share_t *share);

/**
 * Record that a peer is given a share. uct_replay_share_open does this itself.
 */
void uct_replay_share_note_export(const uct_replay_share_t *share);

int uct_replay_share_is_alive(uint64_t id);

/**
 * From now on, keep the id of each share that has been opened, and is still
 * alive, at ids[id % UCT_REPLAY_MAX_SHARES]. NULL stops that.
 */
void uct_replay_share_publish_to(_Atomic uint64_t *ids);

/**
 * Allow unregistered memory to be shared, which is safe once the unmap hook
 * works.
 */
void uct_replay_share_enable_unregistered(void);

/**
 * Forget what is known of [start, end). The unmap hook calls this, with
 * UCT_REPLAY_LOCK_UNMAP held.
 */
void uct_replay_share_on_unmap(uint64_t start, uint64_t end);

#endif
