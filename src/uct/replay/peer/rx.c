/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Decoding a peer's records, and keeping the segments that they name */

#include "config.h"

#include "rx.h"

#include "uct/replay/mem/resolve.h"

void uct_replay_inbox_init(uct_replay_inbox_t *inbox, uct_replay_socket_t *sock,
                           uct_replay_guard_t *guard)
{
    inbox->socket             = sock;
    inbox->guard              = guard;
    inbox->origin.is_internal = 1;
}

ucs_status_t uct_replay_inbox_open(uct_replay_inbox_t *inbox)
{
    ucs_status_t status;

    if (!inbox->socket->has_ring) {
        return UCS_OK;
    }

    status = uct_replay_segment_open(&inbox->ring_memory,
                                     uct_replay_socket_take_file(inbox->socket),
                                     0, sizeof(*inbox->ring));
    if (status != UCS_OK) {
        return status;
    }

    if (inbox->ring_memory.watch != NULL) {
        return uct_replay_ring_corrupt("its file has no seal");
    }

    inbox->ring = (uct_replay_ring_t *)inbox->ring_memory.start;
    return UCS_OK;
}

static void uct_replay_inbox_unmap(uct_replay_inbox_t *inbox, unsigned id)
{
    if (inbox->segments[id] != NULL) {
        uct_replay_segment_close(inbox->segments[id]);
        free(inbox->segments[id]);
        inbox->segments[id] = NULL;
    }
}

void uct_replay_inbox_close(uct_replay_inbox_t *inbox)
{
    unsigned id;

    uct_replay_mover_detach(inbox->guard->mover, &inbox->origin);
    uct_replay_inbox_drop_steps(inbox);
    for (id = 0; id < UCT_REPLAY_MAX_SEGMENTS; ++id) {
        uct_replay_inbox_unmap(inbox, id);
    }

    uct_replay_segment_close(&inbox->ring_memory);
    inbox->ring = NULL;
}

static ucs_status_t uct_replay_inbox_map(uct_replay_inbox_t *inbox,
                                         const uct_replay_record_t *record)
{
    uct_replay_segment_t **segment_p = &inbox->segments[record->id];
    int fd;

    if (*segment_p != NULL) {
        return uct_replay_ring_corrupt("a segment is mapped twice");
    }

    *segment_p = uct_replay_calloc(sizeof(**segment_p), "a segment");
    if (*segment_p == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    fd = uct_replay_socket_take_file(inbox->socket);
    if (fd >= 0) {
        return uct_replay_segment_open(*segment_p, fd, record->offset,
                                       record->address);
    }

    return UCS_STATUS_IS_ERR(inbox->socket->end) ?
                   inbox->socket->end :
                   uct_replay_ring_corrupt("a segment came with no file");
}

/* Returns NULL, or what is wrong with the record */
static const char *uct_replay_inbox_check(const uct_replay_inbox_t *inbox,
                                          const uct_replay_record_t *record)
{
    switch (record->type) {
    case UCT_REPLAY_RECORD_MESSAGE:
        if ((record->id >= UCT_AM_ID_MAX) ||
            (record->length > UCT_REPLAY_MESSAGE_MAX)) {
            return "a message has an impossible id or length";
        }
        break;
    case UCT_REPLAY_RECORD_INLINE:
    case UCT_REPLAY_RECORD_SHARED:
    case UCT_REPLAY_RECORD_GET:
        if ((record->length == 0) ||
            (record->length > UCT_REPLAY_RECORD_MAX_DATA)) {
            return "a copy has an impossible length";
        }
        break;
    case UCT_REPLAY_RECORD_UNMAP:
        if (!record->is_fenced) {
            return "a segment is unmapped with no fence";
        }
        break;
    case UCT_REPLAY_RECORD_PAD:
    case UCT_REPLAY_RECORD_MAP:
        break;
    default:
        return "a record is of no known type";
    }

    if (record->id >= UCT_REPLAY_MAX_SEGMENTS) {
        return "a segment has an impossible id";
    }

    return (uct_replay_record_size(record->type, record->length) >
            uct_replay_ring_to_end(inbox->head)) ?
                   "a record runs past its end" :
                   NULL;
}

static ucs_status_t uct_replay_inbox_locate_shared(uct_replay_inbox_t *inbox,
                                                   uct_replay_item_t *item)
{
    item->segment = inbox->segments[item->record.id];
    if ((item->segment == NULL) ||
        !uct_replay_range_contains(0, item->segment->length,
                                   item->record.offset, item->record.length)) {
        return uct_replay_ring_corrupt("data lies outside its segment");
    }

    item->data = item->segment->start + item->record.offset;
    return UCS_OK;
}

/* Returns UCS_INPROGRESS for a record that was only for the inbox itself */
static ucs_status_t
uct_replay_inbox_decode(uct_replay_inbox_t *inbox, uct_replay_item_t *item)
{
    char *slot = (char *)uct_replay_ring_slot(inbox->ring, inbox->head);
    ucs_status_t status = UCS_OK;

    item->segment = &inbox->ring_memory;
    switch (item->record.type) {
    case UCT_REPLAY_RECORD_MESSAGE:
        item->data = slot + UCT_REPLAY_MESSAGE_OFFSET;
        return UCS_OK;
    case UCT_REPLAY_RECORD_INLINE:
    case UCT_REPLAY_RECORD_GET:
        item->data = slot + UCT_REPLAY_INLINE_OFFSET;
        return UCS_OK;
    case UCT_REPLAY_RECORD_SHARED:
        return uct_replay_inbox_locate_shared(inbox, item);
    case UCT_REPLAY_RECORD_PAD:
        inbox->head += uct_replay_ring_to_end(inbox->head);
        return UCS_INPROGRESS;
    case UCT_REPLAY_RECORD_MAP:
        status = uct_replay_inbox_map(inbox, &item->record);
        break;
    default:
        uct_replay_inbox_unmap(inbox, item->record.id);
    }

    uct_replay_inbox_pop(inbox, item);
    return (status == UCS_OK) ? UCS_INPROGRESS : status;
}

static ucs_status_t
uct_replay_inbox_peek_any(uct_replay_inbox_t *inbox, uct_replay_item_t *item)
{
    const char *problem;
    ucs_status_t status;

    if (!uct_replay_inbox_has_record(inbox)) {
        return UCS_ERR_NO_RESOURCE;
    }

    item->record = uct_replay_ring_slot(inbox->ring, inbox->head)->record;
    /* Or the compiler might read the ring again in place of the copy */
    atomic_signal_fence(memory_order_seq_cst);

    problem = uct_replay_inbox_check(inbox, &item->record);
    if (ucs_unlikely(problem != NULL)) {
        return uct_replay_ring_corrupt(problem);
    }

    if (item->record.is_fenced && uct_replay_inbox_has_steps(inbox)) {
        status = uct_replay_inbox_settle(inbox);
        if ((status != UCS_OK) || uct_replay_inbox_has_steps(inbox)) {
            return (status != UCS_OK) ? status : UCS_ERR_NO_RESOURCE;
        }
    }

    /* After the fence: what a message vouches for may have changed under us */
    return ucs_unlikely(inbox->head >= inbox->ring->cancel_at) ?
                   UCS_ERR_CANCELED :
                   uct_replay_inbox_decode(inbox, item);
}

ucs_status_t
uct_replay_inbox_peek(uct_replay_inbox_t *inbox, uct_replay_item_t *item)
{
    ucs_status_t status;
    unsigned count;

    for (count = 0; count < UCT_REPLAY_INBOX_ROUND; ++count) {
        status = uct_replay_inbox_peek_any(inbox, item);
        if (ucs_likely(status != UCS_INPROGRESS)) {
            return status;
        }
    }

    return UCS_ERR_NO_RESOURCE;
}

ucs_status_t uct_replay_inbox_audit(const uct_replay_inbox_t *inbox)
{
    /* The tail moves after the stamps, so it is read before them */
    if ((inbox->ring != NULL) && (inbox->ring->tail > inbox->head) &&
        !uct_replay_inbox_has_record(inbox)) {
        return uct_replay_ring_corrupt("a record has lost its stamp");
    }

    return UCS_OK;
}
