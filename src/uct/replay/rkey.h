/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Packing and unpacking remote keys */

#ifndef UCT_REPLAY_RKEY_H_
#define UCT_REPLAY_RKEY_H_

#include "uct/abi/compat.h"

typedef struct {
    uint64_t process_id;
    uint64_t key;
} uct_replay_packed_key_t;

ucs_status_t
uct_replay_mkey_pack(uct_md_h md, uct_mem_h memh, void *address, size_t length,
                     const uct_md_mkey_pack_params_t *params, void *buffer);

ucs_status_t uct_replay_rkey_unpack(uct_component_t *component,
                                    const void *buffer,
                                    const uct_rkey_unpack_params_t *params,
                                    uct_rkey_t *rkey_p, void **handle_p);

ucs_status_t uct_replay_rkey_release(uct_component_t *component,
                                     uct_rkey_t rkey, void *handle);

#endif
