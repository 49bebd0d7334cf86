/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Pins this process's registered host memory.
 *
 * A pin lasts while one registered range covers all of it, and while its pages
 * are the program's. A range that has lost pages is not pinned again in part,
 * because the driver refuses the program's own copies across the edge of a pin.
 * To learn whether an address is pinned, we ask the driver.
 * So the program's own pins are used too, and a pin that was destroyed with its
 * context is simply not found.
 */

#ifndef UCT_REPLAY_PIN_H_
#define UCT_REPLAY_PIN_H_

#include "uct/engine/engine.h"
#include "util/interval.h"

#include <ucs/datastruct/list.h>

#include <stdatomic.h>

/* A registered range. Its members are private to pin.c and pin_table.c. */
typedef struct {
    uct_replay_interval_t super;
    /* Unmappings of any part of it that no refill has undone */
    uint64_t num_unmaps;
    int is_new;
    int has_warned; /* of an unmapping */
    int is_dirty;
    ucs_list_link_t dirty_link;
} uct_replay_pin_range_t;

/**
 * Keep [start, end) pinned until uct_replay_pin_remove. The range may overlap
 * any other pinned memory.
 *
 * @param context The context to pin in now, or NULL to pin at the next GPU
 *         transfer. With NULL this call succeeds, and a failure to pin later
 *         gives only a warning.
 */
ucs_status_t uct_replay_pin_add(uct_replay_pin_range_t *range, uint64_t start,
                                uint64_t end,
                                const uct_replay_context_t *context,
                                ucs_log_level_t log_level);

/**
 * Pin a range that was added without a context, and warn if that fails.
 *
 * @return Zero if some of the range may be read-only.
 */
int uct_replay_pin_now(uct_replay_pin_range_t *range,
                       const uct_replay_context_t *context);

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
