/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "key_table.h"

#include "shm.h"
#include "util/fd.h"
#include "util/fork.h"
#include "util/util.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define UCT_REPLAY_KEY_TABLE_NUM_PARTS (1 + UCT_REPLAY_REGION_MAX_CHUNKS)

#define UCT_REPLAY_WRITER_WARN_SEC  1.0
#define UCT_REPLAY_WRITER_POLL_USEC 50

_Static_assert((UCT_REPLAY_MAX_SHARES * sizeof(uint64_t)) <=
                       UCT_REPLAY_KEY_TABLE_PART,
               "the ids of the shares fit in the first part");

/* Changed under UCT_REPLAY_LOCK_REGIONS */
static unsigned uct_replay_key_table_num_holders;
static uct_replay_fd_t uct_replay_key_table_file = {.value = -1};
static uct_replay_shm_t
        *_Atomic uct_replay_key_table_parts[UCT_REPLAY_KEY_TABLE_NUM_PARTS];

/* Call with the lock held. Returns NULL if the part cannot be mapped. */
static uct_replay_shm_t *uct_replay_key_table_map(unsigned index)
{
    uct_replay_shm_t *part = uct_replay_key_table_parts[index];

    if (part != NULL) {
        return part;
    }

    part = malloc(sizeof(*part));
    if ((part == NULL) ||
        !uct_replay_shm_map(part, uct_replay_key_table_file.value,
                            index * UCT_REPLAY_KEY_TABLE_PART,
                            UCT_REPLAY_KEY_TABLE_PART, 0)) {
        free(part);
        return NULL;
    }

    uct_replay_key_table_parts[index] = part;
    return part;
}

static void uct_replay_key_table_close(void)
{
    unsigned index;

    uct_replay_share_publish_to(NULL);
    uct_replay_fd_close(&uct_replay_key_table_file);
    for (index = 0; index < UCT_REPLAY_KEY_TABLE_NUM_PARTS; ++index) {
        if (uct_replay_key_table_parts[index] != NULL) {
            uct_replay_shm_close(uct_replay_key_table_parts[index]);
            free(uct_replay_key_table_parts[index]);
            uct_replay_key_table_parts[index] = NULL;
        }
    }
}

static void uct_replay_key_table_open(void)
{
    const uct_replay_shm_t *share_ids;
    char name[64];

    /* A forked child still has the remains of its parent's table */
    uct_replay_key_table_close();

    snprintf(name, sizeof(name), UCT_REPLAY_KEY_TABLE_NAME,
             uct_replay_process_id());
    uct_replay_fd_begin();
    if (!uct_replay_fd_end(
                &uct_replay_key_table_file,
                uct_replay_memfd_make(name,
                                      UCT_REPLAY_KEY_TABLE_NUM_PARTS *
                                              UCT_REPLAY_KEY_TABLE_PART,
                                      UCT_REPLAY_MEMFD_SPARSE))) {
        uct_replay_system_status(UCS_LOG_LEVEL_DIAG, "create the key table",
                                 errno);
        return;
    }

    share_ids = uct_replay_key_table_map(0);
    if (share_ids != NULL) {
        uct_replay_share_publish_to((_Atomic uint64_t *)share_ids->start);
    }
}

void uct_replay_key_table_hold(void)
{
    uct_replay_lock(UCT_REPLAY_LOCK_REGIONS);
    ++uct_replay_key_table_num_holders;
    if (uct_replay_key_table_file.value < 0) {
        uct_replay_key_table_open();
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_REGIONS);
}

void uct_replay_key_table_release(void)
{
    uct_replay_lock(UCT_REPLAY_LOCK_REGIONS);
    if (--uct_replay_key_table_num_holders == 0) {
        uct_replay_key_table_close();
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_REGIONS);
}

/* Returns NULL if the key can have no entry */
static uct_replay_key_entry_t *uct_replay_key_table_entry(uint64_t key)
{
    const off_t offset   = uct_replay_key_table_entry_offset(key);
    const unsigned index = offset / UCT_REPLAY_KEY_TABLE_PART;
    const uct_replay_shm_t *part;

    if (uct_replay_key_table_file.value < 0) {
        return NULL;
    }

    part = uct_replay_key_table_parts[index];
    if (ucs_unlikely(part == NULL)) {
        uct_replay_lock(UCT_REPLAY_LOCK_REGIONS);
        part = uct_replay_key_table_map(index);
        uct_replay_unlock(UCT_REPLAY_LOCK_REGIONS);
    }

    return (part == NULL) ?
                   NULL :
                   (uct_replay_key_entry_t *)(part->start +
                                              (offset %
                                               UCT_REPLAY_KEY_TABLE_PART));
}

void uct_replay_key_table_add(const uct_replay_region_t *region)
{
    uct_replay_key_entry_t *entry = uct_replay_key_table_entry(region->key);

    if (entry != NULL) {
        entry->start   = region->start;
        entry->end     = region->end;
        entry->access  = region->peer_access;
        entry->is_host = (region->mem.type == UCS_MEMORY_TYPE_HOST);
        atomic_store_explicit(&entry->has_writers, 0, memory_order_relaxed);
        atomic_store_explicit(&entry->key, region->key, memory_order_release);
    }
}

int uct_replay_key_table_lock(int fd, uint64_t key, int command, short type)
{
    struct flock lock = {.l_type   = type,
                         .l_whence = SEEK_SET,
                         .l_start  = uct_replay_key_table_entry_offset(key),
                         .l_len    = 1};

    return TEMP_FAILURE_RETRY(fcntl(fd, command, &lock)) == 0;
}

int uct_replay_key_table_remove(const uct_replay_region_t *region)
{
    uct_replay_key_entry_t *entry = uct_replay_key_table_entry(region->key);

    if (entry == NULL) {
        return 0;
    }

    /* A writer sets has_writers and then reads the key, so one of us sees the
     * other */
    entry->key = 0;
    return entry->has_writers;
}

void uct_replay_key_table_await_writers(const uct_replay_region_t *region)
{
    const double deadline = uct_replay_seconds() + UCT_REPLAY_WRITER_WARN_SEC;
    const int fd          = uct_replay_key_table_file.value;

    while (!uct_replay_key_table_lock(fd, region->key, F_OFD_SETLK, F_WRLCK)) {
        if (uct_replay_seconds() > deadline) {
            uct_replay_warn(
                    "deregistering %p..%p waits for a peer that was stopped while writing there; continue it or kill it",
                    (void *)region->start, (void *)region->end);
            uct_replay_key_table_lock(fd, region->key, F_OFD_SETLKW, F_WRLCK);
            break;
        }

        usleep(UCT_REPLAY_WRITER_POLL_USEC);
    }

    uct_replay_key_table_lock(fd, region->key, F_OFD_SETLK, F_UNLCK);
}
