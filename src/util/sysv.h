/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* System V shared memory, which another process can attach by its id alone */

#ifndef UCT_REPLAY_SYSV_H_
#define UCT_REPLAY_SYSV_H_

#include <stdint.h>
#include <sys/types.h>

/**
 * Whether an id means the same segment to that process as to this one.
 */
int uct_replay_sysv_is_common(pid_t pid);

/**
 * Whether a segment is this user's, and has pages for the whole range.
 *
 * @return Zero, with errno set, if not.
 */
int uct_replay_sysv_holds(int id, uint64_t offset, uint64_t length);

/**
 * @return NULL, with errno set, if that fails.
 */
char *uct_replay_sysv_attach(int id);

#endif
