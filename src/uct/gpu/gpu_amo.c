/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Atomic operations on device memory, one launch for each */

#include "config.h"

#include "gpu.h"

/* Takes up where an earlier failure left off */
static ucs_status_t uct_replay_gpu_amo_open(uct_replay_gpu_device_t *device)
{
    uct_replay_gpu_amo_t *state = &device->amo;
    ucs_status_t status         = UCS_OK;

    if (state->area.start == NULL) {
        uct_replay_gpu_area_open(&state->area, &device->super,
                                 sizeof(uct_replay_amo_word_t));
    }

    if (state->area.device_address == 0) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (state->event == NULL) {
        status = uct_replay_gpu_event_create(&device->super, &state->event);
    }

    if ((status == UCS_OK) && (state->stream == NULL)) {
        status = uct_replay_gpu_stream_create(&device->super, &state->stream);
    }

    return status;
}

/* The device's context must be current */
static ucs_status_t uct_replay_gpu_amo_run(uct_replay_gpu_device_t *device,
                                           const uct_replay_amo_t *amo)
{
    const uct_replay_driver_t *driver = uct_replay_gpu_driver(&device->super);
    uct_replay_gpu_amo_t *state       = &device->amo;
    void *event       = uct_replay_gpu_event_handle(state->event);
    void *arguments[] = {(void *)amo, &state->area.device_address};
    ucs_status_t status;
    void *stream;

    status = UCT_REPLAY_STEPS(
            uct_replay_gpu_stream_handle(state->stream, &stream),
            driver->launch(state->kernel, 1, 1, stream, arguments),
            driver->event_record(event, stream), UCS_INPROGRESS);
    while (status == UCS_INPROGRESS) {
        status = driver->event_query(event);
    }

    /* The kernel must not run after its failure has been reported */
    if (status != UCS_OK) {
        driver->stream_wait(stream);
    }

    return status;
}

ucs_status_t uct_replay_gpu_amo(uct_replay_device_t *base,
                                const uct_replay_amo_t *amo,
                                uct_replay_amo_word_t *old)
{
    uct_replay_gpu_device_t *device = uct_replay_gpu_device(base);
    ucs_status_t status;

    if (!base->runs_lists) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = UCT_REPLAY_STEPS(
            uct_replay_gpu_amo_open(device),
            UCT_REPLAY_GPU_WITHIN(&device->context,
                                  uct_replay_gpu_amo_run(device, amo)));
    if (status == UCS_OK) {
        *old = *(const uct_replay_amo_word_t *)device->amo.area.start;
    }

    return status;
}

void uct_replay_gpu_amo_cleanup(uct_replay_gpu_device_t *device)
{
    if (device->amo.stream != NULL) {
        uct_replay_gpu_stream_destroy(device->amo.stream);
    }

    if (device->amo.event != NULL) {
        uct_replay_gpu_event_destroy(device->amo.event);
    }

    uct_replay_gpu_area_close(&device->amo.area);
}
