/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "share.h"

#include "util/fork.h"
#include "util/util.h"

#include <ucs/datastruct/list.h>

typedef struct {
    uct_replay_interval_t super;
    ucs_list_link_t link;
    /* The id is zero if the entry is free. Otherwise it is the entry's index
     * plus a multiple of UCT_REPLAY_MAX_SHARES. */
    uct_replay_share_t share;
    const uct_replay_share_offer_t *offer;
} uct_replay_share_entry_t;

_Atomic uint64_t uct_replay_share_generation = 1;

/* Protected by UCT_REPLAY_LOCK_UNMAP */
static struct {
    uct_replay_interval_tree_t offers;
    uct_replay_interval_tree_t cache;
    ucs_list_link_t by_age; /* The free entries, and then the oldest */
    ucs_list_link_t lookups;
    _Atomic uint64_t *published_ids;
    atomic_int sees_unmaps;
    uint64_t num_added;
    unsigned num_entries;
    uct_replay_share_entry_t entries[UCT_REPLAY_MAX_SHARES];
} uct_replay_shares = {
    .by_age  = UCS_LIST_INITIALIZER(&uct_replay_shares.by_age,
                                    &uct_replay_shares.by_age),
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

UCT_REPLAY_IN_CHILD(uct_replay_share_in_child)
{
    uct_replay_interval_clear(&uct_replay_shares.offers);
    uct_replay_interval_clear(&uct_replay_shares.cache);
    ucs_list_head_init(&uct_replay_shares.by_age);
    ucs_list_head_init(&uct_replay_shares.lookups);
    uct_replay_shares.num_entries   = 0;
    uct_replay_shares.published_ids = NULL;
    ++uct_replay_share_generation;
}

static void
uct_replay_share_publish(const uct_replay_share_entry_t *entry, uint64_t id)
{
    if (uct_replay_shares.published_ids != NULL) {
        uct_replay_shares.published_ids[entry - uct_replay_shares.entries] = id;
    }
}

void uct_replay_share_publish_to(_Atomic uint64_t *ids)
{
    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    uct_replay_shares.published_ids = ids;
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);
}

static void uct_replay_share_cache_remove(uct_replay_share_entry_t *entry)
{
    uct_replay_share_publish(entry, 0);
    uct_replay_interval_remove(&uct_replay_shares.cache, &entry->super);
    ucs_list_del(&entry->link);
    ucs_list_add_head(&uct_replay_shares.by_age, &entry->link);
    entry->share.id = 0;
    ++uct_replay_share_generation;
}

/* Returns NULL if the entry has left the cache */
static uct_replay_share_entry_t *uct_replay_share_cache_get(uint64_t id)
{
    const unsigned index = id % UCT_REPLAY_MAX_SHARES;

    return ((index < uct_replay_shares.num_entries) &&
            (uct_replay_shares.entries[index].share.id == id)) ?
                   &uct_replay_shares.entries[index] :
                   NULL;
}

/* Returns a free entry, which is in no list */
static uct_replay_share_entry_t *uct_replay_share_cache_take(void)
{
    uct_replay_share_entry_t *entry;

    if (uct_replay_shares.num_entries < UCT_REPLAY_MAX_SHARES) {
        return &uct_replay_shares.entries[uct_replay_shares.num_entries++];
    }

    entry = ucs_list_head(&uct_replay_shares.by_age, uct_replay_share_entry_t,
                          link);
    if (entry->share.id != 0) {
        uct_replay_share_cache_remove(entry);
    }

    ucs_list_del(&entry->link);
    return entry;
}

static void uct_replay_share_cache_add(uct_replay_share_t *share,
                                       const uct_replay_share_offer_t *offer)
{
    uct_replay_share_entry_t *entry = uct_replay_share_cache_take();

    share->id = (++uct_replay_shares.num_added * UCT_REPLAY_MAX_SHARES) +
                (entry - uct_replay_shares.entries);
    *entry = (uct_replay_share_entry_t){.super = {.start = share->map.start,
                                                  .end   = share->map.end},
                                        .share = *share,
                                        .offer = offer};
    uct_replay_interval_insert(&uct_replay_shares.cache, &entry->super);
    ucs_list_add_tail(&uct_replay_shares.by_age, &entry->link);
}

void uct_replay_share_enable_unregistered(void)
{
    uct_replay_shares.sees_unmaps = 1;
}

void uct_replay_share_on_unmap(uint64_t start, uint64_t end)
{
    uct_replay_share_lookup_t *lookup;
    uct_replay_share_entry_t *entry;

    uct_replay_interval_for_each(entry, &uct_replay_shares.cache, start, end) {
        uct_replay_share_cache_remove(entry);
    }

    ucs_list_for_each(lookup, &uct_replay_shares.lookups, link) {
        if (start > lookup->address) {
            lookup->end = ucs_min(lookup->end, start);
        } else {
            lookup->start = ucs_max(lookup->start, end);
        }
    }
}

void uct_replay_share_offer(uct_replay_share_offer_t *offer, uint64_t start,
                            uint64_t end)
{
    uct_replay_share_entry_t *entry;

    offer->start = start;
    offer->end   = end;

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    uct_replay_interval_insert(&uct_replay_shares.offers, offer);
    ++uct_replay_share_generation;
    uct_replay_interval_for_each(entry, &uct_replay_shares.cache, start, end) {
        /* The mapping may have been cached as private only because it was too
         * large to share whole */
        if ((entry->share.kind == UCT_REPLAY_SHARE_PRIVATE) &&
            (entry->offer == NULL)) {
            uct_replay_share_cache_remove(entry);
        }
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);
}

void uct_replay_share_withdraw(uct_replay_share_offer_t *offer)
{
    uct_replay_share_entry_t *entry;

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    uct_replay_interval_remove(&uct_replay_shares.offers, offer);
    ++uct_replay_share_generation;
    uct_replay_interval_for_each(entry, &uct_replay_shares.cache, offer->start,
                                 offer->end) {
        if (entry->offer == offer) {
            uct_replay_share_cache_remove(entry);
        }
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);
}

/* Returns the tree's interval at an address. If there is none, narrows *gap to
 * exclude all of them. */
static void *uct_replay_share_search(const uct_replay_interval_tree_t *tree,
                                     uint64_t address, uct_replay_map_t *gap)
{
    return uct_replay_interval_at(tree, address, &gap->start, &gap->end);
}

static void
uct_replay_share_clip(uct_replay_map_t *map, uint64_t start, uint64_t end)
{
    start        = ucs_max(start, map->start);
    map->offset += start - map->start;
    map->start   = start;
    map->end     = ucs_min(end, map->end);
}

static int uct_replay_share_is_shortage(int error)
{
    return (error == EMFILE) || (error == ENFILE) || (error == ENOMEM);
}

/* Called with the lock held. Releases it while reading /proc. */
static void uct_replay_share_lookup(uint64_t address, size_t map_max,
                                    uct_replay_share_t *share)
{
    uct_replay_share_lookup_t lookup = {.address = address, .end = UINT64_MAX};
    uct_replay_map_t unused          = {0};
    const uct_replay_share_offer_t *offer;
    int is_short = 0;
    uct_replay_map_t map;

    ucs_list_add_tail(&uct_replay_shares.lookups, &lookup.link);
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);
    errno = 0;
    if (!uct_replay_map_find(address, &map)) {
        map      = share->map;
        is_short = uct_replay_share_is_shortage(errno);
    }
    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    ucs_list_del(&lookup.link);

    /* An empty range is in no cache, so the next transfer looks again */
    if (is_short) {
        share->map.end = 0;
        return;
    }

    uct_replay_share_clip(&map, lookup.start, lookup.end);
    offer = uct_replay_share_search(&uct_replay_shares.offers, address,
                                    &unused);
    if (offer != NULL) {
        uct_replay_share_clip(&map, offer->start, offer->end);
    } else if (!uct_replay_shares.sees_unmaps ||
               ((map.end - map.start) >
                ((map.is_for_sending && (map_max > 0)) ? SIZE_MAX : map_max))) {
        map.is_shared = 0;
    }

    /* Keep a private range from covering registrations inside its mapping */
    if ((offer == NULL) && !map.is_shared) {
        uct_replay_share_clip(&map, share->map.start, share->map.end);
    }

    if ((map.start <= address) && (address < map.end)) {
        share->map     = map;
        share->is_host = (offer != NULL) ||
                         (uct_replay_shares.sees_unmaps && map.is_writable &&
                          (map.inode == 0));
        share->kind = map.is_shared ? UCT_REPLAY_SHARE_SHARED :
                                      UCT_REPLAY_SHARE_PRIVATE;
        uct_replay_share_cache_add(share, offer);
    }
}

void uct_replay_share_find(uint64_t address, size_t map_max,
                           uct_replay_share_t *share)
{
    const uct_replay_share_entry_t *cached;

    *share = (uct_replay_share_t){.map.end = UINT64_MAX};

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    cached = uct_replay_share_search(&uct_replay_shares.cache, address,
                                     &share->map);
    if (cached != NULL) {
        *share = cached->share;
    } else if ((uct_replay_share_search(&uct_replay_shares.offers, address,
                                        &share->map) != NULL) ||
               (map_max > 0)) {
        uct_replay_share_lookup(address, map_max, share);
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);
}

void uct_replay_share_note_export(const uct_replay_share_t *share)
{
    uct_replay_share_entry_t *entry;

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    entry = uct_replay_share_cache_get(share->id);
    if (entry != NULL) {
        entry->share.kind = share->kind;
        uct_replay_share_publish(entry, share->id);
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);
}

int uct_replay_share_open(uct_replay_share_t *share)
{
    int fd;

    errno = 0;
    fd    = uct_replay_map_open(&share->map);
    if ((fd < 0) && uct_replay_share_is_shortage(errno)) {
        return fd;
    }

    if (fd < 0) {
        uct_replay_log(
                UCS_LOG_LEVEL_DIAG,
                "peers cannot map %p..%p, so it is copied; keep the shared "
                "memory's file descriptor open",
                (void *)share->map.start, (void *)share->map.end);
        share->kind = UCT_REPLAY_SHARE_PRIVATE;
    }

    uct_replay_share_note_export(share);
    return fd;
}

int uct_replay_share_is_alive(uint64_t id)
{
    int is_alive;

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    is_alive = (uct_replay_share_cache_get(id) != NULL);
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);

    return is_alive;
}
