/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Accepting connections from other processes, and polling them in turn */

#include "config.h"

#include "conn.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

/* Ticks between checks of the sockets, each of which is a system call: about 10
 * us while some server is inactive and depends on its doorbell, and otherwise
 * 0.3 ms */
#define UCT_REPLAY_POLLER_CHECK        UCS_BIT(15)
#define UCT_REPLAY_POLLER_CHECK_SELDOM UCS_BIT(20)

#define UCT_REPLAY_POLLER_EVENTS 64

ucs_status_t
uct_replay_poller_watch(uct_replay_poller_t *poller, int fd, void *conn)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = conn};

    return (epoll_ctl(poller->epoll.value, EPOLL_CTL_ADD, fd, &event) == 0) ?
                   UCS_OK :
                   uct_replay_system_error("watch a file descriptor", errno);
}

static int uct_replay_poller_take_spare(uct_replay_poller_t *poller)
{
    uct_replay_fd_begin();
    return uct_replay_fd_end(&poller->spare, eventfd(0, EFD_CLOEXEC));
}

static void uct_replay_poller_close_fds(uct_replay_poller_t *poller)
{
    uct_replay_fd_close(&poller->listener);
    uct_replay_fd_close(&poller->spare);
    uct_replay_fd_close(&poller->timer);
    uct_replay_fd_close(&poller->epoll);
}

static ucs_status_t uct_replay_poller_open(uct_replay_poller_t *poller,
                                           uint64_t iface_id, int wake_fd)
{
    ucs_status_t status;

    uct_replay_fd_begin();
    if (!uct_replay_fd_end(&poller->epoll, epoll_create1(EPOLL_CLOEXEC)) ||
        !uct_replay_poller_take_spare(poller)) {
        return uct_replay_system_error("create the wake-up eventfd", errno);
    }

    status = uct_replay_socket_listen(&poller->listener,
                                      uct_replay_process_id(), iface_id);
    if (status == UCS_OK) {
        status = uct_replay_poller_watch(poller, poller->listener.value,
                                         &poller->listener);
    }

    return (status == UCS_OK) ? uct_replay_poller_watch(poller, wake_fd, NULL) :
                                status;
}

ucs_status_t uct_replay_poller_init(uct_replay_poller_t *poller,
                                    uct_base_iface_t *iface,
                                    uct_replay_sched_t *sched,
                                    uint64_t iface_id, int wake_fd)
{
    ucs_status_t status;

    *poller = (uct_replay_poller_t){.iface          = iface,
                                    .sched          = sched,
                                    .listener.value = -1,
                                    .spare.value    = -1,
                                    .timer.value    = -1};
    ucs_list_head_init(&poller->conns);
    ucs_list_head_init(&poller->active_conns);

    status = uct_replay_poller_open(poller, iface_id, wake_fd);
    if (status != UCS_OK) {
        uct_replay_poller_close_fds(poller);
        return status;
    }

    return UCS_OK;
}

/* Accepts one client only to tell it why it is refused, since it would
 * otherwise wait for ever. Returns zero if none was waiting. */
static int
uct_replay_poller_refuse(uct_replay_poller_t *poller, ucs_status_t why)
{
    uct_replay_socket_t sock;
    ucs_status_t status;

    uct_replay_fd_close(&poller->spare);
    status = uct_replay_socket_accept(&sock, &poller->listener);
    if (status == UCS_OK) {
        uct_replay_socket_close(&sock, why);
    }

    uct_replay_poller_take_spare(poller);
    return (status == UCS_OK) || (status == UCS_ERR_REJECTED);
}

void uct_replay_poller_cleanup(uct_replay_poller_t *poller)
{
    uct_replay_sched_lock(poller->sched);
    while (!ucs_list_is_empty(&poller->conns)) {
        uct_replay_conn_destroy(
                ucs_list_head(&poller->conns, uct_replay_conn_t, link));
    }
    uct_replay_sched_unlock(poller->sched);

    /* Tell clients that were never accepted that we closed, or they would think
     * that we died */
    while (uct_replay_poller_refuse(poller, UCS_OK)) {
    }

    uct_replay_poller_close_fds(poller);
}

static void uct_replay_poller_accept(uct_replay_poller_t *poller)
{
    ucs_status_t status = UCS_OK;
    unsigned count;

    /* Another thread may have taken its place during the last shortage */
    if (poller->spare.value < 0) {
        uct_replay_poller_take_spare(poller);
    }

    for (count = 0;
         (count < UCT_REPLAY_POLLER_EVENTS) && (status != UCS_ERR_NO_ELEM);
         ++count) {
        status = uct_replay_server_accept(poller);
        if ((status != UCS_ERR_EXCEEDS_LIMIT) &&
            (status != UCS_ERR_NO_MEMORY)) {
            continue;
        }

        if (!uct_replay_poller_refuse(poller, status)) {
            return;
        }

        poller->shortage = status;
        uct_replay_system_error("accept a peer", (status == UCS_ERR_NO_MEMORY) ?
                                                         ENOMEM :
                                                         EMFILE);
    }
}

static void uct_replay_poller_sweep(uct_replay_poller_t *poller)
{
    uct_replay_conn_t *conn;

    poller->swept_generation = uct_replay_share_generation;
    ucs_list_for_each(conn, &poller->conns, link) {
        if (uct_replay_tx_must_sweep(&conn->tx)) {
            uct_replay_conn_activate(conn);
        }
    }
}

/* Zero stops the timer. Either way, this clears an earlier expiry. */
static void
uct_replay_poller_set_timer(uct_replay_poller_t *poller, uint64_t nsec)
{
    const struct itimerspec when = {
        .it_value = {.tv_sec  = nsec / UCT_REPLAY_NSEC_PER_SEC,
                     .tv_nsec = nsec % UCT_REPLAY_NSEC_PER_SEC}};

    timerfd_settime(poller->timer.value, TFD_TIMER_ABSTIME, &when, NULL);
}

/* Returns zero if there can be no timer */
static int uct_replay_poller_open_timer(uct_replay_poller_t *poller)
{
    if (poller->timer.value < 0) {
        uct_replay_fd_begin();
        if (uct_replay_fd_end(&poller->timer,
                              timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) &&
            (uct_replay_poller_watch(poller, poller->timer.value,
                                     &poller->timer) != UCS_OK)) {
            uct_replay_fd_close(&poller->timer);
        }
    }

    return poller->timer.value >= 0;
}

void uct_replay_poller_check(uct_replay_poller_t *poller)
{
    struct epoll_event events[UCT_REPLAY_POLLER_EVENTS];
    const int count = epoll_wait(poller->epoll.value, events,
                                 UCT_REPLAY_POLLER_EVENTS, 0);
    uct_replay_conn_t *conn;
    int i;

    ++poller->num_checks;
    for (i = 0; i < count; ++i) {
        if (events[i].data.ptr == &poller->listener) {
            uct_replay_poller_accept(poller);
        } else if (events[i].data.ptr == &poller->timer) {
            uct_replay_poller_set_timer(poller, 0);
        } else if (events[i].data.ptr != NULL) {
            conn = events[i].data.ptr;
            uct_replay_socket_receive(&conn->socket);
            uct_replay_conn_activate(conn);
        }
    }

    if (poller->swept_generation != uct_replay_share_generation) {
        uct_replay_poller_sweep(poller);
    }
}

/* Moves the first active connection to the back of the list, and returns it */
static uct_replay_conn_t *
uct_replay_poller_next_turn(uct_replay_poller_t *poller)
{
    uct_replay_conn_t *conn = ucs_list_head(&poller->active_conns,
                                            uct_replay_conn_t, active_link);

    if (poller->num_active > 1) {
        ucs_list_del(&conn->active_link);
        ucs_list_add_tail(&poller->active_conns, &conn->active_link);
    }

    return conn;
}

/* A callback may activate, deactivate or destroy any connection, so each turn
 * reads the list again */
static unsigned uct_replay_poller_poll_conns(uct_replay_poller_t *poller,
                                             unsigned budget, uint64_t now)
{
    unsigned count = 0;
    uct_replay_conn_t *conn;
    unsigned turns;

    for (turns = poller->num_active; (turns > 0) && (poller->num_active > 0);
         --turns) {
        conn = uct_replay_poller_next_turn(poller);
        if (!uct_replay_conn_needs_poll(conn, now)) {
            continue;
        }

        ++conn->refcount;
        count += conn->ops->poll(conn, budget - count);
        if (conn->is_active) {
            uct_replay_conn_check_activity(conn, now);
        }
        uct_replay_conn_put(conn);

        if ((count > 0) && (count == budget) && (turns > 1)) {
            return count;
        }
    }

    /* Rotate, so that another connection has the first claim on the budget and
     * the scheduler next time */
    if (poller->num_active > 1) {
        uct_replay_poller_next_turn(poller);
    }

    return count;
}

static unsigned uct_replay_poller_run(uct_replay_poller_t *poller,
                                      unsigned budget, uint64_t now)
{
    uct_replay_sched_t *sched = poller->sched;
    const unsigned count = uct_replay_poller_poll_conns(poller, budget, now);

    if (sched->num_open_segments > 0) {
        uct_replay_sched_issue(sched);
    }

    return count;
}

unsigned uct_replay_poller_poll(uct_replay_poller_t *poller, unsigned budget)
{
    const uint64_t now = uct_replay_ticks();

    poller->has_work = 0;
    if (ucs_unlikely((now - poller->checked_at) >=
                     ((poller->num_active_servers == poller->num_servers) ?
                              UCT_REPLAY_POLLER_CHECK_SELDOM :
                              UCT_REPLAY_POLLER_CHECK))) {
        poller->checked_at = now;
        uct_replay_poller_check(poller);
    }

    /* Its client is the likeliest to write next, and a doorbell after a pause
     * takes tens of microseconds */
    if ((poller->last_server != NULL) &&
        ucs_unlikely(uct_replay_rx_has_elem(&poller->last_server->rx))) {
        uct_replay_conn_activate(poller->last_server);
    }

    return (poller->num_active > 0) ?
                   uct_replay_poller_run(poller, budget, now) :
                   0;
}

ucs_status_t uct_replay_poller_arm(uct_replay_poller_t *poller)
{
    uint64_t wake_at = UINT64_MAX;
    uct_replay_conn_t *conn;

    poller->has_work = 0;
    uct_replay_poller_check(poller);

    /* A writer in mid-stream would ring an armed doorbell for every put */
    uct_replay_poller_run(poller, 0, uct_replay_ticks());
    if (poller->has_work) {
        return UCS_ERR_BUSY;
    }

    ucs_list_for_each(conn, &poller->active_conns, active_link) {
        uct_replay_conn_arm_doorbell(conn);
        if (conn->status == UCS_OK) {
            uct_replay_conn_fail(conn, uct_replay_rx_audit(&conn->rx));
        }
    }

    /* Poll with no budget, to find any work that arrived before the doorbells
     * were armed */
    uct_replay_poller_run(poller, 0, uct_replay_ticks());
    ucs_list_for_each(conn, &poller->active_conns, active_link) {
        poller->has_work |= !uct_replay_conn_may_sleep(conn);
        wake_at           = ucs_min(wake_at, conn->wake_at ?: UINT64_MAX);
    }

    if (poller->has_work) {
        return UCS_ERR_BUSY;
    }

    /* With no timer, the connections just wait for their peers */
    if ((wake_at != UINT64_MAX) && uct_replay_poller_open_timer(poller)) {
        uct_replay_poller_set_timer(poller, wake_at);
    }

    return UCS_OK;
}
