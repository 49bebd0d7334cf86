/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Direct access: reading and writing a peer's host memory without its help.
 * The kernel copies it where ptrace rules allow that. Elsewhere, memory in a
 * shared file is reached through that file. Each call is synchronous, and any
 * failure means only that the peer must do the work.
 */

#ifndef UCT_REPLAY_DIRECT_H_
#define UCT_REPLAY_DIRECT_H_

#include "conn.h"

#include "uct/replay/base/rma.h"

typedef struct {
    uct_replay_conn_t *conn;
    uint64_t process_id;
    int is_impossible;
    int is_ptrace_refused;
    uct_replay_fd_t key_table; /* the peer's; opened on first use */
    uint64_t written_key;      /* we have set has_writers for this key */

    /* The last shared file that was looked up, and the key it was for */
    uct_replay_fd_t file;
    uct_replay_map_t map;
    uint64_t file_key;
} uct_replay_direct_t;

void uct_replay_direct_init(uct_replay_direct_t *direct,
                            uct_replay_conn_t *conn, uint64_t process_id);

void uct_replay_direct_cleanup(uct_replay_direct_t *direct);

/**
 * Close the peer's shared file if the connection is quiet, so that the peer can
 * free its memory.
 */
static inline void uct_replay_direct_rest(uct_replay_direct_t *direct)
{
    if (ucs_unlikely(direct->file.value >= 0) &&
        uct_replay_conn_is_quiet(direct->conn, uct_replay_ticks())) {
        uct_replay_fd_close(&direct->file);
    }
}

/**
 * Carry out the first few megabytes of a transfer, and advance it. With a
 * transfer of no bytes, this only checks its key.
 *
 * @return UCS_ERR_UNSUPPORTED if the peer must do it, or the error of a copy
 *         within this process.
 */
ucs_status_t uct_replay_direct_copy(uct_replay_direct_t *direct,
                                    uct_replay_verb_t verb,
                                    uct_replay_transfer_t *transfer);

#endif
