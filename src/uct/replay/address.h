/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* An interface's address, and who can reach it */

#ifndef UCT_REPLAY_ADDRESS_H_
#define UCT_REPLAY_ADDRESS_H_

#include <ucs/sys/compiler_def.h>

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint8_t version;
    uint64_t system_id;
    /* The peer's socket is visible only in its network namespace, and its user
     * id means something only in its user namespace */
    uint32_t net_namespace;
    uint32_t user_namespace;
    uint32_t user;
    uint64_t process_id;
    uint64_t iface_id;
} UCS_S_PACKED uct_replay_iface_addr_t;

uct_replay_iface_addr_t uct_replay_address_make(uint64_t iface_id);

/**
 * Check whether an interface can reach a peer.
 *
 * @param peer    May be NULL.
 * @param length  The length of @a peer, or SIZE_MAX if that is not known.
 * @return NULL if it can, and otherwise the reason.
 */
const char *uct_replay_address_problem(const uct_replay_iface_addr_t *own,
                                       const uct_replay_iface_addr_t *peer,
                                       size_t length);

#endif
