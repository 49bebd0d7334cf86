/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "world.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

/* In ns. It is longer than any that the transport waits for a peer. */
#define LONG_TIME 5000000

#define SALT 0x5a175a175a175a17ul

_Static_assert(sizeof(world_memory) <= MODEL_MAX_MEMORY, "");

world_memory_t world_memory;
world_side_t world_client, world_server;

static uint64_t now;
static uct_replay_region_t region;
static uct_replay_submitter_t submitter;

uct_replay_region_t
        *_Atomic uct_replay_region_chunks[UCT_REPLAY_REGION_MAX_CHUNKS] = {
            &region};
_Atomic uint64_t uct_replay_share_generation;
ucs_global_opts_t ucs_global_opts = {
    .log_component.log_level = UCS_LOG_LEVEL_WARN};

/* Each side has one number for all its file descriptors */
enum {
    CLIENT_FD = 1000,
    SERVER_FD
};

static world_side_t *side_of(int fd)
{
    return (fd == CLIENT_FD) ? &world_client : &world_server;
}

static void open_side(int fd, int has_direct)
{
    world_side_t *side = side_of(fd);

    if (side->conn != NULL) {
        side->conn->ops->free(side->conn);
    }

    *side = (world_side_t){.poller         = {.iface       = &side->iface,
                                              .sched       = &side->sched,
                                              .epoll.value = fd,
                                              .timer.value = fd},
                           .sched.settings = {.direct     = has_direct,
                                              .max_events = 1}};
    ucs_list_head_init(&side->poller.conns);
    ucs_list_head_init(&side->poller.active_conns);
}

uct_replay_client_t *world_open(int has_direct, uct_am_callback_t on_message)
{
    const uint64_t start = (uintptr_t)world_memory.plain;
    const uint64_t end   = (uintptr_t)(world_memory.polled + WORLD_NUM_WORDS);
    uct_replay_client_t *client;

    memset(&world_memory, 0, sizeof(world_memory));
    now    = 1;
    region = (uct_replay_region_t){.key   = WORLD_KEY,
                                   .start = start,
                                   .end   = end,
                                   .mem   = uct_replay_host_mem(start, end),
                                   .peer_access = UCT_MD_MEM_ACCESS_ALL};
    open_side(CLIENT_FD, has_direct);
    open_side(SERVER_FD, has_direct);
    world_server.iface.am[0].cb = on_message;

    if (UCT_REPLAY_STEPS(uct_replay_client_create(&world_client.poller, 0, 0,
                                                  &submitter, NULL, &client),
                         uct_replay_tx_open(&client->conn.tx),
                         uct_replay_server_accept(&world_server.poller)) !=
        UCS_OK) {
        abort();
    }

    return client;
}

void world_progress(world_side_t *side, int (*is_done)(void))
{
    model_yield();
    if (model_random(8) == 0) {
        now += LONG_TIME;
    }

    uct_replay_poller_poll(&side->poller, 1 + model_random(4));
    if (side->conn->status != UCS_OK) {
        model_fail("the connection failed");
    }

    if ((model_random(2) == 0) ||
        (uct_replay_poller_arm(&side->poller) != UCS_OK) || is_done()) {
        return;
    }

    side->has_slept = 1;
    if (side->has_timer) {
        side->has_timer  = 0;
        now             += LONG_TIME;
    } else {
        model_await(&side->has_doorbell);
    }
}

/* The clock and the kernel. A doorbell here orders no access. */

uint64_t world_ticks(void)
{
    return 3 * now;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    *time = (struct timespec){now / UCT_REPLAY_NSEC_PER_SEC,
                              now % UCT_REPLAY_NSEC_PER_SEC};
    return 0;
}

int timerfd_settime(int fd, int flags, const struct itimerspec *when,
                    struct itimerspec *old)
{
    side_of(fd)->has_timer = 1;
    return 0;
}

int epoll_ctl(int epoll, int op, int fd, struct epoll_event *event)
{
    if (op == EPOLL_CTL_ADD) {
        side_of(epoll)->conn = event->data.ptr;
    }

    return 0;
}

int epoll_wait(int epoll, struct epoll_event *events, int room, int timeout)
{
    events[0].data.ptr = side_of(epoll)->conn;
    return side_of(epoll)->has_doorbell;
}

ucs_status_t uct_replay_socket_connect(uct_replay_socket_t *sock,
                                       uint64_t process_id, uint64_t iface_id)
{
    *sock = (uct_replay_socket_t){.fd.value = CLIENT_FD, .end = UCS_INPROGRESS};
    return UCS_OK;
}

ucs_status_t uct_replay_socket_accept(uct_replay_socket_t *sock,
                                      const uct_replay_fd_t *listener)
{
    *sock = (uct_replay_socket_t){.fd.value  = SERVER_FD,
                                  .peer_salt = SALT,
                                  .has_fifo  = 1,
                                  .end       = UCS_INPROGRESS};
    return UCS_OK;
}

ucs_status_t uct_replay_socket_send(const uct_replay_socket_t *sock,
                                    uct_replay_ctrl_t ctrl, int fd)
{
    side_of((sock->fd.value == CLIENT_FD) ? SERVER_FD : CLIENT_FD)
            ->has_doorbell = 1;
    return UCS_OK;
}

void uct_replay_socket_receive(uct_replay_socket_t *sock)
{
    side_of(sock->fd.value)->has_doorbell = 0;
}

int uct_replay_socket_take_file(uct_replay_socket_t *sock)
{
    return sock->fd.value;
}

uint64_t uct_replay_random(void)
{
    return SALT;
}

uint64_t uct_replay_process_id(void)
{
    return 0;
}

void ucs_log_dispatch(const char *file, unsigned line, const char *function,
                      ucs_log_level_t level, ucs_log_component_config_t *config,
                      const char *format, ...)
{
    model_fail("the transport logged an error");
}

/* Shared memory, which is only ever the FIFO */

ucs_status_t uct_replay_shm_open(uct_replay_shm_t *shm, int fd, uint64_t offset,
                                 uint64_t length)
{
    *shm = (uct_replay_shm_t){.start  = (char *)&world_memory.fifo,
                              .length = length};
    return UCS_OK;
}

ucs_status_t uct_replay_shm_create(uct_replay_shm_t *shm, const char *name,
                                   size_t length, uct_replay_memfd_fill_t fill,
                                   ucs_log_level_t log_level)
{
    return uct_replay_shm_open(shm, -1, 0, length);
}

void uct_replay_shm_close_file(uct_replay_shm_t *shm)
{
}

int uct_replay_shm_is_whole(uct_replay_shm_t *shm, uint64_t round)
{
    return 1;
}

/* Direct access */

void uct_replay_direct_init(uct_replay_direct_t *direct,
                            uct_replay_conn_t *conn, uint64_t process_id)
{
    *direct = (uct_replay_direct_t){
        .conn          = conn,
        .is_impossible = !conn->poller->sched->settings.direct,
        .file.value    = -1};
}

ucs_status_t uct_replay_direct_copy(uct_replay_direct_t *direct,
                                    uct_replay_verb_t verb,
                                    uct_replay_transfer_t *transfer)
{
    memcpy((void *)transfer->remote_addr, (const void *)transfer->local_addr,
           transfer->length);
    uct_replay_transfer_skip(transfer, transfer->length);
    ++direct->conn->num_direct_copies;
    return UCS_OK;
}

/* All data travels inside the FIFO, so the scheduler and the bounce buffer have
 * no work */

int uct_replay_sched_is_done(uct_replay_sched_t *sched, uint64_t sn)
{
    return 1;
}

void uct_replay_sched_issue_idle(uct_replay_sched_t *sched)
{
}

void uct_replay_sched_use_region(uct_replay_sched_t *sched,
                                 uct_replay_region_t *used)
{
}

void uct_replay_tx_end_chunk(uct_replay_tx_t *tx)
{
}

int uct_replay_tx_stamp_chunks(uct_replay_tx_t *tx)
{
    return 0;
}

void uct_replay_mem_set_host(uct_replay_mem_t *mem, uint64_t start,
                             uint64_t end)
{
    *mem = (uct_replay_mem_t){.type  = UCS_MEMORY_TYPE_HOST,
                              .start = start,
                              .end   = end};
}
