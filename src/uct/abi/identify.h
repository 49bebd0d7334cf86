/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Finding a UCX that the process has loaded, and its release, without linking
 * it */

#ifndef UCT_REPLAY_IDENTIFY_H_
#define UCT_REPLAY_IDENTIFY_H_

typedef struct {
    const void *given; /* the address that it was found by */
    /* Of its libuct, which is then never unloaded */
    void *handle;
    const char *path;
    const void *mark; /* the address of UCT_REPLAY_UCX_MARK there */
    /* Another UCX comes first among the process's global symbols */
    int is_hidden;
    unsigned minor;
} uct_replay_ucx_t;

/**
 * Look up a symbol in the libraries of our callers, from the nearest on.
 */
void *uct_replay_find_in_callers(const char *name);

/**
 * @param [in]  address  Is in a libuct, or in a library that needs one.
 * @param [out] problem  Has room for UCT_REPLAY_PROBLEM_SIZE bytes.
 * @return Nonzero if src/uct/abi describes that UCX.
 */
int uct_replay_identify(const void *address, uct_replay_ucx_t *ucx,
                        char *problem);

#endif
