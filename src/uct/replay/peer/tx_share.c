/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Sending memory that the reader maps and reads in place */

#include "config.h"

#include "tx.h"

#include "util/sysv.h"

#include <unistd.h>

/* Copying this much takes about as long as reading /proc/self/maps */
#define UCT_REPLAY_LOOK_MIN UCS_MBYTE

/* Small transfers add up to a look-up too. Each such look-up that finds private
 * memory doubles the amount, up to this many times. */
#define UCT_REPLAY_MAX_VAIN_LOOKS 8

uct_replay_source_t *
uct_replay_tx_find_source(uct_replay_tx_t *tx, uint64_t address, int may_look)
{
    const uint64_t generation = uct_replay_share_generation;
    const size_t map_max      = may_look ? tx->sched->settings.share_max : 0;
    uct_replay_source_t *source;

    if (ucs_unlikely(tx->source_generation != generation)) {
        tx->source_generation = generation;
        tx->num_sources       = 0;
    }

    ucs_carray_for_each(source, tx->sources,
                        ucs_min(tx->num_sources, UCT_REPLAY_TX_SOURCES)) {
        if ((address < source->share.map.start) ||
            (address >= source->share.map.end)) {
            continue;
        }

        if ((source->share.kind != UCT_REPLAY_SHARE_UNKNOWN) ||
            (map_max == 0)) {
            return source;
        }

        /* Drop this entry, or it would hide the result of the look-up below */
        source->share.map.end = 0;
    }

    source = &tx->sources[tx->num_sources++ % UCT_REPLAY_TX_SOURCES];
    uct_replay_share_find(address, map_max, &source->share);
    source->shm_id = 0;
    return source;
}

int uct_replay_tx_can_map(uct_replay_tx_t *tx)
{
    uct_replay_tx_refresh(tx);
    return tx->map_ends[tx->num_maps % UCT_REPLAY_MAX_FILES] <= tx->done;
}

static void uct_replay_tx_unmap(uct_replay_tx_t *tx, unsigned id)
{
    tx->mapped_ids[id] = 0;
    tx->is_fenced      = 1;
    uct_replay_tx_push(
            tx, (uct_replay_hdr_t){.type = UCT_REPLAY_ELEM_UNMAP, .id = id}, 1);
}

ucs_status_t
uct_replay_tx_map(uct_replay_tx_t *tx, uct_replay_hdr_t hdr, int fd)
{
    const ucs_status_t status =
            (fd < 0) ? UCS_OK :
                       uct_replay_tx_pass(tx,
                                          (uct_replay_ctrl_t){
                                              .type = UCT_REPLAY_CTRL_FILE},
                                          fd);

    if (status != UCS_OK) {
        return status;
    }

    if (tx->mapped_ids[hdr.id] != 0) {
        uct_replay_tx_unmap(tx, hdr.id);
    }

    hdr.type = (fd < 0) ? UCT_REPLAY_ELEM_ATTACH : UCT_REPLAY_ELEM_MAP;
    uct_replay_tx_push(tx, hdr, 1);
    tx->map_ends[tx->num_maps++ % UCT_REPLAY_MAX_FILES] = tx->tail;
    tx->mapped_ids[hdr.id]                              = hdr.key;
    tx->swept_generation                                = 0;
    return UCS_OK;
}

static int uct_replay_tx_is_stale(const uct_replay_tx_t *tx, unsigned id)
{
    const uint64_t mapped_id = tx->mapped_ids[id];

    if (mapped_id == 0) {
        return 0;
    }

    return (id < UCT_REPLAY_MAX_BLOCKS) ?
                   (uct_replay_bounce_find(tx->bounce, id, mapped_id) == NULL) :
                   !uct_replay_share_is_alive(mapped_id);
}

void uct_replay_tx_sweep(uct_replay_tx_t *tx)
{
    const uint64_t generation = uct_replay_share_generation;
    const uint64_t before     = tx->tail;
    unsigned id;

    for (id = 0; (id < UCT_REPLAY_MAX_SHMS) && uct_replay_tx_has_room(tx);
         ++id) {
        if (uct_replay_tx_is_stale(tx, id)) {
            uct_replay_tx_unmap(tx, id);
            tx->num_sources = 0;
        }
    }

    if (id == UCT_REPLAY_MAX_SHMS) {
        tx->swept_generation = generation;
    }

    if (tx->tail != before) {
        uct_replay_tx_commit(tx);
    }
}

/* Returns the id of the shm that holds this share, or zero. Share 0 finds a
 * free id. */
static unsigned
uct_replay_tx_find_shm(const uct_replay_tx_t *tx, uint64_t share_id)
{
    unsigned id;

    for (id = UCT_REPLAY_MAX_BLOCKS; id < UCT_REPLAY_MAX_SHMS; ++id) {
        if (tx->mapped_ids[id] == share_id) {
            return id;
        }
    }

    return 0;
}

/* Returns a free id. If there is none, the ids in use take turns. */
static unsigned uct_replay_tx_choose_shm(uct_replay_tx_t *tx)
{
    return uct_replay_tx_find_shm(tx, 0) ?:
                                           (UCT_REPLAY_MAX_BLOCKS +
                    (tx->num_evictions++ %
                     (UCT_REPLAY_MAX_SHMS - UCT_REPLAY_MAX_BLOCKS)));
}

/* Returns the source's offset in its first page, since a mapping must start at
 * a page boundary */
static size_t uct_replay_source_slack(const uct_replay_source_t *source)
{
    return source->share.map.offset & (getpagesize() - 1);
}

/* A System V segment has no fd, so *fd_p is then -1 */
static ucs_status_t uct_replay_tx_open_source(const uct_replay_tx_t *tx,
                                              uct_replay_share_t *share,
                                              int *fd_p)
{
    const uct_replay_map_t *map = &share->map;

    if (!map->is_sysv) {
        *fd_p = uct_replay_share_open(share);
        return (*fd_p < 0) ? UCS_ERR_NO_ELEM : UCS_OK;
    }

    if (!uct_replay_sysv_is_common(tx->socket->peer_pid) ||
        !uct_replay_sysv_holds(map->inode, map->offset,
                               map->end - map->start)) {
        share->kind = UCT_REPLAY_SHARE_PRIVATE;
        return UCS_ERR_NO_ELEM;
    }

    uct_replay_share_note_export(share);
    *fd_p = -1;
    return UCS_OK;
}

static ucs_status_t
uct_replay_tx_map_source(uct_replay_tx_t *tx, uct_replay_source_t *source)
{
    const uct_replay_map_t *map = &source->share.map;
    const size_t slack          = uct_replay_source_slack(source);
    ucs_status_t status;
    unsigned id;
    int fd;

    source->shm_id = uct_replay_tx_find_shm(tx, source->share.id);
    if (source->shm_id != 0) {
        return UCS_OK;
    }

    if (!uct_replay_tx_can_map(tx)) {
        return UCS_ERR_NO_RESOURCE;
    }

    status = uct_replay_tx_open_source(tx, &source->share, &fd);
    if (status != UCS_OK) {
        return status;
    }

    id     = uct_replay_tx_choose_shm(tx);
    status = uct_replay_tx_map(
            tx,
            (uct_replay_hdr_t){.id      = id,
                               .length  = map->is_sysv ? map->inode : 0,
                               .key     = source->share.id,
                               .address = slack + (map->end - map->start),
                               .offset  = map->offset - slack,
                               .origin  = map->start - slack},
            fd);
    if (fd >= 0) {
        close(fd);
    }

    if (status == UCS_OK) {
        source->shm_id = id;
    }

    return status;
}

static UCS_F_NOINLINE uct_replay_source_t *
uct_replay_tx_count_unknown(uct_replay_tx_t *tx,
                            const uct_replay_transfer_t *transfer,
                            uct_replay_source_t *source)
{
    if (transfer->op_length >= UCT_REPLAY_LOOK_MIN) {
        return uct_replay_tx_find_source(tx, transfer->local_addr, 1);
    }

    tx->unknown_length += transfer->length;
    if (tx->unknown_length < (UCT_REPLAY_LOOK_MIN << tx->num_vain_looks)) {
        return source;
    }

    source             = uct_replay_tx_find_source(tx, transfer->local_addr, 1);
    tx->unknown_length = 0;
    tx->num_vain_looks = (source->share.kind == UCT_REPLAY_SHARE_SHARED) ?
                                 0 :
                                 ucs_min(tx->num_vain_looks + 1,
                                         UCT_REPLAY_MAX_VAIN_LOOKS);
    return source;
}

ucs_status_t uct_replay_tx_export(uct_replay_tx_t *tx,
                                  const uct_replay_transfer_t *transfer,
                                  const uct_replay_source_t **source_p)
{
    uct_replay_source_t *source =
            uct_replay_tx_find_source(tx, transfer->local_addr, 0);

    if (ucs_unlikely(source->share.kind == UCT_REPLAY_SHARE_UNKNOWN)) {
        source = uct_replay_tx_count_unknown(tx, transfer, source);
    }

    *source_p = source;
    if (source->share.kind != UCT_REPLAY_SHARE_SHARED) {
        return UCS_ERR_NO_ELEM;
    }

    return ucs_likely((source->shm_id != 0) &&
                      (tx->mapped_ids[source->shm_id] == source->share.id)) ?
                   UCS_OK :
                   uct_replay_tx_map_source(tx, source);
}

ucs_status_t uct_replay_tx_write_shared(uct_replay_tx_t *tx,
                                        const uct_replay_transfer_t *transfer,
                                        uct_replay_hdr_t *hdr)
{
    const uct_replay_source_t *source;
    const ucs_status_t status   = uct_replay_tx_export(tx, transfer, &source);
    const uct_replay_map_t *map = &source->share.map;

    if (status != UCS_OK) {
        return status;
    }

    hdr->length = ucs_min(hdr->length, map->end - transfer->local_addr);
    uct_replay_tx_push(
            tx,
            (uct_replay_hdr_t){.type    = UCT_REPLAY_ELEM_SHARED,
                               .id      = source->shm_id,
                               .length  = hdr->length,
                               .key     = transfer->key,
                               .address = transfer->remote_addr,
                               .offset  = uct_replay_source_slack(source) +
                                         (transfer->local_addr - map->start),
                               .origin = transfer->local_addr},
            1);
    return UCS_OK;
}
