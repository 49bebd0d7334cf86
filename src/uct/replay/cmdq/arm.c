/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Waking a caller that sleeps while a command queue works */

#include "config.h"

#include "cmdq.h"

/* Notifications of one stream arrive in the order in which they were asked for,
 * so ask for the ends in the order of their commands */
static ucs_status_t
uct_replay_cmdq_arm_ends(uct_replay_cmdq_t *cmdq, uint64_t last, int fd)
{
    const uct_replay_cmd_t *cmd;

    for (cmdq->armed_end = ucs_max(cmdq->armed_end, cmdq->num_ended);
         cmdq->armed_end < last; ++cmdq->armed_end) {
        cmd = uct_replay_cmdq_cmd(cmdq, cmdq->armed_end + 1);
        if (cmd->end == NULL) {
            return UCS_ERR_BUSY;
        }

        if (cmdq->context.engine->event_notify(cmdq->stream, cmd->end, fd) !=
            UCS_OK) {
            return UCS_ERR_NO_PROGRESS;
        }
    }

    return UCS_OK;
}

/* For the next command to launch, which has not begun */
static ucs_status_t uct_replay_cmdq_arm_begin(uct_replay_cmdq_t *cmdq, int fd)
{
    const uct_replay_engine_t *engine = cmdq->context.engine;
    const uint64_t number             = cmdq->num_launched + 1;
    const uct_replay_cmd_t *cmd       = uct_replay_cmdq_cmd(cmdq, number);

    if (cmd->ends_on_cpu && (cmdq->num_ended < cmdq->num_launched)) {
        return UCS_OK;
    }

    /* A GPU may be the one that signals a timeline, and it can wake nobody */
    if ((cmd->after == NULL) || !uct_replay_cmd_holds_cpu(cmd)) {
        return (cmd->point.timeline != NULL) ? UCS_ERR_NO_PROGRESS :
                                               UCS_ERR_BUSY;
    }

    if (cmdq->armed_after == number) {
        return UCS_OK;
    }

    if (((cmdq->after_stream == NULL) &&
         (engine->stream_create(cmdq->device, &cmdq->after_stream) !=
          UCS_OK)) ||
        (engine->event_notify(cmdq->after_stream, cmd->after, fd) != UCS_OK)) {
        return UCS_ERR_NO_PROGRESS;
    }

    cmdq->armed_after = number;
    return UCS_OK;
}

/* For the next command to launch, which waits for the scheduler */
static ucs_status_t uct_replay_cmdq_arm_sched(uct_replay_cmdq_t *cmdq, int fd)
{
    uct_replay_sched_t *sched = &cmdq->sched;

    if ((sched->num_batches == 0) || uct_replay_sched_can_complete(sched)) {
        return UCS_ERR_BUSY;
    }

    return UCT_REPLAY_STEPS(uct_replay_cmdq_arm_ends(cmdq, cmdq->num_launched,
                                                     fd),
                            uct_replay_sched_notify(sched, fd));
}

ucs_status_t uct_replay_cmdq_arm(uct_replay_cmdq_t *cmdq, int fd)
{
    const uct_replay_cmd_t *next = uct_replay_cmdq_cmd(cmdq,
                                                       cmdq->num_launched + 1);
    ucs_status_t status;

    if (cmdq->num_ended == cmdq->num_pushed) {
        return UCS_OK;
    }

    if (cmdq->error != UCS_OK) {
        return UCS_ERR_BUSY;
    }

    status = uct_replay_cmdq_arm_ends(
            cmdq, ucs_min(cmdq->num_ended + 1, cmdq->num_launched), fd);
    if ((status != UCS_OK) || (cmdq->num_launched == cmdq->num_pushed)) {
        return status;
    }

    return (next->state == UCT_REPLAY_CMD_WAITING) ?
                   uct_replay_cmdq_arm_begin(cmdq, fd) :
                   uct_replay_cmdq_arm_sched(cmdq, fd);
}
