/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What this UCX has of its own for GPUs, and making up for what it lacks */

#ifndef UCT_REPLAY_BUILTIN_H_
#define UCT_REPLAY_BUILTIN_H_

/**
 * Whether a component of this name is loaded, and has found a device.
 */
int uct_replay_builtin_has_devices(const char *name);

/**
 * Have UCP ask about each buffer, unless UCX hooks the vendor's allocations. It
 * would take device memory for the host's.
 */
void uct_replay_builtin_ensure_detection(void);

#endif
