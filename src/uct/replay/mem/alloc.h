/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Allocates host and device memory for the memory domain */

#ifndef UCT_REPLAY_ALLOC_H_
#define UCT_REPLAY_ALLOC_H_

#include "uct/replay/api/bounds.h"
#include "uct/abi/compat.h"
#include "uct/engine/engine.h"

/**
 * @param file_p NULL to get private memory. Otherwise, if peers can map the
 *         memory, this is set to its file descriptor. They can map it until the
 *         caller closes that.
 */
ucs_status_t uct_replay_alloc(ucs_memory_type_t type, ucs_sys_device_t sys_dev,
                              size_t length, ucs_log_level_t log_level,
                              uct_replay_mem_t *mem, int *file_p);

ucs_status_t uct_replay_free(const uct_replay_mem_t *mem);

/**
 * Add device memory to UCX's memory type cache. UCP treats any address that is
 * not in that cache as host memory.
 *
 * @return The memory's attributes, as a memory domain reports them.
 */
uct_md_mem_attr_v2_t uct_replay_mem_announce(const uct_replay_mem_t *mem);

#endif
