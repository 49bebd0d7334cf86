/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Numbers that no other process has */

#ifndef UCT_REPLAY_IDENTITY_H_
#define UCT_REPLAY_IDENTITY_H_

#include <stdint.h>

uint64_t uct_replay_random(void);

/**
 * @return A random number that tells this process from any other, its forked
 *         children included. Keys and addresses carry it.
 */
uint64_t uct_replay_process_id(void);

#endif
