/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Sharing with other processes and APIs, for a vendor that has the calls */

#include "config.h"

#include "gpu.h"

static const uct_replay_interop_calls_t *
uct_replay_gpu_calls(uct_replay_device_t *device)
{
    return uct_replay_gpu_driver(device)->interop;
}

static int uct_replay_gpu_ordinal(uct_replay_device_t *device)
{
    return uct_replay_gpu_device(device)->ordinal;
}

static ucs_status_t uct_replay_gpu_block_create(uct_replay_device_t *device,
                                                size_t length,
                                                uct_replay_block_t *block)
{
    return UCT_REPLAY_GPU_CALL(device, interop->create,
                               uct_replay_gpu_ordinal(device), length, block);
}

static ucs_status_t
uct_replay_gpu_block_import(uct_replay_device_t *device,
                            const uct_replay_handle_t *handle,
                            uct_replay_block_t *block)
{
    return UCT_REPLAY_GPU_CALL(device, interop->import,
                               uct_replay_gpu_ordinal(device), handle, block);
}

static void uct_replay_gpu_block_destroy(uct_replay_device_t *device,
                                         const uct_replay_block_t *block)
{
    uct_replay_gpu_visit_t visit;
    const int is_alive =
            uct_replay_gpu_enter_to_clean(uct_replay_gpu_context(device),
                                          &visit);

    uct_replay_gpu_calls(device)->destroy(block, is_alive);
    if (is_alive) {
        uct_replay_gpu_leave(&visit);
    }
}

static ucs_status_t uct_replay_gpu_export(uct_replay_device_t *device,
                                          uint64_t address, size_t length,
                                          uct_replay_handle_t *handle)
{
    return UCT_REPLAY_GPU_CALL(device, interop->export, address, length,
                               handle);
}

static ucs_status_t uct_replay_gpu_semaphore_import(uct_replay_device_t *device,
                                                    int fd, void **semaphore_p)
{
    return UCT_REPLAY_GPU_CALL(device, interop->semaphore_import,
                               uct_replay_gpu_ordinal(device), fd, semaphore_p);
}

static void
uct_replay_gpu_semaphore_destroy(uct_replay_device_t *device, void *semaphore)
{
    uct_replay_gpu_visit_t visit;

    if (uct_replay_gpu_enter_to_clean(uct_replay_gpu_context(device), &visit)) {
        uct_replay_gpu_calls(device)->semaphore_destroy(semaphore);
        uct_replay_gpu_leave(&visit);
    }
}

static ucs_status_t uct_replay_gpu_check_words(uct_replay_device_t *device)
{
    return uct_replay_gpu_calls(device)->check_words(
            uct_replay_gpu_ordinal(device));
}

static ucs_status_t
uct_replay_gpu_counter_signal(uct_replay_device_t *device,
                              const uct_replay_counter_t *counter,
                              uint64_t value, void *stream)
{
    return UCT_REPLAY_GPU_CALL(device, interop->signal, counter, value, stream);
}

static ucs_status_t
uct_replay_gpu_counter_await(uct_replay_device_t *device,
                             const uct_replay_counter_t *counter,
                             uint64_t value, void *stream)
{
    return UCT_REPLAY_GPU_CALL(device, interop->await, counter, value, stream);
}

const uct_replay_interop_ops_t uct_replay_gpu_interop_ops = {
    .block_create      = uct_replay_gpu_block_create,
    .block_import      = uct_replay_gpu_block_import,
    .block_destroy     = uct_replay_gpu_block_destroy,
    .mem_export        = uct_replay_gpu_export,
    .semaphore_import  = uct_replay_gpu_semaphore_import,
    .semaphore_destroy = uct_replay_gpu_semaphore_destroy,
    .check_words       = uct_replay_gpu_check_words,
    .counter_signal    = uct_replay_gpu_counter_signal,
    .counter_await     = uct_replay_gpu_counter_await};
