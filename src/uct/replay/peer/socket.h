/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The socket between two processes. Its name is abstract, so it leaves no file
 * behind, and the kernel vouches for the user at its other end.
 */

#ifndef UCT_REPLAY_SOCKET_H_
#define UCT_REPLAY_SOCKET_H_

#include "util/fd.h"
#include "wire.h"

#include <ucs/type/status.h>

typedef struct {
    uct_replay_fd_t fd;
    /* From the peer's first note; zero until then */
    uint64_t peer_salt;
    uint64_t peer_process_id;
    /* Received and not yet taken, oldest first. One more, for the ring. */
    int files[UCT_REPLAY_MAX_FILES + 1];
    unsigned num_files;
    int has_fifo;
    /* UCS_INPROGRESS while the peer may write. Then UCS_OK for a plain close,
     * UCS_ERR_CONNECTION_RESET for its death, or else what went wrong. */
    ucs_status_t end;
} uct_replay_socket_t;

ucs_status_t uct_replay_socket_listen(uct_replay_fd_t *listener,
                                      uint64_t process_id, uint64_t iface_id);

ucs_status_t uct_replay_socket_connect(uct_replay_socket_t *sock,
                                       uint64_t process_id, uint64_t iface_id);

/**
 * @return UCS_ERR_NO_ELEM if nobody waits, UCS_ERR_REJECTED for another user,
 *         and UCS_ERR_EXCEEDS_LIMIT, silently, if there is no free descriptor.
 */
ucs_status_t uct_replay_socket_accept(uct_replay_socket_t *sock,
                                      const uct_replay_fd_t *listener);

/**
 * Tell the peer why, and close.
 */
void uct_replay_socket_close(uct_replay_socket_t *sock, ucs_status_t status);

/**
 * @param fd  A descriptor to pass along, or -1.
 *
 * @return UCS_ERR_NO_RESOURCE if it is worth trying again. The peer's end is no
 *         error, as receiving reports that.
 */
ucs_status_t uct_replay_socket_send(const uct_replay_socket_t *sock,
                                    uct_replay_ctrl_t ctrl, int fd);

/**
 * Take in all the notes that have come.
 */
void uct_replay_socket_receive(uct_replay_socket_t *sock);

/**
 * @return The oldest descriptor from the peer, for the caller to close, or -1.
 */
int uct_replay_socket_take_file(uct_replay_socket_t *sock);

/**
 * Wake the peer if it set this flag. To be sure of that, the caller puts a full
 * barrier behind the work that it has made.
 */
static inline void uct_replay_socket_doorbell(const uct_replay_socket_t *sock,
                                              _Atomic uint32_t *sleeps)
{
    if (ucs_unlikely(*sleeps) && atomic_exchange(sleeps, 0)) {
        uct_replay_socket_send(sock,
                               (uct_replay_ctrl_t){
                                   .type = UCT_REPLAY_CTRL_DOORBELL},
                               -1);
    }
}

#endif
