/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Chooses the process's GPU engine, and answers queries that span the engines
 */

#include "config.h"

#include "engine.h"
#include "util/fork.h"
#include "util/util.h"

#include <stdatomic.h>

extern const uct_replay_engine_t uct_replay_cuda_engine;
extern const uct_replay_engine_t uct_replay_rocm_engine;
extern const uct_replay_engine_t uct_replay_host_engine;

/* In the same order as the names after "auto" in uct_replay_engine_choices */
static const uct_replay_engine_t *const uct_replay_gpu_engines[] = {
    &uct_replay_cuda_engine, &uct_replay_rocm_engine, NULL};

const char *uct_replay_engine_choices[] = {"auto", "cuda", "rocm", NULL};

const uct_replay_context_t uct_replay_host_context = {
    .engine = &uct_replay_host_engine};

static const uct_replay_engine_t *uct_replay_gpu_engine;

static atomic_uint uct_replay_engine_choice;

int uct_replay_engine_is_lost;

/* No driver works in a process that was forked after it started, and another
 * thread may have held the driver's locks */
UCT_REPLAY_IN_CHILD(uct_replay_engine_in_child)
{
    uct_replay_engine_is_lost |= (uct_replay_gpu_engine != NULL);
    uct_replay_gpu_engine      = NULL;
}

void uct_replay_engine_choose(unsigned choice)
{
    uct_replay_engine_choice = choice;
}

static void uct_replay_engine_try(const uct_replay_engine_t *engine,
                                  ucs_log_level_t log_level)
{
    const char *problem;

    if (uct_replay_gpu_engine != NULL) {
        return;
    }

    problem = engine->gpu->load();
    if (problem != NULL) {
        uct_replay_log(log_level, "no %s engine: %s", engine->name, problem);
    } else {
        uct_replay_gpu_engine = engine;
    }
}

static void uct_replay_engine_try_each(uct_replay_probe_t probe)
{
    const uct_replay_engine_t *const *engine;

    for (engine = uct_replay_gpu_engines; *engine != NULL; ++engine) {
        if (probe == (((*engine)->gpu->probe != NULL) ?
                              (*engine)->gpu->probe() :
                              UCT_REPLAY_PROBE_POSSIBLE)) {
            uct_replay_engine_try(*engine, UCS_LOG_LEVEL_DIAG);
        }
    }
}

static void uct_replay_engine_find_gpu(void)
{
    const unsigned choice = uct_replay_engine_choice;

    if (choice > 0) {
        uct_replay_engine_try(uct_replay_gpu_engines[choice - 1],
                              UCS_LOG_LEVEL_WARN);
    } else {
        uct_replay_engine_try_each(UCT_REPLAY_PROBE_IN_USE);
        uct_replay_engine_try_each(UCT_REPLAY_PROBE_POSSIBLE);
    }
}

const uct_replay_engine_t *uct_replay_engine_gpu(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_replay_engine_find_gpu);
    return uct_replay_gpu_engine;
}

ucs_sys_device_t uct_replay_engine_sys_dev(int ordinal)
{
    /* Entries hold id + 1, so that zero reads as the unknown device */
    static _Atomic ucs_sys_device_t cache[UCS_SYS_DEVICE_ID_UNKNOWN];
    ucs_sys_device_t sys_dev;

    if ((unsigned)ordinal >= ucs_static_array_size(cache)) {
        return UCS_SYS_DEVICE_ID_UNKNOWN;
    }

    sys_dev = cache[ordinal] - 1;
    if (sys_dev == UCS_SYS_DEVICE_ID_UNKNOWN) {
        sys_dev        = uct_replay_engine_gpu()->gpu->device_sys_dev(ordinal);
        cache[ordinal] = sys_dev + 1;
    }

    return sys_dev;
}

ucs_status_t uct_replay_engine_context_on(ucs_sys_device_t sys_dev,
                                          ucs_log_level_t log_level,
                                          uct_replay_context_t *context)
{
    const uct_replay_engine_t *engine = uct_replay_engine_gpu();
    int ordinal;

    if (sys_dev == UCS_SYS_DEVICE_ID_UNKNOWN) {
        return engine->gpu->context_get(UCT_REPLAY_ANY_DEVICE, context);
    }

    for (ordinal = 0; ordinal < engine->gpu->num_devices(); ++ordinal) {
        if (uct_replay_engine_sys_dev(ordinal) == sys_dev) {
            return engine->gpu->context_get(ordinal, context);
        }
    }

    uct_replay_log(log_level, "system device %u is not a %s device", sys_dev,
                   engine->name);
    return UCS_ERR_NO_DEVICE;
}

uint64_t uct_replay_engine_mem_types(void)
{
    const uct_replay_engine_t *engine = uct_replay_engine_gpu();

    return uct_replay_host_engine.mem_types |
           ((engine != NULL) ? engine->mem_types : 0);
}

void uct_replay_mem_set_host(uct_replay_mem_t *mem, uint64_t start,
                             uint64_t end)
{
    mem->start         = start;
    mem->end           = end;
    mem->type          = UCS_MEMORY_TYPE_HOST;
    mem->sys_dev       = UCS_SYS_DEVICE_ID_UNKNOWN;
    mem->is_pinned     = 0;
    mem->is_exportable = 1;
    mem->context       = uct_replay_host_context;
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
        uct_replay_mem_set_host(mem, address, address + length);
        return UCS_OK;
    }

    return status;
}

static void
uct_replay_engine_report_one(const uct_replay_engine_t *engine,
                             const uct_replay_device_config_t *config,
                             ucs_string_buffer_t *text)
{
    const char *problem = (engine->gpu != NULL) ? engine->gpu->load() : NULL;

    ucs_string_buffer_appendf(text, "Engine %s: ", engine->name);
    if (problem != NULL) {
        ucs_string_buffer_appendf(text, "unavailable: %s\n", problem);
    } else if ((engine->gpu != NULL) && (engine != uct_replay_gpu_engine)) {
        ucs_string_buffer_appendf(
                text,
                "not chosen, as a process uses one GPU engine; "
                "set UCX_REPLAY_COPY_ENGINE=%s\n",
                engine->name);
    } else {
        ucs_string_buffer_appendf(text, "available\n");
        engine->report(engine, config, text);
    }
}

void uct_replay_engine_report(const uct_replay_device_config_t *config,
                              ucs_string_buffer_t *text)
{
    const uct_replay_engine_t *const *engine;

    /* Choose the engine first. The report loads every driver, and a later probe
     * would conclude that the program uses them. */
    uct_replay_engine_gpu();
    for (engine = uct_replay_gpu_engines; *engine != NULL; ++engine) {
        uct_replay_engine_report_one(*engine, config, text);
    }

    uct_replay_engine_report_one(&uct_replay_host_engine, config, text);
}
