/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Meeting other processes, and polling the links to them in turn */

#include "config.h"

#include "conn.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

/* Ticks between two looks at the sockets, which cost a system call: about 10 us
 * if a request may be waiting behind a kick, and else 0.3 ms */
#define UCT_REPLAY_HUB_CHECK        UCS_BIT(15)
#define UCT_REPLAY_HUB_CHECK_SELDOM UCS_BIT(20)

#define UCT_REPLAY_HUB_EVENTS 64

ucs_status_t uct_replay_hub_watch(uct_replay_hub_t *hub, int fd, void *link)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = link};

    return (epoll_ctl(hub->poller.fd, EPOLL_CTL_ADD, fd, &event) == 0) ?
                   UCS_OK :
                   uct_replay_system_error("watch a descriptor", errno);
}

static int uct_replay_hub_take_spare(uct_replay_hub_t *hub)
{
    uct_replay_descriptor_begin();
    return uct_replay_descriptor_end(&hub->spare, eventfd(0, EFD_CLOEXEC));
}

static void uct_replay_hub_close_descriptors(uct_replay_hub_t *hub)
{
    uct_replay_descriptor_close(&hub->listener);
    uct_replay_descriptor_close(&hub->spare);
    uct_replay_descriptor_close(&hub->poller);
}

static ucs_status_t
uct_replay_hub_open(uct_replay_hub_t *hub, uint64_t iface_id, int wake_fd)
{
    ucs_status_t status;

    uct_replay_descriptor_begin();
    if (!uct_replay_descriptor_end(&hub->poller,
                                   epoll_create1(EPOLL_CLOEXEC)) ||
        !uct_replay_hub_take_spare(hub)) {
        return uct_replay_system_error("create the wake-up descriptor", errno);
    }

    status = uct_replay_socket_listen(&hub->listener, uct_replay_process_id(),
                                      iface_id);
    if (status == UCS_OK) {
        status = uct_replay_hub_watch(hub, hub->listener.fd, &hub->listener);
    }

    return (status == UCS_OK) ? uct_replay_hub_watch(hub, wake_fd, NULL) :
                                status;
}

ucs_status_t uct_replay_hub_init(uct_replay_hub_t *hub, uct_base_iface_t *iface,
                                 uct_replay_mover_t *mover, uint64_t iface_id,
                                 int wake_fd)
{
    ucs_status_t status;

    *hub = (uct_replay_hub_t){.iface       = iface,
                              .listener.fd = -1,
                              .spare.fd    = -1};
    ucs_list_head_init(&hub->links);
    ucs_list_head_init(&hub->hot_links);

    status = uct_replay_hub_open(hub, iface_id, wake_fd);
    if (status != UCS_OK) {
        uct_replay_hub_close_descriptors(hub);
        return status;
    }

    uct_replay_guard_init(&hub->guard, mover);
    return UCS_OK;
}

/* Or the client would wait for ever. Returns zero if nobody was refused. */
static int uct_replay_hub_refuse(uct_replay_hub_t *hub, ucs_status_t why)
{
    uct_replay_socket_t sock;
    ucs_status_t status;

    uct_replay_descriptor_close(&hub->spare);
    status = uct_replay_socket_accept(&sock, &hub->listener);
    if (status == UCS_OK) {
        uct_replay_socket_close(&sock, why);
    }

    uct_replay_hub_take_spare(hub);
    return (status == UCS_OK) || (status == UCS_ERR_REJECTED);
}

void uct_replay_hub_cleanup(uct_replay_hub_t *hub)
{
    uct_replay_guard_enter(&hub->guard);
    while (!ucs_list_is_empty(&hub->links)) {
        uct_replay_link_destroy(
                ucs_list_head(&hub->links, uct_replay_link_t, all_link));
    }
    uct_replay_guard_leave(&hub->guard);

    /* Clients that still wait are told of a close, and do not take it for death
     */
    while (uct_replay_hub_refuse(hub, UCS_OK)) {
    }

    uct_replay_guard_cleanup(&hub->guard);
    uct_replay_hub_close_descriptors(hub);
}

static void uct_replay_hub_accept(uct_replay_hub_t *hub)
{
    ucs_status_t status = UCS_OK;
    unsigned count;

    for (count = 0;
         (count < UCT_REPLAY_HUB_EVENTS) && (status != UCS_ERR_NO_ELEM);
         ++count) {
        status = uct_replay_server_accept(hub);
        if ((status != UCS_ERR_EXCEEDS_LIMIT) &&
            (status != UCS_ERR_NO_MEMORY)) {
            continue;
        }

        if (!uct_replay_hub_refuse(hub, status)) {
            return;
        }

        uct_replay_system_error("accept a peer", (status == UCS_ERR_NO_MEMORY) ?
                                                         ENOMEM :
                                                         EMFILE);
    }
}

static void uct_replay_hub_sweep(uct_replay_hub_t *hub)
{
    uct_replay_link_t *link;

    hub->swept_generation = uct_replay_share_generation;
    ucs_list_for_each(link, &hub->links, all_link) {
        if (uct_replay_outbox_must_sweep(&link->outbox)) {
            uct_replay_link_heat(link);
        }
    }
}

void uct_replay_hub_check(uct_replay_hub_t *hub)
{
    struct epoll_event events[UCT_REPLAY_HUB_EVENTS];
    const int count = epoll_wait(hub->poller.fd, events, UCT_REPLAY_HUB_EVENTS,
                                 0);
    uct_replay_link_t *link;
    int i;

    ++hub->num_checks;
    for (i = 0; i < count; ++i) {
        if (events[i].data.ptr == &hub->listener) {
            uct_replay_hub_accept(hub);
        } else if (events[i].data.ptr != NULL) {
            link = events[i].data.ptr;
            uct_replay_socket_receive(&link->socket);
            uct_replay_link_heat(link);
        }
    }

    if (hub->swept_generation != uct_replay_share_generation) {
        uct_replay_hub_sweep(hub);
    }
}

/* Sends the first hot link to the back, and returns it */
static uct_replay_link_t *uct_replay_hub_next_turn(uct_replay_hub_t *hub)
{
    uct_replay_link_t *link = ucs_list_head(&hub->hot_links, uct_replay_link_t,
                                            hot_link);

    if (hub->num_hot > 1) {
        ucs_list_del(&link->hot_link);
        ucs_list_add_tail(&hub->hot_links, &link->hot_link);
    }

    return link;
}

/* A callback may heat, cool or destroy any link, so each turn starts anew */
static unsigned
uct_replay_hub_poll_links(uct_replay_hub_t *hub, unsigned budget, uint64_t now)
{
    unsigned count = 0;
    uct_replay_link_t *link;
    unsigned turns;

    for (turns = hub->num_hot; (turns > 0) && (hub->num_hot > 0); --turns) {
        link = uct_replay_hub_next_turn(hub);
        if (!uct_replay_link_needs_poll(link, now)) {
            continue;
        }

        ++link->refcount;
        count += link->ops->poll(link, budget - count);
        if (link->is_hot) {
            uct_replay_link_tend(link, now);
        }
        uct_replay_link_put(link);

        if ((count > 0) && (count == budget) && (turns > 1)) {
            return count;
        }
    }

    /* Another link is first to the budget and the mover next time */
    if (hub->num_hot > 1) {
        uct_replay_hub_next_turn(hub);
    }

    return count;
}

static unsigned
uct_replay_hub_run(uct_replay_hub_t *hub, unsigned budget, uint64_t now)
{
    uct_replay_mover_t *mover = hub->guard.mover;
    const unsigned count      = uct_replay_hub_poll_links(hub, budget, now);

    if (mover->num_open_pieces > 0) {
        uct_replay_mover_issue(mover);
    }

    return count;
}

unsigned uct_replay_hub_poll(uct_replay_hub_t *hub, unsigned budget)
{
    const uint64_t now = uct_replay_ticks();

    hub->has_work = 0;
    if (ucs_unlikely((now - hub->checked_at) >=
                     ((hub->num_hot_servers == hub->num_servers) ?
                              UCT_REPLAY_HUB_CHECK_SELDOM :
                              UCT_REPLAY_HUB_CHECK))) {
        hub->checked_at = now;
        uct_replay_hub_check(hub);
    }

    return (hub->num_hot > 0) ? uct_replay_hub_run(hub, budget, now) : 0;
}

ucs_status_t uct_replay_hub_arm(uct_replay_hub_t *hub)
{
    uct_replay_link_t *link;

    hub->has_work = 0;
    uct_replay_hub_check(hub);
    ucs_list_for_each(link, &hub->hot_links, hot_link) {
        uct_replay_link_ask_kick(link);
        if (link->status == UCS_OK) {
            uct_replay_link_fail(link, uct_replay_inbox_audit(&link->inbox));
        }
    }

    /* With no budget, this finds all the work that came before the flags */
    uct_replay_hub_run(hub, 0, uct_replay_ticks());
    ucs_list_for_each(link, &hub->hot_links, hot_link) {
        hub->has_work |= link->outbox.is_held_back;
    }

    return hub->has_work ? UCS_ERR_BUSY : UCS_OK;
}
