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

#endif
