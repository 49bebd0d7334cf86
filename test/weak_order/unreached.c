/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the modelled code can call, but no scenario makes it call */

#include "model.h"

#define UNREACHED(_name) \
    void _name(void) \
    { \
        model_fail("the model has no " #_name); \
    }

UNREACHED(ucs_status_string)
UNREACHED(uct_replay_direct_cleanup)
UNREACHED(uct_replay_fd_begin)
UNREACHED(uct_replay_fd_close)
UNREACHED(uct_replay_fd_end)
UNREACHED(uct_replay_pin_add)
UNREACHED(uct_replay_sched_amo)
UNREACHED(uct_replay_sched_copy)
UNREACHED(uct_replay_sched_detach)
UNREACHED(uct_replay_sched_issue)
UNREACHED(uct_replay_sched_wait)
UNREACHED(uct_replay_shm_attach)
UNREACHED(uct_replay_shm_close)
UNREACHED(uct_replay_side_resolve_slow)
UNREACHED(uct_replay_socket_close)
UNREACHED(uct_replay_submitter_fail)
UNREACHED(uct_replay_tx_export)
UNREACHED(uct_replay_tx_find_source)
UNREACHED(uct_replay_tx_free_chunks)
UNREACHED(uct_replay_tx_leave_bounce)
UNREACHED(uct_replay_tx_sweep)
UNREACHED(uct_replay_tx_write_bounce)
UNREACHED(uct_replay_tx_write_shared)
