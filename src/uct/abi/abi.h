/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Run-time checks of the UCX that the process has loaded */

#ifndef UCT_REPLAY_ABI_H_
#define UCT_REPLAY_ABI_H_

/**
 * Check the loaded UCX against the layouts in uct_private.h. Nothing may use
 * those layouts until this has returned NULL.
 *
 * @return NULL if they match, or a description of the loaded UCX and what to do
 *         about it.
 */
const char *uct_replay_abi_mismatch(void);

/**
 * Whether a function belongs to libucp, even if that library was renamed.
 */
int uct_replay_abi_is_in_ucp(const void *function);

/**
 * Whether it was UCP that made the call of libuct in which we are running.
 */
int uct_replay_abi_caller_is_ucp(void);

/**
 * Whether we are running within a call of an MPI library.
 */
int uct_replay_abi_is_within_mpi(void);

#endif
