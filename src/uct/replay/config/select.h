/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Whether the transport offers itself to this process */

#ifndef UCT_REPLAY_SELECT_H_
#define UCT_REPLAY_SELECT_H_

#include "uct/abi/uct_private.h"

/**
 * @return NULL if it does, else the reason and the remedy.
 */
const char *uct_replay_select_check(uct_component_t *component);

#endif
