/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * HIP has a current device for each thread, but no contexts. Here, a context is
 * the life of a device between two resets. HIP does not announce a reset, so we
 * allocate one byte, the anchor, on each device in use. A reset frees the
 * anchor, which is how we detect it.
 */

#include "config.h"

#include "rocm_engine.h"

#include "util/fork.h"

static uct_replay_context_t
        uct_replay_rocm_contexts[UCT_REPLAY_ROCM_MAX_DEVICES];

int uct_replay_rocm_context_is_alive(const uct_replay_context_t *context)
{
    uint64_t id;

    if (uct_replay_hip_state() != UCT_REPLAY_HIP_RUNNING) {
        return 0;
    }

    /* If the query fails, the device has failed but its handles are valid. The
     * next call reports the error. */
    return (uct_replay_rocm_buffer_id((uintptr_t)context->handle, &id) !=
            hipSuccess) ||
           (id == (context->id / UCT_REPLAY_ROCM_MAX_DEVICES));
}

ucs_status_t uct_replay_rocm_ctx_push(const uct_replay_context_t *context,
                                      uct_replay_gpu_saved_ctx_t *saved)
{
    const int ordinal         = uct_replay_rocm_ordinal(context);
    hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
    ucs_status_t status;

    status = UCT_REPLAY_HIP(hipThreadExchangeStreamCaptureMode, &mode);
    if (status != UCS_OK) {
        return status;
    }

    saved->capture_mode = mode;
    saved->is_relaxed   = 1;

    status = UCT_REPLAY_HIP(hipGetDevice, &saved->previous_device);
    if (status != UCS_OK) {
        return status;
    }

    /* Set it even if it is current, because a new thread may not be bound to it
     * yet */
    status             = UCT_REPLAY_HIP(hipSetDevice, ordinal);
    saved->is_switched = (saved->previous_device != ordinal);
    return status;
}

void uct_replay_rocm_ctx_pop(uct_replay_gpu_saved_ctx_t *saved)
{
    hipStreamCaptureMode mode = saved->capture_mode;

    if (saved->is_switched) {
        UCT_REPLAY_HIP(hipSetDevice, saved->previous_device);
    }

    if (saved->is_relaxed) {
        UCT_REPLAY_HIP(hipThreadExchangeStreamCaptureMode, &mode);
    }
}

static ucs_status_t
uct_replay_rocm_context_create(int ordinal, uct_replay_context_t *context)
{
    uct_replay_context_t fresh       = {.engine = &uct_replay_rocm_engine,
                                        .id     = ordinal};
    uct_replay_gpu_saved_ctx_t saved = {0};
    ucs_status_t status;
    uint64_t id;

    status = uct_replay_rocm_ctx_push(&fresh, &saved);
    if (status == UCS_OK) {
        status = UCT_REPLAY_HIP(hipMalloc, &fresh.handle, 1);
    }

    if (status != UCS_OK) {
        goto out;
    }

    status = uct_replay_hip_status(
            UCS_LOG_LEVEL_ERROR, "hipDrvPointerGetAttributes",
            uct_replay_rocm_buffer_id((uintptr_t)fresh.handle, &id));
    if (status != UCS_OK) {
        UCT_REPLAY_HIP(hipFree, fresh.handle);
        goto out;
    }

    fresh.id += id * UCT_REPLAY_ROCM_MAX_DEVICES;
    *context  = fresh;
out:
    uct_replay_rocm_ctx_pop(&saved);
    return status;
}

static ucs_status_t
uct_replay_rocm_context_on(int ordinal, uct_replay_context_t *context)
{
    ucs_status_t status = UCS_OK;
    uct_replay_context_t *cached;

    if ((unsigned)ordinal >= UCT_REPLAY_ROCM_MAX_DEVICES) {
        uct_replay_error("GPU %d is not among the first %d", ordinal,
                         UCT_REPLAY_ROCM_MAX_DEVICES);
        return UCS_ERR_NO_DEVICE;
    }

    uct_replay_lock(UCT_REPLAY_LOCK_GPU_CONTEXTS);
    cached = &uct_replay_rocm_contexts[ordinal];
    if ((cached->handle == NULL) || !uct_replay_rocm_context_is_alive(cached)) {
        status = uct_replay_rocm_context_create(ordinal, cached);
    }

    if (status == UCS_OK) {
        *context = *cached;
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_GPU_CONTEXTS);
    return status;
}

/* Whether the program has run work on the device or, from HIP 6 on, allocated
 * memory on it */
static int uct_replay_rocm_is_active(int ordinal)
{
    int is_active = 0;
    unsigned flags;

    UCT_REPLAY_HIP_LOG(UCS_LOG_LEVEL_DEBUG, hipDevicePrimaryCtxGetState,
                       ordinal, &flags, &is_active);
    return is_active;
}

/* Every thread starts on device 0, so the current device may not be one that
 * the program chose. Prefer it if it is active, then any active device. If none
 * is active, give the current one and return UCS_ERR_NO_ELEM. */
static ucs_status_t uct_replay_rocm_find_device(int *ordinal_p)
{
    const ucs_status_t status = UCT_REPLAY_HIP(hipGetDevice, ordinal_p);
    int ordinal;

    if ((status != UCS_OK) || uct_replay_rocm_is_active(*ordinal_p)) {
        return status;
    }

    for (ordinal = 0; ordinal < uct_replay_hip_num_devices(); ++ordinal) {
        if (uct_replay_rocm_is_active(ordinal)) {
            *ordinal_p = ordinal;
            return UCS_OK;
        }
    }

    return UCS_ERR_NO_ELEM;
}

ucs_status_t uct_replay_rocm_context_find(uct_replay_context_t *context)
{
    ucs_status_t status;
    int ordinal;

    if (uct_replay_hip_state() != UCT_REPLAY_HIP_RUNNING) {
        return UCS_ERR_NO_ELEM;
    }

    status = uct_replay_rocm_find_device(&ordinal);
    return (status == UCS_OK) ? uct_replay_rocm_context_on(ordinal, context) :
                                status;
}

ucs_status_t
uct_replay_rocm_context_get(int ordinal, uct_replay_context_t *context)
{
    ucs_status_t status;

    if (uct_replay_hip_state() != UCT_REPLAY_HIP_RUNNING) {
        uct_replay_error("HIP cannot be used in a forked child, or at exit");
        return UCS_ERR_NO_DEVICE;
    }

    if (ordinal == UCT_REPLAY_ANY_DEVICE) {
        status = uct_replay_rocm_find_device(&ordinal);
        if ((status != UCS_OK) && (status != UCS_ERR_NO_ELEM)) {
            return status;
        }
    }

    return uct_replay_rocm_context_on(ordinal, context);
}

ucs_status_t uct_replay_rocm_context_device(const uct_replay_context_t *context,
                                            int *ordinal_p)
{
    *ordinal_p = uct_replay_rocm_ordinal(context);
    return UCS_OK;
}
