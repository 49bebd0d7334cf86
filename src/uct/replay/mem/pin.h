/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Pins this process's registered host memory.
 *
 * Each pin is owned by exactly one registered range. To learn whether an
 * address is pinned, we ask the driver and not this table. So the program's own
 * pins are used too, and a pin that was destroyed with its context is simply
 * not found. The table's job is to keep our pins within memory that is
 * registered and still mapped.
 */

#ifndef UCT_REPLAY_PIN_H_
#define UCT_REPLAY_PIN_H_

#include "uct/engine/engine.h"

#include <ucs/datastruct/list.h>

#include <stdatomic.h>

/* A registered range. Its members are private to pin.c. */
typedef struct {
    ucs_list_link_t link;
    ucs_list_link_t pins; /* The pins that this range owns */
    uint64_t start;
    uint64_t end;
    int needs_pins;
    atomic_int is_unmapped;
} uct_replay_pin_range_t;

/**
 * Keep [start, end) pinned until uct_replay_pin_remove. The range may overlap
 * any other pinned memory.
 *
 * @param context The context to pin in now, or NULL to pin at the next GPU
 *         transfer.
 */
ucs_status_t uct_replay_pin_add(uct_replay_pin_range_t *range, uint64_t start,
                                uint64_t end,
                                const uct_replay_context_t *context,
                                ucs_log_level_t log_level);

ucs_status_t uct_replay_pin_remove(uct_replay_pin_range_t *range);

/**
 * Make the next GPU transfer check for pins whose context was destroyed.
 */
void uct_replay_pin_recheck(void);

/**
 * Bring the pins up to date, and prevent changes to them until
 * uct_replay_pin_release. In between, the caller looks up mappings and launches
 * the work that uses them.
 */
void uct_replay_pin_hold(const uct_replay_context_t *context);

void uct_replay_pin_release(void);

/**
 * @return A number that changes whenever one of our pins is removed or becomes
 *         stale.
 */
uint64_t uct_replay_pin_generation(void);

/**
 * Whether a pinned range that the driver reported is certainly one of our pins
 * and, unless @a context is NULL, was pinned in that context. Only such a range
 * may be cached. Read the generation before querying the driver; the cached
 * range is valid until the generation changes.
 */
int uct_replay_pin_is_ours(uint64_t start, uint64_t end,
                           const uct_replay_context_t *context);

#endif
