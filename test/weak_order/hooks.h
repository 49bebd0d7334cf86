/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Included first in all the code that runs in the model, so that it sees the
 * model's clock and system calls */

#ifndef TEST_HOOKS_H_
#define TEST_HOOKS_H_

/* NOLINTBEGIN(bugprone-reserved-identifier) */

/* The real sanitizer has no fences, so the code would leave them out */
#undef __SANITIZE_THREAD__
#undef _FORTIFY_SOURCE

#define __builtin_ia32_rdtsc world_ticks

/* NOLINTEND(bugprone-reserved-identifier) */

/* GCC warns that the real one would ignore them */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wtsan"
#endif

#define memcpy          model_memcpy
#define clock_gettime   world_clock_gettime
#define epoll_ctl       world_epoll_ctl
#define epoll_wait      world_epoll_wait
#define timerfd_settime world_timerfd_settime

#include <stdint.h>

uint64_t world_ticks(void);

#endif
