/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Writing steps into a table on the host, from any process */

#ifndef UCX_REPLAY_RING_CORE_STEP_WRITE_H_
#define UCX_REPLAY_RING_CORE_STEP_WRITE_H_

#include "step_frames.h"

/* The owner's number as a writer */
#define RING_OWNER_WRITER 0

/**
 * Check the arguments of an add.
 */
ucs_status_t ring_step_check_add(const ring_step_format_t *format,
                                 const void *const *values, size_t num_steps,
                                 unsigned num_envs);

/**
 * Copy the values that a row holds itself.
 *
 * @return The stamp's flag for the end of an episode, or zero.
 */
uint64_t ring_step_put_values(const uct_replay_table_layout_t *layout,
                              char *row, ring_step_t step);

/**
 * Add @a num_steps steps of each environment. If it fails, some were added.
 */
ucs_status_t ring_step_write(ring_step_table_t *table, uint32_t writer,
                             ring_envs_t *envs, const void *const *values,
                             size_t num_steps);

#endif
