/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory for the memory domain to hand out */

#ifndef UCT_REPLAY_ALLOC_H_
#define UCT_REPLAY_ALLOC_H_

#include "uct/replay/api/bounds.h"
#include "uct/abi/compat.h"
#include "uct/engine/engine.h"

/**
 * @param file_p  NULL for private memory. Else, if peers can map the memory, it
 *                is set to a descriptor that lets them until the caller
 *                closes it.
 */
ucs_status_t uct_replay_alloc(ucs_memory_type_t type, ucs_sys_device_t sys_dev,
                              size_t length, ucs_log_level_t log_level,
                              uct_replay_mem_t *mem, int *file_p);

ucs_status_t uct_replay_free(const uct_replay_mem_t *mem);

/**
 * Enter device memory in UCX's cache of memory types, since UCP takes what that
 * lacks for host memory.
 *
 * @return The same facts as a memory domain reports them.
 */
uct_replay_mem_attr_t uct_replay_mem_announce(const uct_replay_mem_t *mem);

#endif
