/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A signal is a word of host memory that a stream writes after a small copy.
 * The CPU sees it about half a microsecond before the driver reports the copy
 * as done. It is only an optimization: the driver is still polled, and is the
 * only source of errors.
 */

#include "config.h"

#include "gpu.h"

#include "util/fork.h"

#include <sys/mman.h>

/* Query the driver once in this many polls, to detect errors */
#define UCT_REPLAY_GPU_SIGNAL_POLLS 256

void uct_replay_gpu_signal_init(uct_replay_gpu_signal_t *signal,
                                uct_replay_device_t *device)
{
    const uct_replay_gpu_ops_t *gpu = device->engine->gpu;
    uct_replay_mapping_t mapping;
    void *word;

    if (uct_replay_gpu_driver(device)->stream_write == NULL) {
        return;
    }

    /* Do not allocate it from the driver: a device reset would unmap it while
     * we poll it */
    word = uct_replay_mmap(sizeof(*signal->word), MAP_PRIVATE | MAP_ANONYMOUS,
                           -1, 0);
    if (word == MAP_FAILED) {
        return;
    }

    signal->pinning =
            (uct_replay_pinning_t){.start = (uintptr_t)word,
                                   .end   = (uintptr_t)word +
                                          sizeof(*signal->word),
                                   .context = *uct_replay_gpu_context(device)};
    if (gpu->pin(&signal->pinning, UCS_LOG_LEVEL_DIAG) != UCS_OK) {
        uct_replay_munmap(word, sizeof(*signal->word));
        return;
    }

    signal->word = word;
    if ((gpu->map(device, (uintptr_t)word, &mapping) == UCS_OK) &&
        mapping.is_writable) {
        signal->device_address = (uintptr_t)word + mapping.dev_offset;
    }
}

void uct_replay_gpu_signal_cleanup(uct_replay_gpu_signal_t *signal)
{
    if (signal->word != NULL) {
        signal->pinning.context.engine->gpu->unpin(&signal->pinning);
        uct_replay_munmap((void *)signal->word, sizeof(*signal->word));
    }
}

void uct_replay_gpu_signal_send(uct_replay_gpu_signal_t *signal, void *stream)
{
    if (signal->device_address == 0) {
        return;
    }

    signal->is_active = signal->pinning.context.engine->driver->stream_write(
                                stream, signal->device_address,
                                ++signal->value) == UCS_OK;
    signal->num_polls = 0;
    if (!signal->is_active) {
        /* Some virtual GPUs do not support stream writes */
        signal->device_address = 0;
    }
}

ucs_status_t uct_replay_gpu_signal_poll(uct_replay_gpu_signal_t *signal)
{
    if (!signal->is_active) {
        return UCS_ERR_NO_ELEM;
    }

    /* Pairs with the system-wide barrier that the stream issues before its
     * write */
    if (atomic_load_explicit(signal->word, memory_order_acquire) ==
        signal->value) {
        return UCS_OK;
    }

    return ((++signal->num_polls % UCT_REPLAY_GPU_SIGNAL_POLLS) == 0) ?
                   UCS_ERR_NO_ELEM :
                   UCS_INPROGRESS;
}
