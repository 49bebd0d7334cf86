/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Loading and launching the embedded copy kernels */

#include "config.h"

#include "gpu.h"

#include <ucs/sys/preprocessor.h>

#include <stdio.h>

/* Returns NULL, or the name of the error */
static const char *uct_replay_gpu_kernel_get(uct_replay_gpu_device_t *device)
{
    const uct_replay_driver_t *driver = uct_replay_gpu_driver(&device->super);
    const struct {
        void **function_p;
        const char *name;
    } kernels[] = {
        {&device->to_device_kernel,
         UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_TO_DEVICE)},
        {&device->to_host_kernel,
         UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_TO_HOST)},
        {&device->gather_kernel, UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_GATHER)},
        {&device->sample_kernel, UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_SAMPLE)},
        {&device->update_kernel, UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_UPDATE)},
        {&device->append_kernel, UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_APPEND)},
        {&device->exchange_kernel,
         UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_EXCHANGE)},
        {&device->amo.kernel, UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_AMO)},
        {&device->linger.kernel, UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_LINGER)}};
    const char *error = driver->module_load(driver->image->bytes,
                                            &device->module);
    size_t i;

    if (error != NULL) {
        device->module = NULL;
    }

    for (i = 0; (i < ucs_static_array_size(kernels)) && (error == NULL); ++i) {
        error = driver->module_find(device->module, kernels[i].name,
                                    kernels[i].function_p);
    }

    return error;
}

const char *uct_replay_gpu_kernel_load(uct_replay_gpu_device_t *device,
                                       const uct_replay_device_config_t *config)
{
    static _Thread_local char problem[256];
    const uct_replay_driver_t *driver = uct_replay_gpu_driver(&device->super);
    const char *error;
    int num_processors;

    if (config->use_kernel == UCS_NO) {
        return "it is switched off; unset UCX_REPLAY_COPY_KERNEL";
    }

    if (driver->image->size == 0) {
        return driver->no_image;
    }

    error = (driver->image_risk != NULL) ? driver->image_risk() : NULL;
    if ((error != NULL) && (config->use_kernel != UCS_YES)) {
        return error;
    }

    error = driver->count_processors(&num_processors) ?:
                    uct_replay_gpu_kernel_get(device);
    if ((error != NULL) || !config->lingers || !driver->can_linger) {
        device->linger.kernel = NULL;
    }

    if (error != NULL) {
        snprintf(problem, sizeof(problem), "loading it gave %s; %s", error,
                 driver->image_remedy);
        return problem;
    }

    device->link_blocks      = config->kernel_blocks;
    device->device_blocks    = 2 * num_processors;
    device->super.runs_lists = 1;
    return NULL;
}

/* One group of lanes for each segment, up to the limit on blocks */
static unsigned
uct_replay_gpu_kernel_blocks(const uct_replay_gpu_device_t *device,
                             uct_replay_direction_t direction,
                             size_t num_segments)
{
    const size_t max_blocks = (direction == UCT_REPLAY_DEVICE_TO_DEVICE) ?
                                      device->device_blocks :
                                      device->link_blocks;

    return ucs_min(max_blocks,
                   ucs_div_round_up(num_segments, UCT_REPLAY_KERNEL_GROUPS));
}

ucs_status_t uct_replay_gpu_kernel_launch(uct_replay_gpu_device_t *device,
                                          void *stream,
                                          const uct_replay_work_t *work)
{
    const uct_replay_copy_t *list = work->list;
    unsigned count                = work->list_length;
    void *arguments[]             = {(void *)&list, &count};
    void *kernel = (work->direction == UCT_REPLAY_DEVICE_TO_HOST) ?
                           device->to_host_kernel :
                           device->to_device_kernel;

    return uct_replay_gpu_driver(&device->super)
            ->launch(kernel,
                     uct_replay_gpu_kernel_blocks(device, work->direction,
                                                  count),
                     1, stream, arguments);
}

ucs_status_t uct_replay_gpu_kernel_gather(uct_replay_device_t *base,
                                          void *stream,
                                          const uct_replay_gather_t *gather,
                                          uct_replay_direction_t direction)
{
    uct_replay_gpu_device_t *device = uct_replay_gpu_device(base);
    void *arguments[]               = {(void *)gather};
    uint64_t widest                 = 0;
    const uct_replay_column_t *column;
    unsigned blocks, grid_x;

    ucs_carray_for_each(column, gather->columns, gather->num_columns) {
        widest = ucs_max(widest, column->row_size);
    }

    blocks = uct_replay_gpu_kernel_blocks(
            device, direction,
            gather->count * ucs_div_round_up(widest * gather->run_length,
                                             UCT_REPLAY_KERNEL_MAX_SEGMENT));
    grid_x = ucs_max(ucs_min(blocks, gather->count), 1u);
    return UCT_REPLAY_GPU_CALL(base, launch, device->gather_kernel, grid_x,
                               blocks / grid_x, stream, arguments);
}
