/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The one hook that learns from UCM when the program gives up memory */

#ifndef UCT_REPLAY_UNMAP_H_
#define UCT_REPLAY_UNMAP_H_

/**
 * Install the hook, unless that has been done. It is never removed.
 */
void uct_replay_unmap_install_hook(void);

#endif
