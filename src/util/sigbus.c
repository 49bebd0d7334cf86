/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "sigbus.h"

#include "util.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static uct_replay_sigbus_watch_t *_Atomic uct_replay_sigbus_watches;
static struct sigaction uct_replay_sigbus_previous;

static int uct_replay_sigbus_recover(uintptr_t address)
{
    uct_replay_sigbus_watch_t *watch;
    uintptr_t start;
    size_t length;

    for (watch = uct_replay_sigbus_watches; watch != NULL;
         watch = watch->next) {
        start  = watch->start;
        length = watch->length;
        /* Read start again, to detect a watch that was reused meanwhile */
        if ((start != 0) && ((address - start) < length) &&
            (start == watch->start)) {
            watch->has_faulted = 1;
            /* Bypass mmap(), because UCX's hooks on it take locks */
            return syscall(SYS_mmap, start, length, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED |
                                   MAP_NORESERVE,
                           -1, 0) != -1;
        }
    }

    return 0;
}

static void
uct_replay_sigbus_handler(int number, siginfo_t *info, void *context)
{
    const struct sigaction *previous = &uct_replay_sigbus_previous;

    if ((info->si_code == BUS_ADRERR) &&
        uct_replay_sigbus_recover((uintptr_t)info->si_addr)) {
        return;
    }

    if ((previous->sa_handler == SIG_DFL) ||
        (previous->sa_handler == SIG_IGN)) {
        sigaction(number, previous, NULL);
        raise(number);
    } else if (previous->sa_flags & SA_SIGINFO) {
        previous->sa_sigaction(number, info, context);
    } else {
        previous->sa_handler(number);
    }
}

static void uct_replay_sigbus_install(void)
{
    const struct sigaction action = {.sa_sigaction = uct_replay_sigbus_handler,
                                     .sa_flags     = SA_SIGINFO | SA_ONSTACK};

    sigaction(SIGBUS, &action, &uct_replay_sigbus_previous);
}

static uct_replay_sigbus_watch_t *uct_replay_sigbus_take(void)
{
    uct_replay_sigbus_watch_t *watch;

    for (watch = uct_replay_sigbus_watches; watch != NULL;
         watch = watch->next) {
        if (!atomic_exchange(&watch->is_taken, 1)) {
            return watch;
        }
    }

    watch = uct_replay_calloc(sizeof(*watch), "watching a shared file");
    if (watch != NULL) {
        watch->is_taken = 1;
        while (!atomic_compare_exchange_weak(&uct_replay_sigbus_watches,
                                             &watch->next, watch)) {
        }
    }

    return watch;
}

uct_replay_sigbus_watch_t *uct_replay_sigbus_watch(void *start, size_t length)
{
    static pthread_once_t once       = PTHREAD_ONCE_INIT;
    uct_replay_sigbus_watch_t *watch = uct_replay_sigbus_take();

    pthread_once(&once, uct_replay_sigbus_install);
    if (watch != NULL) {
        watch->has_faulted = 0;
        watch->length      = length;
        watch->start       = (uintptr_t)start;
    }

    return watch;
}

void uct_replay_sigbus_unwatch(uct_replay_sigbus_watch_t *watch)
{
    watch->start    = 0;
    watch->is_taken = 0;
}
