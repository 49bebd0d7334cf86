/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Writing a client's messages, puts and gets as records */

#include "config.h"

#include "client.h"

#include <sched.h>

/* In ticks, so from about 10 ms to a few seconds */
#define UCT_REPLAY_PATIENCE_MIN UCS_BIT(25)
#define UCT_REPLAY_PATIENCE_MAX UCS_BIT(33)

static uct_replay_bounce_t *
uct_replay_client_next_bounce(const uct_replay_client_t *client)
{
    return &client->bounces[client->num_bounced % UCT_REPLAY_CLIENT_BOUNCES];
}

/* The server keeps a fence among its own copies, but a get's are here */
static int uct_replay_client_is_fenced(const uct_replay_client_t *client)
{
    uct_replay_mover_t *mover = client->link.hub->guard.mover;

    return (client->wants_fence && (client->get_end > client->acked)) ||
           ((mover->fence_sn != 0) &&
            !uct_replay_mover_has_landed(mover, mover->fence_sn));
}

static UCS_F_ALWAYS_INLINE int
uct_replay_client_can_write(uct_replay_client_t *client)
{
    return !uct_replay_client_is_writing(client) &&
           (client->abandoned_end <= client->acked) &&
           !uct_replay_client_is_fenced(client) &&
           uct_replay_outbox_has_room(&client->link.outbox);
}

static int uct_replay_client_can_track(const uct_replay_client_t *client)
{
    return uct_replay_client_has_ticket(client) &&
           ((client->bounces == NULL) ||
            !uct_replay_client_next_bounce(client)->is_taken);
}

int uct_replay_client_has_resources(uct_replay_client_t *client)
{
    if (ucs_unlikely(client->link.status != UCS_OK)) {
        return client->link.is_closed &&
               (client->has_reported || !client->must_report) &&
               uct_replay_client_has_ticket(client);
    }

    /* An operation is worth a try once the kernel has taken the ring */
    if (ucs_unlikely(client->link.outbox.is_held_back) &&
        (uct_replay_outbox_open(&client->link.outbox) == UCS_ERR_NO_RESOURCE)) {
        return 0;
    }

    return uct_replay_client_can_write(client) &&
           uct_replay_client_can_track(client);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_replay_client_admit(uct_replay_client_t *client)
{
    ucs_status_t status;

    if (ucs_unlikely(client->link.status != UCS_OK)) {
        return uct_replay_client_check(client);
    }

    status = uct_replay_client_can_write(client) ?
                     uct_replay_outbox_open(&client->link.outbox) :
                     UCS_ERR_NO_RESOURCE;
    if (ucs_unlikely(status != UCS_OK)) {
        uct_replay_client_await(client);
        return status;
    }

    client->link.outbox.is_fenced |= client->wants_fence;
    client->wants_fence            = 0;
    return UCS_OK;
}

ucs_status_t
uct_replay_client_reserve(uct_replay_client_t *client, char **data_p)
{
    const ucs_status_t status = uct_replay_client_admit(client);

    if (ucs_likely(status == UCS_OK)) {
        *data_p = (char *)uct_replay_outbox_reserve(
                          &client->link.outbox,
                          uct_replay_record_size(UCT_REPLAY_RECORD_MESSAGE,
                                                 UCT_REPLAY_MESSAGE_MAX)) +
                  UCT_REPLAY_MESSAGE_OFFSET;
    }

    return status;
}

void uct_replay_client_post(uct_replay_client_t *client, uint8_t id,
                            unsigned length)
{
    uct_replay_outbox_push(
            &client->link.outbox,
            (uct_replay_record_t){.type   = UCT_REPLAY_RECORD_MESSAGE,
                                  .id     = id,
                                  .length = length},
            1);
    uct_replay_outbox_commit(&client->link.outbox);
}

ucs_status_t uct_replay_client_begin(uct_replay_client_t *client,
                                     uct_replay_verb_t verb, int is_blocking)
{
    uct_replay_request_t *request = &client->request;
    const ucs_status_t status     = uct_replay_client_admit(client);

    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    if (ucs_unlikely(!uct_replay_client_can_track(client))) {
        return UCS_ERR_NO_RESOURCE;
    }

    request->verb        = verb;
    request->is_blocking = is_blocking;
    request->length      = 0;
    request->num_parts   = 0;
    request->next_part   = 0;
    request->ticket      = NULL;
    request->bounce      = NULL;
    uct_replay_side_init(&request->local, "local", client->known);
    return UCS_OK;
}

static uct_replay_part_t *
uct_replay_request_part(uct_replay_request_t *request, unsigned index)
{
    return (index == 0) ? &request->first_part : &request->more_parts[index];
}

static ucs_status_t uct_replay_client_resolve(uct_replay_client_t *client,
                                              const uct_replay_part_t *part,
                                              const uct_replay_mem_t **mem_p)
{
    uct_replay_side_t *local = &client->request.local;
    const uct_replay_source_t *source;

    /* What is registered, or mapped by the peer, is host memory. That spares a
     * question to the driver for each row. */
    if ((part->memh == NULL) &&
        !uct_replay_mem_contains(&local->mem, part->local_addr, part->length)) {
        source = uct_replay_outbox_find_source(&client->link.outbox,
                                               part->local_addr, 0);
        if (source->share.is_registered || (source->segment_id != 0)) {
            uct_replay_mem_set_host(&local->mem, source->share.map.start,
                                    source->share.map.end);
        }
    }

    return uct_replay_side_resolve(local, part->memh, part->local_addr,
                                   part->length, mem_p);
}

ucs_status_t uct_replay_client_add(uct_replay_client_t *client,
                                   const uct_replay_part_t *part)
{
    uct_replay_request_t *request = &client->request;
    const uct_replay_mem_t *mem;
    ucs_status_t status;

    if (ucs_unlikely(
                (part->rkey == UCT_INVALID_RKEY) ||
                !uct_replay_range_is_valid(part->remote_addr, part->length))) {
        uct_replay_error(
                "%zu bytes at %p in another process need a key, and a possible range",
                part->length, (void *)part->remote_addr);
        return UCS_ERR_INVALID_PARAM;
    }

    status = uct_replay_client_resolve(client, part, &mem);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    if ((request->num_parts > 0) && (request->more_parts == NULL)) {
        request->more_parts = uct_replay_calloc(UCT_REPLAY_MAX_OP_PIECES *
                                                        sizeof(*part),
                                                "the parts of an operation");
        if (request->more_parts == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
    }

    *uct_replay_request_part(request, request->num_parts++)  = *part;
    request->length                                         += part->length;
    return UCS_OK;
}

ucs_status_t uct_replay_client_add_bounce(uct_replay_client_t *client,
                                          uct_replay_part_t part,
                                          uct_unpack_callback_t unpack,
                                          void *arg)
{
    uct_replay_bounce_t *bounce;

    if (client->bounces == NULL) {
        client->bounces = uct_replay_calloc(UCT_REPLAY_CLIENT_BOUNCES *
                                                    sizeof(*bounce),
                                            "buffered gets");
        if (client->bounces == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
    }

    bounce          = uct_replay_client_next_bounce(client);
    bounce->unpack  = unpack;
    bounce->arg     = arg;
    bounce->length  = part.length;
    part.local_addr = (uintptr_t)bounce->data;

    client->request.bounce = bounce;
    client->request.local.mem =
            uct_replay_host_mem(part.local_addr, part.local_addr + part.length);
    return uct_replay_client_add(client, &part);
}

static ucs_status_t uct_replay_client_write_get(uct_replay_client_t *client,
                                                uct_replay_transfer_t *transfer)
{
    uct_replay_outbox_t *outbox = &client->link.outbox;
    size_t length;

    while (transfer->length > 0) {
        if (((client->next_get - client->first_get) ==
             UCT_REPLAY_CLIENT_GETS) ||
            !uct_replay_outbox_has_room(outbox)) {
            return UCS_ERR_NO_RESOURCE;
        }

        length = ucs_min(transfer->length, UCT_REPLAY_RECORD_MAX_DATA);
        *uct_replay_client_get_at(client, client->next_get++) =
                (uct_replay_get_t){.position    = outbox->tail,
                                   .remote_addr = transfer->remote_addr,
                                   .local_addr  = transfer->local_addr,
                                   .length      = length,
                                   .mem         = *transfer->mem};
        uct_replay_outbox_push(
                outbox,
                (uct_replay_record_t){.type    = UCT_REPLAY_RECORD_GET,
                                      .length  = length,
                                      .key     = transfer->key,
                                      .address = transfer->remote_addr,
                                      .offset  = transfer->op_length},
                1);
        client->get_end = outbox->tail;
        uct_replay_transfer_skip(transfer, length);
    }

    return UCS_OK;
}

static ucs_status_t uct_replay_client_write_part(uct_replay_client_t *client,
                                                 uct_replay_part_t *part)
{
    const uct_replay_request_t *request = &client->request;
    uct_replay_transfer_t transfer      = {.key = part->rkey ^ client->key_mask,
                                           .remote_addr = part->remote_addr,
                                           .local_addr  = part->local_addr,
                                           .length      = part->length,
                                           .op_length   = request->length,
                                           .may_share   = !request->is_blocking};
    ucs_status_t status = uct_replay_client_resolve(client, part,
                                                    &transfer.mem);

    if (ucs_likely(status == UCS_OK)) {
        status = (request->verb == UCT_REPLAY_PUT) ?
                         uct_replay_outbox_write(&client->link.outbox,
                                                 &transfer) :
                         uct_replay_client_write_get(client, &transfer);
    }

    part->remote_addr = transfer.remote_addr;
    part->local_addr  = transfer.local_addr;
    part->length      = transfer.length;
    return status;
}

ucs_status_t uct_replay_client_write(uct_replay_client_t *client)
{
    uct_replay_request_t *request = &client->request;
    uct_replay_outbox_t *outbox   = &client->link.outbox;
    const uint64_t before         = outbox->tail;
    ucs_status_t status           = UCS_OK;

    while (uct_replay_client_is_writing(client) && (status == UCS_OK)) {
        status = uct_replay_client_write_part(
                client, uct_replay_request_part(request, request->next_part));
        request->next_part += (status == UCS_OK);
    }

    if (outbox->tail != before) {
        client->rma_end = outbox->tail;
        uct_replay_outbox_commit_soon(outbox);
    }

    if ((status == UCS_OK) && (request->ticket != NULL)) {
        request->ticket->end = outbox->tail;
    }

    return status;
}

static int uct_replay_client_is_blocked(const uct_replay_client_t *client)
{
    return uct_replay_client_is_writing(client) ||
           ((client->request.verb == UCT_REPLAY_PUT) ?
                    uct_replay_outbox_is_copying(&client->link.outbox) :
                    (client->rma_end > client->acked));
}

/* Gives the caller its buffer back. Doing the operation again does no harm. */
static void
uct_replay_client_abandon(uct_replay_client_t *client, uint64_t start)
{
    uct_replay_mover_t *mover = client->link.hub->guard.mover;
    uct_replay_get_t *get;
    uint64_t index;

    for (index = client->unanswered_get; index != client->next_get; ++index) {
        get             = uct_replay_client_get_at(client, index);
        get->local_addr = (get->position >= start) ? 0 : get->local_addr;
    }

    uct_replay_mover_wait(mover, mover->last_sn);
    client->link.outbox.is_held_back = 0;
    client->request.num_parts        = 0;
    client->abandoned_end            = client->rma_end;
    client->patience = ucs_min(2 * client->patience, UCT_REPLAY_PATIENCE_MAX);
}

/*
 * A short operation must be over when its call returns. But the peer may be
 * stopped, or stuck behind a message for us, so this does not wait for ever.
 */
static ucs_status_t
uct_replay_client_block(uct_replay_client_t *client, uint64_t start)
{
    uct_replay_link_t *link = &client->link;
    const uint64_t began_at = uct_replay_ticks();

    client->patience = ucs_max(client->patience, UCT_REPLAY_PATIENCE_MIN);
    while (!link->is_closed && uct_replay_client_is_blocked(client)) {
        if ((int64_t)(uct_replay_ticks() - ucs_max(began_at, link->moved_at)) >
            (int64_t)client->patience) {
            uct_replay_client_abandon(client, start);
            return UCS_ERR_NO_RESOURCE;
        }

        uct_replay_mover_pump(link->hub->guard.mover);
        uct_replay_hub_poll(link->hub, 0);
        if (link->has_nudged) {
            sched_yield();
        }
    }

    client->patience = 0;
    return (client->rma_end <= client->acked) ? UCS_OK : link->status;
}

ucs_status_t uct_replay_client_end(uct_replay_client_t *client,
                                   ucs_status_t status, uct_completion_t *comp)
{
    uct_replay_request_t *request     = &client->request;
    const uct_replay_outbox_t *outbox = &client->link.outbox;
    const uint64_t start              = outbox->tail;

    if (ucs_likely(status == UCS_OK)) {
        status = uct_replay_client_write(client);
    }

    /* With nothing written, the endpoint is as it was */
    if (ucs_unlikely(outbox->tail == start) &&
        (status != UCS_ERR_NO_RESOURCE)) {
        request->num_parts = 0;
        return status;
    }

    uct_replay_client_await(client);
    if ((status == UCS_OK) && (request->verb == UCT_REPLAY_PUT) &&
        (outbox->borrowed_end <= start)) {
        return UCS_OK;
    }

    uct_replay_link_fail(&client->link, status);
    if (request->is_blocking) {
        return uct_replay_client_block(client, start);
    }

    if (request->bounce != NULL) {
        request->bounce->is_taken = 1;
        ++client->num_bounced;
    }

    request->ticket = uct_replay_client_add_ticket(
            client,
            (uct_replay_ticket_t){.comp   = comp,
                                  .bounce = request->bounce,
                                  .start  = start,
                                  .end    = (status == UCS_OK) ? outbox->tail :
                                                                 UINT64_MAX});
    return UCS_INPROGRESS;
}
