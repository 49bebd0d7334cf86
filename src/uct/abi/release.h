/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The releases of UCX that one build serves, whichever has given its headers */

#ifndef UCT_REPLAY_RELEASE_H_
#define UCT_REPLAY_RELEASE_H_

#include <uct/api/version.h>

/* Each is the minor version of a UCX 1 */
#define UCT_REPLAY_UCX_OLDEST 18
#define UCT_REPLAY_UCX_NEWEST 23

/* The first that loads plugins from UCX_PLUGIN_PATH */
#define UCT_REPLAY_UCX_WITH_PLUGINS 22

/* The first with a scatter-gather put, and the first whose UCT has such a get
 */
#define UCT_REPLAY_UCX_WITH_PUT_SGL 22
#define UCT_REPLAY_UCX_WITH_GET_SGL 23

#if (UCT_VERNO_MAJOR != 1) || (UCT_VERNO_MINOR < UCT_REPLAY_UCX_OLDEST) || \
        (UCT_VERNO_MINOR > UCT_REPLAY_UCX_NEWEST)
#error "src/uct/abi describes UCX 1.18 to 1.23"
#endif

/* In place of ucp_init, which warns if the library is older than its headers */
#define uct_replay_ucp_init(_params, _config, _context_p) \
    ucp_init_version(1, UCT_REPLAY_UCX_OLDEST, _params, _config, _context_p)

#endif
