/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Finding out which library is calling the transport */

#ifndef UCT_REPLAY_ABI_H_
#define UCT_REPLAY_ABI_H_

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
