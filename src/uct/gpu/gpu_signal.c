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

/* Query the driver once in this many polls, to detect errors */
#define UCT_REPLAY_GPU_SIGNAL_POLLS 256

void uct_replay_gpu_signal_init(uct_replay_gpu_signal_t *signal,
                                uct_replay_device_t *device)
{
    signal->is_usable = (uct_replay_gpu_driver(device)->stream_write != NULL) &&
                        uct_replay_gpu_area_open(&signal->area, device,
                                                 sizeof(signal->value));
}

void uct_replay_gpu_signal_send(uct_replay_gpu_signal_t *signal, void *stream)
{
    if (!signal->is_usable) {
        return;
    }

    signal->is_active = signal->area.pinning.context.engine->driver
                                ->stream_write(stream,
                                               signal->area.device_address,
                                               ++signal->value) == UCS_OK;
    signal->num_polls = 0;
    /* Some virtual GPUs do not support stream writes */
    signal->is_usable = signal->is_active;
}

ucs_status_t uct_replay_gpu_signal_poll(uct_replay_gpu_signal_t *signal)
{
    if (!signal->is_active) {
        return UCS_ERR_NO_ELEM;
    }

    /* Pairs with the system-wide barrier that the stream issues before its
     * write */
    if (atomic_load_explicit((_Atomic uint32_t *)signal->area.start,
                             memory_order_acquire) == signal->value) {
        return UCS_OK;
    }

    return ((++signal->num_polls % UCT_REPLAY_GPU_SIGNAL_POLLS) == 0) ?
                   UCS_ERR_NO_ELEM :
                   UCS_INPROGRESS;
}
