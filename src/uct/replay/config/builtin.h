/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Detects UCX's built-in GPU transports, and compensates if they are missing */

#ifndef UCT_REPLAY_BUILTIN_H_
#define UCT_REPLAY_BUILTIN_H_

/**
 * Whether a component of this name is loaded and has found a device.
 */
int uct_replay_builtin_has_devices(const char *name);

/**
 * Turn off UCX's memory type cache, unless UCX hooks the vendor's allocation
 * functions. UCP then queries each buffer. With the cache on and no hooks, it
 * would treat device memory as host memory.
 */
void uct_replay_builtin_ensure_detection(void);

/**
 * Whether UCP can have a registration cache, which needs UCX's memory events.
 */
int uct_replay_builtin_can_cache(void);

#endif
