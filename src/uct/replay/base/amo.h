/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The arguments of an atomic operation, as an endpoint's operation takes them
 */

#ifndef UCT_REPLAY_BASE_AMO_H_
#define UCT_REPLAY_BASE_AMO_H_

#include "uct/engine/amo.h"

#include <uct/api/uct.h>

/* The operations of each of UCT's three kinds of call */
#define UCT_REPLAY_POST_AMOS \
    (UCS_BIT(UCT_ATOMIC_OP_ADD) | UCS_BIT(UCT_ATOMIC_OP_AND) | \
     UCS_BIT(UCT_ATOMIC_OP_OR) | UCS_BIT(UCT_ATOMIC_OP_XOR))
#define UCT_REPLAY_FETCH_AMOS \
    (UCT_REPLAY_POST_AMOS | UCS_BIT(UCT_ATOMIC_OP_SWAP))
#define UCT_REPLAY_CSWAP_AMOS UCS_BIT(UCT_ATOMIC_OP_CSWAP)

typedef struct {
    uct_replay_amo_t amo;
    uct_rkey_t rkey;
    uint64_t result_addr; /* zero if it fetches nothing */
    uct_completion_t *comp;
} uct_replay_amo_request_t;

#endif
