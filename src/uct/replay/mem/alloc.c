/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "alloc.h"

#include "util/fork.h"
#include "util/memfd.h"
#include "util/util.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Replaces a private mapping with one that peers can map. If that fails, it
 * uses anonymous shared memory, so that a forked child shares it either way. */
static void *uct_replay_alloc_share(void *private, size_t length, int *file_p)
{
    const int file = uct_replay_memfd_make_shareable(length);
    void *shared   = (file < 0) ? MAP_FAILED :
                                  uct_replay_mmap(length, MAP_SHARED, file, 0);

    if (shared != MAP_FAILED) {
        uct_replay_munmap(private, length);
        *file_p = file;
        return shared;
    }

    uct_replay_log(UCS_LOG_LEVEL_DIAG,
                   "peers cannot map an allocation of %zu bytes: %s", length,
                   strerror(errno));
    if (file >= 0) {
        close(file);
    }

    uct_replay_munmap(private, length);
    return uct_replay_mmap(length, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

uct_md_mem_attr_v2_t uct_replay_mem_announce(const uct_replay_mem_t *mem)
{
    uct_md_mem_attr_v2_t attr = {.mem_type     = mem->type,
                                 .sys_dev      = mem->sys_dev,
                                 .base_address = (void *)mem->start,
                                 .alloc_length = mem->end - mem->start,
                                 .dmabuf_fd    = UCT_DMABUF_FD_INVALID};

    uct_replay_compat_announce(&attr, mem->is_exportable);
    return attr;
}

static ucs_status_t
uct_replay_alloc_device(ucs_memory_type_t type, ucs_sys_device_t sys_dev,
                        size_t length, ucs_log_level_t log_level,
                        uct_replay_mem_t *mem)
{
    uct_replay_context_t context;
    ucs_status_t status;

    status = uct_replay_engine_context_on(sys_dev, log_level, &context);
    if (status == UCS_OK) {
        status = context.engine->gpu->mem_alloc(&context, type, length,
                                                log_level, mem);
    }

    if (status == UCS_OK) {
        uct_replay_mem_announce(mem);
    }

    return status;
}

ucs_status_t uct_replay_alloc(ucs_memory_type_t type, ucs_sys_device_t sys_dev,
                              size_t length, ucs_log_level_t log_level,
                              uct_replay_mem_t *mem, int *file_p)
{
    void *address;

    if (type != UCS_MEMORY_TYPE_HOST) {
        return uct_replay_alloc_device(type, sys_dev, length, log_level, mem);
    }

    /* Map private memory first, because that refuses an impossible size. A
     * memfd would accept any size and fill the machine's memory. */
    address = uct_replay_mmap(length, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if ((address != MAP_FAILED) && (file_p != NULL) &&
        (length >= UCT_REPLAY_SHAREABLE_MIN)) {
        address = uct_replay_alloc_share(address, length, file_p);
    }

    if (address == MAP_FAILED) {
        uct_replay_log(log_level, "failed to map %zu bytes: %s", length,
                       strerror(errno));
        return UCS_ERR_NO_MEMORY;
    }

    *mem = uct_replay_host_mem((uintptr_t)address, (uintptr_t)address + length);
    return UCS_OK;
}

ucs_status_t uct_replay_free(const uct_replay_mem_t *mem)
{
    if (mem->type == UCS_MEMORY_TYPE_HOST) {
        uct_replay_munmap((void *)mem->start, mem->end - mem->start);
        return UCS_OK;
    }

    if (ucs_memtype_cache_global_instance != NULL) {
        ucs_memtype_cache_remove((void *)mem->start, mem->end - mem->start);
    }

    return mem->context.engine->gpu->mem_free(mem);
}
