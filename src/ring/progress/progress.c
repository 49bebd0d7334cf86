/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "progress.h"

#include "ring/core/lock.h"
#include "ring/remote/client.h"
#include "ring/remote/server.h"

#include <ucs/sys/math.h>

static uct_replay_need_t ring_progress_cmdq(ring_t *ring)
{
    const uct_replay_cmd_ops_t *ops = ring->plugin->cmd;
    uct_replay_need_t need;
    uint64_t num_launched;

    if ((ring->cmdq == NULL) || (ring->completed == ring->issued)) {
        return UCT_REPLAY_NEEDS_NOTHING;
    }

    num_launched = ops->num_launched(ring->cmdq);
    need         = ops->progress(ring->cmdq);
    if (ops->num_launched(ring->cmdq) != num_launched) {
        ring_raise(ring, RING_EVENT_TICKET);
    }

    return need;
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
    return ring_has_watcher(ring) ? ring_progress_cmdq(ring) :
                                    ring_progress_all(ring);
}
