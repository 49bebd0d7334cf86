/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The memory domain's functions that the component refers to */

#ifndef UCT_REPLAY_MD_H_
#define UCT_REPLAY_MD_H_

#include "uct/abi/compat.h"

ucs_status_t uct_replay_md_open(uct_component_t *component, const char *name,
                                const uct_md_config_t *config, uct_md_h *md_p);

ucs_status_t
uct_replay_rkey_unpack(uct_component_t *component, const void *buffer,
                       UCT_REPLAY_COMPAT_UNPACK_PARAMS uct_rkey_t *rkey_p,
                       void **handle_p);

ucs_status_t uct_replay_rkey_release(uct_component_t *component,
                                     uct_rkey_t rkey, void *handle);

#endif
