/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Carrying out another process's requests, within what its keys allow */

#include "config.h"

#include "conn.h"

#include "uct/replay/mem/resolve.h"

typedef struct {
    uct_replay_link_t super;
    uct_replay_known_t known;
    unsigned budget; /* what is left of it in this poll */
    size_t replied;  /* of the get at the head of the ring */
} uct_replay_server_t;

/* A request that has been let in */
typedef struct {
    uct_replay_step_t *step;
    uct_replay_side_t side;
    const uct_replay_mem_t *mem;
} uct_replay_grant_t;

static uct_replay_server_t *uct_replay_server(uct_replay_link_t *link)
{
    return ucs_derived_of(link, uct_replay_server_t);
}

static ucs_status_t
uct_replay_server_admit(uct_replay_link_t *link, const uct_replay_item_t *item,
                        unsigned access, uct_replay_grant_t *grant)
{
    const uct_replay_record_t *record = &item->record;
    uct_replay_region_t *region       = uct_replay_region_find(record->key);

    if (ucs_likely(region != NULL)) {
        grant->step = uct_replay_inbox_step(&link->inbox, item, region);
        if (grant->step == NULL) {
            return UCS_ERR_NO_RESOURCE;
        }
    }

    /* The access first: if it is a later registration's, so is the key */
    if (ucs_unlikely((region == NULL) || !(region->peer_access & access) ||
                     (region->key != record->key))) {
        uct_replay_error(
                "a peer's key 0x%lx is not that of any memory that it may %s",
                record->key,
                (access == UCT_MD_MEM_ACCESS_REMOTE_PUT) ? "write" : "read");
        return UCS_ERR_INVALID_PARAM;
    }

    uct_replay_side_init(&grant->side, "peer's target",
                         &uct_replay_server(link)->known);
    return uct_replay_side_resolve(&grant->side, region, record->address,
                                   record->length, &grant->mem);
}

static ucs_status_t
uct_replay_server_put(uct_replay_link_t *link, const uct_replay_item_t *item)
{
    uct_replay_grant_t grant;
    const ucs_status_t status =
            uct_replay_server_admit(link, item, UCT_MD_MEM_ACCESS_REMOTE_PUT,
                                    &grant);

    return (status == UCS_OK) ?
                   uct_replay_inbox_land(&link->inbox, item, grant.step,
                                         item->record.address, grant.mem) :
                   status;
}

static ucs_status_t uct_replay_server_reply(uct_replay_server_t *server,
                                            const uct_replay_record_t *get,
                                            const uct_replay_grant_t *grant)
{
    uct_replay_outbox_t *outbox    = &server->super.outbox;
    const uint64_t address         = get->address + server->replied;
    const uint64_t before          = outbox->tail;
    uct_replay_transfer_t transfer = {.remote_addr = address,
                                      .local_addr  = address,
                                      .length = get->length - server->replied,
                                      .mem    = grant->mem,
                                      .op_length = ucs_max(get->offset,
                                                           get->length),
                                      .may_share = 1};
    const ucs_status_t status      = uct_replay_outbox_write(outbox, &transfer);

    server->replied = (status == UCS_OK) ? 0 : (get->length - transfer.length);
    if (outbox->tail != before) {
        grant->step->reply_end = outbox->tail;
        grant->step->sn = ucs_max(grant->step->sn, outbox->origin.last_sn);
    }

    return status;
}

static ucs_status_t
uct_replay_server_get(uct_replay_link_t *link, const uct_replay_item_t *item)
{
    uct_replay_grant_t grant;
    ucs_status_t status;

    if (ucs_unlikely(uct_replay_link_is_hung_up(link))) {
        return UCS_ERR_CANCELED;
    }

    /* A get that is answered in parts is read again, and may have changed */
    if (ucs_unlikely(uct_replay_server(link)->replied >= item->record.length)) {
        return uct_replay_ring_corrupt("a get has shrunk");
    }

    status = uct_replay_outbox_open(&link->outbox);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_server_admit(link, item, UCT_MD_MEM_ACCESS_REMOTE_GET,
                                     &grant);
    if (status == UCS_OK) {
        status = uct_replay_server_reply(uct_replay_server(link), &item->record,
                                         &grant);
    }

    if (status == UCS_OK) {
        uct_replay_inbox_pop(&link->inbox, item);
    }

    return status;
}

static ucs_status_t uct_replay_server_deliver(uct_replay_link_t *link,
                                              const uct_replay_item_t *item)
{
    const uct_am_handler_t *handler = &link->hub->iface->am[item->record.id];
    uct_replay_server_t *server     = uct_replay_server(link);

    if (server->budget == 0) {
        link->hub->has_work = 1;
        return UCS_ERR_NO_RESOURCE;
    }

    --server->budget;
    link->hub->is_delivering = 1;
    handler->cb(handler->arg, item->data, item->record.length, 0);
    link->hub->is_delivering = 0;
    uct_replay_inbox_pop(&link->inbox, item);
    return link->status;
}

static ucs_status_t
uct_replay_server_take(uct_replay_link_t *link, const uct_replay_item_t *item)
{
    switch (item->record.type) {
    case UCT_REPLAY_RECORD_MESSAGE:
        return uct_replay_server_deliver(link, item);
    case UCT_REPLAY_RECORD_GET:
        return uct_replay_server_get(link, item);
    default:
        return uct_replay_server_put(link, item);
    }
}

/* A message that ends a pause is likely alone. A whole round, and its look for
 * more, would only delay the user's answer. */
static int uct_replay_server_deliver_lone(uct_replay_link_t *link)
{
    uct_replay_item_t item;
    const ucs_status_t status = uct_replay_inbox_peek(&link->inbox, &item);

    uct_replay_link_fail(link, status);
    return (status == UCS_OK) &&
           (item.record.type == UCT_REPLAY_RECORD_MESSAGE) &&
           (uct_replay_server_deliver(link, &item) == UCS_OK);
}

/* What a client wrote before it went is still carried out */
static int uct_replay_server_is_over(uct_replay_link_t *link)
{
    if (ucs_likely(!uct_replay_link_is_hung_up(link))) {
        return link->status != UCS_OK;
    }

    if ((link->status == UCS_OK) && (link->inbox.ring == NULL) &&
        link->socket.has_ring) {
        return 0;
    }

    return (link->status != UCS_OK) ||
           (!uct_replay_inbox_has_record(&link->inbox) &&
            !uct_replay_inbox_has_steps(&link->inbox));
}

static unsigned uct_replay_server_poll(uct_replay_link_t *link, unsigned budget)
{
    uct_replay_server_t *server = uct_replay_server(link);
    const uint64_t tail         = link->outbox.tail;

    /* A handler that calls progress must keep its message, and not get it again
     */
    if (ucs_unlikely(link->hub->is_delivering)) {
        return 0;
    }

    server->budget = budget;
    if (link->is_idle && uct_replay_server_deliver_lone(link)) {
        return 1;
    }

    if (link->socket.end != UCS_ERR_CONNECTION_RESET) {
        uct_replay_link_fail(link, link->socket.end);
    }

    if (ucs_likely(link->status == UCS_OK)) {
        uct_replay_link_read(link, uct_replay_server_take);
    }

    if ((link->outbox.tail != tail) && (link->status == UCS_OK)) {
        uct_replay_outbox_commit(&link->outbox);
    }

    link->is_waiting = (link->outbox.ring != NULL) &&
                       uct_replay_inbox_has_steps(&link->inbox) &&
                       (link->outbox.done != link->outbox.tail);
    if (ucs_unlikely(uct_replay_server_is_over(link))) {
        uct_replay_link_destroy(link);
    }

    return budget - server->budget;
}

static void uct_replay_server_free(uct_replay_link_t *link)
{
    free(uct_replay_server(link));
}

static const uct_replay_link_ops_t uct_replay_server_ops = {
    .poll = uct_replay_server_poll, .free = uct_replay_server_free};

ucs_status_t uct_replay_server_accept(uct_replay_hub_t *hub)
{
    uct_replay_server_t *server = calloc(1, sizeof(*server));
    uct_replay_link_t *link     = &server->super;
    ucs_status_t status;

    if (server == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_replay_socket_accept(&link->socket, &hub->listener);
    if (status != UCS_OK) {
        free(server);
        return status;
    }

    link->is_server = 1;
    uct_replay_link_fail(link, uct_replay_link_init(link, hub,
                                                    &uct_replay_server_ops));
    uct_replay_socket_receive(&link->socket);
    uct_replay_link_heat(link);
    hub->has_work = 1;
    return UCS_OK;
}
