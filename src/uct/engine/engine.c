/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "engine.h"

#include <ucs/debug/log_def.h>

#include <pthread.h>

extern const uct_replay_engine_t uct_replay_cuda_engine;
extern const uct_replay_engine_t uct_replay_host_engine;

static const uct_replay_engine_t *const uct_replay_engines[] = {
    &uct_replay_cuda_engine, &uct_replay_host_engine, NULL};

const uct_replay_context_t uct_replay_host_context = {
    .engine = &uct_replay_host_engine};

static const uct_replay_engine_t *uct_replay_gpu_engine;

static const char *uct_replay_engine_load(const uct_replay_engine_t *engine)
{
    return (engine->gpu != NULL) ? engine->gpu->load() : NULL;
}

static void uct_replay_engine_find_gpu(void)
{
    const uct_replay_engine_t *const *engine;
    const char *problem;

    for (engine = uct_replay_engines; *engine != NULL; ++engine) {
        problem = uct_replay_engine_load(*engine);
        if (problem != NULL) {
            ucs_diag("replay_copy: no %s engine: %s", (*engine)->name, problem);
        } else if ((*engine)->gpu != NULL) {
            uct_replay_gpu_engine = *engine;
            return;
        }
    }
}

const uct_replay_engine_t *uct_replay_engine_gpu(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_replay_engine_find_gpu);
    return uct_replay_gpu_engine;
}

uint64_t uct_replay_engine_mem_types(void)
{
    const uct_replay_engine_t *engine = uct_replay_engine_gpu();

    return uct_replay_host_engine.mem_types |
           ((engine != NULL) ? engine->mem_types : 0);
}

uct_replay_mem_t uct_replay_host_mem(uint64_t start, uint64_t end)
{
    return (uct_replay_mem_t){.start         = start,
                              .end           = end,
                              .type          = UCS_MEMORY_TYPE_HOST,
                              .sys_dev       = UCS_SYS_DEVICE_ID_UNKNOWN,
                              .is_exportable = 1,
                              .context       = uct_replay_host_context};
}

ucs_status_t uct_replay_engine_mem_query(uint64_t address, size_t length,
                                         uct_replay_mem_t *mem)
{
    const uct_replay_engine_t *engine = uct_replay_engine_gpu();
    ucs_status_t status               = UCS_ERR_NO_ELEM;

    if (engine != NULL) {
        status = engine->gpu->mem_query(address, length, mem);
    }

    if (status == UCS_ERR_NO_ELEM) {
        *mem = uct_replay_host_mem(address, address + length);
        return UCS_OK;
    }

    return status;
}

void uct_replay_engine_report(const uct_replay_device_config_t *config,
                              ucs_string_buffer_t *text)
{
    const uct_replay_engine_t *const *engine;
    const char *problem;

    for (engine = uct_replay_engines; *engine != NULL; ++engine) {
        problem = uct_replay_engine_load(*engine);
        ucs_string_buffer_appendf(text, "Engine %s: ", (*engine)->name);
        if (problem != NULL) {
            ucs_string_buffer_appendf(text, "unavailable: %s\n", problem);
        } else {
            ucs_string_buffer_appendf(text, "available\n");
            (*engine)->report(config, text);
        }
    }
}
