/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Creating the files behind shared memory */

#ifndef UCT_REPLAY_MEMFD_H_
#define UCT_REPLAY_MEMFD_H_

#include <stddef.h>

/* The name of a file that the program asked for in order to send from it. The
 * Python package's _shareable.py gives it too. */
#define UCT_REPLAY_MEMFD_SHAREABLE "replay_copy memory"

/* When the pages of a new file are allocated */
typedef enum {
    UCT_REPLAY_MEMFD_FULL,  /* now, so that a shortage is reported */
    UCT_REPLAY_MEMFD_SPARSE /* as they are first touched */
} uct_replay_memfd_fill_t;

/**
 * Create a memfd that is sealed against shrinking. It uses no space in
 * /dev/shm.
 *
 * @return Its file descriptor, or -1 with errno set.
 */
int uct_replay_memfd_make(const char *name, size_t length,
                          uct_replay_memfd_fill_t fill);

/**
 * Create a full file for one of the program's allocations, as above. It fails
 * with EMFILE once half of the limit on file descriptors is in use, to leave
 * the rest to the program.
 */
int uct_replay_memfd_make_shareable(size_t length);

#endif
