/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The CUDA engine's devices and its table of operations */

#include "config.h"

#include "cuda_engine.h"
#include "kernel.h"

static void uct_replay_cuda_device_close(uct_replay_device_t *base)
{
    uct_replay_cuda_device_t *device = uct_replay_cuda_device(base);
    uct_replay_cuda_visit_t visit;

    if ((device->module != NULL) &&
        uct_replay_cuda_enter_to_clean(&device->context, &visit)) {
        UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_DIAG, cuModuleUnload, device->module);
        uct_replay_cuda_leave(&visit);
    }

    free(device);
}

static ucs_status_t
uct_replay_cuda_device_create(const uct_replay_context_t *context,
                              const uct_replay_device_config_t *config,
                              const char **kernel_problem_p,
                              uct_replay_device_t **device_p)
{
    uct_replay_cuda_device_t *device = uct_replay_calloc(sizeof(*device),
                                                         "a device");
    uct_replay_cuda_visit_t visit;
    ucs_status_t status;

    if (device == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_replay_cuda_enter(context, &visit);
    if (status != UCS_OK) {
        free(device);
        return status;
    }

    device->super.engine = context->engine;
    device->context      = *context;
    *kernel_problem_p    = uct_replay_cuda_kernel_load(device, config);
    *device_p            = &device->super;
    uct_replay_cuda_leave(&visit);
    return UCS_OK;
}

static ucs_status_t
uct_replay_cuda_device_open(const uct_replay_context_t *context,
                            const uct_replay_device_config_t *config,
                            uct_replay_device_t **device_p)
{
    uct_replay_device_t *device;
    const char *problem;
    ucs_status_t status;

    status = uct_replay_cuda_device_create(context, config, &problem, &device);
    if (status != UCS_OK) {
        return status;
    }

    if ((problem != NULL) && (config->use_kernel == UCS_YES)) {
        uct_replay_error("UCX_REPLAY_COPY_KERNEL=y asks for the copy kernel, "
                         "but %s",
                         problem);
        uct_replay_cuda_device_close(device);
        return UCS_ERR_UNSUPPORTED;
    }

    if ((problem != NULL) && (config->use_kernel != UCS_NO)) {
        uct_replay_log(UCS_LOG_LEVEL_DIAG, "no copy kernel: %s", problem);
    }

    *device_p = device;
    return UCS_OK;
}

static void
uct_replay_cuda_report_device(int ordinal,
                              const uct_replay_device_config_t *config,
                              ucs_string_buffer_t *text)
{
    char name[128] = "unnamed";
    uct_replay_context_t context;
    uct_replay_device_t *device;
    const char *problem;
    ucs_status_t status;
    void *handle;

    UCT_REPLAY_CU(cuDeviceGetName, name, sizeof(name), ordinal);
    ucs_string_buffer_appendf(text, "  GPU %d: %s: ", ordinal, name);

    if (UCT_REPLAY_CU(cuDevicePrimaryCtxRetain, &handle, ordinal) != UCS_OK) {
        ucs_string_buffer_appendf(text, "unavailable: no context; check its "
                                        "compute mode and free memory\n");
        return;
    }

    status = uct_replay_cuda_context_from_handle(handle, &context);
    if (status == UCS_OK) {
        status = uct_replay_cuda_device_create(&context, config, &problem,
                                               &device);
    }

    if (status != UCS_OK) {
        ucs_string_buffer_appendf(text, "unavailable: %s; check nvidia-smi\n",
                                  ucs_status_string(status));
    } else {
        ucs_string_buffer_appendf(text, "%s%s\n",
                                  (problem == NULL) ? "DMA and copy kernel" :
                                                      "DMA; no copy kernel: ",
                                  (problem == NULL) ? "" : problem);
        uct_replay_cuda_device_close(device);
    }

    UCT_REPLAY_CU(cuDevicePrimaryCtxRelease_v2, ordinal);
}

static void uct_replay_cuda_report(const uct_replay_device_config_t *config,
                                   ucs_string_buffer_t *text)
{
    int version, ordinal;

    if (UCT_REPLAY_CU(cuDriverGetVersion, &version) == UCS_OK) {
        ucs_string_buffer_appendf(text, "  Driver: CUDA %d.%d\n",
                                  version / 1000, (version % 1000) / 10);
    }

    for (ordinal = 0; ordinal < uct_replay_cu_num_devices(); ++ordinal) {
        uct_replay_cuda_report_device(ordinal, config, text);
    }
}

const uct_replay_engine_t uct_replay_cuda_engine = {
    .name      = "cuda",
    .mem_types = UCS_BIT(UCS_MEMORY_TYPE_CUDA) |
                 UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED),
    .grain          = UCT_REPLAY_KERNEL_GRAIN,
    .plain_type     = UCS_MEMORY_TYPE_CUDA,
    .gpu            = &uct_replay_cuda_gpu_ops,
    .order          = &uct_replay_cuda_order_ops,
    .report         = uct_replay_cuda_report,
    .device_open    = uct_replay_cuda_device_open,
    .device_close   = uct_replay_cuda_device_close,
    .stream_create  = uct_replay_cuda_stream_create,
    .stream_destroy = uct_replay_cuda_stream_destroy,
    .event_create   = uct_replay_cuda_event_create,
    .event_destroy  = uct_replay_cuda_event_destroy,
    .launch         = uct_replay_cuda_launch,
    .event_query    = uct_replay_cuda_event_query,
    .event_notify   = uct_replay_cuda_event_notify};
