/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Finds, checks and pushes the program's CUDA contexts */

#include "config.h"

#include "cuda_engine.h"

int uct_replay_cuda_context_is_alive(const uct_replay_context_t *context)
{
    unsigned long long id;

    switch (uct_replay_cu.cuCtxGetId(context->handle, &id)) {
    case UCT_CUDA_SUCCESS:
        /* After a reset, a primary context has the same handle but a new id */
        return id == context->id;
    case UCT_CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case UCT_CUDA_ERROR_INVALID_CONTEXT:
    case UCT_CUDA_ERROR_NOT_INITIALIZED:
    case UCT_CUDA_ERROR_DEINITIALIZED:
        return 0;
    default:
        /* The context has failed but its handles are valid. The next call
         * reports the error. */
        return 1;
    }
}

ucs_status_t
uct_replay_cuda_context_from_handle(void *handle, uct_replay_context_t *context)
{
    unsigned long long id;
    ucs_status_t status;

    status = UCT_REPLAY_CU(cuCtxGetId, handle, &id);
    if (status == UCS_OK) {
        *context = (uct_replay_context_t){&uct_replay_cuda_engine, handle, id};
    }

    return status;
}

void uct_replay_cuda_context_release(int ordinal)
{
    UCT_REPLAY_CU(cuDevicePrimaryCtxRelease_v2, ordinal);
}

ucs_status_t
uct_replay_cuda_context_retain(int ordinal, uct_replay_context_t *context)
{
    ucs_status_t status;
    void *handle;

    status = UCT_REPLAY_CU(cuDevicePrimaryCtxRetain, &handle, ordinal);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_cuda_context_from_handle(handle, context);
    if (status != UCS_OK) {
        uct_replay_cuda_context_release(ordinal);
    }

    return status;
}

/* A failed query counts as an inactive context. It always fails in a forked
 * child. */
static ucs_status_t
uct_replay_cuda_context_find_primary(int ordinal, uct_replay_context_t *context)
{
    int is_active = 0;
    ucs_status_t status;
    unsigned flags;

    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DEBUG, cuDevicePrimaryCtxGetState, ordinal,
                      &flags, &is_active);
    if (!is_active) {
        return UCS_ERR_NO_ELEM;
    }

    status = uct_replay_cuda_context_retain(ordinal, context);
    if (status == UCS_OK) {
        /* Keep no reference, so that the program controls the context's
         * lifetime */
        uct_replay_cuda_context_release(ordinal);
    }

    return status;
}

ucs_status_t uct_replay_cuda_stream_context(void *stream, void **handle_p)
{
    void *green;

    return (uct_replay_cu.cuStreamGetCtx_v2 != NULL) ?
                   UCT_REPLAY_CU(cuStreamGetCtx_v2, stream, handle_p, &green) :
                   UCT_REPLAY_CU(cuStreamGetCtx, stream, handle_p);
}

int uct_replay_cuda_may_use_default_stream(void)
{
    int is_capturing;

    return uct_replay_cu.cuStreamIsCapturing(UCT_CU_STREAM_LEGACY,
                                             &is_capturing) == UCT_CUDA_SUCCESS;
}

/* A green context may be current in only one thread, so we use the primary
 * context that it is a part of. Its default stream tells us which that is. */
static ucs_status_t
uct_replay_cuda_context_find_current(int ordinal, uct_replay_context_t *context)
{
    void *handle = NULL;
    int current;

    if ((uct_replay_cu.cuCtxGetCurrent(&handle) != UCT_CUDA_SUCCESS) ||
        (handle == NULL) ||
        (uct_replay_cu.cuCtxGetDevice(&current) != UCT_CUDA_SUCCESS) ||
        ((ordinal != UCT_REPLAY_ANY_DEVICE) && (ordinal != current))) {
        return UCS_ERR_NO_ELEM;
    }

    return UCT_REPLAY_STEPS(
            uct_replay_cuda_may_use_default_stream() ?
                    uct_replay_cuda_stream_context(UCT_CU_STREAM_LEGACY,
                                                   &handle) :
                    UCS_OK,
            uct_replay_cuda_context_from_handle(handle, context));
}

static ucs_status_t
uct_replay_cuda_context_find_on(int ordinal, uct_replay_context_t *context)
{
    ucs_status_t status = uct_replay_cuda_context_find_current(ordinal,
                                                               context);
    int i;

    for (i = 0;
         (status == UCS_ERR_NO_ELEM) && (i < uct_replay_cu_num_devices());
         ++i) {
        if ((ordinal == UCT_REPLAY_ANY_DEVICE) || (ordinal == i)) {
            status = uct_replay_cuda_context_find_primary(i, context);
        }
    }

    return status;
}

ucs_status_t uct_replay_cuda_context_find(uct_replay_context_t *context)
{
    return uct_replay_cuda_context_find_on(UCT_REPLAY_ANY_DEVICE, context);
}

ucs_status_t
uct_replay_cuda_context_get(int ordinal, uct_replay_context_t *context)
{
    ucs_status_t status = uct_replay_cuda_context_find_on(ordinal, context);

    if (status != UCS_ERR_NO_ELEM) {
        return status;
    }

    /* Never released, because the program may later allocate memory in it */
    return uct_replay_cuda_context_retain(
            (ordinal == UCT_REPLAY_ANY_DEVICE) ? 0 : ordinal, context);
}

ucs_status_t uct_replay_cuda_context_device(const uct_replay_context_t *context,
                                            int *ordinal_p)
{
    return UCT_REPLAY_GPU_WITHIN(context,
                                 UCT_REPLAY_CU(cuCtxGetDevice, ordinal_p));
}

ucs_status_t uct_replay_cuda_ctx_push(const uct_replay_context_t *context,
                                      uct_replay_gpu_saved_ctx_t *saved)
{
    void *current = NULL;
    ucs_status_t status;

    saved->capture_mode = UCT_CU_STREAM_CAPTURE_MODE_RELAXED;
    status              = UCT_REPLAY_CU(cuThreadExchangeStreamCaptureMode,
                                        &saved->capture_mode);
    if (status != UCS_OK) {
        return status;
    }

    saved->is_relaxed = 1;

    /* If this fails, the worst result is an unnecessary push */
    uct_replay_cu.cuCtxGetCurrent(&current);
    if (current != context->handle) {
        status = UCT_REPLAY_CU(cuCtxPushCurrent_v2, context->handle);
        saved->is_switched = (status == UCS_OK);
    }

    return status;
}

void uct_replay_cuda_ctx_pop(uct_replay_gpu_saved_ctx_t *saved)
{
    void *popped;

    if (saved->is_switched) {
        UCT_REPLAY_CU(cuCtxPopCurrent_v2, &popped);
    }

    if (saved->is_relaxed) {
        UCT_REPLAY_CU(cuThreadExchangeStreamCaptureMode, &saved->capture_mode);
    }
}
