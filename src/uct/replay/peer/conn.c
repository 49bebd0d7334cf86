/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "conn.h"

#include <sys/epoll.h>

ucs_status_t uct_replay_link_init(uct_replay_link_t *link,
                                  uct_replay_hub_t *hub,
                                  const uct_replay_link_ops_t *ops)
{
    link->ops      = ops;
    link->hub      = hub;
    link->refcount = 1;
    uct_replay_inbox_init(&link->inbox, &link->socket, &hub->guard);
    uct_replay_outbox_init(&link->outbox, &link->socket, hub->guard.mover);
    ucs_list_add_tail(&hub->links, &link->all_link);
    hub->num_servers += link->is_server;
    return uct_replay_hub_watch(hub, link->socket.descriptor.fd, link);
}

void uct_replay_link_close(uct_replay_link_t *link)
{
    if (link->is_closed) {
        return;
    }

    link->is_closed     = 1;
    link->hub->has_work = 1;
    link->is_waiting    = 0;

    /* The outbox's copies read regions that the inbox holds */
    uct_replay_outbox_close(&link->outbox);
    uct_replay_inbox_close(&link->inbox);

    /* A child between its vfork and its exec would keep it in the set */
    epoll_ctl(link->hub->poller.fd, EPOLL_CTL_DEL, link->socket.descriptor.fd,
              NULL);
    uct_replay_socket_close(&link->socket, (link->status == UCS_ERR_CANCELED) ?
                                                   UCS_OK :
                                                   link->status);
}

void uct_replay_link_heat_slow(uct_replay_link_t *link)
{
    link->is_hot   = 1;
    link->moved_at = uct_replay_ticks();
    ucs_list_add_tail(&link->hub->hot_links, &link->hot_link);
    ++link->hub->num_hot;
    link->hub->num_hot_servers += link->is_server;
}

static void uct_replay_link_cool(uct_replay_link_t *link)
{
    if (link->is_hot) {
        link->is_hot = 0;
        ucs_list_del(&link->hot_link);
        --link->hub->num_hot;
        link->hub->num_hot_servers -= link->is_server;
    }
}

void uct_replay_link_put(uct_replay_link_t *link)
{
    if (--link->refcount == 0) {
        link->ops->free(link);
    }
}

void uct_replay_link_destroy(uct_replay_link_t *link)
{
    uct_replay_link_close(link);
    uct_replay_link_cool(link);
    ucs_list_del(&link->all_link);
    link->hub->num_servers -= link->is_server;
    uct_replay_link_put(link);
}

static ucs_status_t uct_replay_link_begin_round(uct_replay_link_t *link)
{
    ucs_status_t status = uct_replay_outbox_advance(&link->outbox);

    if (ucs_unlikely(link->inbox.ring == NULL) && (status == UCS_OK)) {
        status = uct_replay_inbox_open(&link->inbox);
    }

    /* Nobody will read our replies to a client that has gone */
    return (status != UCS_OK) ?
                   status :
                   uct_replay_inbox_begin_round(&link->inbox,
                                                uct_replay_link_is_hung_up(
                                                        link) ?
                                                        UINT64_MAX :
                                                        link->outbox.done);
}

void uct_replay_link_read(uct_replay_link_t *link,
                          ucs_status_t (*take)(uct_replay_link_t *link,
                                               const uct_replay_item_t *item))
{
    ucs_status_t status = uct_replay_link_begin_round(link);
    uct_replay_item_t item;
    unsigned count;

    for (count = 0; (count < UCT_REPLAY_INBOX_ROUND) && (status == UCS_OK);
         ++count) {
        status = uct_replay_inbox_peek(&link->inbox, &item);
        if (status == UCS_OK) {
            status = take(link, &item);
        }
    }

    uct_replay_link_fail(link, status);
    if (link->status == UCS_OK) {
        uct_replay_link_fail(link, uct_replay_inbox_end_round(&link->inbox));
    }
}

/* Changes whenever the link gets on */
static uint64_t uct_replay_link_mark(const uct_replay_link_t *link)
{
    return link->inbox.head + link->inbox.first_step + link->outbox.tail +
           link->outbox.done + link->outbox.num_stamped +
           (link->inbox.ring != NULL);
}

static int uct_replay_link_is_busy(const uct_replay_link_t *link)
{
    return link->is_waiting || uct_replay_inbox_has_steps(&link->inbox) ||
           uct_replay_inbox_has_record(&link->inbox) ||
           uct_replay_outbox_is_copying(&link->outbox) ||
           uct_replay_outbox_must_sweep(&link->outbox) ||
           (!link->is_closed &&
            ((link->status != UCS_OK) || uct_replay_link_is_hung_up(link)));
}

void uct_replay_link_ask_kick(uct_replay_link_t *link)
{
    if (link->inbox.ring != NULL) {
        link->inbox.ring->reader_sleeps = 1;
    }

    if ((link->outbox.ring != NULL) &&
        (link->is_waiting || uct_replay_outbox_must_sweep(&link->outbox))) {
        link->outbox.ring->writer_sleeps = 1;
    }
}

/* Repeats what each side last said, so that a corrupt ring cannot hang either
 */
static void uct_replay_link_nudge(uct_replay_link_t *link)
{
    link->has_nudged = 1;
    if (link->inbox.ring != NULL) {
        uct_replay_inbox_publish(&link->inbox);
    }

    if (link->is_waiting && (link->outbox.ring != NULL)) {
        link->outbox.ring->reader_sleeps = 1;
        uct_replay_outbox_commit(&link->outbox);
    }
}

void uct_replay_link_tend(uct_replay_link_t *link, uint64_t now)
{
    const uint64_t mark = uct_replay_link_mark(link);

    if (mark != link->mark) {
        link->mark          = mark;
        link->moved_at      = now;
        link->is_idle       = 0;
        link->has_nudged    = 0;
        link->hub->moved_at = now;
        link->hub->has_work = 1;
        return;
    }

    link->is_idle = !uct_replay_link_is_busy(link);
    if (ucs_likely(!uct_replay_link_is_quiet(link, now))) {
        return;
    }

    if (link->status == UCS_OK) {
        uct_replay_link_fail(link, uct_replay_inbox_audit(&link->inbox));
    }

    if ((link->status == UCS_OK) && !link->has_nudged) {
        uct_replay_link_nudge(link);
    }

    if (!uct_replay_link_is_busy(link)) {
        uct_replay_link_ask_kick(link);
        if (!uct_replay_link_is_busy(link)) {
            link->has_nudged = 0;
            uct_replay_link_cool(link);
        }
    }
}
