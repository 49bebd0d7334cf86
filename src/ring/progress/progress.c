/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "progress.h"

#include "ring/remote/client.h"
#include "ring/remote/server.h"

#include <ucs/sys/math.h>

static uct_replay_need_t ring_progress_cmdq(ring_t *ring)
{
    return (ring->cmdq != NULL) ? ring->plugin->cmd->progress(ring->cmdq) :
                                  UCT_REPLAY_NEEDS_NOTHING;
}

uct_replay_need_t ring_progress_all(ring_t *ring)
{
    const uct_replay_need_t own    = ring_progress_cmdq(ring);
    const uct_replay_need_t remote = (ring->server != NULL) ?
                                             ring_server_progress(ring) :
                                     (ring->client != NULL) ?
                                             ring_client_progress(ring) :
                                             UCT_REPLAY_NEEDS_NOTHING;

    return ucs_max(own, remote);
}

uct_replay_need_t ring_progress(ring_t *ring)
{
    return (ring->thread.wake_fd < 0) ? ring_progress_all(ring) :
                                        ring_progress_cmdq(ring);
}
