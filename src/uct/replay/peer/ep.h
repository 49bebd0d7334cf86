/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* An endpoint to an interface in another process */

#ifndef UCT_REPLAY_PEER_EP_H_
#define UCT_REPLAY_PEER_EP_H_

#include "conn.h"

#include "uct/replay/base/ep.h"

ucs_status_t uct_replay_peer_ep_create(const uct_replay_ep_params_t *params,
                                       uct_replay_poller_t *poller,
                                       uct_replay_ep_t **ep_p);

#endif
