/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Reaching a sampler's owner on this machine, as a writer or as a learner */

#ifndef UCX_REPLAY_RING_API_OWNER_H_
#define UCX_REPLAY_RING_API_OWNER_H_

#include "ring/core/step_table.h"
#include "ring/remote/writer_wire.h"

/**
 * @return UCS_ERR_UNREACHABLE, without logging, if the owner is not here.
 */
ucs_status_t ring_owner_connect(uct_replay_fd_t *fd, const char *handle);

ucs_status_t ring_owner_refuse_absent(void);

/**
 * Wait for the hello, set the table's format, and map it if it is on the host.
 */
ucs_status_t ring_owner_greet(const uct_replay_fd_t *fd, double deadline,
                              ring_step_table_t *table, uint32_t *number_p);

/**
 * Log that the owner is gone.
 */
ucs_status_t ring_owner_lost(void);

/**
 * Wait for events on a file descriptor, or return UCS_ERR_TIMED_OUT.
 */
ucs_status_t ring_owner_wait(int fd, short events, double deadline);

/**
 * Tell the owner that no row of a table on the host is left half written.
 */
void ring_owner_leave(const uct_replay_fd_t *fd);

#endif
