/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Loading a library against others that are known only at run time */

#ifndef UCT_REPLAY_LINK_H_
#define UCT_REPLAY_LINK_H_

/**
 * Open a library that links nothing, and let @a provider and its dependencies
 * define its symbols. Unlike with RTLD_GLOBAL, no other library sees those.
 *
 * @param path   Must have been linked with -z nodelete.
 * @return Its handle, or NULL with the cause in dlerror() or else in errno.
 */
void *uct_replay_link_open(const char *path, const char *provider);

#endif
