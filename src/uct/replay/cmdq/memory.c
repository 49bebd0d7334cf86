/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Allocating on a command queue's device, and checking where memory is */

#include "config.h"

#include "cmdq.h"

#include "uct/replay/mem/alloc.h"
#include "uct/replay/mem/resolve.h"

uct_replay_mem_t uct_replay_cmdq_mem(const uct_replay_cmdq_t *cmdq,
                                     ucs_memory_type_t type, uint64_t start,
                                     size_t length)
{
    uct_replay_mem_t mem = uct_replay_host_mem(start, start + length);

    if (type != UCS_MEMORY_TYPE_HOST) {
        mem.type    = type;
        mem.sys_dev = cmdq->sys_dev;
        mem.context = cmdq->context;
    }

    return mem;
}

ucs_status_t
uct_replay_cmdq_alloc(uct_replay_cmdq_t *cmdq, size_t length, void **address_p)
{
    const uct_replay_engine_t *engine = cmdq->context.engine;
    uct_replay_mem_t mem;
    ucs_status_t status;

    status = (engine->gpu == NULL) ?
                     uct_replay_alloc(UCS_MEMORY_TYPE_HOST,
                                      UCS_SYS_DEVICE_ID_UNKNOWN, length,
                                      UCS_LOG_LEVEL_ERROR, &mem, NULL) :
                     engine->gpu->mem_alloc(&cmdq->context, engine->plain_type,
                                            length, UCS_LOG_LEVEL_ERROR, &mem);
    if (status == UCS_OK) {
        *address_p = (void *)mem.start;
    }

    return status;
}

void uct_replay_cmdq_free(uct_replay_cmdq_t *cmdq, void *address, size_t length)
{
    const uct_replay_mem_t mem =
            uct_replay_cmdq_mem(cmdq, cmdq->context.engine->plain_type,
                                (uintptr_t)address, length);

    uct_replay_free(&mem);
}

/* Memory that cannot be exported, such as managed memory, belongs to a device
 * and not to one context */
static int
uct_replay_cmdq_owns(const uct_replay_cmdq_t *cmdq, const uct_replay_mem_t *mem)
{
    return (mem->context.engine == cmdq->context.engine) &&
           (mem->is_exportable ? (mem->context.id == cmdq->context.id) :
                                 (mem->sys_dev == cmdq->sys_dev));
}

ucs_status_t uct_replay_cmdq_check(const uct_replay_cmdq_t *cmdq,
                                   const char *what, uint64_t address,
                                   size_t length, uct_replay_mem_t *mem)
{
    ucs_status_t status;

    if (!uct_replay_range_is_valid(address, length)) {
        uct_replay_error("%s of %zu bytes at %p is no possible range", what,
                         length, (void *)address);
        return UCS_ERR_INVALID_PARAM;
    }

    status = uct_replay_engine_mem_query(address, length, mem);
    if (status != UCS_OK) {
        return status;
    }

    if ((mem->type != UCS_MEMORY_TYPE_HOST) &&
        !uct_replay_cmdq_owns(cmdq, mem)) {
        uct_replay_error("%s at %p is on another device or context than %s",
                         what, (void *)address, cmdq->device_name);
        return UCS_ERR_INVALID_PARAM;
    }

    if ((mem->type != UCS_MEMORY_TYPE_HOST) &&
        !uct_replay_mem_contains(mem, address, length)) {
        uct_replay_error("%s of %zu bytes at %p runs past the end of its "
                         "allocation",
                         what, length, (void *)address);
        return UCS_ERR_OUT_OF_RANGE;
    }

    return UCS_OK;
}

ucs_status_t uct_replay_cmdq_locate(uct_replay_cmdq_t *cmdq, const char *what,
                                    const void *address, size_t length,
                                    int must_be_on_device, int *is_host_p)
{
    uct_replay_mem_t mem;
    ucs_status_t status;

    status = uct_replay_cmdq_check(cmdq, what, (uintptr_t)address, length,
                                   &mem);
    if (status != UCS_OK) {
        return status;
    }

    if (must_be_on_device && (mem.type == UCS_MEMORY_TYPE_HOST) &&
        (cmdq->stream_ops != NULL)) {
        uct_replay_error("%s at %p is in host memory, and not on %s", what,
                         address, cmdq->device_name);
        return UCS_ERR_INVALID_PARAM;
    }

    *is_host_p = (mem.type == UCS_MEMORY_TYPE_HOST);
    return UCS_OK;
}

const uct_replay_mem_ops_t uct_replay_mem_ops = {
    .alloc             = uct_replay_cmdq_alloc,
    .free              = uct_replay_cmdq_free,
    .locate            = uct_replay_cmdq_locate,
    .allocation_add    = uct_replay_cmdq_allocation_add,
    .allocation_length = uct_replay_cmdq_allocation_length,
    .allocation_remove = uct_replay_cmdq_allocation_remove,
    .export_handle     = uct_replay_cmdq_export};
