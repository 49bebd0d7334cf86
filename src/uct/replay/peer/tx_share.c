/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Sending memory that the reader maps, and reads where it is */

#include "config.h"

#include "tx.h"

#include <unistd.h>

/* Copying this much takes about as long as looking at the process's mappings */
#define UCT_REPLAY_LOOK_MIN UCS_MBYTE

uct_replay_source_t *uct_replay_outbox_find_source(uct_replay_outbox_t *outbox,
                                                   uint64_t address,
                                                   int is_large)
{
    const uint64_t generation = uct_replay_share_generation;
    const size_t map_max = is_large ? outbox->mover->settings.share_max : 0;
    uct_replay_source_t *source;

    if (ucs_unlikely(outbox->source_generation != generation)) {
        outbox->source_generation = generation;
        outbox->num_sources       = 0;
    }

    ucs_carray_for_each(source, outbox->sources,
                        ucs_min(outbox->num_sources,
                                UCT_REPLAY_OUTBOX_SOURCES)) {
        if ((address < source->share.map.start) ||
            (address >= source->share.map.end)) {
            continue;
        }

        if ((source->share.kind != UCT_REPLAY_SHARE_UNKNOWN) ||
            (map_max == 0)) {
            return source;
        }

        /* It would hide what the look is about to find */
        source->share.map.end = 0;
    }

    source =
            &outbox->sources[outbox->num_sources++ % UCT_REPLAY_OUTBOX_SOURCES];
    uct_replay_share_find(address, map_max, &source->share);
    source->segment_id = 0;
    return source;
}

int uct_replay_outbox_can_map(uct_replay_outbox_t *outbox)
{
    uct_replay_outbox_refresh(outbox);
    return outbox->map_ends[outbox->num_maps % UCT_REPLAY_MAX_FILES] <=
           outbox->done;
}

ucs_status_t uct_replay_outbox_map(uct_replay_outbox_t *outbox, unsigned id,
                                   int fd, uint64_t offset, uint64_t length)
{
    const ucs_status_t status = uct_replay_outbox_pass(
            outbox, (uct_replay_note_t){.type = UCT_REPLAY_NOTE_FILE}, fd);

    if (status == UCS_OK) {
        uct_replay_outbox_push(
                outbox,
                (uct_replay_record_t){.type    = UCT_REPLAY_RECORD_MAP,
                                      .id      = id,
                                      .address = length,
                                      .offset  = offset},
                1);
        outbox->map_ends[outbox->num_maps++ % UCT_REPLAY_MAX_FILES] =
                outbox->tail;
    }

    return status;
}

static void uct_replay_outbox_unmap(uct_replay_outbox_t *outbox, unsigned id)
{
    outbox->share_ids[id] = 0;
    outbox->is_fenced     = 1;
    uct_replay_outbox_push(
            outbox,
            (uct_replay_record_t){.type = UCT_REPLAY_RECORD_UNMAP, .id = id},
            1);
}

void uct_replay_outbox_sweep(uct_replay_outbox_t *outbox)
{
    const uint64_t generation = uct_replay_share_generation;
    const uint64_t before     = outbox->tail;
    unsigned id;

    for (id = 1;
         (id < UCT_REPLAY_MAX_SEGMENTS) && uct_replay_outbox_has_room(outbox);
         ++id) {
        if ((outbox->share_ids[id] != 0) &&
            !uct_replay_share_is_alive(outbox->share_ids[id])) {
            uct_replay_outbox_unmap(outbox, id);
            outbox->num_sources = 0;
        }
    }

    if (id == UCT_REPLAY_MAX_SEGMENTS) {
        outbox->swept_generation = generation;
    }

    if (outbox->tail != before) {
        uct_replay_outbox_commit(outbox);
    }
}

/* Returns the first segment with this share, which may be none, or zero */
static unsigned
uct_replay_outbox_find_segment(const uct_replay_outbox_t *outbox,
                               uint64_t share_id)
{
    unsigned id;

    for (id = 1; id < UCT_REPLAY_MAX_SEGMENTS; ++id) {
        if (outbox->share_ids[id] == share_id) {
            return id;
        }
    }

    return 0;
}

/* When all are taken, they give way in turn */
static unsigned uct_replay_outbox_free_segment(uct_replay_outbox_t *outbox)
{
    unsigned id = uct_replay_outbox_find_segment(outbox, 0);

    if (id == 0) {
        id = (outbox->last_segment_id % (UCT_REPLAY_MAX_SEGMENTS - 1)) + 1;
        uct_replay_outbox_unmap(outbox, id);
    }

    return id;
}

/* A segment starts at a page */
static size_t uct_replay_source_slack(const uct_replay_source_t *source)
{
    return source->share.map.offset & (getpagesize() - 1);
}

static ucs_status_t uct_replay_outbox_export(uct_replay_outbox_t *outbox,
                                             uct_replay_source_t *source)
{
    const uct_replay_map_t *map = &source->share.map;
    const size_t slack          = uct_replay_source_slack(source);
    ucs_status_t status;
    unsigned id;
    int fd;

    source->segment_id = uct_replay_outbox_find_segment(outbox,
                                                        source->share.id);
    if (source->segment_id != 0) {
        return UCS_OK;
    }

    if (!uct_replay_outbox_can_map(outbox)) {
        return UCS_ERR_NO_RESOURCE;
    }

    fd = uct_replay_share_open(&source->share);
    if (fd < 0) {
        return UCS_ERR_NO_ELEM;
    }

    id     = uct_replay_outbox_free_segment(outbox);
    status = uct_replay_outbox_map(outbox, id, fd, map->offset - slack,
                                   slack + (map->end - map->start));
    close(fd);
    if (status == UCS_OK) {
        outbox->share_ids[id]    = source->share.id;
        outbox->last_segment_id  = id;
        outbox->swept_generation = 0;
        source->segment_id       = id;
    }

    return status;
}

ucs_status_t
uct_replay_outbox_write_shared(uct_replay_outbox_t *outbox,
                               const uct_replay_transfer_t *transfer,
                               uct_replay_record_t *record)
{
    uct_replay_source_t *source =
            uct_replay_outbox_find_source(outbox, transfer->local_addr,
                                          transfer->op_length >=
                                                  UCT_REPLAY_LOOK_MIN);
    const uct_replay_map_t *map = &source->share.map;
    ucs_status_t status;

    if (source->share.kind != UCT_REPLAY_SHARE_SHARED) {
        return UCS_ERR_NO_ELEM;
    }

    if (ucs_unlikely(outbox->share_ids[source->segment_id] !=
                     source->share.id)) {
        status = uct_replay_outbox_export(outbox, source);
        if (status != UCS_OK) {
            return status;
        }
    }

    record->length = ucs_min(record->length, map->end - transfer->local_addr);
    uct_replay_outbox_push(outbox,
                           (uct_replay_record_t){
                               .type    = UCT_REPLAY_RECORD_SHARED,
                               .id      = source->segment_id,
                               .length  = record->length,
                               .key     = transfer->key,
                               .address = transfer->remote_addr,
                               .offset  = uct_replay_source_slack(source) +
                                         (transfer->local_addr - map->start)},
                           1);
    return UCS_OK;
}
