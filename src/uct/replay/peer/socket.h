/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The Unix socket between two processes. Its name is abstract, so it leaves no
 * file behind. The kernel tells us which user is at the other end.
 */

#ifndef UCT_REPLAY_SOCKET_H_
#define UCT_REPLAY_SOCKET_H_

#include "util/fd.h"
#include "wire.h"

#include <ucs/type/status.h>

#include <sys/types.h>

typedef struct {
    uct_replay_fd_t fd;
    pid_t peer_pid; /* zero if the peer is outside our PID namespace */
    /* From the peer's first control message; zero until then */
    uint64_t peer_salt;
    uint64_t peer_process_id;
    /* File descriptors received and not yet taken, oldest first. The extra one
     * is for the FIFO. */
    int files[UCT_REPLAY_MAX_FILES + 1];
    unsigned num_files;
    int has_fifo;
    /*
     * UCS_INPROGRESS while the peer is connected. Afterwards UCS_OK if it
     * closed normally, UCS_ERR_CONNECTION_RESET if it died, or another error.
     */
    ucs_status_t end;
} uct_replay_socket_t;

ucs_status_t uct_replay_socket_listen(uct_replay_fd_t *listener,
                                      uint64_t process_id, uint64_t iface_id);

ucs_status_t uct_replay_socket_connect(uct_replay_socket_t *sock,
                                       uint64_t process_id, uint64_t iface_id);

/**
 * @return UCS_ERR_NO_ELEM if no client is waiting, UCS_ERR_REJECTED for another
 *         user's, and UCS_ERR_EXCEEDS_LIMIT, without logging, if we have no
 *         free file descriptor.
 */
ucs_status_t uct_replay_socket_accept(uct_replay_socket_t *sock,
                                      const uct_replay_fd_t *listener);

/**
 * Send the reason to the peer, and close.
 */
void uct_replay_socket_close(uct_replay_socket_t *sock, ucs_status_t status);

/**
 * @param fd  A file descriptor to pass to the peer, or -1.
 * @return UCS_ERR_NO_RESOURCE if it is worth trying again. A peer that has gone
 *         is not an error here, because receiving reports that.
 */
ucs_status_t uct_replay_socket_send(const uct_replay_socket_t *sock,
                                    uct_replay_ctrl_t ctrl, int fd);

/**
 * Receive all the control messages that have arrived.
 */
void uct_replay_socket_receive(uct_replay_socket_t *sock);

/**
 * @return The oldest file descriptor from the peer, which the caller must
 *         close, or -1.
 */
int uct_replay_socket_take_file(uct_replay_socket_t *sock);

/**
 * Ring the doorbell if the peer has set this flag. Unless there is a full
 * barrier between publishing the work and this call, the flag may be missed.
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
