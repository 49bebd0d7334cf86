/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The pins of this process's registered host memory.
 *
 * The driver, not this table, is asked whether an address is pinned, so pins of
 * the program's own serve as well, and a pin that died with its context is
 * simply not found. The table's job is to keep our pins within what is
 * registered and still mapped.
 */

#ifndef UCT_REPLAY_PIN_H_
#define UCT_REPLAY_PIN_H_

#include "uct/engine/engine.h"

#include <ucs/datastruct/list.h>

#include <stdatomic.h>

/* A registration. Its members are private to pin.c. */
typedef struct {
    ucs_list_link_t link;
    ucs_list_link_t pins; /* the parts of it that this registration pinned */
    uint64_t start;
    uint64_t end;
    int wants_pins;
    atomic_int is_unmapped;
} uct_replay_pin_range_t;

/**
 * Keep [start, end) pinned until uct_replay_pin_remove. It may overlap any
 * other pinned memory.
 *
 * @param context  Where to pin now, or NULL to pin at the next GPU transfer.
 */
ucs_status_t uct_replay_pin_add(uct_replay_pin_range_t *range, uint64_t start,
                                uint64_t end,
                                const uct_replay_context_t *context,
                                ucs_log_level_t log_level);

ucs_status_t uct_replay_pin_remove(uct_replay_pin_range_t *range);

/**
 * Have the next GPU transfer look for pins that died with their context.
 */
void uct_replay_pin_recheck(void);

/**
 * Bring the pins up to date, and change none until uct_replay_pin_release. In
 * between, the caller looks up mappings and launches the work that uses them.
 */
void uct_replay_pin_hold(const uct_replay_context_t *context);

void uct_replay_pin_release(void);

/**
 * @return A number that changes whenever a pin of ours goes or turns stale.
 */
uint64_t uct_replay_pin_generation(void);

/**
 * Whether a pinned range that the driver named is surely a pin of ours, and
 * made in @a context unless that is NULL. Only then may it be remembered, for
 * as long as the generation, read before the driver was asked, stays the same.
 */
int uct_replay_pin_is_ours(uint64_t start, uint64_t end,
                           const uct_replay_context_t *context);

#endif
