/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Checking and decoding a peer's elements, and mapping the shared files that
 * they name */

#include "config.h"

#include "rx.h"

#include "uct/replay/mem/resolve.h"

void uct_replay_rx_init(uct_replay_rx_t *rx, uct_replay_socket_t *sock,
                        uct_replay_sched_t *sched)
{
    rx->socket                = sock;
    rx->sched                 = sched;
    rx->submitter.is_internal = 1;
}

ucs_status_t uct_replay_rx_open(uct_replay_rx_t *rx)
{
    ucs_status_t status;

    if (!rx->socket->has_fifo) {
        return UCS_OK;
    }

    status = uct_replay_shm_open(&rx->fifo_shm,
                                 uct_replay_socket_take_file(rx->socket), 0,
                                 sizeof(*rx->fifo));
    if (status != UCS_OK) {
        return status;
    }

    if (rx->fifo_shm.watch != NULL) {
        return uct_replay_fifo_corrupt("its file has no seal");
    }

    rx->fifo = (uct_replay_fifo_t *)rx->fifo_shm.start;
    return UCS_OK;
}

static void uct_replay_rx_unmap(uct_replay_rx_t *rx, unsigned id)
{
    if (rx->mappings[id] != NULL) {
        uct_replay_shm_close(&rx->mappings[id]->shm);
        free(rx->mappings[id]);
        rx->mappings[id] = NULL;
    }
}

void uct_replay_rx_close(uct_replay_rx_t *rx)
{
    unsigned id;

    uct_replay_sched_detach(rx->sched, &rx->submitter);
    uct_replay_rx_drop_steps(rx);
    for (id = 0; id < UCT_REPLAY_MAX_SHMS; ++id) {
        uct_replay_rx_unmap(rx, id);
    }

    uct_replay_shm_close(&rx->fifo_shm);
    rx->fifo = NULL;
}

static ucs_status_t
uct_replay_rx_map(uct_replay_rx_t *rx, const uct_replay_hdr_t *hdr)
{
    uct_replay_rx_mapping_t *mapping;
    int fd;

    if (rx->mappings[hdr->id] != NULL) {
        return uct_replay_fifo_corrupt("a shared file is mapped twice");
    }

    mapping = uct_replay_calloc(sizeof(*mapping), "a mapping of a peer's file");
    if (mapping == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    mapping->share_id     = hdr->key;
    mapping->origin       = hdr->origin;
    rx->mappings[hdr->id] = mapping;

    /* The writer may have exited, and the segment with it. Its messages must
     * still arrive, so only an element that needs the segment fails. */
    if (hdr->type == UCT_REPLAY_ELEM_ATTACH) {
        if (!uct_replay_shm_attach(&mapping->shm, (int)hdr->length, hdr->offset,
                                   hdr->address)) {
            uct_replay_system_status(UCS_LOG_LEVEL_DIAG,
                                     "attach a peer's System V segment", errno);
        }
        return UCS_OK;
    }

    fd = uct_replay_socket_take_file(rx->socket);
    if (fd >= 0) {
        return uct_replay_shm_open(&mapping->shm, fd, hdr->offset,
                                   hdr->address);
    }

    return UCS_STATUS_IS_ERR(rx->socket->end) ?
                   rx->socket->end :
                   uct_replay_fifo_corrupt("a map element came with no file");
}

/* Returns NULL, or what is wrong with the header */
static const char *
uct_replay_rx_check(const uct_replay_rx_t *rx, const uct_replay_hdr_t *hdr)
{
    uct_replay_amo_t amo;

    switch (hdr->type) {
    case UCT_REPLAY_ELEM_MESSAGE:
        if ((hdr->id >= UCT_AM_ID_MAX) ||
            (hdr->length > UCT_REPLAY_MESSAGE_MAX)) {
            return "a message has an impossible id or length";
        }
        break;
    case UCT_REPLAY_ELEM_INLINE:
    case UCT_REPLAY_ELEM_SHARED:
    case UCT_REPLAY_ELEM_GET:
        if ((hdr->length == 0) || (hdr->length > UCT_REPLAY_ELEM_MAX_DATA)) {
            return "a copy has an impossible length";
        }
        break;
    case UCT_REPLAY_ELEM_AMO:
    case UCT_REPLAY_ELEM_FETCH:
        amo = uct_replay_hdr_amo(hdr);
        if (!uct_replay_amo_is_valid(&amo)) {
            return "an atomic operation has an impossible code, size or alignment";
        }
        break;
    case UCT_REPLAY_ELEM_UNMAP:
        if (!hdr->is_fenced) {
            return "a shared file is unmapped with no fence";
        }
        break;
    case UCT_REPLAY_ELEM_PAD:
    case UCT_REPLAY_ELEM_MAP:
    case UCT_REPLAY_ELEM_ATTACH:
        break;
    default:
        return "an element is of no known type";
    }

    if (hdr->id >= UCT_REPLAY_MAX_SHMS) {
        return "a shared file has an impossible id";
    }

    return (uct_replay_elem_size(hdr->type, hdr->length) >
            uct_replay_fifo_to_end(rx->head)) ?
                   "an element runs past the end of the FIFO" :
                   NULL;
}

static ucs_status_t
uct_replay_rx_locate_shared(uct_replay_rx_t *rx, uct_replay_item_t *item)
{
    uct_replay_rx_mapping_t *mapping = rx->mappings[item->hdr.id];

    if (ucs_unlikely((mapping != NULL) && (mapping->shm.start == NULL))) {
        uct_replay_error(
                "a peer sends from a System V segment that cannot be attached");
        return UCS_ERR_IO_ERROR;
    }

    if ((mapping == NULL) ||
        !uct_replay_range_contains(0, mapping->shm.length, item->hdr.offset,
                                   item->hdr.length)) {
        return uct_replay_fifo_corrupt("data lies outside its shared file");
    }

    item->shm  = &mapping->shm;
    item->data = item->shm->start + item->hdr.offset;
    return UCS_OK;
}

/* Returns UCS_INPROGRESS for an element that it handled itself: padding, map or
 * unmap */
static ucs_status_t
uct_replay_rx_decode(uct_replay_rx_t *rx, uct_replay_item_t *item)
{
    char *elem          = (char *)uct_replay_fifo_elem(rx->fifo, rx->head);
    ucs_status_t status = UCS_OK;

    item->shm = &rx->fifo_shm;
    switch (item->hdr.type) {
    case UCT_REPLAY_ELEM_MESSAGE:
        item->data = elem + UCT_REPLAY_MESSAGE_OFFSET;
        return UCS_OK;
    case UCT_REPLAY_ELEM_INLINE:
    case UCT_REPLAY_ELEM_GET:
    case UCT_REPLAY_ELEM_AMO:
    case UCT_REPLAY_ELEM_FETCH:
        item->data = elem + UCT_REPLAY_INLINE_OFFSET;
        return UCS_OK;
    case UCT_REPLAY_ELEM_SHARED:
        return uct_replay_rx_locate_shared(rx, item);
    case UCT_REPLAY_ELEM_PAD:
        rx->head += uct_replay_fifo_to_end(rx->head);
        return UCS_INPROGRESS;
    case UCT_REPLAY_ELEM_MAP:
    case UCT_REPLAY_ELEM_ATTACH:
        status = uct_replay_rx_map(rx, &item->hdr);
        break;
    default:
        uct_replay_rx_unmap(rx, item->hdr.id);
    }

    uct_replay_rx_pop(rx, item);
    return (status == UCS_OK) ? UCS_INPROGRESS : status;
}

static ucs_status_t
uct_replay_rx_peek_any(uct_replay_rx_t *rx, uct_replay_item_t *item)
{
    const char *problem;
    ucs_status_t status;

    if (!uct_replay_rx_has_elem(rx)) {
        return UCS_ERR_NO_RESOURCE;
    }

    item->hdr = uct_replay_fifo_elem(rx->fifo, rx->head)->hdr;
    /* Stop the compiler from reading the FIFO again in place of our copy */
    atomic_signal_fence(memory_order_seq_cst);

    problem = uct_replay_rx_check(rx, &item->hdr);
    if (ucs_unlikely(problem != NULL)) {
        return uct_replay_fifo_corrupt(problem);
    }

    if (item->hdr.is_fenced) {
        status = uct_replay_rx_has_steps(rx) ? uct_replay_rx_finish_steps(rx) :
                                               UCS_OK;
        if ((status != UCS_OK) || uct_replay_rx_has_steps(rx)) {
            return (status != UCS_OK) ? status : UCS_ERR_NO_RESOURCE;
        }

        /* Other threads must see the earlier copies before this one */
        uct_replay_keep_order();
    }

    /* Check this after waiting for the fence. If the writer cancelled
     * meanwhile, earlier puts may have copied reused buffers, and no message
     * may announce them. */
    return ucs_unlikely(rx->head >= rx->fifo->cancel_at) ?
                   UCS_ERR_CANCELED :
                   uct_replay_rx_decode(rx, item);
}

ucs_status_t uct_replay_rx_peek(uct_replay_rx_t *rx, uct_replay_item_t *item)
{
    ucs_status_t status;
    unsigned count;

    for (count = 0; count < UCT_REPLAY_RX_ROUND; ++count) {
        status = uct_replay_rx_peek_any(rx, item);
        if (ucs_likely(status != UCS_INPROGRESS)) {
            return status;
        }
    }

    return UCS_ERR_NO_RESOURCE;
}

int uct_replay_rx_lock_puts(uct_replay_rx_t *rx)
{
    uint64_t holder = rx->fifo->puts_lock;

    rx->has_puts_lock =
            (holder != UCT_REPLAY_PUTS_BY_WRITER) &&
            atomic_compare_exchange_strong(&rx->fifo->puts_lock, &holder,
                                           UCT_REPLAY_PUTS_BY_READER);
    return rx->has_puts_lock;
}

uct_replay_rx_mapping_t *
uct_replay_rx_find_mapping(const uct_replay_rx_t *rx, uint64_t address)
{
    uct_replay_rx_mapping_t *mapping, *newest = NULL;
    unsigned id;

    for (id = UCT_REPLAY_MAX_BLOCKS; id < UCT_REPLAY_MAX_SHMS; ++id) {
        mapping = rx->mappings[id];
        if ((mapping != NULL) &&
            ((address - mapping->origin) < mapping->shm.length) &&
            ((newest == NULL) || (mapping->share_id > newest->share_id))) {
            newest = mapping;
        }
    }

    return newest;
}

ucs_status_t uct_replay_rx_audit(const uct_replay_rx_t *rx)
{
    /* The writer stores the tail after the stamps, so read the tail first */
    if ((rx->fifo != NULL) && (rx->fifo->tail > rx->head) &&
        !uct_replay_rx_has_elem(rx)) {
        return uct_replay_fifo_corrupt("an element has lost its stamp");
    }

    return UCS_OK;
}
