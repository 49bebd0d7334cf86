/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * An interface that can do nothing. UCP closes a memory domain that has no
 * interface, so the domain for its mappings has this one.
 */

#ifndef UCT_REPLAY_IDLE_IFACE_H_
#define UCT_REPLAY_IDLE_IFACE_H_

#include "uct/abi/compat.h"

ucs_status_t uct_replay_idle_iface_open(uct_md_h md, uct_worker_h worker,
                                        const uct_iface_params_t *params,
                                        const uct_iface_config_t *config,
                                        uct_iface_h *iface_p);

extern uct_iface_internal_ops_t uct_replay_idle_iface_internal_ops;

#endif
