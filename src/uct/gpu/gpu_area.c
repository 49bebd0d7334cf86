/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Pinned host memory through which the CPU and a device talk to each other */

#include "config.h"

#include "gpu.h"

#include "util/fork.h"

#include <sys/mman.h>

int uct_replay_gpu_area_open(uct_replay_gpu_area_t *area,
                             uct_replay_device_t *device, size_t length)
{
    const uct_replay_gpu_ops_t *gpu = device->engine->gpu;
    uct_replay_mapping_t mapping;
    void *start;

    /* Not from the driver, where a device reset would unmap it while we poll
     * it. Not private, where a fork could move us to a copy of its pages. */
    start = uct_replay_mmap(length, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        return 0;
    }

    area->pinning =
            (uct_replay_pinning_t){.start   = (uintptr_t)start,
                                   .end     = (uintptr_t)start + length,
                                   .context = *uct_replay_gpu_context(device)};
    if (gpu->pin(&area->pinning, UCS_LOG_LEVEL_DIAG) != UCS_OK) {
        uct_replay_munmap(start, length);
        return 0;
    }

    area->start = start;
    if ((gpu->map(device, (uintptr_t)start, &mapping) == UCS_OK) &&
        mapping.is_writable) {
        area->device_address = (uintptr_t)start + mapping.dev_offset;
    }

    return area->device_address != 0;
}

void uct_replay_gpu_area_close(uct_replay_gpu_area_t *area)
{
    if (area->start != NULL) {
        area->pinning.context.engine->gpu->unpin(&area->pinning);
        uct_replay_munmap(area->start, area->pinning.end - area->pinning.start);
    }
}
