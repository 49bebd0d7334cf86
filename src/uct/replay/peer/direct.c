/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "direct.h"

#include "uct/replay/mem/key_table.h"
#include "uct/replay/mem/resolve.h"
#include "util/sysv.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

void uct_replay_direct_init(uct_replay_direct_t *direct,
                            uct_replay_conn_t *conn, uint64_t process_id)
{
    *direct = (uct_replay_direct_t){
        .conn          = conn,
        .process_id    = process_id,
        .is_impossible = !conn->poller->sched->settings.direct ||
                         (conn->socket.peer_pid == 0),
        .key_table.value = -1,
        .file.value      = -1};
}

void uct_replay_direct_cleanup(uct_replay_direct_t *direct)
{
    uct_replay_fd_close(&direct->key_table);
    uct_replay_fd_close(&direct->file);
}

static int uct_replay_direct_open(uct_replay_direct_t *direct)
{
    char name[64];

    if (ucs_likely(direct->key_table.value >= 0)) {
        return 1;
    }

    snprintf(name, sizeof(name), UCT_REPLAY_KEY_TABLE_NAME, direct->process_id);
    uct_replay_fd_begin();
    if (uct_replay_fd_end(&direct->key_table,
                          uct_replay_memfd_open(direct->conn->socket.peer_pid,
                                                name))) {
        return 1;
    }

    /* A shortage may pass */
    direct->is_impossible =
            uct_replay_system_status(UCS_LOG_LEVEL_DIAG,
                                     "open the key table of a busy peer",
                                     errno) == UCS_ERR_IO_ERROR;
    return 0;
}

/* Reads the peer's key table. A system call is no barrier, so this keeps the
 * read in its place among the copies, and those in order too. */
static int uct_replay_direct_read_table(const uct_replay_direct_t *direct,
                                        off_t offset, void *value, size_t size)
{
    ssize_t length;

    uct_replay_keep_order();
    length = pread(direct->key_table.value, value, size, offset);
    uct_replay_keep_order();
    return length == (ssize_t)size;
}

/* Whether the transfer's key gives this access to all that is left of it */
static int uct_replay_direct_check(const uct_replay_direct_t *direct,
                                   const uct_replay_transfer_t *transfer,
                                   unsigned access)
{
    uct_replay_key_entry_t entry;

    return uct_replay_direct_read_table(direct,
                                        uct_replay_key_table_entry_offset(
                                                transfer->key),
                                        &entry, sizeof(entry)) &&
           (entry.key != 0) && (entry.key == transfer->key) &&
           (entry.access & access) &&
           (entry.is_host || (transfer->length == 0)) &&
           uct_replay_range_contains(entry.start, entry.end,
                                     transfer->remote_addr, transfer->length);
}

static int uct_replay_direct_open_file(uct_replay_direct_t *direct,
                                       const uct_replay_transfer_t *transfer)
{
    uct_replay_map_t *map = &direct->map;

    /* Memory stays mapped for as long as its key is in use */
    if ((direct->file.value >= 0) && (direct->file_key == transfer->key) &&
        (transfer->remote_addr >= map->start) &&
        (transfer->remote_addr < map->end)) {
        return 1;
    }

    uct_replay_fd_close(&direct->file);
    if (!uct_replay_map_find_in(direct->conn->socket.peer_pid,
                                transfer->remote_addr, map) ||
        !map->is_shared) {
        return 0;
    }

    if (map->is_sysv) {
        return uct_replay_sysv_is_common(map->pid);
    }

    direct->file_key = transfer->key;
    uct_replay_fd_begin();
    return uct_replay_fd_end(&direct->file, uct_replay_map_open(map));
}

static ssize_t uct_replay_direct_move_sysv(int id, uint64_t offset,
                                           struct iovec local, int is_put)
{
    uct_replay_shm_t shm;

    if (!uct_replay_shm_attach(&shm, id, offset, local.iov_len)) {
        return -1;
    }

    memcpy(is_put ? shm.start : local.iov_base,
           is_put ? local.iov_base : shm.start, local.iov_len);
    uct_replay_shm_close(&shm);
    return local.iov_len;
}

/* Copies between a host buffer and the transfer's remote address. Returns the
 * number of bytes, which may be fewer than asked for, or -1. */
static ssize_t uct_replay_direct_move(uct_replay_direct_t *direct,
                                      uct_replay_verb_t verb,
                                      const uct_replay_transfer_t *transfer,
                                      struct iovec local)
{
    const pid_t pid           = direct->conn->socket.peer_pid;
    const struct iovec remote = {(void *)transfer->remote_addr, local.iov_len};
    const int is_put          = (verb == UCT_REPLAY_PUT);
    uint64_t offset;
    ssize_t length;

    if (!direct->is_ptrace_refused) {
        length = (is_put ? process_vm_writev : process_vm_readv)(pid, &local, 1,
                                                                 &remote, 1, 0);
        if ((length >= 0) || ((errno != EPERM) && (errno != ENOSYS))) {
            return length;
        }

        direct->is_ptrace_refused = 1;
        uct_replay_log(
                UCS_LOG_LEVEL_DIAG,
                "ptrace rules keep us from the private memory of process %d, so "
                "copies wait for it; use shared memory",
                pid);
    }

    if (!uct_replay_direct_open_file(direct, transfer)) {
        return -1;
    }

    local.iov_len = ucs_min(local.iov_len,
                            direct->map.end - transfer->remote_addr);
    offset = direct->map.offset + (transfer->remote_addr - direct->map.start);
    return direct->map.is_sysv ?
                   uct_replay_direct_move_sysv(direct->map.inode, offset, local,
                                               is_put) :
                   (is_put ? pwritev : preadv)(direct->file.value, &local, 1,
                                               offset);
}

/* Copies between host memory here and the transfer's local address */
static ucs_status_t
uct_replay_direct_copy_here(uct_replay_direct_t *direct, uct_replay_verb_t verb,
                            const uct_replay_transfer_t *transfer,
                            uct_replay_shm_t *shm, const char *data,
                            size_t length)
{
    uct_replay_sched_t *sched  = direct->conn->poller->sched;
    const uct_replay_mem_t mem = uct_replay_shm_mem(shm);

    if (transfer->mem->type != UCS_MEMORY_TYPE_HOST) {
        uct_replay_shm_pin(shm);
    }

    return (verb == UCT_REPLAY_PUT) ?
                   uct_replay_sched_copy_now(
                           sched,
                           &(uct_replay_copy_t){(uintptr_t)data,
                                                transfer->local_addr, length},
                           &mem, transfer->mem) :
                   uct_replay_sched_copy_now(
                           sched,
                           &(uct_replay_copy_t){transfer->local_addr,
                                                (uintptr_t)data, length},
                           transfer->mem, &mem);
}

/* The kernel cannot reach GPU memory, so that goes through the bounce buffer */
static ucs_status_t
uct_replay_direct_bounce(uct_replay_direct_t *direct, uct_replay_verb_t verb,
                         const uct_replay_transfer_t *transfer,
                         ssize_t *length_p)
{
    uct_replay_bounce_t *bounce = &direct->conn->poller->bounce;
    ucs_status_t status         = UCS_OK;
    uct_replay_lease_t lease;
    struct iovec iov;

    if (uct_replay_bounce_alloc(bounce, *length_p, 1, &lease) != UCS_OK) {
        return UCS_ERR_UNSUPPORTED;
    }

    iov = (struct iovec){lease.chunk.start,
                         ucs_min((size_t)*length_p, lease.chunk.length)};
    if (verb == UCT_REPLAY_PUT) {
        status = uct_replay_direct_copy_here(direct, verb, transfer,
                                             &lease.block->shm, iov.iov_base,
                                             iov.iov_len);
    }

    *length_p = (status == UCS_OK) ?
                        uct_replay_direct_move(direct, verb, transfer, iov) :
                        -1;
    if ((verb == UCT_REPLAY_GET) && (*length_p > 0)) {
        status = uct_replay_direct_copy_here(direct, verb, transfer,
                                             &lease.block->shm, iov.iov_base,
                                             *length_p);
    }

    uct_replay_bounce_free(bounce, &lease);
    return status;
}

static ucs_status_t
uct_replay_direct_by_kernel(uct_replay_direct_t *direct, uct_replay_verb_t verb,
                            const uct_replay_transfer_t *transfer,
                            ssize_t *length_p)
{
    *length_p = ucs_min(transfer->length, UCT_REPLAY_BLOCK_SIZE);
    if (transfer->mem->type != UCS_MEMORY_TYPE_HOST) {
        return uct_replay_direct_bounce(direct, verb, transfer, length_p);
    }

    *length_p = uct_replay_direct_move(
            direct, verb, transfer,
            (struct iovec){(void *)transfer->local_addr, *length_p});
    return UCS_OK;
}

static int
uct_replay_direct_is_alive(const uct_replay_direct_t *direct, uint64_t share_id)
{
    uint64_t id;

    return uct_replay_direct_read_table(direct,
                                        uct_replay_key_table_share_offset(
                                                share_id),
                                        &id, sizeof(id)) &&
           (id == share_id);
}

static ucs_status_t
uct_replay_direct_read(uct_replay_direct_t *direct,
                       const uct_replay_transfer_t *transfer, ssize_t *length_p)
{
    uct_replay_rx_t *rx = &direct->conn->rx;
    uct_replay_rx_mapping_t *mapping =
            uct_replay_rx_find_mapping(rx, transfer->remote_addr);
    ucs_status_t status;
    size_t offset;

    if ((mapping == NULL) ||
        !uct_replay_direct_is_alive(direct, mapping->share_id) ||
        !uct_replay_shm_is_whole(&mapping->shm, ++rx->round)) {
        return uct_replay_direct_by_kernel(direct, UCT_REPLAY_GET, transfer,
                                           length_p);
    }

    offset    = transfer->remote_addr - mapping->origin;
    *length_p = ucs_min(ucs_min(transfer->length, mapping->shm.length - offset),
                        UCT_REPLAY_ELEM_MAX_DATA);
    status    = uct_replay_direct_copy_here(direct, UCT_REPLAY_GET, transfer,
                                            &mapping->shm,
                                            mapping->shm.start + offset,
                                            *length_p);
    return uct_replay_shm_is_whole(&mapping->shm, ++rx->round) ?
                   status :
                   UCS_ERR_UNSUPPORTED;
}

static ucs_status_t uct_replay_direct_get(uct_replay_direct_t *direct,
                                          const uct_replay_transfer_t *transfer,
                                          ssize_t *length_p)
{
    ucs_status_t status;

    if (!uct_replay_direct_check(direct, transfer,
                                 UCT_MD_MEM_ACCESS_REMOTE_GET)) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (transfer->length == 0) {
        return UCS_OK;
    }

    /* The source may be deregistered while we read it */
    status = uct_replay_direct_read(direct, transfer, length_p);
    return ((status != UCS_OK) ||
            uct_replay_direct_check(direct, transfer,
                                    UCT_MD_MEM_ACCESS_REMOTE_GET)) ?
                   status :
                   UCS_ERR_UNSUPPORTED;
}

static ucs_status_t uct_replay_direct_put(uct_replay_direct_t *direct,
                                          const uct_replay_transfer_t *transfer,
                                          ssize_t *length_p)
{
    const int table     = direct->key_table.value;
    const uint8_t yes   = 1;
    ucs_status_t status = UCS_ERR_UNSUPPORTED;

    if ((direct->written_key != transfer->key) &&
        (!uct_replay_direct_check(direct, transfer,
                                  UCT_MD_MEM_ACCESS_REMOTE_PUT) ||
         (pwrite(table, &yes, 1,
                 uct_replay_key_table_entry_offset(transfer->key) +
                         offsetof(uct_replay_key_entry_t, has_writers)) !=
          1))) {
        return UCS_ERR_UNSUPPORTED;
    }

    direct->written_key = transfer->key;
    if (!uct_replay_key_table_lock(table, transfer->key, F_OFD_SETLK,
                                   F_RDLCK)) {
        return UCS_ERR_UNSUPPORTED;
    }

    /* Pairs with uct_replay_key_table_remove: has_writers must be visible
     * before we read the key */
    __sync_synchronize();
    if (uct_replay_direct_check(direct, transfer,
                                UCT_MD_MEM_ACCESS_REMOTE_PUT)) {
        status = uct_replay_direct_by_kernel(direct, UCT_REPLAY_PUT, transfer,
                                             length_p);
    }

    uct_replay_key_table_lock(table, transfer->key, F_OFD_SETLK, F_UNLCK);
    return status;
}

ucs_status_t uct_replay_direct_copy(uct_replay_direct_t *direct,
                                    uct_replay_verb_t verb,
                                    uct_replay_transfer_t *transfer)
{
    uct_replay_conn_t *conn = direct->conn;
    ssize_t length          = 0;
    ucs_status_t status;

    /* If the peer has died, its pid may be another process's by now */
    uct_replay_socket_receive(&conn->socket);
    if (uct_replay_conn_is_hung_up(conn) || !uct_replay_direct_open(direct)) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = (verb == UCT_REPLAY_PUT) ?
                     uct_replay_direct_put(direct, transfer, &length) :
                     uct_replay_direct_get(direct, transfer, &length);
    if (status != UCS_OK) {
        return status;
    }

    if ((length <= 0) && (transfer->length > 0)) {
        return UCS_ERR_UNSUPPORTED;
    }

    uct_replay_transfer_skip(transfer, length);
    ++conn->num_direct_copies;
    return UCS_OK;
}
