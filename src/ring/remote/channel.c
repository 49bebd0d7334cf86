/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "channel.h"

#include "ucs/tls_name.h"

#include <ucs/debug/log_def.h>

#include <stdlib.h>
#include <string.h>

static ucs_status_t
ring_channel_on_message(void *arg, void *data, size_t length, unsigned flags)
{
    const struct ring_listener *listener = arg;

    if (length == listener->handler.length) {
        return listener->handler.on_message(listener->ring, data);
    }

    ucs_warn(
            "ucx_replay: dropping a message of %zu bytes, which should have %zu",
            length, listener->handler.length);
    return UCS_OK;
}

static ucs_status_t ring_channel_open_iface(ring_channel_t *channel,
                                            ring_t *ring,
                                            uct_error_handler_t on_error)
{
    const uct_iface_params_t params = {
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                      UCT_IFACE_PARAM_FIELD_DEVICE |
                      UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                      UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG,
        .open_mode       = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode.device     = {.tl_name = UCT_REPLAY_TL_NAME},
        .err_handler     = on_error,
        .err_handler_arg = ring};
    uct_iface_config_t *config;
    ucs_status_t status;

    status = uct_md_iface_config_read(ring->md, UCT_REPLAY_TL_NAME, NULL, NULL,
                                      &config);
    if (status != UCS_OK) {
        return status;
    }

    /* A request needs the owner anyway, so writing past it gains nothing */
    status = uct_config_modify(config, "REPLAY_COPY_DIRECT", "n");
    if (status == UCS_OK) {
        status = uct_iface_open(ring->md, channel->worker, &params, config,
                                &channel->iface);
    }

    uct_config_release(config);
    return status;
}

static ucs_status_t ring_channel_init(ring_channel_t *channel, ring_t *ring,
                                      const ring_handler_t *handlers,
                                      uct_error_handler_t on_error)
{
    struct ring_listener *listener;
    ucs_status_t status;

    status = ucs_async_context_create(UCS_ASYNC_MODE_POLL, &channel->async);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_worker_create(channel->async, UCS_THREAD_MODE_SERIALIZED,
                               &channel->worker);
    if (status != UCS_OK) {
        return status;
    }

    status = ring_channel_open_iface(channel, ring, on_error);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_iface_get_address(channel->iface, (void *)&channel->address);
    if (status != UCS_OK) {
        return status;
    }

    ucs_carray_for_each(listener, channel->listeners,
                        ucs_static_array_size(channel->listeners)) {
        *listener = (struct ring_listener){ring, *(handlers++)};
        status = uct_iface_set_am_handler(channel->iface, listener->handler.id,
                                          ring_channel_on_message, listener, 0);
        if (status != UCS_OK) {
            return status;
        }
    }

    return UCS_OK;
}

ucs_status_t ring_channel_open(ring_channel_t *channel, ring_t *ring,
                               const ring_handler_t *handlers,
                               uct_error_handler_t on_error)
{
    ucs_status_t status;

    ring->plugin->fork_block();
    status = ring_channel_init(channel, ring, handlers, on_error);
    ring->plugin->fork_unblock();
    return status;
}

void ring_channel_close(ring_channel_t *channel, const ring_t *ring)
{
    ring->plugin->fork_block();
    if (channel->iface != NULL) {
        uct_iface_close(channel->iface);
    }

    if (channel->worker != NULL) {
        uct_worker_destroy(channel->worker);
    }

    if (channel->async != NULL) {
        ucs_async_context_destroy(channel->async);
    }
    ring->plugin->fork_unblock();

    memset(channel, 0, sizeof(*channel));
}

ucs_status_t ring_channel_connect(ring_channel_t *channel,
                                  const ring_address_t *address,
                                  ring_link_t *link)
{
    const uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                                  UCT_EP_PARAM_FIELD_IFACE_ADDR,
                                    .iface      = channel->iface,
                                    .iface_addr = (const void *)address};

    return uct_ep_create(&params, &link->ep);
}

ucs_status_t ring_channel_arm(ring_channel_t *channel, int *fd_p)
{
    ucs_status_t status;

    status = uct_iface_event_fd_get(channel->iface, fd_p);
    if (status != UCS_OK) {
        return status;
    }

    /* A reply, not the completion of a put, ends a transfer */
    return uct_iface_event_arm(channel->iface, UCT_EVENT_RECV);
}

ucs_status_t ring_link_send(ring_link_t *link, ring_message_id_t id,
                            const void *message, size_t length)
{
    const uct_iov_t iov = {.buffer = (void *)message,
                           .length = length,
                           .count  = 1};

    return uct_ep_am_short_iov(link->ep, id, &iov, 1);
}

/* The ring's progress, which called this, goes on to send */
static ucs_status_t ring_link_on_room(uct_pending_req_t *request)
{
    ucs_container_of(request, ring_link_t, wakeup)->awaits_room = 0;
    return UCS_OK;
}

ucs_status_t ring_link_await_room(ring_link_t *link)
{
    ucs_status_t status = UCS_OK;

    if (!link->awaits_room) {
        link->wakeup.func = ring_link_on_room;
        status            = uct_ep_pending_add(link->ep, &link->wakeup, 0);
        link->awaits_room = (status == UCS_OK);
    }

    return status;
}

static void ring_link_on_purge(uct_pending_req_t *request, void *arg)
{
    ring_link_on_room(request);
}

void ring_link_close(ring_link_t *link)
{
    if (link->ep != NULL) {
        uct_ep_pending_purge(link->ep, ring_link_on_purge, NULL);
        uct_ep_destroy(link->ep);
        link->ep = NULL;
    }
}
