/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A mapped part of a shared file or segment, created by this process or by a
 * peer. In a forked child it becomes private zeros, so that the child does not
 * keep the file alive.
 */

#ifndef UCT_REPLAY_SHM_H_
#define UCT_REPLAY_SHM_H_

#include "util/memfd.h"
#include "util/sigbus.h"

#include "pin.h"

typedef struct {
    char *start; /* NULL if it is not mapped */
    size_t length;
    ucs_list_link_t link;
    int is_pinned;
    uct_replay_pin_range_t pin;
    /* The fd of a file that we created, until it has been sent; otherwise -1 */
    int file;
    /* NULL unless the file's owner could truncate it */
    uct_replay_sigbus_watch_t *watch;
    uint64_t checked_round;
    /* For a part of a System V segment: where all of that is attached, and its
     * id. Otherwise NULL. */
    char *sysv_start;
    int sysv_id;
} uct_replay_shm_t;

/**
 * Create a memfd and map it, unless @a shm is already mapped.
 */
ucs_status_t uct_replay_shm_create(uct_replay_shm_t *shm, const char *name,
                                   size_t length, uct_replay_memfd_fill_t fill,
                                   ucs_log_level_t log_level);

/**
 * Map part of a file that cannot shrink. The caller keeps @a fd.
 *
 * @param flags  For mmap, besides MAP_SHARED.
 * @return Zero, with errno set, if that fails.
 */
int uct_replay_shm_map(uct_replay_shm_t *shm, int fd, uint64_t offset,
                       size_t length, int flags);

void uct_replay_shm_close_file(uct_replay_shm_t *shm);

/**
 * Validate and map a file that a peer sent. This always closes @a fd.
 */
ucs_status_t uct_replay_shm_open(uct_replay_shm_t *shm, int fd, uint64_t offset,
                                 uint64_t length);

/**
 * Map part of a peer's System V segment. All such parts of a segment use one
 * attachment, so that its pages are pinned once.
 *
 * @return Zero, with errno set, if that fails.
 */
int uct_replay_shm_attach(uct_replay_shm_t *shm, int sysv_id, uint64_t offset,
                          uint64_t length);

/**
 * Unmap it. No copy may be using it. Closing it twice is harmless.
 */
void uct_replay_shm_close(uct_replay_shm_t *shm);

static inline uct_replay_mem_t uct_replay_shm_mem(const uct_replay_shm_t *shm)
{
    return uct_replay_host_mem((uintptr_t)shm->start,
                               (uintptr_t)shm->start + shm->length);
}

/**
 * Pin it at the next GPU transfer. If that fails, its copies are staged.
 */
static inline void uct_replay_shm_pin(uct_replay_shm_t *shm)
{
    if (ucs_unlikely(!shm->is_pinned)) {
        shm->is_pinned = uct_replay_pin_add(&shm->pin, (uintptr_t)shm->start,
                                            (uintptr_t)shm->start + shm->length,
                                            NULL, UCS_LOG_LEVEL_DIAG) == UCS_OK;
    }
}

/**
 * Whether the file still backs the whole mapping, and no access has faulted.
 *
 * @param round The kernel is asked only once for each value of this counter.
 */
int uct_replay_shm_is_whole(uct_replay_shm_t *shm, uint64_t round);

#endif
