/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Allocates device memory, and makes raw copies that bypass UCX */

#include "config.h"

#include "bench.h"
#include "uct/cuda_copy/driver.h"

#include <stdlib.h>
#include <string.h>

static struct {
    char name[128];
    void *stream; /* NULL on the host */
} device = {.name = "host"};

void device_open(int use_host)
{
    void *context;

    if (use_host || (uct_replay_cu_load() != NULL)) {
        return;
    }

    BENCH_CHECK(UCT_REPLAY_CU(cuDeviceGetName, device.name, sizeof(device.name),
                              0));
    BENCH_CHECK(UCT_REPLAY_CU(cuDevicePrimaryCtxRetain, &context, 0));
    BENCH_CHECK(UCT_REPLAY_CU(cuCtxPushCurrent_v2, context));
    BENCH_CHECK(UCT_REPLAY_CU(cuStreamCreateWithPriority, &device.stream,
                              UCT_CU_STREAM_NON_BLOCKING, 0));
}

const char *device_name(void)
{
    return device.name;
}

int device_is_gpu(void)
{
    return device.stream != NULL;
}

int device_has_context(void)
{
    int is_active = 0;
    unsigned flags;

    if (uct_replay_cu_load() == NULL) {
        BENCH_CHECK(UCT_REPLAY_CU(cuDevicePrimaryCtxGetState, 0, &flags,
                                  &is_active));
    }

    return is_active;
}

char *device_alloc(size_t size)
{
    uint64_t address;

    if (!device_is_gpu()) {
        return bench_alloc(size);
    }

    BENCH_CHECK(UCT_REPLAY_CU(cuMemAlloc_v2, &address, size));
    return (char *)address;
}

void device_free(char *buffer)
{
    if (device_is_gpu()) {
        BENCH_CHECK(UCT_REPLAY_CU(cuMemFree_v2, (uintptr_t)buffer));
    } else {
        free(buffer);
    }
}

void device_pin(char *buffer, size_t size)
{
    if (device_is_gpu()) {
        BENCH_CHECK(UCT_REPLAY_CU(cuMemHostRegister_v2, buffer, size, 0));
    }
}

char *device_alloc_pinned(size_t size)
{
    char *buffer = bench_alloc(size);

    bench_fill_random(buffer, size);
    device_pin(buffer, size);
    return buffer;
}

void device_free_pinned(char *buffer)
{
    if (device_is_gpu()) {
        BENCH_CHECK(UCT_REPLAY_CU(cuMemHostUnregister, buffer));
    }

    free(buffer);
}

void device_copy(void *dst, const void *src, size_t size)
{
    if (!device_is_gpu() || (size == 0)) {
        memcpy(dst, src, size);
        return;
    }

    BENCH_CHECK(UCT_REPLAY_CU(cuMemcpyAsync, (uintptr_t)dst, (uintptr_t)src,
                              size, device.stream));
    BENCH_CHECK(UCT_REPLAY_CU(cuStreamSynchronize, device.stream));
}
