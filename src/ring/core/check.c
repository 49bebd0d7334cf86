/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "check.h"

#include "uct/replay/api/bounds.h"
#include "util/identity.h"

#include <ucx_replay/interop.h>

#include <float.h>
#include <stdlib.h>

ucs_status_t ring_check_pointer(const void *pointer, const char *name)
{
    return (pointer != NULL) ?
                   UCS_OK :
                   ring_error(UCS_ERR_INVALID_PARAM, "%s is NULL", name);
}

ucs_status_t ring_check_bits(uint64_t bits, uint64_t known, const char *name)
{
    return ((bits & ~known) == 0) ?
                   UCS_OK :
                   ring_error(
                           UCS_ERR_UNSUPPORTED,
                           "%s has the bits 0x%lx, which this call does not take",
                           name, bits & ~known);
}

ucs_status_t ring_check_count(size_t count, size_t max, const char *name)
{
    return ((count > 0) && (count <= max)) ?
                   UCS_OK :
                   ring_error(UCS_ERR_INVALID_PARAM,
                              "%s is %zu, and must be from 1 to %zu", name,
                              count, max);
}

ucs_status_t ring_check_process(uint64_t process_id, const char *name)
{
    return (process_id == uct_replay_process_id()) ?
                   UCS_OK :
                   ring_error(
                           UCS_ERR_INVALID_PARAM,
                           "this %s is the parent process's; open a writer here",
                           name);
}

ucs_status_t ring_check_real(double value, const char *name)
{
    return ((value >= 0) && (value <= DBL_MAX)) ?
                   UCS_OK :
                   ring_error(UCS_ERR_INVALID_PARAM,
                              "%s is %g, and must be finite and not negative",
                              name, value);
}

ucs_status_t ring_check_timeout(double timeout, const char *name)
{
    return (timeout >= 0) ? UCS_OK :
                            ring_error(UCS_ERR_INVALID_PARAM,
                                       "%s is %g; give seconds from 0 up, or "
                                       "UCX_REPLAY_FOREVER",
                                       name, timeout);
}

ucs_status_t ring_check_length(size_t length, const char *name)
{
    return ((length > 0) && (length <= UCT_REPLAY_MAX_LENGTH)) ?
                   UCS_OK :
                   ring_error(
                           UCS_ERR_INVALID_PARAM,
                           "%s has %zu bytes, and must have from 1 to 64 TiB",
                           name, length);
}

ucs_status_t
ring_check_range(const void *address, size_t length, const char *name)
{
    const ucs_status_t status = ring_check_pointer(address, name);

    return (status == UCS_OK) ? ring_check_length(length, name) : status;
}

ucs_status_t ring_check_timeline_value(uint64_t value)
{
    return (value <= UCX_REPLAY_MAX_TIMELINE_VALUE) ?
                   UCS_OK :
                   ring_error(
                           UCS_ERR_INVALID_PARAM,
                           "a timeline's value is %lu, and must be below 2^63",
                           value);
}

void *ring_calloc(size_t count, size_t size, const char *name)
{
    void *array = calloc(ucs_max(count, 1ul), size);

    return (array != NULL) ?
                   array :
                   ring_error(NULL, "there is no memory for %s", name);
}
