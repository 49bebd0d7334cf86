/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_REPLAY_MD_H_
#define UCT_REPLAY_MD_H_

#include "uct/replay/api/bounds.h"
#include "uct/abi/compat.h"

static inline int uct_replay_range_is_valid(uint64_t address, size_t length)
{
    return (address != 0) && (length <= UCT_REPLAY_MAX_LENGTH) &&
           (address <= (UINT64_MAX - length));
}

ucs_status_t uct_replay_md_open(uct_component_t *component, const char *name,
                                const uct_md_config_t *config, uct_md_h *md_p);

ucs_status_t
uct_replay_rkey_unpack(uct_component_t *component, const void *buffer,
                       UCT_REPLAY_COMPAT_UNPACK_PARAMS uct_rkey_t *rkey_p,
                       void **handle_p);

ucs_status_t uct_replay_rkey_release(uct_component_t *component,
                                     uct_rkey_t rkey, void *handle);

#endif
