/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Puts, gets and atomics within the process. See uct_replay_ep_ops_t. */

#ifndef UCT_REPLAY_SELF_RMA_H_
#define UCT_REPLAY_SELF_RMA_H_

#include "uct/replay/base/ep.h"

ucs_status_t uct_replay_self_rma_short(uct_replay_ep_t *ep,
                                       uct_replay_verb_t verb,
                                       const uct_replay_iov_t *iov);

ucs_status_t
uct_replay_self_rma_zcopy(uct_replay_ep_t *ep, const uct_replay_zcopy_t *zcopy);

ucs_status_t uct_replay_self_rma_sgl(uct_replay_ep_t *ep,
                                     const uct_replay_sgl_t *sgl,
                                     uct_completion_t *comp);

ucs_status_t uct_replay_self_amo(uct_replay_ep_t *ep,
                                 const uct_replay_amo_request_t *request);

#endif
