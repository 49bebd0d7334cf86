/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The handle: an owner's address as text, with which a producer attaches */

#ifndef UCX_REPLAY_RING_REMOTE_HANDLE_H_
#define UCX_REPLAY_RING_REMOTE_HANDLE_H_

#include "wire.h"

/**
 * @param handle  A buffer of UCX_REPLAY_HANDLE_SIZE bytes.
 */
void ring_handle_write(const ring_address_t *address, char *handle);

/**
 * Parse a handle, ignoring its case and any white space around it.
 */
ucs_status_t ring_handle_read(const char *handle, ring_address_t *address);

#endif
