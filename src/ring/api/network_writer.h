/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The part of a writer that reaches an owner on another machine */

#ifndef UCX_REPLAY_RING_API_NETWORK_WRITER_H_
#define UCX_REPLAY_RING_API_NETWORK_WRITER_H_

#include "ring/core/step_layout.h"

typedef struct ring_network_writer ring_network_writer_t;

/**
 * @return NULL if the handle is only for its own machine, or the rest of it.
 */
const char *ring_network_part(const char *handle);

/**
 * Start to connect. Unless *writer_p is NULL afterwards, it must be closed.
 */
ucs_status_t ring_network_writer_open(const char *part, unsigned num_envs,
                                      ring_network_writer_t **writer_p);

/**
 * Wait for the owner's welcome, unless that has come.
 */
ucs_status_t ring_network_writer_greet(ring_network_writer_t *writer,
                                       double deadline,
                                       ring_step_format_t *format);

/**
 * @return UCS_ERR_TIMED_OUT if the steps are copied, but not all sent.
 */
ucs_status_t ring_network_writer_add(ring_network_writer_t *writer,
                                     const void *const *values,
                                     size_t num_steps, double deadline);

ucs_status_t
ring_network_writer_flush(ring_network_writer_t *writer, double deadline);

void ring_network_writer_close(ring_network_writer_t *writer);

#endif
