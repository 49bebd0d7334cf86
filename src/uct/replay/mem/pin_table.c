/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "pin_table.h"

#include "util/fork.h"
#include "util/util.h"

#include <sys/syscall.h>
#include <unistd.h>

/* The longest that an unmapping waits for the reaper, since the unmapping
 * thread may hold a lock of malloc's or the driver's that the reaper needs. It
 * waits several times as long for the reaper to start. */
#define UCT_REPLAY_REAPER_TIMEOUT_NSEC UCT_REPLAY_NSEC_PER_SEC
#define UCT_REPLAY_REAPER_MAX_TIMEOUTS 10

/* A thread that gives up pages of the heap holds malloc's lock, and the driver
 * frees memory at the end of an unpinning. This lets it get that far. */
#define UCT_REPLAY_REAPER_HEAP_TIMEOUT_NSEC 10000000

uct_replay_pin_table_t uct_replay_pin_table = {
    .dirty_ranges    = UCS_LIST_INITIALIZER(&uct_replay_pin_table.dirty_ranges,
                                            &uct_replay_pin_table.dirty_ranges),
    .stale_pins      = UCS_LIST_INITIALIZER(&uct_replay_pin_table.stale_pins,
                                            &uct_replay_pin_table.stale_pins),
    .pin_went_stale  = PTHREAD_COND_INITIALIZER,
    .pin_was_removed = PTHREAD_COND_INITIALIZER};

static uct_replay_pin_table_t *const table = &uct_replay_pin_table;

static _Thread_local int uct_replay_holds_pins;

void uct_replay_pin_table_lock(void)
{
    uct_replay_lock(UCT_REPLAY_LOCK_PINS);
    uct_replay_holds_pins = 1;
}

void uct_replay_pin_table_unlock(void)
{
    uct_replay_holds_pins = 0;
    uct_replay_unlock(UCT_REPLAY_LOCK_PINS);
}

/* The pins belong to the parent, and so does the reaper */
UCT_REPLAY_IN_CHILD(uct_replay_pin_table_in_child)
{
    uct_replay_interval_clear(&table->ranges);
    uct_replay_interval_clear(&table->pins);
    ucs_list_head_init(&table->dirty_ranges);
    ucs_list_head_init(&table->stale_pins);
    ++table->generation;
    table->has_reaper      = 0;
    table->is_reaping      = 0;
    table->pin_went_stale  = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    table->pin_was_removed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

static void
uct_replay_pin_range_set_dirty(uct_replay_pin_range_t *range, int is_dirty)
{
    if (is_dirty && !range->is_dirty) {
        ucs_list_add_tail(&table->dirty_ranges, &range->dirty_link);
        table->is_outdated = 1;
    } else if (!is_dirty && range->is_dirty) {
        ucs_list_del(&range->dirty_link);
    }

    range->is_dirty = is_dirty;
}

static int uct_replay_pin_range_backs(const uct_replay_pin_range_t *range,
                                      const uct_replay_interval_t *part)
{
    return (range->super.start <= part->start) &&
           (part->end <= range->super.end) && (range->num_unmaps == 0);
}

void uct_replay_pin_table_add_range(uct_replay_pin_range_t *range)
{
    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    uct_replay_interval_insert(&table->ranges, &range->super);
    uct_replay_pin_range_set_dirty(range, 1);
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);
}

int uct_replay_pin_table_remove_range(uct_replay_pin_range_t *range)
{
    int is_removed;

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    is_removed = uct_replay_interval_remove(&table->ranges, &range->super);
    if (is_removed) {
        uct_replay_pin_range_set_dirty(range, 0);
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);

    return is_removed;
}

int uct_replay_pin_table_clean(uct_replay_pin_range_t *range)
{
    int is_whole;

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    uct_replay_pin_range_set_dirty(range, 0);
    is_whole = (range->num_unmaps == 0);
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);

    return is_whole;
}

uct_replay_pin_range_t *uct_replay_pin_table_find_dirty(void)
{
    uct_replay_pin_range_t *range = NULL;

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    if (!ucs_list_is_empty(&table->dirty_ranges)) {
        range = ucs_list_head(&table->dirty_ranges, uct_replay_pin_range_t,
                              dirty_link);
    } else {
        table->is_outdated = !ucs_list_is_empty(&table->stale_pins) ||
                             table->needs_recheck;
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);

    return range;
}

int uct_replay_pin_table_add_pin(uct_replay_pin_t *pin,
                                 uct_replay_pin_range_t *range)
{
    int is_mapped;

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    is_mapped = uct_replay_pin_range_backs(range, &pin->super);
    if (is_mapped) {
        uct_replay_interval_insert(&table->pins, &pin->super);
    } else {
        uct_replay_pin_range_set_dirty(range, 1);
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);

    return is_mapped;
}

void uct_replay_pin_table_remove_pin(uct_replay_pin_t *pin, int was_made)
{
    uct_replay_pin_range_t *range;

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    uct_replay_interval_remove(&table->pins, &pin->super);
    if (pin->is_stale) {
        ucs_list_del(&pin->stale_link);
        pthread_cond_broadcast(&table->pin_was_removed);
    }

    if (was_made) {
        uct_replay_interval_for_each(range, &table->ranges, pin->super.start,
                                     pin->super.end) {
            uct_replay_pin_range_set_dirty(range, 1);
        }
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);
}

int uct_replay_pin_table_needs(const uct_replay_pin_t *pin)
{
    uct_replay_pin_range_t *range;

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    uct_replay_interval_for_each(range, &table->ranges, pin->super.start,
                                 pin->super.start + 1) {
        if (uct_replay_pin_range_backs(range, &pin->super)) {
            break;
        }
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);

    return range != NULL;
}

uct_replay_pin_t *uct_replay_pin_table_find_stale(void)
{
    uct_replay_pin_t *pin = NULL;

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    if (!ucs_list_is_empty(&table->stale_pins)) {
        pin = ucs_list_head(&table->stale_pins, uct_replay_pin_t, stale_link);
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);

    return pin;
}

void uct_replay_pin_table_await_stale(void)
{
    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    while (ucs_list_is_empty(&table->stale_pins)) {
        pthread_cond_wait(&table->pin_went_stale,
                          &uct_replay_locks[UCT_REPLAY_LOCK_UNMAP]);
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);
}

/* Returns whether any pin in the range is stale */
static int uct_replay_pin_table_has_stale(uint64_t start, uint64_t end)
{
    uct_replay_pin_t *pin;

    uct_replay_interval_for_each(pin, &table->pins, start, end) {
        if (pin->is_stale) {
            return 1;
        }
    }

    return 0;
}

static void uct_replay_timespec_add(struct timespec *time, long nsec)
{
    time->tv_sec  += (time->tv_nsec + nsec) / UCT_REPLAY_NSEC_PER_SEC;
    time->tv_nsec  = (time->tv_nsec + nsec) % UCT_REPLAY_NSEC_PER_SEC;
}

/* The pins must be gone before the address is reused. Otherwise the driver
 * would use the old pages, for the program's own copies too. */
static void uct_replay_pin_table_await_reaper(uint64_t start, uint64_t end)
{
    const int is_in_heap  = start < (uint64_t)syscall(SYS_brk, 0);
    const long timeout    = is_in_heap ? UCT_REPLAY_REAPER_HEAP_TIMEOUT_NSEC :
                                         UCT_REPLAY_REAPER_TIMEOUT_NSEC;
    unsigned num_timeouts = 0;
    struct timespec deadline;
    int cancel_state;

    clock_gettime(CLOCK_REALTIME, &deadline);
    uct_replay_timespec_add(&deadline, timeout);

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_cond_signal(&table->pin_went_stale);
    while (uct_replay_pin_table_has_stale(start, end)) {
        if (pthread_cond_timedwait(&table->pin_was_removed,
                                   &uct_replay_locks[UCT_REPLAY_LOCK_UNMAP],
                                   &deadline) == 0) {
            continue;
        }

        if (table->is_reaping ||
            (++num_timeouts == UCT_REPLAY_REAPER_MAX_TIMEOUTS)) {
            table->has_timed_out = 1;
            break;
        }

        uct_replay_timespec_add(&deadline, timeout);
    }
    pthread_setcancelstate(cancel_state, NULL);
}

static void uct_replay_pin_table_invalidate(uint64_t start, uint64_t end)
{
    int has_found = 0;
    uct_replay_pin_t *pin;

    uct_replay_interval_for_each(pin, &table->pins, start, end) {
        has_found = 1;
        if (!pin->is_stale) {
            pin->is_stale = 1;
            ucs_list_add_tail(&table->stale_pins, &pin->stale_link);
            table->is_outdated = 1;
            ++table->generation;
        }
    }

    if (has_found && table->has_reaper && !uct_replay_holds_pins) {
        uct_replay_pin_table_await_reaper(start, end);
    }
}

void uct_replay_pin_table_on_unmap(uint64_t start, uint64_t end)
{
    uct_replay_pin_range_t *range;

    uct_replay_interval_for_each(range, &table->ranges, start, end) {
        ++range->num_unmaps;
    }

    uct_replay_pin_table_invalidate(start, end);
}

void uct_replay_pin_table_on_refill(uint64_t start, uint64_t end)
{
    uct_replay_pin_range_t *range;

    uct_replay_interval_for_each(range, &table->ranges, start, end) {
        if (range->num_unmaps == 1) {
            range->num_unmaps = 0;
            uct_replay_pin_range_set_dirty(range, 1);
        } else if (range->num_unmaps > 1) {
            --range->num_unmaps;
        }
    }

    /* A range that was registered since the first event has the old pages */
    uct_replay_pin_table_invalidate(start, end);
}

int uct_replay_pin_is_ours(uint64_t start, uint64_t end,
                           const uct_replay_context_t *context)
{
    const uct_replay_pin_t *pin;
    int is_ours;

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    pin     = (uct_replay_pin_t *)uct_replay_interval_next(&table->pins, NULL,
                                                           start, end);
    is_ours = (pin != NULL) && pin->is_made && (pin->super.start == start) &&
              (pin->super.end == end) && !table->is_outdated &&
              ((context == NULL) ||
               uct_replay_context_is_equal(&pin->pinning.context, context));
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);

    return is_ours;
}

uint64_t uct_replay_pin_generation(void)
{
    return table->generation;
}

void uct_replay_pin_recheck(void)
{
    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    table->needs_recheck = 1;
    table->is_outdated   = 1;
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);
}
