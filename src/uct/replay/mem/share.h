/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Which of this process's host memory a peer can map. UCP passes no handle for
 * a source, so memory is known by its address. An answer holds until the memory
 * is deregistered or unmapped.
 */

#ifndef UCT_REPLAY_SHARE_H_
#define UCT_REPLAY_SHARE_H_

#include "util/maps.h"

#include <ucs/datastruct/list.h>

#include <stdatomic.h>

/* A registration that its owner asked for. Its members are share.c's. */
typedef struct {
    ucs_list_link_t link;
    uint64_t start;
    uint64_t end;
} uct_replay_share_offer_t;

typedef enum {
    UCT_REPLAY_SHARE_UNKNOWN, /* not registered, and not looked at */
    UCT_REPLAY_SHARE_PRIVATE,
    UCT_REPLAY_SHARE_SHARED
} uct_replay_share_kind_t;

/* A range that is all of one kind */
typedef struct {
    uct_replay_share_kind_t kind;
    int is_registered;
    uint64_t id; /* never used again */
    uct_replay_map_t map;
} uct_replay_share_t;

extern _Atomic uint64_t uct_replay_share_generation;

void uct_replay_share_offer(uct_replay_share_offer_t *offer, uint64_t start,
                            uint64_t end);

void uct_replay_share_withdraw(uct_replay_share_offer_t *offer);

/**
 * Describe the memory around an address. The answer may be kept for as long as
 * uct_replay_share_generation, read before the call, stays the same.
 *
 * @param map_max  Unless this is zero, look at unregistered memory too, which
 * is slow, and share a whole mapping of up to this size.
 */
void uct_replay_share_find(uint64_t address, size_t map_max,
                           uct_replay_share_t *share);

/**
 * @return A descriptor for the caller to close, or -1 if the range has turned
 *         out to be private.
 */
int uct_replay_share_open(uct_replay_share_t *share);

int uct_replay_share_is_alive(uint64_t id);

#endif
