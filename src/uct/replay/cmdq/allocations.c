/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The memory that a command queue has allocated for export, or imported */

#include "config.h"

#include "cmdq.h"

#include "uct/replay/mem/resolve.h"

#include <fcntl.h>
#include <string.h>

typedef struct {
    ucs_list_link_t link;
    uct_replay_allocation_t alloc;
    uint64_t address; /* The address given to the program */
    size_t length;
} uct_replay_owned_allocation_t;

ucs_status_t uct_replay_cmdq_check_interop(const uct_replay_cmdq_t *cmdq)
{
    if (cmdq->interop == NULL) {
        uct_replay_error("%s cannot share memory or timelines",
                         cmdq->device_name);
        return UCS_ERR_UNSUPPORTED;
    }

    return UCS_OK;
}

static ucs_status_t
uct_replay_cmdq_uuid(const uct_replay_cmdq_t *cmdq, uint8_t *uuid)
{
    const uct_replay_gpu_ops_t *gpu = cmdq->context.engine->gpu;

    memset(uuid, 0, UCT_REPLAY_UUID_SIZE);
    return (gpu != NULL) ? gpu->device_uuid(cmdq->ordinal, uuid) : UCS_OK;
}

ucs_status_t uct_replay_cmdq_check_handle(const uct_replay_cmdq_t *cmdq,
                                          const uct_replay_handle_t *handle,
                                          uct_replay_handle_type_t ours)
{
    uint8_t uuid[UCT_REPLAY_UUID_SIZE];
    ucs_status_t status;

    if (fcntl(handle->fd, F_GETFD) < 0) {
        uct_replay_error("cannot import fd %d: it is not open", handle->fd);
        return UCS_ERR_INVALID_PARAM;
    }

    if ((handle->type != ours) && (handle->type != UCT_REPLAY_HANDLE_OPAQUE)) {
        uct_replay_error("cannot import fd %d: its type is not that of %s",
                         handle->fd,
                         (ours == UCT_REPLAY_HANDLE_MEMORY) ? "memory" :
                                                              "a timeline");
        return UCS_ERR_INVALID_PARAM;
    }

    /* Skip the UUID check: our own timelines work on any device, and the host
     * refuses opaque objects later */
    if ((handle->type == UCT_REPLAY_HANDLE_TIMELINE) ||
        ((handle->type == UCT_REPLAY_HANDLE_OPAQUE) &&
         (cmdq->stream_ops == NULL))) {
        return UCS_OK;
    }

    status = uct_replay_cmdq_uuid(cmdq, uuid);
    if ((status == UCS_OK) && (memcmp(uuid, handle->uuid, sizeof(uuid)) != 0)) {
        uct_replay_error(
                "cannot import fd %d: by its UUID, it is of another device than %s",
                handle->fd, cmdq->device_name);
        return UCS_ERR_INVALID_PARAM;
    }

    return status;
}

static ucs_status_t
uct_replay_handle_check_range(const uct_replay_handle_t *handle)
{
    if ((handle->size > UCT_REPLAY_MAX_LENGTH) ||
        (handle->offset >= handle->size) ||
        (handle->length > (handle->size - handle->offset))) {
        uct_replay_error(
                "cannot import fd %d: %lu bytes at offset %lu do not fit "
                "its size of %lu, or that is over 64 TiB",
                handle->fd, handle->length, handle->offset, handle->size);
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
}

ucs_status_t uct_replay_cmdq_allocation_add(uct_replay_cmdq_t *cmdq,
                                            const uct_replay_handle_t *handle,
                                            size_t length, void **address_p)
{
    uct_replay_device_t *device = cmdq->device;
    uct_replay_owned_allocation_t *owned;
    ucs_status_t status;

    status = uct_replay_cmdq_check_interop(cmdq);
    if ((status == UCS_OK) && (handle != NULL)) {
        status = UCT_REPLAY_STEPS(
                uct_replay_cmdq_check_handle(cmdq, handle,
                                             UCT_REPLAY_HANDLE_MEMORY),
                uct_replay_handle_check_range(handle));
    }

    if (status != UCS_OK) {
        return status;
    }

    owned = uct_replay_calloc(sizeof(*owned), "shared memory");
    if (owned == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = (handle != NULL) ?
                     cmdq->interop->allocation_import(device, handle,
                                                      &owned->alloc) :
                     cmdq->interop->allocation_create(device, length,
                                                      &owned->alloc);
    if (status != UCS_OK) {
        free(owned);
        return status;
    }

    owned->address = owned->alloc.start +
                     ((handle != NULL) ? handle->offset : 0);
    owned->length = owned->alloc.size - (owned->address - owned->alloc.start);
    ucs_list_add_tail(&cmdq->allocations, &owned->link);
    *address_p = (void *)owned->address;
    return UCS_OK;
}

static uct_replay_owned_allocation_t *
uct_replay_cmdq_allocation(const uct_replay_cmdq_t *cmdq, const void *address)
{
    uct_replay_owned_allocation_t *owned;

    ucs_list_for_each(owned, &cmdq->allocations, link) {
        if (owned->address == (uintptr_t)address) {
            return owned;
        }
    }

    return NULL;
}

size_t uct_replay_cmdq_allocation_length(const uct_replay_cmdq_t *cmdq,
                                         const void *address)
{
    const uct_replay_owned_allocation_t *owned =
            uct_replay_cmdq_allocation(cmdq, address);

    return (owned != NULL) ? owned->length : 0;
}

static void
uct_replay_owned_allocation_destroy(uct_replay_cmdq_t *cmdq,
                                    uct_replay_owned_allocation_t *owned)
{
    cmdq->interop->allocation_destroy(cmdq->device, &owned->alloc);
    free(owned);
}

void uct_replay_cmdq_allocation_remove(uct_replay_cmdq_t *cmdq,
                                       const void *address)
{
    uct_replay_owned_allocation_t *owned = uct_replay_cmdq_allocation(cmdq,
                                                                      address);

    ucs_list_del(&owned->link);
    uct_replay_owned_allocation_destroy(cmdq, owned);
}

void uct_replay_cmdq_allocations_cleanup(uct_replay_cmdq_t *cmdq)
{
    uct_replay_owned_allocation_t *owned, *next;

    ucs_list_for_each_safe(owned, next, &cmdq->allocations, link) {
        uct_replay_owned_allocation_destroy(cmdq, owned);
    }
}

ucs_status_t uct_replay_cmdq_export(uct_replay_cmdq_t *cmdq,
                                    const void *address, size_t length,
                                    uct_replay_handle_t *handle)
{
    ucs_status_t status;
    int is_host;

    *handle = (uct_replay_handle_t){.type   = UCT_REPLAY_HANDLE_MEMORY,
                                    .length = length};
    status  = UCT_REPLAY_STEPS(uct_replay_cmdq_check_interop(cmdq),
                               uct_replay_cmdq_locate(cmdq,
                                                      "the memory to export",
                                                      address, length, 1,
                                                      &is_host),
                               uct_replay_cmdq_uuid(cmdq, handle->uuid));
    if (status != UCS_OK) {
        return status;
    }

    return cmdq->interop->mem_export(cmdq->device, (uintptr_t)address, length,
                                     handle);
}
