/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A command queue's lifetime, and its table of operations on commands */

#include "config.h"

#include "cmdq.h"

#include <stdio.h>

/* Enough for the longest list of 64-bit indices, or for dozens of ordinary
 * lists */
#define UCT_REPLAY_INDEX_LISTS_SIZE (16 * UCS_MBYTE)

static ucs_status_t uct_replay_cmdq_find_device(uct_replay_cmdq_t *cmdq)
{
    const uct_replay_engine_t *engine;
    ucs_status_t status;
    int ordinal = 0;

    status = uct_replay_device_by_name(cmdq->params.device, &cmdq->context,
                                       &ordinal);
    if (status != UCS_OK) {
        return status;
    }

    engine           = cmdq->context.engine;
    cmdq->stream_ops = engine->stream_ops;
    cmdq->interop    = (engine->gpu != NULL) ? engine->interop :
                                               &uct_replay_host_interop_ops;
    cmdq->ordinal    = ordinal;
    snprintf(cmdq->device_name, sizeof(cmdq->device_name),
             (engine->gpu != NULL) ? "%s:%d" : "%s", engine->name, ordinal);
    if (engine->gpu != NULL) {
        cmdq->sys_dev = uct_replay_engine_sys_dev(ordinal);
    }

    return UCS_OK;
}

ucs_status_t uct_replay_cmdq_open(const uct_replay_cmdq_params_t *params,
                                  uct_replay_settings_t settings,
                                  uct_replay_cmdq_t **cmdq_p)
{
    uct_replay_cmdq_t *cmdq =
            uct_replay_calloc(sizeof(*cmdq) + (params->num_wait_events *
                                               sizeof(*cmdq->wait_events)),
                              "a command queue");
    ucs_status_t status;

    if (cmdq == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    cmdq->params = *params;
    ucs_list_head_init(&cmdq->allocations);
    ucs_list_head_init(&cmdq->timelines);
    uct_replay_staging_init(&cmdq->index_lists, UCT_REPLAY_INDEX_LISTS_SIZE);
    status = uct_replay_cmdq_find_device(cmdq);
    if (status != UCS_OK) {
        goto err_free;
    }

    /* Never let the driver stage a copy: that call may block until the stream
     * reaches it */
    settings.staging_thresh = 0;
    status                  = uct_replay_sched_init(&cmdq->sched, &settings);
    if (status != UCS_OK) {
        goto err_free;
    }

    status = uct_replay_sched_use_one_stream(&cmdq->sched, &cmdq->context,
                                             &cmdq->stream);
    if (status != UCS_OK) {
        goto err_cleanup_sched;
    }

    cmdq->device = cmdq->stream->device;
    *cmdq_p      = cmdq;
    return UCS_OK;

err_cleanup_sched:
    uct_replay_sched_cleanup(&cmdq->sched);
err_free:
    free(cmdq);
    return status;
}

static void uct_replay_cmdq_event_destroy(uct_replay_event_t *event)
{
    if (event != NULL) {
        event->device->engine->event_destroy(event);
    }
}

void uct_replay_cmdq_close(uct_replay_cmdq_t *cmdq)
{
    uct_replay_wait_event_t *wait_event;
    uct_replay_event_t **event;
    uct_replay_cmd_t *cmd;

    uct_replay_cmdq_timelines_cleanup(cmdq);
    uct_replay_cmdq_allocations_cleanup(cmdq);
    ucs_carray_for_each(wait_event, cmdq->wait_events,
                        cmdq->params.num_wait_events) {
        uct_replay_cmdq_event_destroy(wait_event->event);
    }

    ucs_carray_for_each(cmd, cmdq->cmds, UCT_REPLAY_MAX_CMDS) {
        ucs_carray_for_each(event, cmd->events, UCT_REPLAY_NUM_EVENTS) {
            uct_replay_cmdq_event_destroy(*event);
        }
    }

    if (cmdq->after_stream != NULL) {
        cmdq->context.engine->stream_destroy(cmdq->after_stream);
    }

    uct_replay_cmdq_event_destroy(cmdq->anchor);
    uct_replay_sched_complete(&cmdq->sched, UINT_MAX);
    uct_replay_sched_cleanup(&cmdq->sched);
    uct_replay_staging_cleanup(&cmdq->index_lists);
    free(cmdq);
}

const char *uct_replay_cmdq_device_name(const uct_replay_cmdq_t *cmdq)
{
    return cmdq->device_name;
}

void uct_replay_cmdq_range_push(const uct_replay_cmdq_t *cmdq, const char *name,
                                uint64_t number)
{
    const uct_replay_gpu_ops_t *gpu = cmdq->context.engine->gpu;

    if ((gpu != NULL) && (gpu->range_push != NULL)) {
        gpu->range_push(name, number);
    }
}

void uct_replay_cmdq_range_pop(const uct_replay_cmdq_t *cmdq)
{
    const uct_replay_gpu_ops_t *gpu = cmdq->context.engine->gpu;

    if ((gpu != NULL) && (gpu->range_pop != NULL)) {
        gpu->range_pop();
    }
}

const uct_replay_cmd_ops_t uct_replay_cmd_ops = {
    .close             = uct_replay_cmdq_close,
    .device_name       = uct_replay_cmdq_device_name,
    .push              = uct_replay_cmdq_push,
    .progress          = uct_replay_cmdq_progress,
    .arm               = uct_replay_cmdq_arm,
    .num_launched      = uct_replay_cmdq_num_launched,
    .num_device_copies = uct_replay_cmdq_num_device_copies,
    .set_wait_event    = uct_replay_cmdq_set_wait_event,
    .await             = uct_replay_cmdq_await,
    .range_push        = uct_replay_cmdq_range_push,
    .range_pop         = uct_replay_cmdq_range_pop};
