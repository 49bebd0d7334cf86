/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The registered ranges and our pins, indexed by address. This is the part of
 * pinning that the unmap hook shares, so it never calls the driver or malloc.
 * It is private to mem/.
 *
 * The two trees change only with UCT_REPLAY_LOCK_PINS and UCT_REPLAY_LOCK_UNMAP
 * both held, so either lock is enough to read them. The functions below take
 * the second themselves, except for the hook's two.
 */

#ifndef UCT_REPLAY_PIN_TABLE_H_
#define UCT_REPLAY_PIN_TABLE_H_

#include "pin.h"

#include <pthread.h>

typedef struct {
    uct_replay_interval_t super;
    uct_replay_pinning_t pinning;
    atomic_int is_made; /* The driver has accepted it */
    int is_stale;       /* Its pages are no longer the program's */
    ucs_list_link_t stale_link;
} uct_replay_pin_t;

typedef struct {
    uct_replay_interval_tree_t ranges;
    uct_replay_interval_tree_t pins;
    ucs_list_link_t dirty_ranges; /* Those that may have parts to pin */
    ucs_list_link_t stale_pins;
    atomic_int is_outdated; /* The next GPU transfer must update the pins */
    atomic_int needs_recheck;
    _Atomic uint64_t generation;
    atomic_int has_reaper;
    atomic_int is_reaping;    /* It has got UCT_REPLAY_LOCK_PINS */
    atomic_int has_timed_out; /* An unmapping stopped waiting for it */
    pthread_cond_t pin_went_stale;
    pthread_cond_t pin_was_removed;
} uct_replay_pin_table_t;

extern uct_replay_pin_table_t uct_replay_pin_table;

/**
 * Take UCT_REPLAY_LOCK_PINS. If this thread unmaps memory while it holds that,
 * it does not wait for the reaper.
 */
void uct_replay_pin_table_lock(void);

void uct_replay_pin_table_unlock(void);

/**
 * Add a range, which starts dirty.
 */
void uct_replay_pin_table_add_range(uct_replay_pin_range_t *range);

/**
 * @return Zero if the range belongs to the parent of this forked process.
 */
int uct_replay_pin_table_remove_range(uct_replay_pin_range_t *range);

/**
 * Mark a range as clean.
 *
 * @return Zero if it has lost pages, and must not be pinned.
 */
int uct_replay_pin_table_clean(uct_replay_pin_range_t *range);

/**
 * @return A dirty range or NULL. If no other work is left either, NULL also
 *         marks the table as up to date.
 */
uct_replay_pin_range_t *uct_replay_pin_table_find_dirty(void);

/**
 * Add a pin for a range, before asking the driver for it.
 *
 * @return Zero if the memory has been unmapped meanwhile.
 */
int uct_replay_pin_table_add_pin(uct_replay_pin_t *pin,
                                 uct_replay_pin_range_t *range);

/**
 * Remove a pin that the driver does not have. If the driver had made it, the
 * ranges that it served become dirty.
 */
void uct_replay_pin_table_remove_pin(uct_replay_pin_t *pin, int was_made);

/**
 * Whether all of a pin lies in one range that has lost no page.
 */
int uct_replay_pin_table_needs(const uct_replay_pin_t *pin);

uct_replay_pin_t *uct_replay_pin_table_find_stale(void);

/**
 * Sleep until there is a stale pin. Only the reaper thread calls this.
 */
void uct_replay_pin_table_await_stale(void);

/**
 * The program is about to give up the pages in [start, end). Mark their pins as
 * stale, and wait for the reaper to remove them.
 */
void uct_replay_pin_table_on_unmap(uint64_t start, uint64_t end);

/**
 * The range of an earlier uct_replay_pin_table_on_unmap has stayed mapped, so
 * its new pages may be pinned.
 */
void uct_replay_pin_table_on_refill(uint64_t start, uint64_t end);

#endif
