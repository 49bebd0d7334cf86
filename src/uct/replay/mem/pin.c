/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Makes and removes the pins that the table in pin_table.h calls for */

#include "config.h"

#include "pin_table.h"

#include "util/fork.h"
#include "util/maps.h"
#include "util/util.h"

/* A range this small that overlaps another pin is not split further. It stays
 * pageable, and its copies are staged. */
#define UCT_REPLAY_PIN_MIN_SPLIT 256

#define UCT_REPLAY_PIN_USE_LOCK_INITIALIZER \
    PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP

/* One attempt to pin a range */
typedef struct {
    uct_replay_pin_range_t *range;
    const uct_replay_context_t *context;
    ucs_log_level_t log_level;
    int found_read_only;
} uct_replay_pinner_t;

static uct_replay_pin_table_t *const table = &uct_replay_pin_table;

/* Held for reading during a launch, and for writing to pin or unpin. It comes
 * after UCT_REPLAY_LOCK_PINS, which every static function here needs. */
static pthread_rwlock_t uct_replay_pin_use_lock =
        UCT_REPLAY_PIN_USE_LOCK_INITIALIZER;

/* Its readers do not exist in the child */
UCT_REPLAY_IN_CHILD(uct_replay_pin_in_child)
{
    uct_replay_pin_use_lock =
            (pthread_rwlock_t)UCT_REPLAY_PIN_USE_LOCK_INITIALIZER;
}

static ucs_status_t uct_replay_pin_destroy(uct_replay_pin_t *pin)
{
    ucs_status_t status;

    pthread_rwlock_wrlock(&uct_replay_pin_use_lock);
    pin->is_made = 0;
    ++table->generation;
    status = pin->pinning.context.engine->gpu->unpin(&pin->pinning);
    pthread_rwlock_unlock(&uct_replay_pin_use_lock);

    uct_replay_pin_table_remove_pin(pin, 1);
    free(pin);
    return status;
}

static void uct_replay_pin_drop_stale(void)
{
    uct_replay_pin_t *pin;

    while ((pin = uct_replay_pin_table_find_stale()) != NULL) {
        uct_replay_pin_destroy(pin);
    }
}

/* Drops the pins in [start, end) whose context has been destroyed */
static void uct_replay_pin_drop_dead(uint64_t start, uint64_t end)
{
    uct_replay_pin_t *pin;

    uct_replay_interval_for_each(pin, &table->pins, start, end) {
        if (!pin->pinning.context.engine->gpu->context_is_alive(
                    &pin->pinning.context)) {
            uct_replay_pin_destroy(pin);
        }
    }
}

/* The reaper removes stale pins for the unmap hook, which may not call the
 * driver */
static void *uct_replay_pin_reaper_run(void *arg)
{
    pthread_setname_np(pthread_self(), "replay_reaper");
    for (;;) {
        uct_replay_pin_table_await_stale();
        uct_replay_pin_table_lock();
        table->is_reaping = 1;
        uct_replay_pin_drop_stale();
        table->is_reaping = 0;
        uct_replay_pin_table_unlock();
        if (atomic_exchange(&table->has_timed_out, 0)) {
            uct_replay_warn(
                    "registered memory was freed before it could be unpinned, so GPU copies at its address may have used the old pages; deregister memory before you free it");
        }
    }

    return NULL;
}

static int uct_replay_pin_reaper_start(void)
{
    pthread_t thread;

    if (!table->has_reaper &&
        (uct_replay_thread_create(&thread, uct_replay_pin_reaper_run, NULL) ==
         0)) {
        pthread_detach(thread);
        table->has_reaper = 1;
    }

    return table->has_reaper;
}

static ucs_status_t uct_replay_pin_create(const uct_replay_pinner_t *pinner,
                                          uint64_t start, uint64_t end,
                                          int is_read_only)
{
    uct_replay_pin_t *pin = uct_replay_calloc(sizeof(*pin), "a pin");
    ucs_status_t status;

    if ((pin == NULL) || !uct_replay_pin_reaper_start()) {
        free(pin);
        return UCS_ERR_NO_MEMORY;
    }

    pin->super   = (uct_replay_interval_t){.start = start, .end = end};
    pin->pinning = (uct_replay_pinning_t){.start        = start,
                                          .end          = end,
                                          .is_read_only = is_read_only,
                                          .context      = *pinner->context};
    if (!uct_replay_pin_table_add_pin(pin, pinner->range)) {
        free(pin);
        return UCS_OK;
    }

    /* Exclude launches: the driver would refuse a copy that was planned as
     * pageable but starts inside the new pin */
    pthread_rwlock_wrlock(&uct_replay_pin_use_lock);
    status       = pinner->context->engine->gpu->pin(&pin->pinning,
                                                     pinner->log_level);
    pin->is_made = (status == UCS_OK);
    pthread_rwlock_unlock(&uct_replay_pin_use_lock);

    if (status != UCS_OK) {
        uct_replay_pin_table_remove_pin(pin, 0);
        free(pin);
    }

    return status;
}

/* Pins [start, end), or else returns UCS_ERR_ALREADY_EXISTS and the address at
 * which to split it */
static ucs_status_t uct_replay_pin_whole(uct_replay_pinner_t *pinner,
                                         uint64_t start, uint64_t end,
                                         uint64_t *split_p)
{
    const ucs_status_t status = uct_replay_pin_create(pinner, start, end, 0);
    uct_replay_map_t map;

    *split_p = start + ((end - start) / 2);
    if ((status != UCS_ERR_IO_ERROR) || !uct_replay_map_find(start, &map)) {
        return status;
    }

    if (map.end < end) {
        *split_p = map.end;
        return UCS_ERR_ALREADY_EXISTS;
    }

    if (map.is_writable) {
        return status;
    }

    /* A file is often mapped because it is too large to read into memory, which
     * is what pinning does */
    if ((pinner->range->super.end - pinner->range->super.start) >
        (uct_replay_memory_limit() / 2)) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    pinner->found_read_only = 1;
    return uct_replay_pin_create(pinner, start, end, 1);
}

/* Pins the parts of [start, end) that the program has not pinned itself. The
 * driver reports a pin only for an address inside it, so we find those in the
 * middle by bisection. */
static ucs_status_t
uct_replay_pin_gap(uct_replay_pinner_t *pinner, uint64_t start, uint64_t end)
{
    const uct_replay_gpu_ops_t *gpu = pinner->context->engine->gpu;
    ucs_status_t status;
    uct_replay_mem_t mem;
    uint64_t split;

    while ((start < end) && (gpu->mem_query(start, 1, &mem) == UCS_OK)) {
        start = mem.end;
    }

    while ((start < end) && (gpu->mem_query(end - 1, 1, &mem) == UCS_OK)) {
        end = mem.start;
    }

    status = (start < end) ? uct_replay_pin_whole(pinner, start, end, &split) :
                             UCS_OK;
    if (status != UCS_ERR_ALREADY_EXISTS) {
        return status;
    }

    if ((end - start) <= UCT_REPLAY_PIN_MIN_SPLIT) {
        return UCS_OK;
    }

    return UCT_REPLAY_STEPS(uct_replay_pin_gap(pinner, start, split),
                            uct_replay_pin_gap(pinner, split, end));
}

/* Pins the parts of [start, end) that lie between our pins */
static ucs_status_t
uct_replay_pin_gaps(uct_replay_pinner_t *pinner, uint64_t start, uint64_t end)
{
    const uct_replay_interval_t *pin;
    ucs_status_t status = UCS_OK;
    uint64_t next;

    for (; (start < end) && (status == UCS_OK); start = next) {
        pin    = uct_replay_interval_next(&table->pins, NULL, start, end);
        next   = (pin != NULL) ? pin->end : end;
        status = uct_replay_pin_gap(pinner, start,
                                    (pin != NULL) ? pin->start : end);
    }

    return status;
}

/* Makes way for one pin of a new range, so that it has no edges inside */
static void uct_replay_pin_drop_inner(uint64_t start, uint64_t end)
{
    uct_replay_pin_t *pin;

    uct_replay_interval_for_each(pin, &table->pins, start, end) {
        if ((start <= pin->super.start) && (pin->super.end <= end) &&
            ((pin->super.end - pin->super.start) < (end - start))) {
            uct_replay_pin_destroy(pin);
        }
    }
}

static ucs_status_t uct_replay_pin_range(uct_replay_pinner_t *pinner)
{
    uct_replay_pin_range_t *range = pinner->range;
    const uint64_t start          = range->super.start;
    const uint64_t end            = range->super.end;

    /* Or the range would take their memory for pinned */
    uct_replay_pin_drop_stale();
    uct_replay_pin_drop_dead(start, end);
    if (range->is_new) {
        range->is_new = 0;
        uct_replay_pin_drop_inner(start, end);
    }

    if (uct_replay_pin_table_clean(range)) {
        return uct_replay_pin_gaps(pinner, start, end);
    }

    /* Memory that has simply been freed needs no warning */
    if (!range->has_warned && uct_replay_is_mapped(start, end)) {
        range->has_warned = 1;
        uct_replay_warn(
                "%p..%p lost pages while it was registered, so its copies are slower until you register it again",
                (void *)start, (void *)end);
    }

    return UCS_OK;
}

static const char *uct_replay_pin_explain(ucs_status_t status)
{
    switch (status) {
    case UCS_ERR_NO_MEMORY:
        return "there is too little memory";
    case UCS_ERR_EXCEEDS_LIMIT:
        return "it is read-only, and would fill over half of the memory";
    case UCS_ERR_UNSUPPORTED:
        return "it is read-only, and this GPU has no read-only pins";
    default:
        return "the driver refuses it, as it does a writable file on disk";
    }
}

/* Returns whether the range is certainly writable */
static int uct_replay_pin_or_warn(uct_replay_pin_range_t *range,
                                  const uct_replay_context_t *context)
{
    uct_replay_pinner_t pinner = {range, context, UCS_LOG_LEVEL_DIAG, 0};
    const ucs_status_t status  = uct_replay_pin_range(&pinner);

    if (status != UCS_OK) {
        uct_replay_warn("%p..%p is not pinned, so its copies are slower: %s",
                        (void *)range->super.start, (void *)range->super.end,
                        uct_replay_pin_explain(status));
    }

    return (status == UCS_OK) && !pinner.found_read_only;
}

/* A pin stays if another range covers all of it. The driver cannot unpin part
 * of a pin, so a range that overlaps only part of one pins that part again at
 * the next GPU transfer. */
static ucs_status_t uct_replay_pin_unlink(uct_replay_pin_range_t *range)
{
    ucs_status_t result = UCS_OK;
    uct_replay_pin_t *pin;

    if (!uct_replay_pin_table_remove_range(range)) {
        return UCS_OK;
    }

    uct_replay_interval_for_each(pin, &table->pins, range->super.start,
                                 range->super.end) {
        if (!uct_replay_pin_table_needs(pin)) {
            result = uct_replay_pin_destroy(pin) ?: result;
        }
    }

    return result;
}

ucs_status_t uct_replay_pin_add(uct_replay_pin_range_t *range, uint64_t start,
                                uint64_t end,
                                const uct_replay_context_t *context,
                                ucs_log_level_t log_level)
{
    uct_replay_pinner_t pinner = {range, context, log_level, 0};
    ucs_status_t status;

    *range = (uct_replay_pin_range_t){.super  = {.start = start, .end = end},
                                      .is_new = 1};

    uct_replay_pin_table_lock();
    uct_replay_pin_table_add_range(range);
    status = (context != NULL) ? uct_replay_pin_range(&pinner) : UCS_OK;
    if (status != UCS_OK) {
        uct_replay_pin_unlink(range);
    }
    uct_replay_pin_table_unlock();

    return status;
}

int uct_replay_pin_now(uct_replay_pin_range_t *range,
                       const uct_replay_context_t *context)
{
    int is_writable;

    uct_replay_pin_table_lock();
    is_writable = uct_replay_pin_or_warn(range, context);
    uct_replay_pin_table_unlock();

    return is_writable;
}

ucs_status_t uct_replay_pin_remove(uct_replay_pin_range_t *range)
{
    ucs_status_t status;

    uct_replay_pin_table_lock();
    status = uct_replay_pin_unlink(range);
    uct_replay_pin_table_unlock();

    return status;
}

static void uct_replay_pin_update(const uct_replay_context_t *context)
{
    uct_replay_pin_range_t *range;

    if (!context->engine->gpu->context_is_alive(context)) {
        return;
    }

    uct_replay_pin_drop_stale();
    if (atomic_exchange(&table->needs_recheck, 0)) {
        uct_replay_pin_drop_dead(0, UINT64_MAX);
    }

    while ((range = uct_replay_pin_table_find_dirty()) != NULL) {
        uct_replay_pin_or_warn(range, context);
    }
}

void uct_replay_pin_hold(const uct_replay_context_t *context)
{
    if (ucs_unlikely(table->is_outdated)) {
        uct_replay_pin_table_lock();
        uct_replay_pin_update(context);
        uct_replay_pin_table_unlock();
    }

    pthread_rwlock_rdlock(&uct_replay_pin_use_lock);
}

void uct_replay_pin_release(void)
{
    pthread_rwlock_unlock(&uct_replay_pin_use_lock);
}
