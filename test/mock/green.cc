/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The mock's green contexts. Each has the whole of its device. */

#include "mock.h"

int cuDeviceGetDevResource(int, void *, int)
{
    return 0;
}

int cuDevResourceGenerateDesc(void **description, void *resources, unsigned)
{
    *description = resources;
    return 0;
}

int cuGreenCtxCreate(void **handle, void *, int ordinal, unsigned)
{
    MOCK_CALL
    driver().created.push_back({ordinal, ++driver().last_context_id});
    driver().created.back().parent = &driver().primary[ordinal];
    *handle                        = &driver().created.back();
    return 0;
}

int cuCtxFromGreenCtx(void **handle, void *green)
{
    *handle = green;
    return 0;
}

int cuGreenCtxDestroy(void *green)
{
    MOCK_CALL
    static_cast<context *>(green)->id = 0;
    return 0;
}
