/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Small helpers that the engines and the transport share */

#ifndef UCT_REPLAY_UTIL_H_
#define UCT_REPLAY_UTIL_H_

#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

#define UCT_REPLAY_CACHE_LINE 64

#define uct_replay_log(_level, ...) ucs_log(_level, "replay_copy: " __VA_ARGS__)
#define uct_replay_error(...)       uct_replay_log(UCS_LOG_LEVEL_ERROR, __VA_ARGS__)
#define uct_replay_warn(...)        uct_replay_log(UCS_LOG_LEVEL_WARN, __VA_ARGS__)

static inline void *uct_replay_calloc(size_t size, const char *name)
{
    void *object = calloc(1, size);

    if (object == NULL) {
        uct_replay_error("failed to allocate %zu bytes for %s", size, name);
    }

    return object;
}

/* Eases a spin loop for the core's other hardware thread */
static inline void uct_replay_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
