/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Finding the plugin, and opening its memory domain */

#ifndef UCX_REPLAY_RING_CORE_PLUGIN_H_
#define UCX_REPLAY_RING_CORE_PLUGIN_H_

#include "state.h"

ucs_status_t ring_find_plugin(const uct_replay_extension_t **plugin_p);

/**
 * Set ring->plugin and open ring->md.
 */
ucs_status_t ring_open_plugin(ring_t *ring);

#endif
