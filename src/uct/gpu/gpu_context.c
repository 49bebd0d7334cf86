/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Pushes a context that the program may have destroyed, and allocates in it */

#include "config.h"

#include "gpu.h"

static ucs_status_t
uct_replay_gpu_ctx_push_unchecked(const uct_replay_context_t *context,
                                  uct_replay_gpu_saved_ctx_t *saved)
{
    *saved = (uct_replay_gpu_saved_ctx_t){.driver = context->engine->driver};
    return saved->driver->ctx_push(context, saved);
}

ucs_status_t uct_replay_gpu_ctx_push(const uct_replay_context_t *context,
                                     uct_replay_gpu_saved_ctx_t *saved)
{
    ucs_status_t status;

    if (ucs_unlikely(!uct_replay_gpu_is_alive(context))) {
        uct_replay_error(
                "the GPU's context was destroyed, by a device reset or at "
                "exit, while it was still in use");
        return UCS_ERR_NO_DEVICE;
    }

    status = uct_replay_gpu_ctx_push_unchecked(context, saved);
    if (status != UCS_OK) {
        uct_replay_gpu_ctx_pop(saved);
    }

    return status;
}

int uct_replay_gpu_ctx_push_for_cleanup(const uct_replay_context_t *context,
                                        uct_replay_gpu_saved_ctx_t *saved)
{
    if (!uct_replay_gpu_is_alive(context)) {
        return 0;
    }

    uct_replay_gpu_ctx_push_unchecked(context, saved);
    return 1;
}

ucs_status_t uct_replay_gpu_mem_alloc(const uct_replay_context_t *context,
                                      ucs_memory_type_t type, size_t length,
                                      ucs_log_level_t log_level,
                                      uct_replay_mem_t *mem)
{
    uct_replay_gpu_saved_ctx_t saved;
    ucs_status_t status;
    uint64_t address;

    status = uct_replay_gpu_ctx_push(context, &saved);
    if (status != UCS_OK) {
        return status;
    }

    status = saved.driver->alloc(type, length, log_level, &address);
    if (status == UCS_OK) {
        status = context->engine->gpu->mem_query(address, length, mem);
        if (status != UCS_OK) {
            saved.driver->free(address);
        }
    }

    uct_replay_gpu_ctx_pop(&saved);
    return status;
}

ucs_status_t uct_replay_gpu_mem_free(const uct_replay_mem_t *mem)
{
    ucs_status_t status = UCS_OK;
    uct_replay_gpu_saved_ctx_t saved;

    if (uct_replay_gpu_ctx_push_for_cleanup(&mem->context, &saved)) {
        status = saved.driver->free(mem->start);
        uct_replay_gpu_ctx_pop(&saved);
    }

    return status;
}
