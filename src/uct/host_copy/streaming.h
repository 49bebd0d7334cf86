/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_REPLAY_STREAMING_H_
#define UCT_REPLAY_STREAMING_H_

#include <stddef.h>

/**
 * memcpy for data that the CPU will not read soon: it writes around the cache,
 * where the processor can. A device reads such lines much faster, and the
 * copying core need not fetch them first.
 */
void uct_replay_streaming_copy(void *dst, const void *src, size_t length);

#endif
