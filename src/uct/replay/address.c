/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "address.h"
#include "uct/replay/api/bounds.h"

#include "uct/replay/peer/wire.h"
#include "uct/replay/mem/region.h"

#include <ucs/sys/uid.h>

#include <sys/stat.h>
#include <unistd.h>

_Static_assert(sizeof(uct_replay_iface_addr_t) <= UCT_REPLAY_ADDRESS_ROOM,
               "an address fits");

static uint32_t uct_replay_address_namespace(const char *path)
{
    struct stat file;

    return (stat(path, &file) == 0) ? file.st_ino : 0;
}

uct_replay_iface_addr_t uct_replay_address_make(uint64_t iface_id)
{
    return (uct_replay_iface_addr_t){
        .version       = UCT_REPLAY_WIRE_VERSION,
        .system_id     = ucs_get_system_id(),
        .net_namespace = uct_replay_address_namespace(
                "/proc/thread-self/ns/net"),
        .user_namespace = uct_replay_address_namespace(
                "/proc/thread-self/ns/user"),
        .user       = geteuid(),
        .process_id = uct_replay_process_id(),
        .iface_id   = iface_id};
}

const char *uct_replay_address_problem(const uct_replay_iface_addr_t *own,
                                       const uct_replay_iface_addr_t *peer,
                                       size_t length)
{
    if ((peer == NULL) || (length == 0)) {
        return "the peer has no interface address";
    }

    /* Check this first, because another version's address may be shorter */
    if ((peer->version != own->version) || (length < sizeof(*peer))) {
        return "the peer has another version of replay_copy";
    }

    if (peer->system_id != own->system_id) {
        return "the peer is on another machine";
    }

    if (peer->process_id == own->process_id) {
        return NULL;
    }

    if ((peer->net_namespace != own->net_namespace) ||
        (peer->user_namespace != own->user_namespace)) {
        return "the peer is in another network or user namespace";
    }

    return (peer->user != own->user) ? "the peer is another user's" : NULL;
}
