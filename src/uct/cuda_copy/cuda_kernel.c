/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Loading and launching the embedded copy kernels */

#include "config.h"

#include "cuda_engine.h"
#include "kernel.h"

#include <ucs/sys/preprocessor.h>

#include <stdio.h>

/* From kernel_image.S: empty in a build without nvcc */
extern const char uct_replay_cuda_image[];
extern const uint64_t uct_replay_cuda_image_size;

static int uct_replay_cuda_kernel_get(uct_replay_cuda_device_t *device)
{
    const struct {
        void **function_p;
        const char *name;
    } kernels[] = {{&device->to_device_kernel,
                    UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_TO_DEVICE)},
                   {&device->to_host_kernel,
                    UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_TO_HOST)},
                   {&device->gather_kernel,
                    UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_GATHER)}};
    int result  = uct_replay_cu.cuModuleLoadData(&device->module,
                                                 uct_replay_cuda_image);
    size_t i;

    if (result != UCT_CUDA_SUCCESS) {
        device->module = NULL;
        return result;
    }

    for (i = 0;
         (i < ucs_static_array_size(kernels)) && (result == UCT_CUDA_SUCCESS);
         ++i) {
        result = uct_replay_cu.cuModuleGetFunction(kernels[i].function_p,
                                                   device->module,
                                                   kernels[i].name);
    }

    return result;
}

const char *
uct_replay_cuda_kernel_load(uct_replay_cuda_device_t *device,
                            const uct_replay_device_config_t *config)
{
    static _Thread_local char problem[256];
    int ordinal, num_processors, result;

    if (config->use_kernel == UCS_NO) {
        return "it is switched off; unset UCX_REPLAY_COPY_KERNEL";
    }

    if (uct_replay_cuda_image_size == 0) {
        return "the plugin was built without nvcc; configure it with "
               "--with-cuda=DIR";
    }

    result = uct_replay_cu.cuCtxGetDevice(&ordinal);
    if (result == UCT_CUDA_SUCCESS) {
        result = uct_replay_cu.cuDeviceGetAttribute(
                &num_processors, UCT_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                ordinal);
    }

    if (result == UCT_CUDA_SUCCESS) {
        result = uct_replay_cuda_kernel_get(device);
    }

    if (result != UCT_CUDA_SUCCESS) {
        snprintf(problem, sizeof(problem),
                 "loading it gave %s; update the driver, or build with a CUDA "
                 "toolkit that supports this driver and GPU",
                 uct_replay_cu_error_name(result));
        return problem;
    }

    device->link_blocks      = config->kernel_blocks;
    device->device_blocks    = 2 * num_processors;
    device->super.runs_lists = 1;
    return NULL;
}

/* Enough blocks for a group of lanes to take one piece, if that many may run */
static unsigned
uct_replay_cuda_kernel_blocks(const uct_replay_cuda_device_t *device,
                              uct_replay_direction_t direction,
                              size_t num_pieces)
{
    const size_t most = (direction == UCT_REPLAY_DEVICE_TO_DEVICE) ?
                                device->device_blocks :
                                device->link_blocks;

    return ucs_min(most,
                   ucs_div_round_up(num_pieces, UCT_REPLAY_KERNEL_GROUPS));
}

ucs_status_t uct_replay_cuda_kernel_launch(uct_replay_cuda_device_t *device,
                                           void *stream,
                                           const uct_replay_work_t *work)
{
    const uct_replay_copy_t *list = work->list;
    unsigned count                = work->list_length;
    void *arguments[]             = {(void *)&list, &count};
    void *kernel = (work->direction == UCT_REPLAY_DEVICE_TO_HOST) ?
                           device->to_host_kernel :
                           device->to_device_kernel;

    return UCT_REPLAY_CU(cuLaunchKernel, kernel,
                         uct_replay_cuda_kernel_blocks(device, work->direction,
                                                       count),
                         1, 1, UCT_REPLAY_KERNEL_BLOCK_SIZE, 1, 1, 0, stream,
                         arguments, NULL);
}

ucs_status_t uct_replay_cuda_kernel_gather(uct_replay_device_t *base,
                                           void *stream,
                                           const uct_replay_gather_t *gather,
                                           uct_replay_direction_t direction)
{
    uct_replay_cuda_device_t *device = uct_replay_cuda_device(base);
    void *arguments[]                = {(void *)gather};
    uint64_t widest                  = 0;
    const uct_replay_column_t *column;
    unsigned blocks, across;

    ucs_carray_for_each(column, gather->columns, gather->num_columns) {
        widest = ucs_max(widest, column->row_size);
    }

    blocks = uct_replay_cuda_kernel_blocks(
            device, direction,
            gather->count * ucs_div_round_up(widest * gather->run_length,
                                             UCT_REPLAY_KERNEL_GRAIN));
    across = ucs_max(ucs_min(blocks, gather->count), 1u);
    return UCT_REPLAY_CU_IN(&device->context, cuLaunchKernel,
                            device->gather_kernel, across, blocks / across, 1,
                            UCT_REPLAY_KERNEL_BLOCK_SIZE, 1, 1, 0, stream,
                            arguments, NULL);
}
