/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Gathering by index. A kernel does it if the device has one and can read every
 * table. Otherwise each run of rows becomes a segment for the scheduler.
 */

#include "config.h"

#include "cmdq.h"

#include <string.h>

/* The runs in one operation of the scheduler. A run that wraps takes two
 * segments. */
#define UCT_REPLAY_GATHER_RUNS (UCT_REPLAY_MAX_OP_SEGMENTS / 2)

#define UCT_REPLAY_INDEX_BLOCK 64

static UCS_F_ALWAYS_INLINE uint64_t uct_replay_index_at(const void *indices,
                                                        size_t index_size,
                                                        size_t i)
{
    return (index_size == sizeof(uint64_t)) ? ((const uint64_t *)indices)[i] :
                                              ((const uint32_t *)indices)[i];
}

/* Narrows a block of indices to 32 bits. Returns nonzero, and stores nothing,
 * if any is above last. The fixed count and the lack of branches let the
 * compiler vectorize the loop. */
static UCS_F_ALWAYS_INLINE uint64_t uct_replay_narrow_block(uint32_t *rows,
                                                            const void *indices,
                                                            size_t index_size,
                                                            uint64_t last)
{
    uint32_t block[UCT_REPLAY_INDEX_BLOCK];
    uint64_t index, bits = 0;
    size_t i;

    for (i = 0; i < UCT_REPLAY_INDEX_BLOCK; ++i) {
        index     = uct_replay_index_at(indices, index_size, i);
        bits     |= index | (last - index);
        block[i]  = index;
    }

    if ((bits >> 32) == 0) {
        memcpy(rows, block, sizeof(block));
    }

    return bits >> 32;
}

/* Narrows whole blocks until one has a bad index, and returns the number of
 * indices copied */
static UCS_F_ALWAYS_INLINE size_t uct_replay_narrow_blocks(
        uint32_t *rows, const uct_replay_gather_t *gather, size_t index_size)
{
    size_t done = 0;

    while (((done + UCT_REPLAY_INDEX_BLOCK) <= gather->count) &&
           !uct_replay_narrow_block(&rows[done],
                                    (const void *)(gather->indices +
                                                   (done * index_size)),
                                    index_size, gather->num_rows - 1)) {
        done += UCT_REPLAY_INDEX_BLOCK;
    }

    return done;
}

/* Checks the indices and copies them to the command's list, where they may
 * already be. For a bad index it sets error_index, as the kernel does. */
static void uct_replay_gather_list_rows(uct_replay_cmd_t *cmd)
{
    uct_replay_index_list_t *list     = uct_replay_cmd_list(cmd);
    const uct_replay_gather_t *gather = &cmd->gather;
    uint64_t index;
    size_t i;

    i = (gather->index_size == sizeof(uint64_t)) ?
                uct_replay_narrow_blocks(list->rows, gather, sizeof(uint64_t)) :
                uct_replay_narrow_blocks(list->rows, gather, sizeof(uint32_t));
    for (; i < gather->count; ++i) {
        index = uct_replay_index_at((const void *)gather->indices,
                                    gather->index_size, i);
        if (index >= gather->num_rows) {
            list->error_index = i + 1;
            return;
        }

        list->rows[i] = index;
    }

    cmd->gather.indices    = (uintptr_t)list->rows;
    cmd->gather.index_size = sizeof(*list->rows);
}

ucs_status_t uct_replay_gather_status(const uct_replay_cmd_t *cmd)
{
    const uint32_t error_index = uct_replay_cmd_list(cmd)->error_index;

    if (ucs_likely(error_index == 0)) {
        return UCS_OK;
    }

    uct_replay_error(
            "the index at position %u of %u is out of range: the table "
            "has %u rows",
            error_index - 1, cmd->gather.count, cmd->gather.num_rows);
    return UCS_ERR_OUT_OF_RANGE;
}

ucs_status_t
uct_replay_gather_admit(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd)
{
    const size_t count  = cmd->gather.count;
    const size_t length = count * cmd->gather.index_size;
    uct_replay_mem_t indices;
    int is_host;
    ucs_status_t status;

    status = uct_replay_cmdq_check(cmdq, "the list of indices",
                                   cmd->gather.indices, length, &indices);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_staging_prepare(&cmdq->index_lists, &cmdq->context);
    if (status != UCS_OK) {
        return status;
    }

    cmd->index_type = indices.type;
    is_host         = (cmd->index_type == UCS_MEMORY_TYPE_HOST);
    if (!uct_replay_arena_alloc(&cmdq->index_lists.arena,
                                sizeof(uct_replay_index_list_t) +
                                        (is_host ? (count * sizeof(uint32_t)) :
                                                   length),
                                &cmd->chunk)) {
        return UCS_ERR_NO_RESOURCE;
    }

    uct_replay_cmd_list(cmd)->error_index = 0;
    if (is_host) {
        uct_replay_gather_list_rows(cmd);
    }

    return uct_replay_gather_status(cmd);
}

/* Turns a host address into the device's. The range may span several pins, as
 * it does where registrations overlap. Returns UCS_ERR_NO_ELEM if the device
 * cannot read it as one range. */
static ucs_status_t uct_replay_gather_map(uct_replay_device_t *device,
                                          uint64_t *address_p, size_t length)
{
    const uint64_t start = *address_p;
    uct_replay_mapping_t mapping;
    ucs_status_t status;
    uint64_t at;

    for (at = start; at < (start + length); at = mapping.end) {
        status = device->engine->gpu->map(device, at, &mapping);
        if (status != UCS_OK) {
            return status;
        }

        if (!mapping.is_readable ||
            ((at != start) && ((start + mapping.dev_offset) != *address_p))) {
            return UCS_ERR_NO_ELEM;
        }

        *address_p = start + mapping.dev_offset;
    }

    return UCS_OK;
}

static ucs_status_t
uct_replay_gather_by_kernel(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd)
{
    uct_replay_device_t *device      = cmdq->device;
    uct_replay_direction_t direction = UCT_REPLAY_DEVICE_TO_DEVICE;
    uct_replay_gather_t gather       = cmd->gather;
    ucs_status_t status;
    void *stream;
    unsigned i;

    gather.error_index = (uintptr_t)uct_replay_cmd_list(cmd);
    status             = uct_replay_gather_map(device, &gather.error_index,
                                               cmd->chunk.length);
    if (cmd->index_type == UCS_MEMORY_TYPE_HOST) {
        gather.indices = gather.error_index +
                         offsetof(uct_replay_index_list_t, rows);
    }

    for (i = 0; (i < gather.num_columns) && (status == UCS_OK); ++i) {
        if (cmd->types[i].src == UCS_MEMORY_TYPE_HOST) {
            direction = UCT_REPLAY_HOST_TO_DEVICE;
            status    = uct_replay_gather_map(device, &gather.columns[i].src,
                                              gather.num_rows *
                                                      gather.columns[i].row_size);
        }
    }

    if (status == UCS_OK) {
        status = cmdq->stream_ops->stream_handle(cmdq->stream, &stream);
    }

    if (status != UCS_OK) {
        return status;
    }

    cmd->outcome.paths |= UCT_REPLAY_PATH_KERNEL;
    return cmdq->stream_ops->gather(device, stream, &gather, direction);
}

/* Copies the indices from the device to the command's list */
static ucs_status_t
uct_replay_gather_fetch(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd)
{
    const uct_replay_copy_t copy = {(uintptr_t)uct_replay_cmd_list(cmd)->rows,
                                    cmd->gather.indices,
                                    (size_t)cmd->gather.count *
                                            cmd->gather.index_size};
    const uct_replay_mem_t dst   = uct_replay_host_mem(copy.dst,
                                                       copy.dst + copy.length);
    const uct_replay_mem_t src   = uct_replay_cmdq_mem(cmdq, cmd->index_type,
                                                       copy.src, copy.length);

    cmd->gather.indices = copy.dst;
    return uct_replay_sched_copy(&cmdq->sched, &cmd->submitter, &copy, &dst,
                                 &src);
}

/* Adds one run, as two segments if it wraps */
static ucs_status_t
uct_replay_gather_add_run(uct_replay_op_t *op, const uct_replay_mem_t *slot,
                          const uct_replay_mem_t *table, uct_replay_copy_t run)
{
    const size_t first     = ucs_min(run.length, table->end - run.src);
    const uint64_t dsts[]  = {run.dst, run.dst + first};
    const uint64_t srcs[]  = {run.src, table->start};
    const size_t lengths[] = {first, run.length - first};

    return uct_replay_op_add(op, dsts, srcs, lengths, 1 + (lengths[1] > 0),
                             slot, table);
}

/* Submits the next runs of one column to the scheduler */
static ucs_status_t
uct_replay_gather_feed(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd)
{
    const uct_replay_gather_t *gather = &cmd->gather;
    const size_t index                = cmd->num_fed / gather->count;
    const uct_replay_column_t *column = &gather->columns[index];
    const size_t run_size             = gather->run_length * column->row_size;
    const uint32_t *rows              = uct_replay_cmd_list(cmd)->rows;
    const uct_replay_mem_t slot       = uct_replay_cmdq_mem(cmdq,
                                                            cmd->types[index].dst,
                                                            column->dst,
                                                            gather->count * run_size);
    const uct_replay_mem_t table =
            uct_replay_cmdq_mem(cmdq, cmd->types[index].src, column->src,
                                gather->num_rows * column->row_size);
    uct_replay_op_t op = {.sched = &cmdq->sched, .submitter = &cmd->submitter};
    size_t i           = cmd->num_fed % gather->count;
    const size_t end   = ucs_min(i + UCT_REPLAY_GATHER_RUNS,
                                 (size_t)gather->count);
    ucs_status_t status;

    for (cmd->num_fed += end - i; i < end; ++i) {
        status = uct_replay_gather_add_run(
                &op, &slot, &table,
                (uct_replay_copy_t){slot.start + (i * run_size),
                                    table.start + (rows[i] * column->row_size),
                                    run_size});
        if (status != UCS_OK) {
            uct_replay_op_abort(&op);
            return status;
        }
    }

    uct_replay_op_commit(&op);
    return UCS_OK;
}

static ucs_status_t
uct_replay_gather_by_sched(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd)
{
    const size_t num_runs = (size_t)cmd->gather.count * cmd->gather.num_columns;
    uct_replay_sched_t *sched = &cmdq->sched;
    ucs_status_t status       = UCS_OK;

    if (cmd->state == UCT_REPLAY_CMD_FETCHING) {
        if (!uct_replay_sched_is_done(sched, sched->last_sn)) {
            return UCS_INPROGRESS;
        }

        uct_replay_gather_list_rows(cmd);
        cmd->state = UCT_REPLAY_CMD_FEEDING;
    }

    while ((cmd->num_fed < num_runs) && (status == UCS_OK) &&
           (uct_replay_cmd_list(cmd)->error_index == 0)) {
        status = uct_replay_sched_has_room(sched, UCT_REPLAY_MAX_OP_SEGMENTS) ?
                         uct_replay_gather_feed(cmdq, cmd) :
                         UCS_INPROGRESS;
    }

    return status;
}

ucs_status_t
uct_replay_gather_launch(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd)
{
    ucs_status_t status = UCS_ERR_NO_ELEM;

    if (cmd->state != UCT_REPLAY_CMD_BEGUN) {
        return uct_replay_gather_by_sched(cmdq, cmd);
    }

    if ((cmdq->stream_ops != NULL) && cmdq->device->runs_lists) {
        uct_replay_pin_hold(&cmdq->context);
        status = uct_replay_gather_by_kernel(cmdq, cmd);
        uct_replay_pin_release();
    }

    if (status != UCS_ERR_NO_ELEM) {
        return status;
    }

    if (cmd->index_type == UCS_MEMORY_TYPE_HOST) {
        cmd->state = UCT_REPLAY_CMD_FEEDING;
        return uct_replay_gather_by_sched(cmdq, cmd);
    }

    if (!uct_replay_sched_has_room(&cmdq->sched, 1)) {
        return UCS_INPROGRESS;
    }

    cmd->state = UCT_REPLAY_CMD_FETCHING;
    status     = uct_replay_gather_fetch(cmdq, cmd);
    return (status == UCS_OK) ? UCS_INPROGRESS : status;
}
