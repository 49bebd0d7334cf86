/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A part of a shared file, mapped: one that we made, or a peer's */

#ifndef UCT_REPLAY_SHM_H_
#define UCT_REPLAY_SHM_H_

#include "util/sigbus.h"

#include "pin.h"

typedef struct {
    char *start; /* NULL if it is not mapped */
    size_t length;
    int is_pinned;
    uct_replay_pin_range_t pin;
    int file; /* of one that we made, until it has been passed on; else -1 */
    /* Only for a file that its owner could shrink; else NULL */
    uct_replay_sigbus_watch_t *watch;
    uint64_t checked_in;
} uct_replay_shm_t;

/**
 * Make a nameless file that cannot shrink, and take all its memory now, so that
 * no later access can fault. It needs no room in /dev/shm.
 *
 * @return Its descriptor, or -1 with errno set.
 */
int uct_replay_shm_make_file(const char *name, size_t length);

/**
 * Map a new such file, unless the segment is mapped already.
 */
ucs_status_t uct_replay_shm_create(uct_replay_shm_t *segment, const char *name,
                                   size_t length);

void uct_replay_shm_close_file(uct_replay_shm_t *segment);

/**
 * Map what a peer sent, trusting none of it. This takes over the descriptor.
 */
ucs_status_t uct_replay_shm_open(uct_replay_shm_t *segment, int fd,
                                 uint64_t offset, uint64_t length);

/**
 * No copy may be using it. Closing it twice does no harm.
 */
void uct_replay_shm_close(uct_replay_shm_t *segment);

static inline uct_replay_mem_t
uct_replay_shm_mem(const uct_replay_shm_t *segment)
{
    return uct_replay_host_mem((uintptr_t)segment->start,
                               (uintptr_t)segment->start + segment->length);
}

/**
 * Have it pinned for the next GPU transfer. If that fails, copies are staged.
 */
static inline void uct_replay_shm_pin(uct_replay_shm_t *segment)
{
    if (ucs_unlikely(!segment->is_pinned)) {
        segment->is_pinned =
                uct_replay_pin_add(&segment->pin, (uintptr_t)segment->start,
                                   (uintptr_t)segment->start + segment->length,
                                   NULL, UCS_LOG_LEVEL_DIAG) == UCS_OK;
    }
}

/**
 * Whether the file still holds all that is mapped, and did for every read.
 *
 * @param round  The kernel is asked once for each value.
 */
int uct_replay_shm_is_whole(uct_replay_shm_t *segment, uint64_t round);

#endif
