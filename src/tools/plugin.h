/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* How the tools come by the plugin */

#ifndef UCX_REPLAY_TOOLS_PLUGIN_H_
#define UCX_REPLAY_TOOLS_PLUGIN_H_

/**
 * Have UCX load its modules. If the plugin is not among them, load it from
 * where it was installed.
 *
 * @param is_found_p  Set to whether UCX found it unaided.
 *
 * @return Its handle, or NULL with the reason in dlerror().
 */
void *plugin_load(int *is_found_p);

#endif
