/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Launching commands in order, and finding out when they end */

#include "config.h"

#include "cmdq.h"

static ucs_status_t uct_replay_cmd_record_event(uct_replay_cmdq_t *cmdq,
                                                uct_replay_cmd_t *cmd,
                                                unsigned event)
{
    void *stream;
    const ucs_status_t status = cmdq->stream_ops->stream_handle(cmdq->stream,
                                                                &stream);

    return (status == UCS_OK) ?
                   cmdq->stream_ops->event_record(cmd->events[event], stream) :
                   status;
}

static ucs_status_t uct_replay_cmd_wait_for(uct_replay_cmdq_t *cmdq,
                                            uct_replay_event_t *event,
                                            int holds_cpu)
{
    ucs_status_t status;
    void *stream;

    if (event == NULL) {
        return UCS_OK;
    }

    if (holds_cpu) {
        return cmdq->stream_ops->event_query(event);
    }

    status = cmdq->stream_ops->stream_handle(cmdq->stream, &stream);
    return (status == UCS_OK) ? cmdq->stream_ops->event_await(event, stream) :
                                status;
}

static ucs_status_t uct_replay_cmd_wait_for_point(uct_replay_cmdq_t *cmdq,
                                                  const uct_replay_cmd_t *cmd)
{
    void *stream        = UCT_REPLAY_NO_STREAM;
    ucs_status_t status = UCS_OK;

    if (cmd->point.timeline == NULL) {
        return UCS_OK;
    }

    if (cmdq->stream_ops != NULL) {
        status = cmdq->stream_ops->stream_handle(cmdq->stream, &stream);
    }

    return UCT_REPLAY_STEPS(status,
                            uct_replay_point_await(cmdq, &cmd->point, stream));
}

static ucs_status_t
uct_replay_cmd_begin(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd)
{
    ucs_status_t status;

    if (cmd->ends_on_cpu && (cmdq->num_ended != cmdq->num_launched)) {
        return UCS_INPROGRESS;
    }

    status = uct_replay_cmd_wait_for(cmdq, cmd->after,
                                     uct_replay_cmd_holds_cpu(cmd));
    if (status == UCS_OK) {
        status = UCT_REPLAY_STEPS(uct_replay_cmd_wait_for(cmdq, cmd->wait_event,
                                                          0),
                                  uct_replay_cmd_wait_for_point(cmdq, cmd));
    }

    if (status != UCS_OK) {
        return status;
    }

    if (!cmd->is_timed) {
        return UCS_OK;
    }

    cmd->outcome.start_time = uct_replay_seconds();
    return cmd->ends_on_cpu ?
                   UCS_OK :
                   uct_replay_cmd_record_event(cmdq, cmd,
                                               UCT_REPLAY_EVENT_TIMED_START);
}

static ucs_status_t
uct_replay_cmd_feed(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd)
{
    uct_replay_op_t op  = {.sched = &cmdq->sched, .submitter = &cmd->submitter};
    ucs_status_t status = UCS_OK;
    const uct_replay_copy_t *copy;
    uct_replay_mem_t dst, src;
    unsigned i;

    if (cmd->num_copies == 0) {
        return UCS_OK;
    }

    if (!uct_replay_sched_has_room(op.sched, cmd->num_copies)) {
        return UCS_INPROGRESS;
    }

    for (i = 0; (i < cmd->num_copies) && (status == UCS_OK); ++i) {
        copy   = &cmd->copies[i];
        dst    = uct_replay_cmdq_mem(cmdq, cmd->types[i].dst, copy->dst,
                                     copy->length);
        src    = uct_replay_cmdq_mem(cmdq, cmd->types[i].src, copy->src,
                                     copy->length);
        status = uct_replay_op_add_one(&op, copy->dst, copy->src, copy->length,
                                       &dst, &src);
    }

    if (status != UCS_OK) {
        uct_replay_op_abort(&op);
        return status;
    }

    uct_replay_op_commit(&op);
    return UCS_OK;
}

/* Returns the status, unless it is a shortage. The command then ends
 * with it, once the copies that it has already submitted are done. */
static ucs_status_t
uct_replay_cmd_absorb(uct_replay_cmd_t *cmd, ucs_status_t status)
{
    if (!uct_replay_status_is_shortage(status)) {
        return status;
    }

    cmd->outcome.status = status;
    cmd->ends_on_cpu    = 1;
    return UCS_OK;
}

/* Records the event that ends a command, once the scheduler has launched all of
 * it */
static ucs_status_t
uct_replay_cmd_seal(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd)
{
    const unsigned end        = uct_replay_cmd_end_event(cmd);
    uct_replay_sched_t *sched = &cmdq->sched;
    ucs_status_t status;

    uct_replay_sched_issue(sched);
    status = uct_replay_cmd_absorb(cmd, cmd->submitter.error);
    if (status != UCS_OK) {
        return status;
    }

    if (cmd->ends_on_cpu ? !uct_replay_sched_is_done(sched, sched->last_sn) :
                           !uct_replay_sched_is_launched(sched)) {
        return UCS_INPROGRESS;
    }

    cmd->last_sn        = sched->last_sn;
    cmd->outcome.paths |= uct_replay_sched_take_paths(sched);
    if (cmd->ends_on_cpu) {
        cmd->outcome.duration = cmd->is_timed ? (uct_replay_seconds() -
                                                 cmd->outcome.start_time) :
                                                0;
        return UCS_OK;
    }

    status   = uct_replay_cmd_record_event(cmdq, cmd, end);
    cmd->end = (status == UCS_OK) ? cmd->events[end] : NULL;
    return status;
}

/* Returns UCS_INPROGRESS until the command is launched */
static ucs_status_t
uct_replay_cmd_launch(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd)
{
    ucs_status_t status;

    if (cmd->state == UCT_REPLAY_CMD_WAITING) {
        status = uct_replay_cmd_begin(cmdq, cmd);
        if (status != UCS_OK) {
            return status;
        }

        cmd->state = UCT_REPLAY_CMD_BEGUN;
    }

    if (cmd->state != UCT_REPLAY_CMD_FED) {
        status = uct_replay_cmd_absorb(cmd,
                                       cmd->submitter.error ?:
                                               cmd->is_gather ?
                                               uct_replay_gather_launch(cmdq,
                                                                        cmd) :
                                               uct_replay_cmd_feed(cmdq, cmd));
        if (status != UCS_OK) {
            return status;
        }

        cmd->state = UCT_REPLAY_CMD_FED;
    }

    return uct_replay_cmd_seal(cmdq, cmd);
}

static void uct_replay_cmdq_fail(uct_replay_cmdq_t *cmdq, ucs_status_t status)
{
    if (UCS_STATUS_IS_ERR(status) && (cmdq->error == UCS_OK)) {
        cmdq->error = status;
    }
}

/* Nothing begins behind a command that has met a shortage, until that ends */
static int uct_replay_cmdq_can_launch(uct_replay_cmdq_t *cmdq)
{
    return (cmdq->num_launched < cmdq->num_pushed) && (cmdq->error == UCS_OK) &&
           ((cmdq->num_ended == cmdq->num_launched) ||
            (uct_replay_cmdq_cmd(cmdq, cmdq->num_launched)->outcome.status ==
             UCS_OK));
}

void uct_replay_cmdq_launch(uct_replay_cmdq_t *cmdq)
{
    ucs_status_t status = UCS_OK;

    while ((status == UCS_OK) && uct_replay_cmdq_can_launch(cmdq)) {
        status = uct_replay_cmd_launch(
                cmdq, uct_replay_cmdq_cmd(cmdq, cmdq->num_launched + 1));
        cmdq->num_launched += (status == UCS_OK);
    }

    uct_replay_cmdq_fail(cmdq, status);
}

uint64_t uct_replay_cmdq_num_launched(const uct_replay_cmdq_t *cmdq)
{
    return cmdq->num_launched;
}

/*
 * The device has its own clock, so a command's start time is computed from the
 * previous command's. Clamping it between the launch and the present keeps the
 * two clocks from drifting apart.
 */
static ucs_status_t
uct_replay_cmd_read_times(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd)
{
    uct_replay_event_t **start    = &cmd->events[UCT_REPLAY_EVENT_TIMED_START];
    uct_replay_event_t *anchor    = cmdq->anchor;
    uct_replay_outcome_t *outcome = &cmd->outcome;
    double since_anchor           = 0;
    ucs_status_t status;

    status = cmdq->stream_ops->event_interval(*start, cmd->end,
                                              &outcome->duration);
    if ((status == UCS_OK) && (anchor != NULL)) {
        status = cmdq->stream_ops->event_interval(anchor, *start,
                                                  &since_anchor);
    }

    outcome->start_time =
            ucs_max(outcome->start_time,
                    ucs_min(cmdq->anchor_time + since_anchor,
                            uct_replay_seconds() - outcome->duration));
    cmdq->anchor_time = outcome->start_time;
    cmdq->anchor      = *start;
    *start            = anchor;
    return status;
}

/* Returns UCS_INPROGRESS until a launched command has ended */
static ucs_status_t
uct_replay_cmd_poll(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd)
{
    ucs_status_t status;

    if (cmd->end == NULL) {
        return UCS_OK;
    }

    if (!uct_replay_sched_is_done(&cmdq->sched, cmd->last_sn)) {
        return UCS_INPROGRESS;
    }

    status = UCT_REPLAY_STEPS(cmd->submitter.error,
                              cmdq->stream_ops->event_query(cmd->end));
    return ((status == UCS_OK) && cmd->is_timed) ?
                   uct_replay_cmd_read_times(cmdq, cmd) :
                   status;
}

/* The commands still wait for their events, which later ones rely on, but they
 * copy nothing */
static void
uct_replay_cmdq_fail_queued(uct_replay_cmdq_t *cmdq, ucs_status_t status)
{
    uint64_t number;

    for (number = cmdq->num_ended + 1; number <= cmdq->num_pushed; ++number) {
        uct_replay_cmdq_cmd(cmdq, number)->submitter.error = status;
    }

    cmdq->last_failed = cmdq->num_pushed;
    if (cmdq->num_ended < cmdq->num_pushed) {
        uct_replay_error(
                "transfer %lu met a shortage, so the %lu queued behind it fail too: %s",
                cmdq->num_ended, cmdq->num_pushed - cmdq->num_ended,
                ucs_status_string(status));
    }
}

static void uct_replay_cmdq_end_cmd(uct_replay_cmdq_t *cmdq)
{
    uct_replay_cmd_t *cmd = uct_replay_cmdq_cmd(cmdq, ++cmdq->num_ended);

    if (cmdq->error != UCS_OK) {
        cmd->outcome = (uct_replay_outcome_t){.status   = cmdq->error,
                                              .is_final = 1};
    } else if (cmd->outcome.status != UCS_OK) {
        cmd->outcome = (uct_replay_outcome_t){
            .status       = cmd->outcome.status,
            .fails_queued = (cmdq->num_ended > cmdq->last_failed)};
    } else if (cmd->is_gather) {
        cmd->outcome.status = uct_replay_gather_status(cmd);
    }

    if (cmd->outcome.fails_queued) {
        uct_replay_cmdq_fail_queued(cmdq, cmd->outcome.status);
    }

    uct_replay_arena_free(&cmdq->index_lists.arena, &cmd->chunk);
    cmdq->params.on_end(cmdq->params.arg, &cmd->outcome);
}

/* After a failure, waits until nothing accesses memory any more, and ends every
 * command */
static void uct_replay_cmdq_abandon(uct_replay_cmdq_t *cmdq)
{
    uct_replay_sched_wait(&cmdq->sched, cmdq->sched.last_sn);
    if (cmdq->stream_ops != NULL) {
        cmdq->stream_ops->stream_drain(cmdq->stream);
    }

    cmdq->num_launched = cmdq->num_pushed;
    while (cmdq->num_ended < cmdq->num_pushed) {
        uct_replay_cmdq_end_cmd(cmdq);
    }
}

/* Launches what it can, and returns nonzero if the oldest command is done */
static int uct_replay_cmdq_advance(uct_replay_cmdq_t *cmdq)
{
    ucs_status_t status;

    uct_replay_cmdq_launch(cmdq);
    if ((cmdq->num_ended == cmdq->num_launched) || (cmdq->error != UCS_OK)) {
        return 0;
    }

    status = uct_replay_cmd_poll(cmdq,
                                 uct_replay_cmdq_cmd(cmdq,
                                                     cmdq->num_ended + 1));
    uct_replay_cmdq_fail(cmdq, status);
    return status == UCS_OK;
}

uct_replay_need_t uct_replay_cmdq_progress(uct_replay_cmdq_t *cmdq)
{
    uct_replay_sched_t *sched = &cmdq->sched;
    const unsigned long num_started =
            sched->counters[UCT_REPLAY_COUNTER_BATCHES];
    const unsigned num_in_flight = sched->num_batches;

    if (cmdq->num_ended == cmdq->num_pushed) {
        return UCT_REPLAY_NEEDS_NOTHING;
    }

    uct_replay_sched_poll(sched);
    uct_replay_sched_complete(sched, UINT_MAX);
    while (uct_replay_cmdq_advance(cmdq)) {
        uct_replay_cmdq_end_cmd(cmdq);
    }

    if (cmdq->error != UCS_OK) {
        uct_replay_cmdq_abandon(cmdq);
    }

    if (cmdq->num_launched == cmdq->num_pushed) {
        return UCT_REPLAY_NEEDS_NOTHING;
    }

    return ((sched->counters[UCT_REPLAY_COUNTER_BATCHES] != num_started) ||
            (sched->num_batches != num_in_flight)) ?
                   UCT_REPLAY_NEEDS_CPU :
                   UCT_REPLAY_NEEDS_PROGRESS;
}
