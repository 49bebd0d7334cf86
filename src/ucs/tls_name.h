/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The transport's names, and reading them in a UCX_TLS list */

#ifndef UCT_REPLAY_TLS_NAME_H_
#define UCT_REPLAY_TLS_NAME_H_

#include <stddef.h>

#define UCT_REPLAY_NAME "replay_copy"

/* UCX keeps 9 characters of a transport's name */
#define UCT_REPLAY_TL_NAME "replay_co"

/**
 * @return The value in an entry of environ that sets UCX_TLS, with or without
 *         a program's own prefix (as in OMPI_UCX_TLS), or NULL for any other.
 */
const char *uct_replay_tls_env_value(const char *entry);

/**
 * Write the list @a tls with each spelling of the transport's name replaced by
 * the one that UCX knows. @a result needs as much room as @a tls.
 */
void uct_replay_tls_normalize(const char *tls, char *result);

#endif
