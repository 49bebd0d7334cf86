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
    int result = uct_replay_cu.cuModuleLoadData(&device->module,
                                                uct_replay_cuda_image);

    if (result != UCT_CUDA_SUCCESS) {
        device->module = NULL;
        return result;
    }

    result = uct_replay_cu.cuModuleGetFunction(
            &device->to_device_kernel, device->module,
            UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_TO_DEVICE));
    if (result != UCT_CUDA_SUCCESS) {
        return result;
    }

    return uct_replay_cu.cuModuleGetFunction(
            &device->to_host_kernel, device->module,
            UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_TO_HOST));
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

ucs_status_t uct_replay_cuda_kernel_launch(uct_replay_cuda_device_t *device,
                                           void *stream,
                                           const uct_replay_work_t *work)
{
    const uct_replay_copy_t *list = work->list;
    unsigned count                = work->list_length;
    void *arguments[]             = {(void *)&list, &count};
    void *kernel    = (work->direction == UCT_REPLAY_DEVICE_TO_HOST) ?
                              device->to_host_kernel :
                              device->to_device_kernel;
    unsigned blocks = (work->direction == UCT_REPLAY_DEVICE_TO_DEVICE) ?
                              device->device_blocks :
                              device->link_blocks;

    blocks = ucs_min(blocks, ucs_div_round_up(count, UCT_REPLAY_KERNEL_GROUPS));
    return UCT_REPLAY_CU(cuLaunchKernel, kernel, blocks, 1, 1,
                         UCT_REPLAY_KERNEL_BLOCK_SIZE, 1, 1, 0, stream,
                         arguments, NULL);
}
