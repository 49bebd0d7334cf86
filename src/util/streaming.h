/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Copying with non-temporal stores */

#ifndef UCT_REPLAY_STREAMING_H_
#define UCT_REPLAY_STREAMING_H_

#include <stddef.h>

/**
 * A memcpy for data that the CPU will not read soon. It bypasses the cache if
 * the processor supports that. A device reads uncached lines much faster, and
 * the copying core does not have to fetch them first.
 */
void uct_replay_streaming_copy(void *dst, const void *src, size_t length);

#endif
