/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "share.h"

#include "util/util.h"

#include <ucm/api/ucm.h>

#include <pthread.h>

/* Size of the cache. When it is full, the oldest entry is evicted. */
#define UCT_REPLAY_MAX_SHARES 1024

typedef struct {
    uct_replay_share_t share; /* The id is zero if the entry is free */
    const uct_replay_share_offer_t *offer;
} uct_replay_share_entry_t;

_Atomic uint64_t uct_replay_share_generation = 1;

static struct {
    /* The unmap hook takes this lock inside free(), so do not call free() with
     * it held */
    pthread_mutex_t lock;
    ucs_list_link_t offers;
    int sees_unmaps;
    uint64_t last_id;
    ucs_list_link_t lookups;
    unsigned num_entries;
    uct_replay_share_entry_t entries[UCT_REPLAY_MAX_SHARES];
} uct_replay_shares = {
    .lock    = PTHREAD_MUTEX_INITIALIZER,
    .offers  = UCS_LIST_INITIALIZER(&uct_replay_shares.offers,
                                    &uct_replay_shares.offers),
    .lookups = UCS_LIST_INITIALIZER(&uct_replay_shares.lookups,
                                    &uct_replay_shares.lookups)};

/* A lookup in progress. The unmap hook narrows [start, end) to the memory
 * around the address that has stayed mapped since the lookup began. */
typedef struct {
    ucs_list_link_t link;
    uint64_t address;
    uint64_t start;
    uint64_t end;
} uct_replay_share_lookup_t;

#define uct_replay_share_for_each(_entry) \
    ucs_carray_for_each(_entry, uct_replay_shares.entries, \
                        uct_replay_shares.num_entries)

/* Narrows [*start_p, *end_p) to exclude [start, end), keeping the side that
 * address is on */
static void uct_replay_share_exclude(uint64_t address, uint64_t start,
                                     uint64_t end, uint64_t *start_p,
                                     uint64_t *end_p)
{
    if (start > address) {
        *end_p = ucs_min(*end_p, start);
    } else {
        *start_p = ucs_max(*start_p, end);
    }
}

static void uct_replay_share_cache_remove(uct_replay_share_entry_t *entry)
{
    *entry = (uct_replay_share_entry_t){0};
    ++uct_replay_share_generation;
}

static int uct_replay_share_overlaps(const uct_replay_share_entry_t *entry,
                                     uint64_t start, uint64_t end)
{
    return (entry->share.map.start < end) && (start < entry->share.map.end);
}

static void uct_replay_share_unmap_hook(ucm_event_type_t type,
                                        ucm_event_t *event, void *arg)
{
    const uint64_t start = (uintptr_t)event->vm_unmapped.address;
    const uint64_t end   = start + event->vm_unmapped.size;
    uct_replay_share_lookup_t *lookup;
    uct_replay_share_entry_t *entry;

    pthread_mutex_lock(&uct_replay_shares.lock);
    uct_replay_share_for_each(entry)
    {
        if (uct_replay_share_overlaps(entry, start, end)) {
            uct_replay_share_cache_remove(entry);
        }
    }

    ucs_list_for_each(lookup, &uct_replay_shares.lookups, link) {
        uct_replay_share_exclude(lookup->address, start, end, &lookup->start,
                                 &lookup->end);
    }
    pthread_mutex_unlock(&uct_replay_shares.lock);
}

/* Threads that held the lock or were in a lookup do not exist in the child */
static void uct_replay_share_in_child(void)
{
    uct_replay_shares.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ucs_list_head_init(&uct_replay_shares.lookups);
}

static void uct_replay_share_install_hook(void)
{
    pthread_atfork(NULL, NULL, uct_replay_share_in_child);
    uct_replay_shares.sees_unmaps =
            ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED,
                                  UCT_REPLAY_UCM_PRIORITY,
                                  uct_replay_share_unmap_hook, NULL) == UCS_OK;
}

static void uct_replay_share_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_replay_share_install_hook);
}

void uct_replay_share_offer(uct_replay_share_offer_t *offer, uint64_t start,
                            uint64_t end)
{
    uct_replay_share_entry_t *entry;

    uct_replay_share_init();
    offer->start = start;
    offer->end   = end;

    pthread_mutex_lock(&uct_replay_shares.lock);
    ucs_list_add_head(&uct_replay_shares.offers, &offer->link);
    ++uct_replay_share_generation;
    uct_replay_share_for_each(entry)
    {
        /* The mapping may have been cached as private only because it was too
         * large to share whole */
        if ((entry->share.kind == UCT_REPLAY_SHARE_PRIVATE) &&
            (entry->offer == NULL) &&
            uct_replay_share_overlaps(entry, start, end)) {
            uct_replay_share_cache_remove(entry);
        }
    }
    pthread_mutex_unlock(&uct_replay_shares.lock);
}

void uct_replay_share_withdraw(uct_replay_share_offer_t *offer)
{
    uct_replay_share_entry_t *entry;

    pthread_mutex_lock(&uct_replay_shares.lock);
    ucs_list_del(&offer->link);
    ++uct_replay_share_generation;
    uct_replay_share_for_each(entry)
    {
        if (entry->offer == offer) {
            uct_replay_share_cache_remove(entry);
        }
    }
    pthread_mutex_unlock(&uct_replay_shares.lock);
}

/* Returns the cached entry for an address. If there is none, narrows *unknown
 * to exclude all cached ranges. */
static const uct_replay_share_t *
uct_replay_share_cache_find(uint64_t address, uct_replay_map_t *unknown)
{
    const uct_replay_share_entry_t *entry;

    uct_replay_share_for_each(entry)
    {
        if (uct_replay_share_overlaps(entry, address, address + 1)) {
            return &entry->share;
        }

        uct_replay_share_exclude(address, entry->share.map.start,
                                 entry->share.map.end, &unknown->start,
                                 &unknown->end);
    }

    return NULL;
}

static const uct_replay_share_offer_t *
uct_replay_share_find_offer(uint64_t address, uct_replay_map_t *unknown)
{
    const uct_replay_share_offer_t *offer;

    ucs_list_for_each(offer, &uct_replay_shares.offers, link) {
        if ((offer->start <= address) && (address < offer->end)) {
            return offer;
        }

        uct_replay_share_exclude(address, offer->start, offer->end,
                                 &unknown->start, &unknown->end);
    }

    return NULL;
}

static void uct_replay_share_cache_add(uct_replay_share_t *share,
                                       const uct_replay_share_offer_t *offer)
{
    uct_replay_share_entry_t *chosen = NULL;
    uct_replay_share_entry_t *entry;

    uct_replay_share_for_each(entry)
    {
        if ((chosen == NULL) || (entry->share.id < chosen->share.id)) {
            chosen = entry;
        }
    }

    if ((chosen == NULL) ||
        ((chosen->share.id != 0) &&
         (uct_replay_shares.num_entries < UCT_REPLAY_MAX_SHARES))) {
        chosen = &uct_replay_shares.entries[uct_replay_shares.num_entries++];
    } else if (chosen->share.id != 0) {
        uct_replay_share_cache_remove(chosen);
    }

    share->id = ++uct_replay_shares.last_id;
    *chosen   = (uct_replay_share_entry_t){*share, offer};
}

static void
uct_replay_share_clip(uct_replay_map_t *map, uint64_t start, uint64_t end)
{
    start        = ucs_max(start, map->start);
    map->offset += start - map->start;
    map->start   = start;
    map->end     = ucs_min(end, map->end);
}

/* Called with the lock held. Releases it while reading /proc. */
static void uct_replay_share_lookup(uint64_t address, size_t map_max,
                                    uct_replay_share_t *share)
{
    uct_replay_share_lookup_t lookup = {.address = address, .end = UINT64_MAX};
    uct_replay_map_t unused          = {0};
    const uct_replay_share_offer_t *offer;
    uct_replay_map_t map;

    ucs_list_add_tail(&uct_replay_shares.lookups, &lookup.link);
    pthread_mutex_unlock(&uct_replay_shares.lock);
    if (!uct_replay_map_find(address, &map)) {
        map = share->map;
    }
    pthread_mutex_lock(&uct_replay_shares.lock);
    ucs_list_del(&lookup.link);

    uct_replay_share_clip(&map, lookup.start, lookup.end);
    offer = uct_replay_share_find_offer(address, &unused);
    if (offer != NULL) {
        uct_replay_share_clip(&map, offer->start, offer->end);
    } else if (!uct_replay_shares.sees_unmaps ||
               ((map.end - map.start) > map_max)) {
        map.is_shared = 0;
    }

    /* Keep a private range from covering registrations inside its mapping */
    if ((offer == NULL) && !map.is_shared) {
        uct_replay_share_clip(&map, share->map.start, share->map.end);
    }

    if ((map.start <= address) && (address < map.end)) {
        share->map           = map;
        share->is_registered = (offer != NULL);
        share->kind          = map.is_shared ? UCT_REPLAY_SHARE_SHARED :
                                               UCT_REPLAY_SHARE_PRIVATE;
        uct_replay_share_cache_add(share, offer);
    }
}

void uct_replay_share_find(uint64_t address, size_t map_max,
                           uct_replay_share_t *share)
{
    const uct_replay_share_t *cached;

    uct_replay_share_init();
    *share = (uct_replay_share_t){.map.end = UINT64_MAX};

    pthread_mutex_lock(&uct_replay_shares.lock);
    cached = uct_replay_share_cache_find(address, &share->map);
    if (cached != NULL) {
        *share = *cached;
    } else if ((uct_replay_share_find_offer(address, &share->map) != NULL) ||
               (map_max > 0)) {
        uct_replay_share_lookup(address, map_max, share);
    }
    pthread_mutex_unlock(&uct_replay_shares.lock);
}

int uct_replay_share_open(uct_replay_share_t *share)
{
    const int fd = uct_replay_map_open(&share->map);
    uct_replay_share_entry_t *entry;

    if (fd >= 0) {
        return fd;
    }

    uct_replay_log(UCS_LOG_LEVEL_DIAG,
                   "peers cannot map %p..%p, so it is copied; keep the shared "
                   "memory's file descriptor open",
                   (void *)share->map.start, (void *)share->map.end);
    share->kind = UCT_REPLAY_SHARE_PRIVATE;

    pthread_mutex_lock(&uct_replay_shares.lock);
    uct_replay_share_for_each(entry)
    {
        if (entry->share.id == share->id) {
            entry->share = *share;
        }
    }
    pthread_mutex_unlock(&uct_replay_shares.lock);
    return -1;
}

int uct_replay_share_is_alive(uint64_t id)
{
    const uct_replay_share_entry_t *entry;
    int is_alive = 0;

    pthread_mutex_lock(&uct_replay_shares.lock);
    uct_replay_share_for_each(entry)
    {
        is_alive |= (entry->share.id == id);
    }
    pthread_mutex_unlock(&uct_replay_shares.lock);

    return is_alive;
}
