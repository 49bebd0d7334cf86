/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Opening a GPU, and reporting on it */

#include "config.h"

#include "gpu.h"

void uct_replay_gpu_device_close(uct_replay_device_t *base)
{
    uct_replay_gpu_device_t *device = uct_replay_gpu_device(base);
    uct_replay_gpu_saved_ctx_t saved;

    uct_replay_gpu_linger_cleanup(device);
    uct_replay_gpu_amo_cleanup(device);
    if ((device->module != NULL) &&
        uct_replay_gpu_ctx_push_for_cleanup(&device->context, &saved)) {
        saved.driver->module_unload(device->module);
        uct_replay_gpu_ctx_pop(&saved);
    }

    free(device);
}

static ucs_status_t
uct_replay_gpu_device_create(const uct_replay_context_t *context,
                             const uct_replay_device_config_t *config,
                             const char **kernel_problem_p,
                             uct_replay_device_t **device_p)
{
    uct_replay_gpu_device_t *device = uct_replay_calloc(sizeof(*device),
                                                        "a device");
    uct_replay_gpu_saved_ctx_t saved;
    ucs_status_t status;

    if (device == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = context->engine->gpu->context_device(context, &device->ordinal);
    if (status != UCS_OK) {
        goto err_free;
    }

    status = uct_replay_gpu_ctx_push(context, &saved);
    if (status != UCS_OK) {
        goto err_free;
    }

    device->super.engine = context->engine;
    device->context      = *context;
    *kernel_problem_p    = uct_replay_gpu_kernel_load(device, config);
    *device_p            = &device->super;
    uct_replay_gpu_ctx_pop(&saved);
    return UCS_OK;

err_free:
    free(device);
    return status;
}

ucs_status_t
uct_replay_gpu_device_open(const uct_replay_context_t *context,
                           const uct_replay_device_config_t *config,
                           uct_replay_device_t **device_p)
{
    uct_replay_device_t *device;
    const char *problem;
    ucs_status_t status;

    status = uct_replay_gpu_device_create(context, config, &problem, &device);
    if (status != UCS_OK) {
        return status;
    }

    if ((problem != NULL) && (config->use_kernel == UCS_YES)) {
        uct_replay_error("UCX_REPLAY_COPY_KERNEL=y asks for the copy kernel, "
                         "but %s",
                         problem);
        uct_replay_gpu_device_close(device);
        return UCS_ERR_UNSUPPORTED;
    }

    if ((problem != NULL) && (config->use_kernel != UCS_NO)) {
        /* A build without kernels was its maker's choice */
        uct_replay_log(
                (context->engine->driver->image->size > 0) ?
                        UCS_LOG_LEVEL_WARN :
                        UCS_LOG_LEVEL_DIAG,
                "there is no copy kernel, so small copies are slower: %s",
                problem);
    }

    *device_p = device;
    return UCS_OK;
}

static void
uct_replay_gpu_report_device(const uct_replay_driver_t *driver, int ordinal,
                             const uct_replay_device_config_t *config,
                             ucs_string_buffer_t *text)
{
    char name[128] = "unnamed";
    uct_replay_context_t context;
    uct_replay_device_t *device;
    const char *problem;
    ucs_status_t status;

    driver->device_name(ordinal, name, sizeof(name));
    ucs_string_buffer_appendf(text, "  GPU %d: %s: ", ordinal, name);

    if (driver->context_retain(ordinal, &context) != UCS_OK) {
        ucs_string_buffer_appendf(text, "unavailable: no context; check its "
                                        "compute mode and free memory\n");
        return;
    }

    status = uct_replay_gpu_device_create(&context, config, &problem, &device);
    if (status != UCS_OK) {
        ucs_string_buffer_appendf(text, "unavailable: %s; check %s\n",
                                  ucs_status_string(status), driver->monitor);
    } else {
        ucs_string_buffer_appendf(text, "%s%s\n",
                                  (problem == NULL) ? "DMA and copy kernel" :
                                                      "DMA; no copy kernel: ",
                                  (problem == NULL) ? "" : problem);
        uct_replay_gpu_device_close(device);
    }

    if (driver->context_release != NULL) {
        driver->context_release(ordinal);
    }
}

void uct_replay_gpu_report(const uct_replay_engine_t *engine,
                           const uct_replay_device_config_t *config,
                           ucs_string_buffer_t *text)
{
    int ordinal;

    engine->driver->describe(text);
    for (ordinal = 0; ordinal < engine->gpu->num_devices(); ++ordinal) {
        uct_replay_gpu_report_device(engine->driver, ordinal, config, text);
    }
}
