/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A sequence's lifetime, and the memory of its device */

#include "config.h"

#include "sequence.h"

#include "uct/replay/alloc.h"
#include "uct/replay/resolve.h"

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

uct_replay_mem_t uct_replay_sequence_mem(const uct_replay_sequence_t *sequence,
                                         ucs_memory_type_t type, uint64_t start,
                                         size_t length)
{
    uct_replay_mem_t mem = uct_replay_host_mem(start, start + length);

    if (type != UCS_MEMORY_TYPE_HOST) {
        mem.type    = type;
        mem.sys_dev = sequence->sys_dev;
        mem.context = sequence->context;
    }

    return mem;
}

ucs_status_t uct_replay_sequence_alloc(uct_replay_sequence_t *sequence,
                                       size_t length, void **address_p)
{
    const uct_replay_engine_t *engine = sequence->context.engine;
    uct_replay_mem_t mem;
    ucs_status_t status;

    status = (engine->gpu == NULL) ?
                     uct_replay_alloc(UCS_MEMORY_TYPE_HOST,
                                      UCS_SYS_DEVICE_ID_UNKNOWN, length,
                                      UCS_LOG_LEVEL_ERROR, &mem, NULL) :
                     engine->gpu->mem_alloc(&sequence->context,
                                            engine->plain_type, length,
                                            UCS_LOG_LEVEL_ERROR, &mem);
    if (status == UCS_OK) {
        *address_p = (void *)mem.start;
    }

    return status;
}

void uct_replay_sequence_free(uct_replay_sequence_t *sequence, void *address,
                              size_t length)
{
    const uct_replay_mem_t mem =
            uct_replay_sequence_mem(sequence,
                                    sequence->context.engine->plain_type,
                                    (uintptr_t)address, length);

    uct_replay_free(&mem);
}

/* Memory that cannot be exported belongs to a device, and to no one context */
static int uct_replay_sequence_owns(const uct_replay_sequence_t *sequence,
                                    const uct_replay_mem_t *mem)
{
    return (mem->context.engine == sequence->context.engine) &&
           (mem->is_exportable ? (mem->context.id == sequence->context.id) :
                                 (mem->sys_dev == sequence->sys_dev));
}

ucs_status_t uct_replay_sequence_check(const uct_replay_sequence_t *sequence,
                                       const char *what, uint64_t address,
                                       size_t length, uct_replay_mem_t *mem)
{
    ucs_status_t status;

    if (!uct_replay_range_is_valid(address, length)) {
        uct_replay_error("%s of %zu bytes at %p is no possible range", what,
                         length, (void *)address);
        return UCS_ERR_INVALID_PARAM;
    }

    status = uct_replay_engine_mem_query(address, length, mem);
    if (status != UCS_OK) {
        return status;
    }

    if ((mem->type != UCS_MEMORY_TYPE_HOST) &&
        !uct_replay_sequence_owns(sequence, mem)) {
        uct_replay_error("%s at %p is on another device or context than %s",
                         what, (void *)address, sequence->device_name);
        return UCS_ERR_INVALID_PARAM;
    }

    if ((mem->type != UCS_MEMORY_TYPE_HOST) &&
        !uct_replay_mem_contains(mem, address, length)) {
        uct_replay_error("%s of %zu bytes at %p runs past the end of its "
                         "allocation",
                         what, length, (void *)address);
        return UCS_ERR_OUT_OF_RANGE;
    }

    return UCS_OK;
}

ucs_status_t uct_replay_sequence_locate(uct_replay_sequence_t *sequence,
                                        const char *what, const void *address,
                                        size_t length, int must_be_on_device,
                                        int *is_host_p)
{
    uct_replay_mem_t mem;
    ucs_status_t status;

    status = uct_replay_sequence_check(sequence, what, (uintptr_t)address,
                                       length, &mem);
    if (status != UCS_OK) {
        return status;
    }

    if (must_be_on_device && (mem.type == UCS_MEMORY_TYPE_HOST) &&
        (sequence->order != NULL)) {
        uct_replay_error("%s at %p is in host memory, and not on %s", what,
                         address, sequence->device_name);
        return UCS_ERR_INVALID_PARAM;
    }

    *is_host_p = (mem.type == UCS_MEMORY_TYPE_HOST);
    return UCS_OK;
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
