/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Taking in jobs, and tying them to the program's streams */

#include "config.h"

#include "cmdq.h"

#include "uct/replay/sched/plan.h"
#include "uct/replay/mem/resolve.h"

static ucs_status_t
uct_replay_sequence_mark_theirs(uct_replay_sequence_t *sequence,
                                uct_replay_event_t **marker_p, void *stream)
{
    const ucs_status_t status =
            sequence->order->handle_check(sequence->executor->device, stream);

    return (status == UCS_OK) ?
                   uct_replay_sequence_mark(sequence, marker_p, 0, stream) :
                   status;
}

/* Adds the types of one copy or column to a job */
static ucs_status_t
uct_replay_job_add_types(const uct_replay_sequence_t *sequence,
                         uct_replay_job_t *job, const uct_replay_copy_t *copy,
                         size_t src_length)
{
    uct_replay_mem_t dst, src;
    ucs_status_t status;

    status = uct_replay_sequence_check(sequence, "the source", copy->src,
                                       src_length, &src);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_sequence_check(sequence, "the destination", copy->dst,
                                       copy->length, &dst);
    if (status != UCS_OK) {
        return status;
    }

    if ((copy->dst < (copy->src + src_length)) &&
        (copy->src < (copy->dst + copy->length))) {
        uct_replay_error("the source %p and the destination %p overlap",
                         (void *)copy->src, (void *)copy->dst);
        return UCS_ERR_INVALID_PARAM;
    }

    job->types[job->num_copies++]  = (uct_replay_types_t){dst.type, src.type};
    job->ends_on_cpu              |= (dst.type == UCS_MEMORY_TYPE_HOST);
    job->may_be_staged |=
            (src.type == UCS_MEMORY_TYPE_HOST) &&
            !(src.is_pinned &&
              uct_replay_mem_contains(&src, copy->src, src_length) &&
              (sequence->executor->device->runs_lists ||
               (!job->is_gather && (src_length >= UCT_REPLAY_SMALL_PIECE))));
    return UCS_OK;
}

static ucs_status_t
uct_replay_job_set_copies(uct_replay_sequence_t *sequence,
                          uct_replay_job_t *job,
                          const uct_replay_job_params_t *params)
{
    ucs_status_t status = UCS_OK;
    unsigned i;

    for (i = 0; (i < params->num_copies) && (status == UCS_OK); ++i) {
        job->copies[i] = params->copies[i];
        status = uct_replay_job_add_types(sequence, job, &job->copies[i],
                                          job->copies[i].length);
    }

    return status;
}

static ucs_status_t uct_replay_job_set_gather(uct_replay_sequence_t *sequence,
                                              uct_replay_job_t *job,
                                              const uct_replay_gather_t *gather)
{
    const size_t num_rows = (size_t)gather->count * gather->run_length;
    const uct_replay_column_t *column;
    uct_replay_copy_t copy;
    ucs_status_t status;

    ucs_carray_for_each(column, gather->columns, gather->num_columns) {
        copy   = (uct_replay_copy_t){column->dst, column->src,
                                     num_rows * column->row_size};
        status = uct_replay_job_add_types(sequence, job, &copy,
                                          gather->num_rows * column->row_size);
        if (status != UCS_OK) {
            return status;
        }
    }

    job->gather = *gather;
    return uct_replay_gather_admit(sequence, job);
}

static ucs_status_t
uct_replay_job_set_waits(uct_replay_sequence_t *sequence, uct_replay_job_t *job,
                         const uct_replay_job_params_t *params)
{
    uct_replay_event_t **after = &job->markers[UCT_REPLAY_MARKER_AFTER];
    uct_replay_stream_gate_t *gate;
    ucs_status_t status;

    job->after = job->gate = NULL;
    job->point.timeline    = NULL;
    if (uct_replay_sequence_orders(sequence, params->stream)) {
        status = uct_replay_sequence_mark_theirs(sequence, after,
                                                 params->stream);
        if (status != UCS_OK) {
            return status;
        }

        job->after = *after;
    }

    if (params->gate != UCT_REPLAY_NO_GATE) {
        gate           = &sequence->gates[params->gate];
        job->gate      = gate->is_held ? gate->marker : NULL;
        gate->is_held  = 0;
        gate->last_job = sequence->num_pushed + 1;
        uct_replay_point_hand_over(&gate->point, &job->point, gate->last_job);
    }

    return UCS_OK;
}

/* Without a GPU, all memory is the device's */
static int
uct_replay_job_copies_on_device(const uct_replay_sequence_t *sequence,
                                const uct_replay_job_t *job)
{
    int is_found = 0;
    unsigned i;

    for (i = 0; (i < job->num_copies) && !job->is_gather; ++i) {
        is_found |= (sequence->order == NULL) ||
                    (uct_replay_direction(job->types[i].src,
                                          job->types[i].dst) ==
                     UCT_REPLAY_DEVICE_TO_DEVICE);
    }

    return is_found;
}

uint64_t
uct_replay_sequence_num_device_copies(const uct_replay_sequence_t *sequence)
{
    return sequence->num_device_copies;
}

ucs_status_t uct_replay_sequence_push(uct_replay_sequence_t *sequence,
                                      const uct_replay_job_params_t *params)
{
    uct_replay_job_t *job = uct_replay_sequence_job(sequence,
                                                    sequence->num_pushed + 1);
    ucs_status_t status;

    if ((sequence->num_pushed - sequence->num_ended) == UCT_REPLAY_MAX_JOBS) {
        return UCS_ERR_NO_RESOURCE;
    }

    job->stage         = UCT_REPLAY_JOB_WAITING;
    job->outcome       = (uct_replay_outcome_t){.status = UCS_OK};
    job->ends_on_cpu   = (sequence->order == NULL);
    job->may_be_staged = 0;
    job->is_timed      = params->is_timed;
    job->is_gather     = (params->gather != NULL);
    job->end           = NULL;
    job->num_fed       = 0;
    job->num_copies    = 0;

    status = job->is_gather ?
                     uct_replay_job_set_gather(sequence, job, params->gather) :
                     uct_replay_job_set_copies(sequence, job, params);
    if (status == UCS_OK) {
        status = uct_replay_job_set_waits(sequence, job, params);
    }

    if (status != UCS_OK) {
        uct_replay_staging_free(&sequence->index_lists, &job->chunk);
        return status;
    }

    sequence->num_device_copies += uct_replay_job_copies_on_device(sequence,
                                                                   job);
    ++sequence->num_pushed;
    uct_replay_sequence_launch(sequence);
    return UCS_OK;
}

ucs_status_t uct_replay_sequence_hold_gate(uct_replay_sequence_t *sequence,
                                           unsigned index, void *stream)
{
    uct_replay_stream_gate_t *gate = &sequence->gates[index];
    ucs_status_t status;

    if (!uct_replay_sequence_orders(sequence, stream)) {
        return UCS_OK;
    }

    /* That job has yet to wait for the point that the gate now stands for */
    if (gate->last_job > sequence->num_launched) {
        return UCS_INPROGRESS;
    }

    status = uct_replay_sequence_mark_theirs(sequence, &gate->marker, stream);
    gate->is_held = (status == UCS_OK);
    return status;
}

ucs_status_t uct_replay_sequence_await(uct_replay_sequence_t *sequence,
                                       uint64_t number, void *stream)
{
    const uct_replay_job_t *job = uct_replay_sequence_job(sequence, number);
    ucs_status_t status;

    if (!uct_replay_sequence_orders(sequence, stream)) {
        return (number <= sequence->num_ended) ? UCS_OK : UCS_INPROGRESS;
    }

    /* Even if there is nothing to wait for, so that a mistake always shows */
    status = sequence->order->handle_check(sequence->executor->device, stream);
    if ((status != UCS_OK) || (number <= sequence->num_ended)) {
        return status;
    }

    return ((number <= sequence->num_launched) && (job->end != NULL)) ?
                   sequence->order->marker_await(job->end, stream) :
                   UCS_INPROGRESS;
}
