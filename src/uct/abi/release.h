/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The release of UCX that this build is for */

#ifndef UCT_REPLAY_RELEASE_H_
#define UCT_REPLAY_RELEASE_H_

#include <uct/api/version.h>

#define UCT_REPLAY_UCX_OLDEST 18
#define UCT_REPLAY_UCX_NEWEST 22
#define UCT_REPLAY_UCX_MINOR  UCT_VERNO_MINOR

#if (UCT_VERNO_MAJOR != 1) || (UCT_VERNO_MINOR < UCT_REPLAY_UCX_OLDEST) || \
        (UCT_VERNO_MINOR > UCT_REPLAY_UCX_NEWEST)
#error "src/uct/abi describes UCX 1.18 to 1.22"
#endif

/* Whether UCX loads plugins from UCX_PLUGIN_PATH */
#define UCT_REPLAY_UCX_FINDS_PLUGINS (UCT_REPLAY_UCX_MINOR >= 22)

/* Whether UCT and UCP have a scatter-gather put */
#define UCT_REPLAY_UCX_HAS_SGL (UCT_REPLAY_UCX_MINOR >= 22)

#endif
