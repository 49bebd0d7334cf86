/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A mock profiler for NVTX_INJECTION64_PATH, which prints each NVTX range */

#include "config.h"

#if HAVE_NVTX

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <stdio.h>

static int push(const nvtxEventAttributes_t *range)
{
    return printf("NVTX push %s %lu\n", range->message.ascii,
                  range->payload.ullValue);
}

static int pop(void)
{
    return printf("NVTX pop\n");
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable functions;
    unsigned size;

    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &functions, &size);
    *functions[NVTX_CBID_CORE_RangePushEx] =
            (NvtxFunctionPointer)(void (*)(void))push;
    *functions[NVTX_CBID_CORE_RangePop] =
            (NvtxFunctionPointer)(void (*)(void))pop;
    return 1;
}

#endif
