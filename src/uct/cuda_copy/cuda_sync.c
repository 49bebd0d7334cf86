/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * cudaMemcpy and cudaMemset may return before their bytes are written. MPI
 * programs fill a buffer with them and send it at once, and rely on UCX to have
 * made them synchronous.
 *
 * cuda_copy sets a flag of the whole context for that. But cuCtxSetFlags can
 * deadlock with a launch, and it breaks another thread's graph capture. So we
 * set the flag of each allocation instead.
 */

#include "config.h"

#include "cuda_engine.h"

#include <stdatomic.h>
#include <unistd.h>

/* A kernel on the default stream may itself be waiting for the transfer */
#define UCT_REPLAY_CUDA_SYNC_TIMEOUT_SEC 1.0
#define UCT_REPLAY_CUDA_SYNC_SPIN_SEC    20e-6
#define UCT_REPLAY_CUDA_SYNC_NAP_USEC    50

/* Threads that have set an allocation's flag and are still waiting for the
 * copies from before that, by a hash of its address. Others must not trust the
 * flag meanwhile. */
static atomic_uint uct_replay_cuda_num_syncing[251];

static int uct_replay_cuda_is_synchronous(uint64_t address)
{
    int attribute    = UCT_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS;
    unsigned is_sync = 0;
    void *value      = &is_sync;

    uct_replay_cu.cuPointerGetAttributes(1, &attribute, &value, address);
    return is_sync;
}

/* It breaks a graph capture unless the context is pushed. The driver refuses it
 * for VMM memory, which is no error. */
static ucs_status_t uct_replay_cuda_set_synchronous(uint64_t address)
{
    const unsigned is_sync = 1;

    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_TRACE, cuPointerSetAttribute, &is_sync,
                      UCT_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);
    return UCS_OK;
}

static void uct_replay_cuda_await_event(void *event)
{
    const double start = uct_replay_seconds();
    double waited      = 0;

    while ((uct_replay_cu.cuEventQuery(event) == UCT_CUDA_ERROR_NOT_READY) &&
           (waited < UCT_REPLAY_CUDA_SYNC_TIMEOUT_SEC)) {
        if (waited > UCT_REPLAY_CUDA_SYNC_SPIN_SEC) {
            usleep(UCT_REPLAY_CUDA_SYNC_NAP_USEC);
        }

        waited = uct_replay_seconds() - start;
    }
}

/* Waits for the copies that the program has issued in the current context */
static ucs_status_t uct_replay_cuda_await_copies(void)
{
    unsigned flags = 0;
    ucs_status_t status;
    void *event;

    uct_replay_cu.cuCtxGetFlags(&flags);
    if ((flags & UCT_CU_CTX_SYNC_MEMOPS) ||
        !uct_replay_cuda_may_use_default_stream()) {
        return UCS_OK;
    }

    status = UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuEventCreate, &event,
                               UCT_CU_EVENT_DISABLE_TIMING);
    if (status != UCS_OK) {
        return status;
    }

    status = UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuEventRecord, event,
                               UCT_CU_STREAM_LEGACY);
    if (status == UCS_OK) {
        uct_replay_cuda_await_event(event);
    }

    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuEventDestroy_v2, event);
    return status;
}

void uct_replay_cuda_mem_sync_copies(const uct_replay_mem_t *mem, int is_new)
{
    atomic_uint *num_syncing =
            &uct_replay_cuda_num_syncing[mem->start %
                                         ucs_static_array_size(
                                                 uct_replay_cuda_num_syncing)];

    if (uct_replay_cuda_is_synchronous(mem->start)) {
        while (*num_syncing > 0) {
            usleep(UCT_REPLAY_CUDA_SYNC_NAP_USEC);
        }
        return;
    }

    /* Stream-ordered and VMM memory come from allocators whose users order
     * their own work, and whose default stream is seldom idle */
    if (is_new || !mem->is_exportable) {
        UCT_REPLAY_GPU_WITHIN(&mem->context,
                              uct_replay_cuda_set_synchronous(mem->start));
        return;
    }

    ++*num_syncing;
    UCT_REPLAY_GPU_WITHIN(&mem->context,
                          UCT_REPLAY_STEPS(uct_replay_cuda_set_synchronous(
                                                   mem->start),
                                           uct_replay_cuda_await_copies()));
    --*num_syncing;
}
