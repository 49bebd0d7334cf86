/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Small helpers that the engines and the transport share */

#ifndef UCT_REPLAY_UTIL_H_
#define UCT_REPLAY_UTIL_H_

#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>
#include <ucs/sys/preprocessor.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define UCT_REPLAY_CACHE_LINE   64
#define UCT_REPLAY_NSEC_PER_SEC 1000000000ul

#define uct_replay_log(_level, ...) ucs_log(_level, "replay_copy: " __VA_ARGS__)
#define uct_replay_error(...)       uct_replay_log(UCS_LOG_LEVEL_ERROR, __VA_ARGS__)
#define uct_replay_warn(...)        uct_replay_log(UCS_LOG_LEVEL_WARN, __VA_ARGS__)

/* Evaluates status expressions in order until one fails, and yields the status
 * of the last one evaluated */
#define UCT_REPLAY_STEPS(...) \
    (UCS_PP_FOREACH(UCT_REPLAY_STEP, _, __VA_ARGS__) UCS_OK)
#define UCT_REPLAY_STEP(_, _step) (_step) ?:

static inline void *uct_replay_calloc(size_t size, const char *name)
{
    void *object = calloc(1, size);

    if (object == NULL) {
        uct_replay_error("failed to allocate %zu bytes for %s", size, name);
    }

    return object;
}

/* Logs a failed system call, with advice if there is any, and returns the
 * matching status */
static inline ucs_status_t uct_replay_system_status(ucs_log_level_t log_level,
                                                    const char *action,
                                                    int error)
{
    const int is_limit = (error == EMFILE) || (error == ENFILE);

    uct_replay_log(log_level, "failed to %s: %s%s", action, strerror(error),
                   is_limit ? "; raise 'ulimit -n'" : "");
    if ((error == ENOMEM) || (error == ENOSPC) || (error == ENOBUFS)) {
        return UCS_ERR_NO_MEMORY;
    }

    return is_limit ? UCS_ERR_EXCEEDS_LIMIT : UCS_ERR_IO_ERROR;
}

static inline ucs_status_t
uct_replay_system_error(const char *action, int error)
{
    return uct_replay_system_status(UCS_LOG_LEVEL_ERROR, action, error);
}

/* Like pthread_create, but the new thread blocks signals, so that the program's
 * own threads receive them */
static inline int
uct_replay_thread_create(pthread_t *thread, void *(*run)(void *), void *arg)
{
    sigset_t blocked, saved;
    int error;

    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    error = pthread_create(thread, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return error;
}

/* The alignment must be a power of two */
static inline uint64_t uct_replay_align_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & -alignment;
}

static inline uint64_t uct_replay_nsec(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * UCT_REPLAY_NSEC_PER_SEC) + now.tv_nsec;
}

static inline double uct_replay_seconds(void)
{
    return (double)uct_replay_nsec() * 1e-9;
}

/* A clock cheap enough for every poll. It runs at roughly 2 to 4 GHz. */
static inline uint64_t uct_replay_ticks(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    return 3 * uct_replay_nsec();
#endif
}

/* Prefetches a cache line for exclusive ownership. Without -mprfchw, GCC's
 * builtin would prefetch only for reading. */
static inline void uct_replay_prefetch_to_write(const void *address)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/*
 * Keeps this thread's loads and stores, plain ones too, from passing one
 * another, except that a later load may pass an earlier store. x86 promises
 * that anyway, so there it takes no instruction.
 */
static inline void uct_replay_keep_order(void)
{
    /* The thread sanitizer has no model of a fence, and its compiler refuses
     * one */
#ifdef __SANITIZE_THREAD__
    __atomic_signal_fence(__ATOMIC_ACQ_REL);
#else
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
#endif
}

/* In a spin loop, yields the core to its other hardware thread */
static inline void uct_replay_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
