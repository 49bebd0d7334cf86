/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Argument checks that many calls share. Each logs the error that it returns,
 * in which "name" describes the argument. None needs the ring's lock.
 */

#ifndef UCX_REPLAY_RING_CORE_CHECK_H_
#define UCX_REPLAY_RING_CORE_CHECK_H_

#include "util/util.h"

#include <ucs/type/status.h>

/* Logs an error message, and evaluates to the status */
#define ring_error(_status, ...) \
    ({ \
        ucs_error("ucx_replay: " __VA_ARGS__); \
        (_status); \
    })

/* Returns SIZE_MAX on overflow, which every length check rejects */
static inline size_t ring_saturating_mul(size_t a, size_t b)
{
    size_t product;

    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

ucs_status_t ring_check_pointer(const void *pointer, const char *name);

ucs_status_t ring_check_bits(uint64_t bits, uint64_t known, const char *name);

/**
 * Check that a count is from 1 to @a max.
 */
ucs_status_t ring_check_count(size_t count, size_t max, const char *name);

/**
 * Check that an object was made by this process, and not before a fork.
 */
ucs_status_t ring_check_process(uint64_t process_id, const char *name);

/**
 * Check that a number is finite and not negative.
 */
ucs_status_t ring_check_real(double value, const char *name);

ucs_status_t ring_check_timeout(double timeout, const char *name);

ucs_status_t ring_check_length(size_t length, const char *name);

ucs_status_t
ring_check_range(const void *address, size_t length, const char *name);

ucs_status_t ring_check_timeline_value(uint64_t value);

/**
 * Like calloc, but logs a failure, and returns a valid pointer for a count of
 * 0.
 */
void *ring_calloc(size_t count, size_t size, const char *name);

#endif
