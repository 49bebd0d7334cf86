/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A client's lifetime and progress: replies, completions and the peer's end */

#include "config.h"

#include "client.h"

static uct_replay_client_t *uct_replay_client(uct_replay_link_t *link)
{
    return ucs_container_of(link, uct_replay_client_t, link);
}

static uct_replay_ticket_t *
uct_replay_client_ticket_at(uct_replay_client_t *client, uint64_t index)
{
    return &client->tickets[index % UCT_REPLAY_CLIENT_TICKETS];
}

uct_replay_ticket_t *uct_replay_client_add_ticket(uct_replay_client_t *client,
                                                  uct_replay_ticket_t ticket)
{
    uct_replay_ticket_t *added =
            uct_replay_client_ticket_at(client, client->next_ticket++);

    *added = ticket;
    uct_replay_client_await(client);
    return added;
}

/* Where a reply goes is ours to know: the peer only says what it answers */
static ucs_status_t uct_replay_client_take_reply(uct_replay_link_t *link,
                                                 const uct_replay_item_t *item)
{
    const uct_replay_record_t *record = &item->record;
    uct_replay_client_t *client       = uct_replay_client(link);
    uct_replay_get_t *get             = uct_replay_client_get_at(client,
                                                                 client->unanswered_get);
    uct_replay_step_t *step;
    ucs_status_t status;

    if (((record->type != UCT_REPLAY_RECORD_INLINE) &&
         (record->type != UCT_REPLAY_RECORD_SHARED)) ||
        (client->unanswered_get == client->next_get) ||
        (record->address != get->remote_addr) ||
        (record->length > get->length)) {
        return uct_replay_ring_corrupt("a reply answers no get");
    }

    step = uct_replay_inbox_step(&link->inbox, item, NULL);
    if (step == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    if (get->local_addr == 0) {
        uct_replay_inbox_pop(&link->inbox, item);
    } else {
        status = uct_replay_inbox_land(&link->inbox, item, step,
                                       get->local_addr, &get->mem);
        if (status != UCS_OK) {
            return status;
        }
        get->local_addr += record->length;
    }

    get->sn                 = step->sn;
    get->remote_addr       += record->length;
    get->length            -= record->length;
    client->unanswered_get += (get->length == 0);
    return UCS_OK;
}

/* The server's word is not enough for a get, whose bytes land here */
static ucs_status_t uct_replay_client_take_acks(uct_replay_client_t *client)
{
    const uct_replay_inbox_t *inbox = &client->link.inbox;
    const uint64_t done             = client->link.outbox.done;
    const uct_replay_get_t *get;

    for (; client->first_get != client->next_get; ++client->first_get) {
        get = uct_replay_client_get_at(client, client->first_get);
        if (get->position >= done) {
            break;
        }

        if ((client->first_get == client->unanswered_get) ||
            !uct_replay_mover_has_landed(inbox->guard->mover, get->sn)) {
            return uct_replay_ring_corrupt("a get was done before its reply");
        }
    }

    client->acked = done;
    return UCS_OK;
}

static void uct_replay_client_advance(uct_replay_client_t *client)
{
    uct_replay_link_t *link = &client->link;
    /* Read first, as all that the peer did before its end still counts */
    const ucs_status_t end = link->socket.end;

    uct_replay_link_read(link, uct_replay_client_take_reply);
    if (link->status == UCS_OK) {
        uct_replay_link_fail(link, uct_replay_client_take_acks(client));
    }

    if (ucs_unlikely(end != UCS_INPROGRESS) && (link->status == UCS_OK)) {
        uct_replay_log((end == UCS_OK)                   ? UCS_LOG_LEVEL_DEBUG :
                       (end == UCS_ERR_CONNECTION_RESET) ? UCS_LOG_LEVEL_DIAG :
                                                           UCS_LOG_LEVEL_ERROR,
                       "the peer ended the connection: %s",
                       ucs_status_string(end));
        uct_replay_link_fail(link,
                             (end == UCS_OK) ? UCS_ERR_CONNECTION_RESET : end);
    }

    if (uct_replay_client_is_writing(client) && (link->status == UCS_OK)) {
        uct_replay_link_fail(link, uct_replay_client_write(client));
    }
}

static int uct_replay_client_has_lost(const uct_replay_client_t *client)
{
    return client->rma_end > client->acked;
}

static void uct_replay_client_close(uct_replay_client_t *client)
{
    uct_replay_link_t *link = &client->link;
    const uct_replay_ticket_t *ticket;
    uint64_t index;

    /* The user gets these buffers back. In a forked child, they are not ours.
     */
    for (index = client->first_ticket;
         (index != client->next_ticket) && (link->socket.descriptor.fd >= 0);
         ++index) {
        ticket = uct_replay_client_ticket_at(client, index);
        if ((ticket->end > client->acked) && (ticket->start < ticket->end)) {
            link->outbox.ring->cancel_at = ticket->start;
            break;
        }
    }

    if (uct_replay_client_is_writing(client)) {
        client->rma_end           = UINT64_MAX;
        client->request.num_parts = 0;
    }

    /* A peer that closes while nothing is under way has done no wrong */
    client->must_report |= (link->socket.end != UCS_OK) ||
                           uct_replay_client_has_lost(client) ||
                           (link->hub->num_checks < client->doubt_end);
    uct_replay_link_close(link);
}

/* On hearing of a failure, the user frees the buffers that it offered the peer
 */
static int uct_replay_client_is_peer_writing(const uct_replay_client_t *client)
{
    const uct_replay_link_t *link;

    if (client->link.socket.end != UCS_ERR_CONNECTION_RESET) {
        return 0;
    }

    uct_replay_hub_check(client->link.hub);
    ucs_list_for_each(link, &client->link.hub->links, all_link) {
        if (link->is_server &&
            (link->socket.peer_process_id == client->peer_process_id) &&
            (uct_replay_inbox_has_record(&link->inbox) ||
             uct_replay_inbox_has_steps(&link->inbox) ||
             (link->inbox.ring == NULL))) {
            return 1;
        }
    }

    return 0;
}

static int uct_replay_client_owes_report(const uct_replay_client_t *client)
{
    return client->must_report && !client->has_reported &&
           (client->link.status != UCS_ERR_CANCELED);
}

static void uct_replay_client_report(uct_replay_client_t *client)
{
    uct_replay_hub_t *hub = client->link.hub;

    if (uct_replay_client_is_peer_writing(client)) {
        return;
    }

    client->has_reported = 1;
    hub->has_work        = 1;
    if (uct_replay_client_has_lost(client)) {
        uct_replay_origin_fail(hub->guard.mover, client->origin, 0,
                               client->link.status);
    } else {
        uct_replay_origin_announce(hub->guard.mover, client->origin,
                                   client->link.status);
    }
}

static void uct_replay_client_complete(uct_replay_client_t *client)
{
    const uct_replay_ticket_t ticket =
            *uct_replay_client_ticket_at(client, client->first_ticket++);

    client->has_failed_ticket |= (ticket.end > client->acked);
    if (client->has_failed_ticket && (ticket.comp != NULL)) {
        uct_completion_update_status(ticket.comp, client->link.status);
    }

    if (ticket.bounce != NULL) {
        if (!client->has_failed_ticket) {
            ticket.bounce->unpack(ticket.bounce->arg, ticket.bounce->data,
                                  ticket.bounce->length);
        }
        ticket.bounce->is_taken = 0;
    }

    uct_replay_complete(ticket.comp);
}

static unsigned
uct_replay_client_retire(uct_replay_client_t *client, unsigned budget)
{
    unsigned count = 0;

    while ((client->first_ticket != client->next_ticket) &&
           (client->link.is_closed ||
            (uct_replay_client_ticket_at(client, client->first_ticket)->end <=
             client->acked))) {
        if (count == budget) {
            client->link.hub->has_work = 1;
            break;
        }

        uct_replay_client_complete(client);
        ++count;
    }

    return count;
}

static unsigned uct_replay_client_poll(uct_replay_link_t *link, unsigned budget)
{
    uct_replay_client_t *client = uct_replay_client(link);
    unsigned count              = 0;

    if (ucs_likely(link->status == UCS_OK)) {
        uct_replay_client_advance(client);
    }

    if (ucs_unlikely(link->status != UCS_OK) && !link->is_closed) {
        uct_replay_client_close(client);
    }

    /* The error handler runs after this poll, and so before the completions */
    if (ucs_unlikely(uct_replay_client_owes_report(client))) {
        uct_replay_client_report(client);
    } else {
        count = uct_replay_client_retire(client, budget);
    }

    link->is_waiting = (client->origin != NULL) &&
                       (uct_replay_client_is_busy(client) ||
                        uct_replay_client_owes_report(client) ||
                        !uct_replay_client_has_resources(client));
    return count;
}

static void uct_replay_client_free(uct_replay_link_t *link)
{
    uct_replay_client_t *client = uct_replay_client(link);

    free(client->request.more_parts);
    free(client->bounces);
    free(client);
}

static const uct_replay_link_ops_t uct_replay_client_ops = {
    .poll = uct_replay_client_poll, .free = uct_replay_client_free};

ucs_status_t uct_replay_client_create(uct_replay_hub_t *hub,
                                      uint64_t process_id, uint64_t iface_id,
                                      uct_replay_origin_t *origin,
                                      uct_replay_known_t *known,
                                      uct_replay_client_t **client_p)
{
    uct_replay_client_t *client = uct_replay_calloc(sizeof(*client),
                                                    "an endpoint");
    uct_replay_link_t *link     = &client->link;
    ucs_status_t status;

    if (client == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_replay_socket_connect(&link->socket, process_id, iface_id);
    if (status != UCS_OK) {
        free(client);
        return status;
    }

    status = uct_replay_link_init(link, hub, &uct_replay_client_ops);
    if (status != UCS_OK) {
        uct_replay_link_destroy(link);
        return status;
    }

    client->origin          = origin;
    client->known           = known;
    client->peer_process_id = process_id;
    client->key_mask        = uct_replay_key_mask(process_id);
    *client_p               = client;
    return UCS_OK;
}

/* What has landed by now still counts as a success */
static void uct_replay_client_cancel(uct_replay_client_t *client)
{
    uct_replay_link_t *link = &client->link;

    if (link->status == UCS_OK) {
        if (link->outbox.ring != NULL) {
            uct_replay_outbox_refresh(&link->outbox);
        }

        uct_replay_link_fail(link, uct_replay_client_take_acks(client));
        uct_replay_link_fail(link, UCS_ERR_CANCELED);
    }

    client->has_reported = 1;
    if (!link->is_closed) {
        uct_replay_client_close(client);
    }
}

void uct_replay_client_destroy(uct_replay_client_t *client)
{
    uct_replay_client_cancel(client);
    client->origin = NULL;
    uct_replay_client_retire(client, UINT_MAX);
    uct_replay_link_destroy(&client->link);
}

/* It takes nothing back, so its ticket has no records of its own */
static void
uct_replay_client_add_flush(uct_replay_client_t *client, uct_completion_t *comp)
{
    uct_replay_client_add_ticket(client,
                                 (uct_replay_ticket_t){.comp  = comp,
                                                       .start = client->rma_end,
                                                       .end = client->rma_end});
}

ucs_status_t uct_replay_client_flush(uct_replay_client_t *client,
                                     unsigned flags, uct_completion_t *comp)
{
    const int is_cancel = flags & UCT_FLUSH_FLAG_CANCEL;

    if (is_cancel && uct_replay_client_is_busy(client)) {
        uct_replay_client_cancel(client);
    }

    if (!uct_replay_client_is_busy(client)) {
        return (uct_replay_client_has_lost(client) && !is_cancel) ?
                       client->link.status :
                       UCS_OK;
    }

    if (comp == NULL) {
        return UCS_INPROGRESS;
    }

    if (!uct_replay_client_has_ticket(client)) {
        return UCS_ERR_NO_RESOURCE;
    }

    uct_replay_client_add_flush(client, comp);
    return UCS_INPROGRESS;
}

/* A busy client is always hot */
static int uct_replay_link_needs_flush(uct_replay_link_t *link)
{
    const uct_replay_client_t *client = uct_replay_client(link);

    /* A loss reaches the worker's flush only with its report */
    return !link->is_server && (uct_replay_client_is_busy(client) ||
                                (uct_replay_client_has_lost(client) &&
                                 uct_replay_client_owes_report(client)));
}

ucs_status_t
uct_replay_client_flush_all(uct_replay_hub_t *hub, uct_completion_t *comp)
{
    uct_replay_link_t *link;
    ucs_status_t status;

    ucs_list_for_each(link, &hub->hot_links, hot_link) {
        if (uct_replay_link_needs_flush(link) &&
            ((comp == NULL) ||
             !uct_replay_client_has_ticket(uct_replay_client(link)))) {
            uct_replay_mover_issue(hub->guard.mover);
            return (comp == NULL) ? UCS_INPROGRESS : UCS_ERR_NO_RESOURCE;
        }
    }

    status = uct_replay_mover_flush(hub->guard.mover, NULL, comp);
    if ((comp == NULL) || (status == UCS_ERR_NO_RESOURCE)) {
        return status;
    }

    ucs_list_for_each(link, &hub->hot_links, hot_link) {
        if (!uct_replay_link_needs_flush(link)) {
            continue;
        }

        if (status == UCS_INPROGRESS) {
            ++comp->count;
        } else {
            uct_completion_update_status(comp, status);
        }

        uct_replay_client_add_flush(uct_replay_client(link), comp);
        status = UCS_INPROGRESS;
    }

    return status;
}
