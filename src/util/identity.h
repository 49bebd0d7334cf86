/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Random numbers, and an id for this process */

#ifndef UCT_REPLAY_IDENTITY_H_
#define UCT_REPLAY_IDENTITY_H_

#include <stdint.h>

uint64_t uct_replay_random(void);

/**
 * @return A random number that distinguishes this process from all others,
 *         including its forked children. Keys and addresses contain it.
 */
uint64_t uct_replay_process_id(void);

#endif
