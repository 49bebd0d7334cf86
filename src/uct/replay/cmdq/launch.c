/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Starting a sequence's jobs in turn, and seeing them end */

#include "config.h"

#include "cmdq.h"

#include <string.h>

ucs_status_t uct_replay_sequence_mark(uct_replay_sequence_t *sequence,
                                      uct_replay_event_t **marker_p,
                                      int is_timed, void *stream)
{
    const ucs_status_t status =
            (*marker_p != NULL) ?
                    UCS_OK :
                    sequence->order->marker_create(sequence->executor->device,
                                                   is_timed, marker_p);

    return (status == UCS_OK) ?
                   sequence->order->marker_record(*marker_p, stream) :
                   status;
}

static ucs_status_t uct_replay_job_mark(uct_replay_sequence_t *sequence,
                                        uct_replay_job_t *job, unsigned marker)
{
    void *stream;
    const ucs_status_t status =
            sequence->order->stream_handle(sequence->executor->stream, &stream);

    return (status == UCS_OK) ?
                   uct_replay_sequence_mark(sequence, &job->markers[marker],
                                            job->is_timed, stream) :
                   status;
}

static ucs_status_t uct_replay_job_wait_for(uct_replay_sequence_t *sequence,
                                            uct_replay_event_t *marker,
                                            int holds_cpu)
{
    ucs_status_t status;
    void *stream;

    if (marker == NULL) {
        return UCS_OK;
    }

    if (holds_cpu) {
        return sequence->order->marker_query(marker);
    }

    status = sequence->order->stream_handle(sequence->executor->stream,
                                            &stream);
    return (status == UCS_OK) ? sequence->order->marker_await(marker, stream) :
                                status;
}

static ucs_status_t
uct_replay_job_wait_for_point(uct_replay_sequence_t *sequence,
                              const uct_replay_job_t *job)
{
    void *stream        = UCT_REPLAY_NO_STREAM;
    ucs_status_t status = UCS_OK;

    if (job->point.timeline == NULL) {
        return UCS_OK;
    }

    if (sequence->order != NULL) {
        status = sequence->order->stream_handle(sequence->executor->stream,
                                                &stream);
    }

    return UCT_REPLAY_STEPS(status,
                            uct_replay_point_await(sequence, &job->point,
                                                   stream));
}

static ucs_status_t
uct_replay_job_begin(uct_replay_sequence_t *sequence, uct_replay_job_t *job)
{
    ucs_status_t status;

    if (job->ends_on_cpu && (sequence->num_ended != sequence->num_launched)) {
        return UCS_INPROGRESS;
    }

    status = uct_replay_job_wait_for(sequence, job->after,
                                     job->ends_on_cpu || job->may_be_staged);
    if (status == UCS_OK) {
        status = UCT_REPLAY_STEPS(uct_replay_job_wait_for(sequence, job->gate,
                                                          0),
                                  uct_replay_job_wait_for_point(sequence, job));
    }

    if (status != UCS_OK) {
        return status;
    }

    memcpy(sequence->counters, sequence->mover.counters,
           sizeof(sequence->counters));
    if (!job->is_timed) {
        return UCS_OK;
    }

    job->outcome.start_time = uct_replay_seconds();
    return job->ends_on_cpu ?
                   UCS_OK :
                   uct_replay_job_mark(sequence, job,
                                       UCT_REPLAY_MARKER_TIMED_START);
}

static ucs_status_t
uct_replay_job_feed(uct_replay_sequence_t *sequence, uct_replay_job_t *job)
{
    uct_replay_op_t op  = {.mover  = &sequence->mover,
                           .origin = &sequence->origin};
    ucs_status_t status = UCS_OK;
    const uct_replay_copy_t *copy;
    uct_replay_mem_t dst, src;
    unsigned i;

    if (job->num_copies == 0) {
        return UCS_OK;
    }

    if (!uct_replay_mover_has_room(op.mover, job->num_copies)) {
        return UCS_INPROGRESS;
    }

    for (i = 0; (i < job->num_copies) && (status == UCS_OK); ++i) {
        copy   = &job->copies[i];
        dst    = uct_replay_sequence_mem(sequence, job->types[i].dst, copy->dst,
                                         copy->length);
        src    = uct_replay_sequence_mem(sequence, job->types[i].src, copy->src,
                                         copy->length);
        status = uct_replay_op_add(&op, &copy->dst, &copy->src, &copy->length,
                                   1, &dst, &src);
    }

    if (status != UCS_OK) {
        uct_replay_op_abort(&op);
        return status;
    }

    uct_replay_op_commit(&op);
    return UCS_OK;
}

static void uct_replay_job_note_paths(const uct_replay_sequence_t *sequence,
                                      uct_replay_job_t *job)
{
    static const unsigned paths[UCT_REPLAY_NUM_COUNTERS] = {
        [UCT_REPLAY_COUNTER_DMAS]         = UCT_REPLAY_PATH_DMA,
        [UCT_REPLAY_COUNTER_KERNELS]      = UCT_REPLAY_PATH_KERNEL,
        [UCT_REPLAY_COUNTER_STAGED_BYTES] = UCT_REPLAY_PATH_STAGED};
    unsigned i;

    for (i = 0; i < UCT_REPLAY_NUM_COUNTERS; ++i) {
        if (sequence->mover.counters[i] != sequence->counters[i]) {
            job->outcome.paths |= paths[i];
        }
    }

    for (i = 0; i < job->num_copies; ++i) {
        if (uct_replay_direction(job->types[i].src, job->types[i].dst) ==
            UCT_REPLAY_HOST_TO_HOST) {
            job->outcome.paths |= UCT_REPLAY_PATH_CPU;
        }
    }
}

/* Puts the end marker behind a job, once the mover has launched all of it */
static ucs_status_t
uct_replay_job_seal(uct_replay_sequence_t *sequence, uct_replay_job_t *job)
{
    const unsigned end        = job->is_timed ? UCT_REPLAY_MARKER_TIMED_END :
                                                UCT_REPLAY_MARKER_END;
    uct_replay_mover_t *mover = &sequence->mover;
    ucs_status_t status;

    uct_replay_mover_issue(mover);
    if (job->ends_on_cpu ? !uct_replay_mover_has_landed(mover, mover->last_sn) :
                           ((mover->num_open_pieces > 0) ||
                            uct_replay_mover_uses_cpu(mover))) {
        return UCS_INPROGRESS;
    }

    job->last_sn = mover->last_sn;
    uct_replay_job_note_paths(sequence, job);
    if (job->ends_on_cpu) {
        job->outcome.duration = job->is_timed ? (uct_replay_seconds() -
                                                 job->outcome.start_time) :
                                                0;
        return UCS_OK;
    }

    status   = uct_replay_job_mark(sequence, job, end);
    job->end = (status == UCS_OK) ? job->markers[end] : NULL;
    return status;
}

/* Returns UCS_INPROGRESS until it is launched */
static ucs_status_t
uct_replay_job_launch(uct_replay_sequence_t *sequence, uct_replay_job_t *job)
{
    ucs_status_t status;

    if (job->stage == UCT_REPLAY_JOB_WAITING) {
        status = uct_replay_job_begin(sequence, job);
        if (status != UCS_OK) {
            return status;
        }

        job->stage = UCT_REPLAY_JOB_BEGUN;
    }

    if (job->stage != UCT_REPLAY_JOB_FED) {
        status = job->is_gather ? uct_replay_gather_launch(sequence, job) :
                                  uct_replay_job_feed(sequence, job);
        if (status != UCS_OK) {
            return status;
        }

        job->stage = UCT_REPLAY_JOB_FED;
    }

    return uct_replay_job_seal(sequence, job);
}

static void
uct_replay_sequence_fail(uct_replay_sequence_t *sequence, ucs_status_t status)
{
    if (UCS_STATUS_IS_ERR(status) && (sequence->origin.error == UCS_OK)) {
        sequence->origin.error = status;
    }
}

void uct_replay_sequence_launch(uct_replay_sequence_t *sequence)
{
    ucs_status_t status;

    while ((sequence->num_launched < sequence->num_pushed) &&
           (sequence->origin.error == UCS_OK)) {
        status = uct_replay_job_launch(
                sequence,
                uct_replay_sequence_job(sequence, sequence->num_launched + 1));
        uct_replay_sequence_fail(sequence, status);
        if ((status != UCS_OK) || (sequence->origin.error != UCS_OK)) {
            return;
        }

        ++sequence->num_launched;
    }
}

uint64_t uct_replay_sequence_num_launched(const uct_replay_sequence_t *sequence)
{
    return sequence->num_launched;
}

/*
 * The device's clock is its own, so a job's start is reckoned from the last
 * one's. It cannot precede the launch or end after now, which removes drift.
 */
static ucs_status_t uct_replay_job_read_times(uct_replay_sequence_t *sequence,
                                              uct_replay_job_t *job)
{
    uct_replay_event_t **start = &job->markers[UCT_REPLAY_MARKER_TIMED_START];
    uct_replay_event_t *anchor = sequence->anchor;
    uct_replay_outcome_t *outcome = &job->outcome;
    double since_anchor           = 0;
    ucs_status_t status;

    status = sequence->order->marker_interval(*start, job->end,
                                              &outcome->duration);
    if ((status == UCS_OK) && (anchor != NULL)) {
        status = sequence->order->marker_interval(anchor, *start,
                                                  &since_anchor);
    }

    outcome->start_time =
            ucs_max(outcome->start_time,
                    ucs_min(sequence->anchor_time + since_anchor,
                            uct_replay_seconds() - outcome->duration));
    sequence->anchor_time = outcome->start_time;
    sequence->anchor      = *start;
    *start                = anchor;
    return status;
}

/* Of a launched job: UCS_INPROGRESS until it has ended */
static ucs_status_t
uct_replay_job_poll(uct_replay_sequence_t *sequence, uct_replay_job_t *job)
{
    ucs_status_t status;

    if (job->end == NULL) {
        return UCS_OK;
    }

    if (!uct_replay_mover_has_landed(&sequence->mover, job->last_sn)) {
        return UCS_INPROGRESS;
    }

    status = sequence->order->marker_query(job->end);
    return ((status == UCS_OK) && job->is_timed) ?
                   uct_replay_job_read_times(sequence, job) :
                   status;
}

static void uct_replay_sequence_end_job(uct_replay_sequence_t *sequence)
{
    uct_replay_job_t *job = uct_replay_sequence_job(sequence,
                                                    ++sequence->num_ended);

    if (sequence->origin.error != UCS_OK) {
        job->outcome = (uct_replay_outcome_t){.status = sequence->origin.error,
                                              .is_final = 1};
    } else if (job->is_gather) {
        job->outcome.status = uct_replay_gather_verdict(job);
    }

    uct_replay_staging_free(&sequence->index_lists, &job->chunk);
    sequence->params.on_end(sequence->params.arg, &job->outcome);
}

/* Ends every job, once nothing touches memory any more */
static void uct_replay_sequence_abandon(uct_replay_sequence_t *sequence)
{
    uct_replay_mover_wait(&sequence->mover, sequence->mover.last_sn);
    if (sequence->order != NULL) {
        sequence->order->stream_drain(sequence->executor->stream);
    }

    sequence->num_launched = sequence->num_pushed;
    while (sequence->num_ended < sequence->num_pushed) {
        uct_replay_sequence_end_job(sequence);
    }
}

/* Returns zero if the oldest job has to go on */
static int uct_replay_sequence_advance(uct_replay_sequence_t *sequence)
{
    ucs_status_t status;

    uct_replay_sequence_launch(sequence);
    if ((sequence->num_ended == sequence->num_launched) ||
        (sequence->origin.error != UCS_OK)) {
        return 0;
    }

    status = uct_replay_job_poll(
            sequence,
            uct_replay_sequence_job(sequence, sequence->num_ended + 1));
    uct_replay_sequence_fail(sequence, status);
    return status == UCS_OK;
}

uct_replay_need_t uct_replay_sequence_progress(uct_replay_sequence_t *sequence)
{
    uct_replay_mover_t *mover = &sequence->mover;

    if (sequence->num_ended == sequence->num_pushed) {
        return UCT_REPLAY_NEEDS_NOTHING;
    }

    uct_replay_mover_pump(mover);
    uct_replay_mover_retire(mover, UINT_MAX);
    while (uct_replay_sequence_advance(sequence)) {
        uct_replay_sequence_end_job(sequence);
    }

    if (sequence->origin.error != UCS_OK) {
        uct_replay_sequence_abandon(sequence);
    }

    if (sequence->num_launched == sequence->num_pushed) {
        return UCT_REPLAY_NEEDS_NOTHING;
    }

    return uct_replay_mover_uses_cpu(mover) ? UCT_REPLAY_NEEDS_CPU :
                                              UCT_REPLAY_NEEDS_PROGRESS;
}
