/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The memory that a sequence has allocated for export, or imported */

#include "config.h"

#include "cmdq.h"

#include "uct/replay/mem/resolve.h"

#include <fcntl.h>
#include <string.h>

typedef struct {
    ucs_list_link_t link;
    uct_replay_block_t block;
    uint64_t address; /* as the program knows it */
    size_t length;
} uct_replay_owned_block_t;

ucs_status_t
uct_replay_sequence_check_interop(const uct_replay_sequence_t *sequence)
{
    if (sequence->interop == NULL) {
        uct_replay_error("%s cannot share memory or timelines",
                         sequence->device_name);
        return UCS_ERR_UNSUPPORTED;
    }

    return UCS_OK;
}

static ucs_status_t
uct_replay_sequence_uuid(const uct_replay_sequence_t *sequence, uint8_t *uuid)
{
    const uct_replay_gpu_ops_t *gpu = sequence->context.engine->gpu;

    memset(uuid, 0, UCT_REPLAY_UUID_SIZE);
    return (gpu != NULL) ? gpu->device_uuid(sequence->ordinal, uuid) : UCS_OK;
}

ucs_status_t
uct_replay_sequence_check_handle(const uct_replay_sequence_t *sequence,
                                 const uct_replay_handle_t *handle,
                                 uct_replay_handle_type_t ours)
{
    uint8_t uuid[UCT_REPLAY_UUID_SIZE];
    ucs_status_t status;

    if (fcntl(handle->fd, F_GETFD) < 0) {
        uct_replay_error("cannot import descriptor %d: it is not open",
                         handle->fd);
        return UCS_ERR_INVALID_PARAM;
    }

    if ((handle->type != ours) && (handle->type != UCT_REPLAY_HANDLE_OPAQUE)) {
        uct_replay_error(
                "cannot import descriptor %d: its type is not that of %s",
                handle->fd,
                (ours == UCT_REPLAY_HANDLE_MEMORY) ? "memory" : "a timeline");
        return UCS_ERR_INVALID_PARAM;
    }

    /* Any device can use one of our timelines, and the host no opaque object */
    if ((handle->type == UCT_REPLAY_HANDLE_TIMELINE) ||
        ((handle->type == UCT_REPLAY_HANDLE_OPAQUE) &&
         (sequence->order == NULL))) {
        return UCS_OK;
    }

    status = uct_replay_sequence_uuid(sequence, uuid);
    if ((status == UCS_OK) && (memcmp(uuid, handle->uuid, sizeof(uuid)) != 0)) {
        uct_replay_error(
                "cannot import descriptor %d: by its UUID, it is of another device than %s",
                handle->fd, sequence->device_name);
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
                "cannot import descriptor %d: %lu bytes at offset %lu do not fit "
                "its size of %lu, or that is over 64 TiB",
                handle->fd, handle->length, handle->offset, handle->size);
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
}

ucs_status_t uct_replay_sequence_block_add(uct_replay_sequence_t *sequence,
                                           const uct_replay_handle_t *handle,
                                           size_t length, void **address_p)
{
    uct_replay_device_t *device = sequence->executor->device;
    uct_replay_owned_block_t *owned;
    ucs_status_t status;

    status = uct_replay_sequence_check_interop(sequence);
    if ((status == UCS_OK) && (handle != NULL)) {
        status = UCT_REPLAY_STEPS(
                uct_replay_sequence_check_handle(sequence, handle,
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

    status = (handle != NULL) ? sequence->interop->block_import(device, handle,
                                                                &owned->block) :
                                sequence->interop->block_create(device, length,
                                                                &owned->block);
    if (status != UCS_OK) {
        free(owned);
        return status;
    }

    owned->address = owned->block.start +
                     ((handle != NULL) ? handle->offset : 0);
    owned->length = owned->block.size - (owned->address - owned->block.start);
    ucs_list_add_tail(&sequence->blocks, &owned->link);
    *address_p = (void *)owned->address;
    return UCS_OK;
}

static uct_replay_owned_block_t *
uct_replay_sequence_block(const uct_replay_sequence_t *sequence,
                          const void *address)
{
    uct_replay_owned_block_t *owned;

    ucs_list_for_each(owned, &sequence->blocks, link) {
        if (owned->address == (uintptr_t)address) {
            return owned;
        }
    }

    return NULL;
}

size_t uct_replay_sequence_block_length(const uct_replay_sequence_t *sequence,
                                        const void *address)
{
    const uct_replay_owned_block_t *owned = uct_replay_sequence_block(sequence,
                                                                      address);

    return (owned != NULL) ? owned->length : 0;
}

static void uct_replay_owned_block_destroy(uct_replay_sequence_t *sequence,
                                           uct_replay_owned_block_t *owned)
{
    sequence->interop->block_destroy(sequence->executor->device, &owned->block);
    free(owned);
}

void uct_replay_sequence_block_remove(uct_replay_sequence_t *sequence,
                                      const void *address)
{
    uct_replay_owned_block_t *owned = uct_replay_sequence_block(sequence,
                                                                address);

    ucs_list_del(&owned->link);
    uct_replay_owned_block_destroy(sequence, owned);
}

void uct_replay_sequence_blocks_cleanup(uct_replay_sequence_t *sequence)
{
    uct_replay_owned_block_t *owned, *next;

    ucs_list_for_each_safe(owned, next, &sequence->blocks, link) {
        uct_replay_owned_block_destroy(sequence, owned);
    }
}

ucs_status_t uct_replay_sequence_export(uct_replay_sequence_t *sequence,
                                        const void *address, size_t length,
                                        uct_replay_handle_t *handle)
{
    int is_host;

    *handle = (uct_replay_handle_t){.type   = UCT_REPLAY_HANDLE_MEMORY,
                                    .length = length};
    return UCT_REPLAY_STEPS(
            uct_replay_sequence_check_interop(sequence),
            uct_replay_sequence_locate(sequence, "the memory to export",
                                       address, length, 1, &is_host),
            uct_replay_sequence_uuid(sequence, handle->uuid),
            sequence->interop->mem_export(sequence->executor->device,
                                          (uintptr_t)address, length, handle));
}
