/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The transport's names, and how to recognize them in a UCX_TLS list */

#ifndef UCT_REPLAY_TLS_NAME_H_
#define UCT_REPLAY_TLS_NAME_H_

#include <stddef.h>

#define UCT_REPLAY_NAME "replay_copy"

/* UCX truncates a transport's name to 9 characters */
#define UCT_REPLAY_TL_NAME "replay_co"

/**
 * Find the next variable that sets UCX_TLS, with or without a program's prefix
 * (as in OMPI_UCX_TLS).
 *
 * @param index_p  Into environ. It starts at zero, and moves past the variable.
 * @return Its value, or NULL if there are no more.
 */
const char *uct_replay_tls_next_in_env(size_t *index_p);

/**
 * Copy the list @a tls to @a result, replacing each spelling of the transport's
 * name with the one that UCX knows. @a result must be as large as @a tls.
 */
void uct_replay_tls_normalize(const char *tls, char *result);

/**
 * Whether the list @a tls has any spelling of the transport's name, and is not
 * a list of exclusions.
 */
int uct_replay_tls_names_us(const char *tls);

#endif
