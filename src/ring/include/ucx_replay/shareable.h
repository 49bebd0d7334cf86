/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/**
 * @file
 *
 * Host memory to send from, under MPI, UCC or UCP. Another process maps such
 * memory, and its GPU reads it in place, so the sender's CPU copies nothing.
 *
 * These calls need no ring, and start neither UCX nor a GPU driver. Any thread
 * may make them at any time. They log the cause of an error.
 */

#ifndef UCX_REPLAY_SHAREABLE_H_
#define UCX_REPLAY_SHAREABLE_H_

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>

BEGIN_C_DECLS

/**
 * Allocate zeroed, page-aligned memory. A forked child shares it with its
 * parent, and does not get a copy.
 *
 * Each allocation holds a file descriptor. Once half of the process's limit on
 * those is in use, new allocations still work, but sends from them are copied.
 *
 * @param [in]  length     In bytes. Zero gives a null address.
 * @param [out] address_p  The memory.
 *
 * @return UCS_ERR_NO_MEMORY if there is not that much.
 */
ucs_status_t ucx_replay_shareable_alloc(size_t length, void **address_p);

/**
 * Free memory, once the operations that use it have completed.
 *
 * @param [in] address  From ucx_replay_shareable_alloc, or NULL to do nothing.
 */
ucs_status_t ucx_replay_shareable_free(void *address);

END_C_DECLS

#endif
