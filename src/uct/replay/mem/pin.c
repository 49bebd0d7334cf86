/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "pin.h"

#include "util/util.h"

#include <ucm/api/ucm.h>
#include <ucs/datastruct/khash.h>

#include <pthread.h>

/* A range this small that overlaps another pin is not split further. It stays
 * pageable, and its copies are staged. */
#define UCT_REPLAY_PIN_MIN_SPLIT 256

typedef struct {
    uct_replay_pinning_t super;
    ucs_list_link_t link;
} uct_replay_pin_t;

KHASH_MAP_INIT_INT64(uct_replay_pins, uct_replay_pin_t *)

static struct {
    /* Taken first, to change any range or its pins */
    pthread_mutex_t lock;
    /* Held for reading during a launch, and for writing to pin or unpin */
    pthread_rwlock_t use_lock;
    /* Protects the list of ranges for the unmap hook. The hook runs inside
     * free() and inside the driver, so call neither with this lock held. */
    pthread_mutex_t list_lock;
    ucs_list_link_t ranges;
    khash_t(uct_replay_pins) by_start;
    _Atomic uint64_t generation;
    /* The pins are up to date when these two are equal */
    _Atomic uint64_t num_changes;
    _Atomic uint64_t num_applied;
} uct_replay_pins = {.lock = PTHREAD_MUTEX_INITIALIZER,
                     .use_lock =
                             PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                     .list_lock = PTHREAD_MUTEX_INITIALIZER,
                     .ranges    = UCS_LIST_INITIALIZER(&uct_replay_pins.ranges,
                                                       &uct_replay_pins.ranges)};

static int uct_replay_pin_overlaps(const uct_replay_pin_range_t *range,
                                   uint64_t start, uint64_t end)
{
    return !range->is_unmapped && (range->start < end) && (start < range->end);
}

static uct_replay_pin_range_t *
uct_replay_pin_find_cover(uint64_t start, uint64_t end)
{
    uct_replay_pin_range_t *range;

    ucs_list_for_each(range, &uct_replay_pins.ranges, link) {
        if (!range->is_unmapped && (range->start <= start) &&
            (end <= range->end)) {
            return range;
        }
    }

    return NULL;
}

/* Marks unmapped ranges. Their pins must be dropped, or the driver would still
 * access the old pages when the address is reused. */
static void
uct_replay_pin_unmap_hook(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    const uint64_t start = (uintptr_t)event->vm_unmapped.address;
    uct_replay_pin_range_t *range;

    pthread_mutex_lock(&uct_replay_pins.list_lock);
    ucs_list_for_each(range, &uct_replay_pins.ranges, link) {
        if (uct_replay_pin_overlaps(range, start,
                                    start + event->vm_unmapped.size)) {
            range->is_unmapped = 1;
            ++uct_replay_pins.num_changes;
            ++uct_replay_pins.generation;
        }
    }
    pthread_mutex_unlock(&uct_replay_pins.list_lock);
}

/* Do not take list_lock here. fork() takes malloc's lock next, and the thread
 * that holds that one may be waiting for list_lock in the unmap hook. */
static void uct_replay_pin_before_fork(void)
{
    pthread_mutex_lock(&uct_replay_pins.lock);
}

static void uct_replay_pin_after_fork(void)
{
    pthread_mutex_unlock(&uct_replay_pins.lock);
}

/* Reset the other two locks. Any thread that held one was only reading, and
 * does not exist in the child. */
static void uct_replay_pin_in_child(void)
{
    uct_replay_pins.list_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    uct_replay_pins.use_lock =
            (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    uct_replay_pin_after_fork();
}

static void uct_replay_pin_install_hook(void)
{
    pthread_atfork(uct_replay_pin_before_fork, uct_replay_pin_after_fork,
                   uct_replay_pin_in_child);
    if (ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, UCT_REPLAY_UCM_PRIORITY,
                              uct_replay_pin_unmap_hook, NULL) != UCS_OK) {
        uct_replay_log(UCS_LOG_LEVEL_DIAG,
                       "UCX's memory events are off, so memory that is freed "
                       "before it is deregistered goes unnoticed");
    }
}

static ucs_status_t uct_replay_pin_create(uct_replay_pin_range_t *range,
                                          uint64_t start, uint64_t end,
                                          const uct_replay_context_t *context,
                                          ucs_log_level_t log_level)
{
    uct_replay_pin_t *pin = uct_replay_calloc(sizeof(*pin), "a pin");
    ucs_status_t status;
    khiter_t iter;
    int result;

    if (pin == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    pin->super = (uct_replay_pinning_t){.start   = start,
                                        .end     = end,
                                        .context = *context};

    /* Exclude launches: the driver would refuse a copy that was planned as
     * pageable but starts inside the new pin */
    pthread_rwlock_wrlock(&uct_replay_pins.use_lock);
    status = context->engine->gpu->pin(&pin->super, log_level);
    pthread_rwlock_unlock(&uct_replay_pins.use_lock);
    if (status != UCS_OK) {
        free(pin);
        return status;
    }

    ucs_list_add_tail(&range->pins, &pin->link);

    /* If the insertion fails, the only effect is that callers do not cache this
     * pin */
    iter = kh_put(uct_replay_pins, &uct_replay_pins.by_start, start, &result);
    if (result != UCS_KH_PUT_FAILED) {
        kh_val(&uct_replay_pins.by_start, iter) = pin;
    }

    return UCS_OK;
}

/* Pins the pageable parts of [start, end). The driver reports a pinned range
 * only for an address inside it, so we find pins in the middle by bisection. */
static ucs_status_t uct_replay_pin_gaps(uct_replay_pin_range_t *range,
                                        uint64_t start, uint64_t end,
                                        const uct_replay_context_t *context,
                                        ucs_log_level_t log_level)
{
    const uct_replay_gpu_ops_t *gpu = context->engine->gpu;
    ucs_status_t status;
    uct_replay_mem_t mem;
    uint64_t middle;

    while ((start < end) && (gpu->mem_query(start, 1, &mem) == UCS_OK)) {
        start = mem.end;
    }

    while ((start < end) && (gpu->mem_query(end - 1, 1, &mem) == UCS_OK)) {
        end = mem.start;
    }

    if (start >= end) {
        return UCS_OK;
    }

    status = uct_replay_pin_create(range, start, end, context, log_level);
    if (status != UCS_ERR_ALREADY_EXISTS) {
        return status;
    }

    if ((end - start) <= UCT_REPLAY_PIN_MIN_SPLIT) {
        return UCS_OK;
    }

    middle = start + ((end - start) / 2);
    status = uct_replay_pin_gaps(range, start, middle, context, log_level);
    if (status != UCS_OK) {
        return status;
    }

    return uct_replay_pin_gaps(range, middle, end, context, log_level);
}

static ucs_status_t uct_replay_pin_destroy(uct_replay_pin_t *pin)
{
    const khiter_t iter = kh_get(uct_replay_pins, &uct_replay_pins.by_start,
                                 pin->super.start);
    uct_replay_pin_range_t *range;
    ucs_status_t status;

    if (iter != kh_end(&uct_replay_pins.by_start)) {
        kh_del(uct_replay_pins, &uct_replay_pins.by_start, iter);
    }

    pthread_rwlock_wrlock(&uct_replay_pins.use_lock);
    ++uct_replay_pins.generation;
    status = pin->super.context.engine->gpu->unpin(&pin->super);
    pthread_rwlock_unlock(&uct_replay_pins.use_lock);

    ucs_list_for_each(range, &uct_replay_pins.ranges, link) {
        if (uct_replay_pin_overlaps(range, pin->super.start, pin->super.end)) {
            range->needs_pins = 1;
            ++uct_replay_pins.num_changes;
        }
    }

    ucs_list_del(&pin->link);
    free(pin);
    return status;
}

/* Passes each pin of a removed range to another range that covers all of it, or
 * else unpins it. The driver cannot unpin part of a pin, so a range that
 * overlaps only part of one pins that part again at the next GPU transfer. */
static ucs_status_t uct_replay_pin_disown(uct_replay_pin_range_t *range)
{
    ucs_status_t result = UCS_OK;
    uct_replay_pin_range_t *cover;
    uct_replay_pin_t *pin, *next;
    ucs_status_t status;

    ucs_list_for_each_safe(pin, next, &range->pins, link) {
        cover = uct_replay_pin_find_cover(pin->super.start, pin->super.end);
        if (cover != NULL) {
            ucs_list_del(&pin->link);
            ucs_list_add_tail(&cover->pins, &pin->link);
        } else {
            status = uct_replay_pin_destroy(pin);
            result = (status != UCS_OK) ? status : result;
        }
    }

    return result;
}

static void uct_replay_pin_drop_stale(void)
{
    uct_replay_pin_range_t *range;
    uct_replay_pin_t *pin, *next;

    ucs_list_for_each(range, &uct_replay_pins.ranges, link) {
        ucs_list_for_each_safe(pin, next, &range->pins, link) {
            if (range->is_unmapped ||
                !pin->super.context.engine->gpu->context_is_alive(
                        &pin->super.context)) {
                uct_replay_pin_destroy(pin);
            }
        }
    }
}

static int uct_replay_pin_is_up_to_date(void)
{
    return uct_replay_pins.num_applied == uct_replay_pins.num_changes;
}

/* Called with the lock held */
static void uct_replay_pin_update(const uct_replay_context_t *context)
{
    const uint64_t num_changes = uct_replay_pins.num_changes;
    uct_replay_pin_range_t *range;

    if (uct_replay_pin_is_up_to_date() ||
        !context->engine->gpu->context_is_alive(context)) {
        return;
    }

    uct_replay_pin_drop_stale();

    ucs_list_for_each(range, &uct_replay_pins.ranges, link) {
        if (range->needs_pins && !range->is_unmapped &&
            (uct_replay_pin_gaps(range, range->start, range->end, context,
                                 UCS_LOG_LEVEL_WARN) != UCS_OK)) {
            uct_replay_warn("%p..%p is not pinned, so its copies are slower",
                            (void *)range->start, (void *)range->end);
        }
        range->needs_pins = 0;
    }

    uct_replay_pins.num_applied = num_changes;
}

/* Called with the lock held */
static ucs_status_t uct_replay_pin_unlink(uct_replay_pin_range_t *range)
{
    pthread_mutex_lock(&uct_replay_pins.list_lock);
    ucs_list_del(&range->link);
    pthread_mutex_unlock(&uct_replay_pins.list_lock);

    return uct_replay_pin_disown(range);
}

ucs_status_t uct_replay_pin_add(uct_replay_pin_range_t *range, uint64_t start,
                                uint64_t end,
                                const uct_replay_context_t *context,
                                ucs_log_level_t log_level)
{
    static pthread_once_t hook_once = PTHREAD_ONCE_INIT;
    ucs_status_t status             = UCS_OK;

    pthread_once(&hook_once, uct_replay_pin_install_hook);

    range->start       = start;
    range->end         = end;
    range->needs_pins  = (context == NULL);
    range->is_unmapped = 0;
    ucs_list_head_init(&range->pins);

    pthread_mutex_lock(&uct_replay_pins.lock);

    /* Drop stale pins first, so that the new range neither inherits one nor
     * takes its memory for pinned */
    if (!uct_replay_pin_is_up_to_date()) {
        uct_replay_pin_drop_stale();
    }

    pthread_mutex_lock(&uct_replay_pins.list_lock);
    ucs_list_add_head(&uct_replay_pins.ranges, &range->link);
    pthread_mutex_unlock(&uct_replay_pins.list_lock);

    if (context == NULL) {
        ++uct_replay_pins.num_changes;
    } else {
        status = uct_replay_pin_gaps(range, start, end, context, log_level);
        if (status != UCS_OK) {
            uct_replay_pin_unlink(range);
        }
    }

    pthread_mutex_unlock(&uct_replay_pins.lock);
    return status;
}

ucs_status_t uct_replay_pin_remove(uct_replay_pin_range_t *range)
{
    ucs_status_t status;

    pthread_mutex_lock(&uct_replay_pins.lock);
    status = uct_replay_pin_unlink(range);
    pthread_mutex_unlock(&uct_replay_pins.lock);
    return status;
}

void uct_replay_pin_recheck(void)
{
    ++uct_replay_pins.num_changes;
}

void uct_replay_pin_hold(const uct_replay_context_t *context)
{
    if (ucs_unlikely(!uct_replay_pin_is_up_to_date())) {
        pthread_mutex_lock(&uct_replay_pins.lock);
        uct_replay_pin_update(context);
        pthread_mutex_unlock(&uct_replay_pins.lock);
    }

    pthread_rwlock_rdlock(&uct_replay_pins.use_lock);
}

void uct_replay_pin_release(void)
{
    pthread_rwlock_unlock(&uct_replay_pins.use_lock);
}

uint64_t uct_replay_pin_generation(void)
{
    return uct_replay_pins.generation;
}

int uct_replay_pin_is_ours(uint64_t start, uint64_t end,
                           const uct_replay_context_t *context)
{
    const uct_replay_pin_t *pin = NULL;
    khiter_t iter;
    int is_ours;

    /* Do not block: the thread that holds the lock may be waiting for our
     * caller to call uct_replay_pin_release */
    if (pthread_mutex_trylock(&uct_replay_pins.lock) != 0) {
        return 0;
    }

    iter = kh_get(uct_replay_pins, &uct_replay_pins.by_start, start);
    if (iter != kh_end(&uct_replay_pins.by_start)) {
        pin = kh_val(&uct_replay_pins.by_start, iter);
    }

    is_ours = (pin != NULL) && (pin->super.end == end) &&
              uct_replay_pin_is_up_to_date() &&
              ((context == NULL) ||
               uct_replay_context_is_equal(&pin->super.context, context));
    pthread_mutex_unlock(&uct_replay_pins.lock);
    return is_ours;
}
