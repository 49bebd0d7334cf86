/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A sequence's lifetime, and its names */

#include "config.h"

#include "cmdq.h"

#include <stdio.h>

/* Holds the longest list of wide indices, and dozens of a real batch's */
#define UCT_REPLAY_INDEX_LISTS_SIZE (16 * UCS_MBYTE)

static ucs_status_t
uct_replay_sequence_find_device(uct_replay_sequence_t *sequence)
{
    const uct_replay_engine_t *engine;
    ucs_status_t status;
    int ordinal = 0;

    status = uct_replay_device_by_name(sequence->params.device,
                                       &sequence->context, &ordinal);
    if (status != UCS_OK) {
        return status;
    }

    engine            = sequence->context.engine;
    sequence->order   = engine->order;
    sequence->interop = (engine->gpu != NULL) ? engine->interop :
                                                &uct_replay_host_interop_ops;
    sequence->ordinal = ordinal;
    snprintf(sequence->device_name, sizeof(sequence->device_name),
             (engine->gpu != NULL) ? "%s:%d" : "%s", engine->name, ordinal);
    if (engine->gpu != NULL) {
        sequence->sys_dev = uct_replay_engine_sys_dev(ordinal);
    }

    return UCS_OK;
}

ucs_status_t
uct_replay_sequence_open(const uct_replay_sequence_params_t *params,
                         uct_replay_settings_t settings,
                         uct_replay_sequence_t **sequence_p)
{
    uct_replay_sequence_t *sequence = uct_replay_calloc(
            sizeof(*sequence) + (params->num_gates * sizeof(*sequence->gates)),
            "a sequence");
    ucs_status_t status;

    if (sequence == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    sequence->params             = *params;
    sequence->origin.is_internal = 1;
    ucs_list_head_init(&sequence->blocks);
    ucs_list_head_init(&sequence->timelines);
    uct_replay_staging_init(&sequence->index_lists,
                            UCT_REPLAY_INDEX_LISTS_SIZE);
    status = uct_replay_sequence_find_device(sequence);
    if (status != UCS_OK) {
        goto err_free;
    }

    /* The driver's own staging may block until the stream gets to the copy */
    settings.staging_thresh = 0;
    status = uct_replay_mover_init(&sequence->mover, &settings);
    if (status != UCS_OK) {
        goto err_free;
    }

    status = uct_replay_executor_get(&sequence->mover, &sequence->context,
                                     &sequence->executor);
    if (status != UCS_OK) {
        goto err_cleanup_mover;
    }

    status = sequence->context.engine->stream_create(
            sequence->executor->device, &sequence->executor->stream);
    if (status != UCS_OK) {
        goto err_cleanup_mover;
    }

    *sequence_p = sequence;
    return UCS_OK;

err_cleanup_mover:
    uct_replay_mover_cleanup(&sequence->mover);
err_free:
    free(sequence);
    return status;
}

static void uct_replay_marker_destroy(uct_replay_event_t *marker)
{
    if (marker != NULL) {
        marker->device->engine->event_destroy(marker);
    }
}

void uct_replay_sequence_close(uct_replay_sequence_t *sequence)
{
    uct_replay_stream_gate_t *gate;
    uct_replay_event_t **marker;
    uct_replay_job_t *job;

    uct_replay_sequence_timelines_cleanup(sequence);
    uct_replay_sequence_blocks_cleanup(sequence);
    ucs_carray_for_each(gate, sequence->gates, sequence->params.num_gates) {
        uct_replay_marker_destroy(gate->marker);
    }

    ucs_carray_for_each(job, sequence->jobs, UCT_REPLAY_MAX_JOBS) {
        ucs_carray_for_each(marker, job->markers, UCT_REPLAY_NUM_MARKERS) {
            uct_replay_marker_destroy(*marker);
        }
    }

    uct_replay_marker_destroy(sequence->anchor);
    uct_replay_mover_detach(&sequence->mover, &sequence->origin);
    uct_replay_mover_cleanup(&sequence->mover);
    uct_replay_staging_cleanup(&sequence->index_lists);
    free(sequence);
}

const char *
uct_replay_sequence_device_name(const uct_replay_sequence_t *sequence)
{
    return sequence->device_name;
}

void uct_replay_sequence_range_push(const uct_replay_sequence_t *sequence,
                                    const char *name, uint64_t number)
{
    const uct_replay_gpu_ops_t *gpu = sequence->context.engine->gpu;

    if ((gpu != NULL) && (gpu->range_push != NULL)) {
        gpu->range_push(name, number);
    }
}

void uct_replay_sequence_range_pop(const uct_replay_sequence_t *sequence)
{
    const uct_replay_gpu_ops_t *gpu = sequence->context.engine->gpu;

    if ((gpu != NULL) && (gpu->range_pop != NULL)) {
        gpu->range_pop();
    }
}
