/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "unmap.h"

#include "pin_table.h"
#include "share.h"
#include "util/fork.h"
#include "util/util.h"

#include <ucm/api/ucm.h>

#include <sys/mman.h>
#include <unistd.h>

/* A positive priority makes UCM call us after the system call, for the events
 * that stand for one */
#define UCT_REPLAY_UCM_PRIORITY 1000

/* The kernel acts on whole pages */
static uint64_t uct_replay_unmap_end(uint64_t start, size_t length)
{
    return uct_replay_align_up(start + length, getpagesize());
}

/* Runs before the pages go, by munmap, madvise or a shrinking heap. It may be
 * inside free() or inside the GPU's driver, so it must call neither. */
static void
uct_replay_unmap_before(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    const uint64_t start = (uintptr_t)event->vm_unmapped.address;
    const uint64_t end   = uct_replay_unmap_end(start, event->vm_unmapped.size);

    if (start >= end) {
        return;
    }

    uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
    uct_replay_share_on_unmap(start, end);
    uct_replay_pin_table_on_unmap(start, end);
    uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);
}

/* UCM has reported these three kinds of advice as an unmapping, but the range
 * is still the program's, with new pages */
static void uct_replay_unmap_after_madvise(ucm_event_type_t type,
                                           ucm_event_t *event, void *arg)
{
    const uint64_t start = (uintptr_t)event->madvise.addr;
    const uint64_t end   = uct_replay_unmap_end(start, event->madvise.length);
    const int advice     = event->madvise.advice;

    if ((start < end) && ((advice == MADV_DONTNEED) ||
                          (advice == MADV_REMOVE) || (advice == MADV_FREE))) {
        uct_replay_lock(UCT_REPLAY_LOCK_UNMAP);
        uct_replay_pin_table_on_refill(start, end);
        uct_replay_unlock(UCT_REPLAY_LOCK_UNMAP);
    }
}

static void uct_replay_unmap_install_once(void)
{
    if (ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, UCT_REPLAY_UCM_PRIORITY,
                              uct_replay_unmap_before, NULL) != UCS_OK) {
        uct_replay_log(UCS_LOG_LEVEL_DIAG,
                       "UCX's memory events are off, so memory that is freed "
                       "before it is deregistered goes unnoticed");
        return;
    }

    /* Install nothing more. Either UCM has just hooked madvise, or the program
     * has hooks of its own, which UCM's would replace. */
    ucm_set_event_handler(UCM_EVENT_MADVISE | UCM_EVENT_FLAG_NO_INSTALL,
                          UCT_REPLAY_UCM_PRIORITY,
                          uct_replay_unmap_after_madvise, NULL);
    uct_replay_share_enable_unregistered();
}

void uct_replay_unmap_install_hook(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_replay_unmap_install_once);
}
