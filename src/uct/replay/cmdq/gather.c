/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Gathering by index. A kernel does it if the device has one and sees every
 * table. Otherwise each run becomes a piece for the mover.
 */

#include "config.h"

#include "cmdq.h"

#include <string.h>

/* For one operation of the mover. A run that wraps takes two pieces. */
#define UCT_REPLAY_GATHER_RUNS (UCT_REPLAY_MAX_OP_PIECES / 2)

#define UCT_REPLAY_INDEX_BLOCK 64

static UCS_F_ALWAYS_INLINE uint64_t uct_replay_index_at(const void *indices,
                                                        size_t index_size,
                                                        size_t i)
{
    return (index_size == sizeof(uint64_t)) ? ((const uint64_t *)indices)[i] :
                                              ((const uint32_t *)indices)[i];
}

/* Copies a block of indices, and returns bits that show if any is above last.
 * With a fixed size and no branch, the compiler makes it a few vector steps. */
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

/* Returns how many indices it copied, in whole blocks of valid ones */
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

/* Checks the indices as it copies them to the job's list, which may be where
 * they are. Leaves a verdict, as the kernel does. */
static void uct_replay_gather_list_rows(uct_replay_job_t *job)
{
    uct_replay_index_list_t *list     = uct_replay_job_list(job);
    const uct_replay_gather_t *gather = &job->gather;
    uint64_t index;
    size_t i;

    i = (gather->index_size == sizeof(uint64_t)) ?
                uct_replay_narrow_blocks(list->rows, gather, sizeof(uint64_t)) :
                uct_replay_narrow_blocks(list->rows, gather, sizeof(uint32_t));
    for (; i < gather->count; ++i) {
        index = uct_replay_index_at((const void *)gather->indices,
                                    gather->index_size, i);
        if (index >= gather->num_rows) {
            list->verdict = i + 1;
            return;
        }

        list->rows[i] = index;
    }

    job->gather.indices    = (uintptr_t)list->rows;
    job->gather.index_size = sizeof(*list->rows);
}

ucs_status_t uct_replay_gather_verdict(const uct_replay_job_t *job)
{
    const uint32_t verdict = uct_replay_job_list(job)->verdict;

    if (ucs_likely(verdict == 0)) {
        return UCS_OK;
    }

    uct_replay_error(
            "the index at position %u of %u is out of range: the table "
            "has %u rows",
            verdict - 1, job->gather.count, job->gather.num_rows);
    return UCS_ERR_OUT_OF_RANGE;
}

ucs_status_t
uct_replay_gather_admit(uct_replay_sequence_t *sequence, uct_replay_job_t *job)
{
    const size_t count  = job->gather.count;
    const size_t length = count * job->gather.index_size;
    uct_replay_mem_t indices;
    int is_host;
    ucs_status_t status;

    status = uct_replay_sequence_check(sequence, "the list of indices",
                                       job->gather.indices, length, &indices);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_staging_prepare(&sequence->index_lists,
                                        &sequence->context);
    if (status != UCS_OK) {
        return status;
    }

    job->index_type = indices.type;
    is_host         = (job->index_type == UCS_MEMORY_TYPE_HOST);
    if (!uct_replay_staging_alloc(
                &sequence->index_lists,
                sizeof(uct_replay_index_list_t) +
                        (is_host ? (count * sizeof(uint32_t)) : length),
                &job->chunk)) {
        return UCS_ERR_NO_RESOURCE;
    }

    uct_replay_job_list(job)->verdict = 0;
    if (is_host) {
        uct_replay_gather_list_rows(job);
    }

    return uct_replay_gather_verdict(job);
}

/* Turns a host address into the device's. A range may span several pins, as
 * where registrations overlap. UCS_ERR_NO_ELEM if the device cannot see it. */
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
            ((at != start) && ((start + mapping.alias) != *address_p))) {
            return UCS_ERR_NO_ELEM;
        }

        *address_p = start + mapping.alias;
    }

    return UCS_OK;
}

static ucs_status_t uct_replay_gather_by_kernel(uct_replay_sequence_t *sequence,
                                                uct_replay_job_t *job)
{
    uct_replay_device_t *device      = sequence->executor->device;
    uct_replay_direction_t direction = UCT_REPLAY_DEVICE_TO_DEVICE;
    uct_replay_gather_t gather       = job->gather;
    ucs_status_t status;
    void *stream;
    unsigned i;

    gather.verdict = (uintptr_t)uct_replay_job_list(job);
    status         = uct_replay_gather_map(device, &gather.verdict,
                                           job->chunk.end - job->chunk.start);
    if (job->index_type == UCS_MEMORY_TYPE_HOST) {
        gather.indices = gather.verdict +
                         offsetof(uct_replay_index_list_t, rows);
    }

    for (i = 0; (i < gather.num_columns) && (status == UCS_OK); ++i) {
        if (job->types[i].src == UCS_MEMORY_TYPE_HOST) {
            direction = UCT_REPLAY_HOST_TO_DEVICE;
            status    = uct_replay_gather_map(device, &gather.columns[i].src,
                                              gather.num_rows *
                                                      gather.columns[i].row_size);
        }
    }

    if (status == UCS_OK) {
        status = sequence->order->stream_handle(sequence->executor->stream,
                                                &stream);
    }

    if (status != UCS_OK) {
        return status;
    }

    job->outcome.paths |= UCT_REPLAY_PATH_KERNEL;
    return sequence->order->gather(device, stream, &gather, direction);
}

/* Brings indices from the device to the job's list */
static ucs_status_t
uct_replay_gather_fetch(uct_replay_sequence_t *sequence, uct_replay_job_t *job)
{
    const uct_replay_copy_t copy = {(uintptr_t)uct_replay_job_list(job)->rows,
                                    job->gather.indices,
                                    (size_t)job->gather.count *
                                            job->gather.index_size};
    const uct_replay_mem_t dst   = uct_replay_host_mem(copy.dst,
                                                       copy.dst + copy.length);
    const uct_replay_mem_t src   = uct_replay_sequence_mem(sequence,
                                                           job->index_type,
                                                           copy.src, copy.length);

    job->gather.indices = copy.dst;
    return uct_replay_mover_copy(&sequence->mover, &sequence->origin, &copy,
                                 &dst, &src);
}

/* Adds one run, in two pieces if it wraps */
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

/* Gives the mover the next runs of one column */
static ucs_status_t
uct_replay_gather_feed(uct_replay_sequence_t *sequence, uct_replay_job_t *job)
{
    const uct_replay_gather_t *gather = &job->gather;
    const size_t index                = job->num_fed / gather->count;
    const uct_replay_column_t *column = &gather->columns[index];
    const size_t run_size             = gather->run_length * column->row_size;
    const uint32_t *rows              = uct_replay_job_list(job)->rows;
    const uct_replay_mem_t slot =
            uct_replay_sequence_mem(sequence, job->types[index].dst,
                                    column->dst, gather->count * run_size);
    const uct_replay_mem_t table =
            uct_replay_sequence_mem(sequence, job->types[index].src,
                                    column->src,
                                    gather->num_rows * column->row_size);
    uct_replay_op_t op = {.mover  = &sequence->mover,
                          .origin = &sequence->origin};
    size_t i           = job->num_fed % gather->count;
    const size_t end   = ucs_min(i + UCT_REPLAY_GATHER_RUNS,
                                 (size_t)gather->count);
    ucs_status_t status;

    for (job->num_fed += end - i; i < end; ++i) {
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

static ucs_status_t uct_replay_gather_by_mover(uct_replay_sequence_t *sequence,
                                               uct_replay_job_t *job)
{
    const size_t num_runs = (size_t)job->gather.count * job->gather.num_columns;
    uct_replay_mover_t *mover = &sequence->mover;
    ucs_status_t status       = UCS_OK;

    if (job->stage == UCT_REPLAY_JOB_FETCHING) {
        if (!uct_replay_mover_has_landed(mover, mover->last_sn)) {
            return UCS_INPROGRESS;
        }

        uct_replay_gather_list_rows(job);
        job->stage = UCT_REPLAY_JOB_FEEDING;
    }

    while ((job->num_fed < num_runs) && (status == UCS_OK) &&
           (uct_replay_job_list(job)->verdict == 0)) {
        status = uct_replay_mover_has_room(mover, UCT_REPLAY_MAX_OP_PIECES) ?
                         uct_replay_gather_feed(sequence, job) :
                         UCS_INPROGRESS;
    }

    return status;
}

ucs_status_t
uct_replay_gather_launch(uct_replay_sequence_t *sequence, uct_replay_job_t *job)
{
    ucs_status_t status = UCS_ERR_NO_ELEM;

    if (job->stage != UCT_REPLAY_JOB_BEGUN) {
        return uct_replay_gather_by_mover(sequence, job);
    }

    if ((sequence->order != NULL) && sequence->executor->device->runs_lists) {
        uct_replay_pin_hold(&sequence->context);
        status = uct_replay_gather_by_kernel(sequence, job);
        uct_replay_pin_release();
    }

    if (status != UCS_ERR_NO_ELEM) {
        return status;
    }

    if (job->index_type == UCS_MEMORY_TYPE_HOST) {
        job->stage = UCT_REPLAY_JOB_FEEDING;
        return uct_replay_gather_by_mover(sequence, job);
    }

    if (!uct_replay_mover_has_room(&sequence->mover, 1)) {
        return UCS_INPROGRESS;
    }

    job->stage = UCT_REPLAY_JOB_FETCHING;
    status     = uct_replay_gather_fetch(sequence, job);
    return (status == UCS_OK) ? UCS_INPROGRESS : status;
}
