/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Decides whether to offer the transport to this process */

#ifndef UCT_REPLAY_SELECT_H_
#define UCT_REPLAY_SELECT_H_

#include "uct/abi/uct_private.h"

/**
 * @return NULL to offer it, or why not and what to do about it.
 */
const char *uct_replay_select_check(uct_component_t *component);

/**
 * Whether UCX_TLS also allows a built-in transport that copies host memory
 * between processes, such as cma, and that transport works here.
 */
int uct_replay_select_has_sm(void);

/**
 * Whether UCX_TLS allows no other transport.
 */
int uct_replay_select_is_alone(void);

/**
 * Whether UCX_TLS allows both cuda_copy and gdr_copy, and both work here.
 */
int uct_replay_select_has_both_copiers(void);

#endif
