/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Accepting commands, and ordering them with the program's streams */

#include "config.h"

#include "cmdq.h"

/* Does nothing if the event exists */
static ucs_status_t uct_replay_cmdq_create_event(uct_replay_cmdq_t *cmdq,
                                                 int is_timed,
                                                 uct_replay_event_t **event_p)
{
    return (*event_p != NULL) ?
                   UCS_OK :
                   cmdq->stream_ops->event_create(cmdq->device, is_timed,
                                                  event_p);
}

static ucs_status_t
uct_replay_cmdq_record_user_event(uct_replay_cmdq_t *cmdq,
                                  uct_replay_event_t **event_p, void *stream)
{
    return UCT_REPLAY_STEPS(cmdq->stream_ops->handle_check(cmdq->device,
                                                           stream),
                            uct_replay_cmdq_create_event(cmdq, 0, event_p),
                            cmdq->stream_ops->event_record(*event_p, stream));
}

/* Once work is on the stream, it is too late to find that no event can mark its
 * end */
static ucs_status_t
uct_replay_cmd_create_events(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd)
{
    uct_replay_event_t **start = &cmd->events[UCT_REPLAY_EVENT_TIMED_START];
    uct_replay_event_t **end   = &cmd->events[uct_replay_cmd_end_event(cmd)];

    if (cmd->ends_on_cpu) {
        return UCS_OK;
    }

    return UCT_REPLAY_STEPS(
            uct_replay_cmdq_create_event(cmdq, cmd->is_timed, end),
            (cmd->is_timed ? uct_replay_cmdq_create_event(cmdq, 1, start) :
                             UCS_OK));
}

/* Checks one copy or column of a command, and notes its memory types */
static ucs_status_t
uct_replay_cmd_add_types(const uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd,
                         const uct_replay_copy_t *copy, size_t src_length)
{
    uct_replay_mem_t dst, src;
    ucs_status_t status;

    status = uct_replay_cmdq_check(cmdq, "the source", copy->src, src_length,
                                   &src);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_cmdq_check(cmdq, "the destination", copy->dst,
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

    cmd->types[cmd->num_copies++]  = (uct_replay_types_t){dst.type, src.type};
    cmd->ends_on_cpu              |= (dst.type == UCS_MEMORY_TYPE_HOST);
    cmd->may_be_staged |=
            uct_replay_sched_may_stage(cmdq->device, &src, copy->src,
                                       src_length,
                                       cmd->is_gather ? 0 : src_length);
    return UCS_OK;
}

static ucs_status_t
uct_replay_cmd_set_copies(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd,
                          const uct_replay_cmd_params_t *params)
{
    ucs_status_t status = UCS_OK;
    unsigned i;

    for (i = 0; (i < params->num_copies) && (status == UCS_OK); ++i) {
        cmd->copies[i] = params->copies[i];
        status         = uct_replay_cmd_add_types(cmdq, cmd, &cmd->copies[i],
                                                  cmd->copies[i].length);
    }

    return status;
}

static ucs_status_t uct_replay_cmd_set_gather(uct_replay_cmdq_t *cmdq,
                                              uct_replay_cmd_t *cmd,
                                              const uct_replay_gather_t *gather)
{
    const size_t num_rows = (size_t)gather->count * gather->run_length;
    const uct_replay_column_t *column;
    uct_replay_copy_t copy;
    ucs_status_t status;

    ucs_carray_for_each(column, gather->columns, gather->num_columns) {
        copy   = (uct_replay_copy_t){column->dst, column->src,
                                     num_rows * column->row_size};
        status = uct_replay_cmd_add_types(cmdq, cmd, &copy,
                                          gather->num_rows * column->row_size);
        if (status != UCS_OK) {
            return status;
        }
    }

    cmd->gather = *gather;
    return uct_replay_gather_admit(cmdq, cmd);
}

static ucs_status_t
uct_replay_cmd_set_waits(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd,
                         const uct_replay_cmd_params_t *params)
{
    uct_replay_event_t **after = &cmd->events[UCT_REPLAY_EVENT_AFTER];
    uct_replay_wait_event_t *wait_event;
    ucs_status_t status;

    cmd->after = cmd->wait_event = NULL;
    cmd->point.timeline          = NULL;
    if (uct_replay_cmdq_uses_stream(cmdq, params->stream)) {
        status = uct_replay_cmdq_record_user_event(cmdq, after, params->stream);
        if (status != UCS_OK) {
            return status;
        }

        cmd->after = *after;
    }

    if (params->wait_event != UCT_REPLAY_NO_WAIT_EVENT) {
        wait_event      = &cmdq->wait_events[params->wait_event];
        cmd->wait_event = wait_event->is_recorded ? wait_event->event : NULL;
        wait_event->is_recorded = 0;
        wait_event->last_cmd    = cmdq->num_pushed + 1;
        uct_replay_point_hand_over(&wait_event->point, &cmd->point,
                                   wait_event->last_cmd);
    }

    return UCS_OK;
}

/* Without a GPU, all memory counts as the device's */
static int uct_replay_cmd_copies_on_device(const uct_replay_cmdq_t *cmdq,
                                           const uct_replay_cmd_t *cmd)
{
    int is_found = 0;
    unsigned i;

    for (i = 0; (i < cmd->num_copies) && !cmd->is_gather; ++i) {
        is_found |= (cmdq->stream_ops == NULL) ||
                    (uct_replay_direction(cmd->types[i].src,
                                          cmd->types[i].dst) ==
                     UCT_REPLAY_DEVICE_TO_DEVICE);
    }

    return is_found;
}

uint64_t uct_replay_cmdq_num_device_copies(const uct_replay_cmdq_t *cmdq)
{
    return cmdq->num_device_copies;
}

ucs_status_t uct_replay_cmdq_push(uct_replay_cmdq_t *cmdq,
                                  const uct_replay_cmd_params_t *params)
{
    uct_replay_cmd_t *cmd = uct_replay_cmdq_cmd(cmdq, cmdq->num_pushed + 1);
    ucs_status_t status;

    if ((cmdq->num_pushed - cmdq->num_ended) == UCT_REPLAY_MAX_CMDS) {
        return UCS_ERR_NO_RESOURCE;
    }

    cmd->state                 = UCT_REPLAY_CMD_WAITING;
    cmd->outcome               = (uct_replay_outcome_t){.status = UCS_OK};
    cmd->ends_on_cpu           = (cmdq->stream_ops == NULL);
    cmd->may_be_staged         = 0;
    cmd->is_timed              = params->is_timed;
    cmd->is_gather             = (params->gather != NULL);
    cmd->end                   = NULL;
    cmd->num_fed               = 0;
    cmd->num_copies            = 0;
    cmd->submitter.is_internal = 1;
    cmd->submitter.error       = UCS_OK;

    status = cmd->is_gather ?
                     uct_replay_cmd_set_gather(cmdq, cmd, params->gather) :
                     uct_replay_cmd_set_copies(cmdq, cmd, params);
    status = UCT_REPLAY_STEPS(status, uct_replay_cmd_create_events(cmdq, cmd),
                              uct_replay_cmd_set_waits(cmdq, cmd, params));
    if (status != UCS_OK) {
        uct_replay_arena_free(&cmdq->index_lists.arena, &cmd->chunk);
        return status;
    }

    cmdq->num_device_copies += uct_replay_cmd_copies_on_device(cmdq, cmd);
    ++cmdq->num_pushed;
    uct_replay_cmdq_launch(cmdq);
    return UCS_OK;
}

ucs_status_t uct_replay_cmdq_set_wait_event(uct_replay_cmdq_t *cmdq,
                                            unsigned index, void *stream)
{
    uct_replay_wait_event_t *wait_event = &cmdq->wait_events[index];
    ucs_status_t status;

    if (!uct_replay_cmdq_uses_stream(cmdq, stream)) {
        return UCS_OK;
    }

    /* An earlier command has yet to wait for this event, so it must not be
     * recorded again */
    if (wait_event->last_cmd > cmdq->num_launched) {
        return UCS_INPROGRESS;
    }

    status = uct_replay_cmdq_record_user_event(cmdq, &wait_event->event,
                                               stream);
    wait_event->is_recorded = (status == UCS_OK);
    return status;
}

ucs_status_t
uct_replay_cmdq_await(uct_replay_cmdq_t *cmdq, uint64_t number, void *stream)
{
    const uct_replay_cmd_t *cmd = uct_replay_cmdq_cmd(cmdq, number);
    ucs_status_t status;

    if (!uct_replay_cmdq_uses_stream(cmdq, stream)) {
        return (number <= cmdq->num_ended) ? UCS_OK : UCS_INPROGRESS;
    }

    /* Check the stream even if there is nothing to wait for, so that a wrong
     * one always fails */
    status = cmdq->stream_ops->handle_check(cmdq->device, stream);
    if ((status != UCS_OK) || (number <= cmdq->num_ended)) {
        return status;
    }

    return ((number <= cmdq->num_launched) && (cmd->end != NULL)) ?
                   cmdq->stream_ops->event_await(cmd->end, stream) :
                   UCS_INPROGRESS;
}
