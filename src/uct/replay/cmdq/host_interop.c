/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Export and import of host memory, as a mapped shared file */

#include "config.h"

#include "cmdq.h"

#include "uct/replay/mem/alloc.h"
#include "util/fd.h"
#include "util/maps.h"

#include "util/fork.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

ucs_status_t
uct_replay_handle_check_file(const uct_replay_handle_t *handle, uint64_t size)
{
    struct stat file;

    if ((fstat(handle->fd, &file) != 0) || !S_ISREG(file.st_mode)) {
        uct_replay_error("cannot import fd %d: it is not shared memory",
                         handle->fd);
        return UCS_ERR_INVALID_PARAM;
    }

    if ((uint64_t)file.st_size != size) {
        uct_replay_error(
                "cannot import fd %d: it has the size %lu, and not %lu",
                handle->fd, file.st_size, size);
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
}

static ucs_status_t
uct_replay_host_allocation_create(uct_replay_device_t *device, size_t length,
                                  uct_replay_allocation_t *alloc)
{
    uct_replay_mem_t mem;
    ucs_status_t status;

    *alloc = (uct_replay_allocation_t){
        .size = ucs_max(length, UCT_REPLAY_SHAREABLE_MIN), .file = -1};
    status = uct_replay_alloc(UCS_MEMORY_TYPE_HOST, UCS_SYS_DEVICE_ID_UNKNOWN,
                              alloc->size, UCS_LOG_LEVEL_ERROR, &mem,
                              &alloc->file);
    if (status != UCS_OK) {
        return status;
    }

    if (alloc->file < 0) {
        uct_replay_free(&mem);
        uct_replay_error(
                "cannot make a shared file of %zu bytes; check ulimit -n and -f",
                length);
        return UCS_ERR_NO_MEMORY;
    }

    alloc->start = mem.start;
    return UCS_OK;
}

static ucs_status_t
uct_replay_host_allocation_import(uct_replay_device_t *device,
                                  const uct_replay_handle_t *handle,
                                  uct_replay_allocation_t *alloc)
{
    ucs_status_t status;
    void *start;

    if (handle->type == UCT_REPLAY_HANDLE_OPAQUE) {
        uct_replay_error("the host cannot import another API's memory");
        return UCS_ERR_UNSUPPORTED;
    }

    status = uct_replay_handle_check_file(handle, handle->size);
    if (status != UCS_OK) {
        return status;
    }

    start = uct_replay_mmap(handle->size, MAP_SHARED, handle->fd, 0);
    if (start == MAP_FAILED) {
        return uct_replay_system_error("map the imported memory", errno);
    }

    *alloc = (uct_replay_allocation_t){.start = (uintptr_t)start,
                                       .size  = handle->size,
                                       .file  = -1};

    /* The duplicate is needed only to export the memory again, so the import
     * succeeds without it */
    uct_replay_fd_dup(handle->fd, "keep imported memory exportable",
                      UCS_LOG_LEVEL_DEBUG, &alloc->file);
    return UCS_OK;
}

static void
uct_replay_host_allocation_destroy(uct_replay_device_t *device,
                                   const uct_replay_allocation_t *alloc)
{
    uct_replay_munmap((void *)alloc->start, alloc->size);
    if (alloc->file >= 0) {
        close(alloc->file);
    }
}

static ucs_status_t uct_replay_host_export(uct_replay_device_t *device,
                                           uint64_t address, size_t length,
                                           uct_replay_handle_t *handle)
{
    uct_replay_map_t map;
    struct stat file;

    handle->fd = (uct_replay_map_find(address, &map) && map.is_shared &&
                  (length <= (map.end - address))) ?
                         uct_replay_map_open(&map) :
                         -1;
    if (handle->fd < 0) {
        uct_replay_error("cannot export the memory at %p: it is not all in one "
                         "shared file whose fd is open",
                         (void *)address);
        return UCS_ERR_UNSUPPORTED;
    }

    handle->size   = (fstat(handle->fd, &file) == 0) ? file.st_size : 0;
    handle->offset = map.offset + (address - map.start);
    return UCS_OK;
}

const uct_replay_interop_ops_t uct_replay_host_interop_ops = {
    .allocation_create  = uct_replay_host_allocation_create,
    .allocation_import  = uct_replay_host_allocation_import,
    .allocation_destroy = uct_replay_host_allocation_destroy,
    .mem_export         = uct_replay_host_export};
