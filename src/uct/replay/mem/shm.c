/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "shm.h"

#include "util/fork.h"
#include "util/maps.h"
#include "util/sysv.h"
#include "util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Protected by UCT_REPLAY_LOCK_FDS */
static UCS_LIST_HEAD(uct_replay_shms);

/* The addresses stay reserved, because the child may still close the objects
 * that it inherited. The system call bypasses UCX's hooks and their locks. */
UCT_REPLAY_IN_CHILD(uct_replay_shm_in_child)
{
    uct_replay_shm_t *shm, *next;

    ucs_list_for_each(shm, &uct_replay_shms, link) {
        if (shm->sysv_start != NULL) {
            syscall(SYS_shmdt, shm->sysv_start);
        }
    }

    ucs_list_for_each_safe(shm, next, &uct_replay_shms, link) {
        syscall(SYS_mmap, shm->start, shm->length, PROT_READ | PROT_WRITE,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        uct_replay_shm_close_file(shm);
        ucs_list_head_init(&shm->link);
    }

    ucs_list_head_init(&uct_replay_shms);
}

static void uct_replay_shm_list(uct_replay_shm_t *shm)
{
    uct_replay_lock(UCT_REPLAY_LOCK_FDS);
    ucs_list_add_tail(&uct_replay_shms, &shm->link);
    uct_replay_unlock(UCT_REPLAY_LOCK_FDS);
}

int uct_replay_shm_map(uct_replay_shm_t *shm, int fd, uint64_t offset,
                       size_t length, int flags)
{
    void *start = uct_replay_mmap(length, MAP_SHARED | flags, fd, offset);

    if (start == MAP_FAILED) {
        return 0;
    }

    *shm = (uct_replay_shm_t){.start = start, .length = length, .file = -1};
    uct_replay_shm_list(shm);
    return 1;
}

ucs_status_t uct_replay_shm_create(uct_replay_shm_t *shm, const char *name,
                                   size_t length, uct_replay_memfd_fill_t fill,
                                   ucs_log_level_t log_level)
{
    ucs_status_t status;
    int fd;

    if (shm->start != NULL) {
        return UCS_OK;
    }

    fd = uct_replay_memfd_make(name, length, fill);
    if (fd < 0) {
        return uct_replay_system_status(log_level, "create shared memory",
                                        errno);
    }

    if (!uct_replay_shm_map(shm, fd, 0, length,
                            (fill == UCT_REPLAY_MEMFD_FULL) ? MAP_POPULATE :
                                                              0)) {
        status = uct_replay_system_status(log_level, "map shared memory",
                                          errno);
        close(fd);
        return status;
    }

    shm->file = fd;
    return UCS_OK;
}

void uct_replay_shm_close_file(uct_replay_shm_t *shm)
{
    const int file = shm->file;

    /* Forget the number first, or a fork in between would close it again */
    shm->file = -1;
    if (file >= 0) {
        close(file);
    }
}

ucs_status_t uct_replay_shm_open(uct_replay_shm_t *shm, int fd, uint64_t offset,
                                 uint64_t length)
{
    /* Read the seals before the size, which can change until it is sealed */
    const int seals     = fcntl(fd, F_GET_SEALS);
    ucs_status_t status = UCS_ERR_OUT_OF_RANGE;

    if ((length <= (UINT64_MAX - offset)) &&
        uct_replay_file_reaches(fd, offset + length)) {
        status = uct_replay_shm_map(shm, fd, offset, length, 0) ?
                         UCS_OK :
                         uct_replay_system_error("map shared memory", errno);
    } else {
        uct_replay_error("a peer's shared file is shorter than its mapping");
    }

    close(fd);
    if ((status != UCS_OK) || ((seals >= 0) && (seals & F_SEAL_SHRINK))) {
        return status;
    }

    shm->watch = uct_replay_sigbus_watch(shm->start, length);
    if (shm->watch == NULL) {
        uct_replay_shm_close(shm);
        return UCS_ERR_NO_MEMORY;
    }

    return UCS_OK;
}

/* Call with UCT_REPLAY_LOCK_FDS held. Returns NULL if it is not attached. */
static char *uct_replay_shm_find_sysv(int sysv_id)
{
    const uct_replay_shm_t *shm;

    ucs_list_for_each(shm, &uct_replay_shms, link) {
        if ((shm->sysv_start != NULL) && (shm->sysv_id == sysv_id)) {
            return shm->sysv_start;
        }
    }

    return NULL;
}

int uct_replay_shm_attach(uct_replay_shm_t *shm, int sysv_id, uint64_t offset,
                          uint64_t length)
{
    char *segment;

    uct_replay_lock(UCT_REPLAY_LOCK_SYSV);
    uct_replay_lock(UCT_REPLAY_LOCK_FDS);
    segment = uct_replay_shm_find_sysv(sysv_id);
    uct_replay_unlock(UCT_REPLAY_LOCK_FDS);

    if (!uct_replay_sysv_holds(sysv_id, offset, length)) {
        segment = NULL;
    } else if (segment == NULL) {
        segment = uct_replay_sysv_attach(sysv_id);
    }

    if (segment != NULL) {
        *shm = (uct_replay_shm_t){.start      = segment + offset,
                                  .length     = length,
                                  .file       = -1,
                                  .sysv_start = segment,
                                  .sysv_id    = sysv_id};
        uct_replay_shm_list(shm);
    }

    uct_replay_unlock(UCT_REPLAY_LOCK_SYSV);
    return segment != NULL;
}

static void uct_replay_shm_detach(uct_replay_shm_t *shm)
{
    int is_last;

    uct_replay_lock(UCT_REPLAY_LOCK_SYSV);
    uct_replay_lock(UCT_REPLAY_LOCK_FDS);
    /* One that a forked child inherited is in no list, and detached already */
    is_last = !ucs_list_is_empty(&shm->link);
    ucs_list_del(&shm->link);
    is_last &= (uct_replay_shm_find_sysv(shm->sysv_id) == NULL);
    uct_replay_unlock(UCT_REPLAY_LOCK_FDS);

    if (is_last) {
        shmdt(shm->sysv_start);
    }

    uct_replay_unlock(UCT_REPLAY_LOCK_SYSV);
}

static void uct_replay_shm_unmap(uct_replay_shm_t *shm)
{
    uct_replay_lock(UCT_REPLAY_LOCK_FDS);
    ucs_list_del(&shm->link);
    uct_replay_unlock(UCT_REPLAY_LOCK_FDS);

    uct_replay_shm_close_file(shm);
    uct_replay_munmap(shm->start, shm->length);
}

void uct_replay_shm_close(uct_replay_shm_t *shm)
{
    if (shm->start == NULL) {
        return;
    }

    if (shm->is_pinned) {
        uct_replay_pin_remove(&shm->pin);
    }

    if (shm->watch != NULL) {
        uct_replay_sigbus_unwatch(shm->watch);
    }

    if (shm->sysv_start != NULL) {
        uct_replay_shm_detach(shm);
    } else {
        uct_replay_shm_unmap(shm);
    }

    shm->start = NULL;
}

/* Makes the kernel read the last word, with a futex call that has no other
 * effect. Unlike fstat, this needs no fd, and unlike a load, it cannot raise
 * SIGBUS. */
static int uct_replay_shm_has_last_page(const uct_replay_shm_t *shm)
{
    const char *word = shm->start + ((shm->length - 1) & -sizeof(uint32_t));

    return (syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, NULL, word,
                    0) >= 0) ||
           (errno != EFAULT);
}

int uct_replay_shm_is_whole(uct_replay_shm_t *shm, uint64_t round)
{
    if (shm->watch == NULL) {
        return 1;
    }

    if (shm->watch->has_faulted ||
        ((shm->checked_round != round) && !uct_replay_shm_has_last_page(shm))) {
        return 0;
    }

    shm->checked_round = round;
    return 1;
}
