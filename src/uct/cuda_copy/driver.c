/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "driver.h"

#include "util/util.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#define UCT_REPLAY_CU_LIBRARY "libcuda.so.1"

#define UCT_REPLAY_CU_SYMBOL(_name, ...) \
    {#_name, (void **)&uct_replay_cu._name},

#define UCT_REPLAY_CU_LOOK_UP(_name, ...) \
    uct_replay_cu._name = dlsym(library, #_name);

#define uct_replay_cu_set_problem(...) \
    snprintf(uct_replay_cu_problem, sizeof(uct_replay_cu_problem), __VA_ARGS__)

uct_replay_cu_t uct_replay_cu;

static const struct {
    const char *name;
    void **pointer;
} uct_replay_cu_symbols[] = {UCT_REPLAY_CU_FUNCTIONS(UCT_REPLAY_CU_SYMBOL)};

static char uct_replay_cu_problem[512];
static int uct_replay_cu_device_count;

static void uct_replay_cu_load_once(void)
{
    /* Never closed, because the driver has threads and exit handlers */
    void *library = dlopen(UCT_REPLAY_CU_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    size_t i;
    int result;

    if (library == NULL) {
        uct_replay_cu_set_problem("%s; install the NVIDIA driver, or give the "
                                  "container a GPU",
                                  dlerror());
        return;
    }

    for (i = 0; i < ucs_static_array_size(uct_replay_cu_symbols); ++i) {
        *uct_replay_cu_symbols[i].pointer =
                dlsym(library, uct_replay_cu_symbols[i].name);
        if (*uct_replay_cu_symbols[i].pointer == NULL) {
            uct_replay_cu_set_problem("the driver lacks %s; install NVIDIA "
                                      "driver 525 (CUDA 12.0) or later",
                                      uct_replay_cu_symbols[i].name);
            return;
        }
    }

    UCT_REPLAY_CU_LATER_FUNCTIONS(UCT_REPLAY_CU_LOOK_UP)

    result = uct_replay_cu.cuInit(0);
    if (result == UCT_CUDA_SUCCESS) {
        result = uct_replay_cu.cuDeviceGetCount(&uct_replay_cu_device_count);
    }

    if ((result == UCT_CUDA_SUCCESS) && (uct_replay_cu_device_count == 0)) {
        result = UCT_CUDA_ERROR_NO_DEVICE;
    }

    if (result != UCT_CUDA_SUCCESS) {
        uct_replay_cu_set_problem("the driver reports %s; check nvidia-smi and "
                                  "CUDA_VISIBLE_DEVICES",
                                  uct_replay_cu_error_name(result));
    }
}

const char *uct_replay_cu_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_replay_cu_load_once);
    return (uct_replay_cu_problem[0] != '\0') ? uct_replay_cu_problem : NULL;
}

int uct_replay_cu_num_devices(void)
{
    return uct_replay_cu_device_count;
}

const char *uct_replay_cu_error_name(int result)
{
    const char *name = NULL;

    uct_replay_cu.cuGetErrorName(result, &name);
    return (name != NULL) ? name : "an unknown error";
}

ucs_status_t
uct_replay_cu_status(ucs_log_level_t level, const char *function, int result)
{
    if (ucs_likely(result == UCT_CUDA_SUCCESS)) {
        return UCS_OK;
    }

    uct_replay_log(level, "%s failed: %s", function,
                   uct_replay_cu_error_name(result));
    return (result == UCT_CUDA_ERROR_OUT_OF_MEMORY) ? UCS_ERR_NO_MEMORY :
                                                      UCS_ERR_IO_ERROR;
}

ucs_status_t uct_replay_cu_require(int ordinal, int attribute, const char *what)
{
    int is_supported          = 0;
    const ucs_status_t status = UCT_REPLAY_CU(cuDeviceGetAttribute,
                                              &is_supported, attribute,
                                              ordinal);

    if ((status == UCS_OK) && !is_supported) {
        uct_replay_error("cuda:%d cannot %s", ordinal, what);
        return UCS_ERR_UNSUPPORTED;
    }

    return status;
}

ucs_status_t uct_replay_cu_import_status(int result, int fd, const char *reason)
{
    if (result == UCT_CUDA_SUCCESS) {
        return UCS_OK;
    }

    uct_replay_error("cannot import fd %d: %s (%s)", fd, reason,
                     uct_replay_cu_error_name(result));
    return UCS_ERR_INVALID_PARAM;
}
