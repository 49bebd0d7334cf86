/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_REPLAY_ABI_H_
#define UCT_REPLAY_ABI_H_

/**
 * Hold the UCX in this process against the layouts in uct_private.h. Until this
 * returns NULL, nothing may use those layouts.
 *
 * @return NULL if they match, else what the loaded UCX is, and the remedy.
 */
const char *uct_replay_abi_mismatch(void);

/**
 * Whether a function is part of UCP, under whatever name that was loaded.
 */
int uct_replay_abi_is_in_ucp(const void *function);

#endif
