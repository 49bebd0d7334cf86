/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "sampler.h"
#include "check.h"
#include "plugin.h"

#include "util/identity.h"
#include "util/maps.h"

#define RING_MIN_BUFFER_SIZE (256 * UCS_KBYTE)

/* Of a leaf, its claim and its share of the nodes */
#define RING_TREE_STEP_SIZE 10

static ucs_status_t
ring_sampler_refuse_size(const ring_sampler_t *sampler, const char *place)
{
    const ring_step_format_t *format = &sampler->table.format;

    return ring_error(UCS_ERR_NO_MEMORY,
                      "a table of %u steps of %u bytes needs %.2f GB, which "
                      "does not fit in %s",
                      format->layout.capacity, format->step_size,
                      (double)ring_step_format_memory(format) * 1e-9, place);
}

static ucs_status_t ring_sampler_check_size(const ring_sampler_t *sampler)
{
    const ring_step_format_t *format = &sampler->table.format;
    const uint64_t limit             = uct_replay_memory_limit();
    uint64_t size                    = ring_step_format_memory(format);
    char place[64];

    if (sampler->has_priorities && !sampler->is_on_gpu) {
        size += RING_TREE_STEP_SIZE * (uint64_t)format->layout.capacity;
    }

    if (format->is_on_device || (size <= limit)) {
        return UCS_OK;
    }

    snprintf(place, sizeof(place), "this machine's %.2f GB of memory",
             (double)limit * 1e-9);
    return ring_sampler_refuse_size(sampler, place);
}

/* A table on the device is allocated at once, so that it fails early if at all
 */
static ucs_status_t ring_sampler_first_slabs(ring_sampler_t *sampler)
{
    const ring_step_format_t *format = &sampler->table.format;
    const uct_replay_array_t *arrays = format->layout.arrays;
    ucs_status_t status              = UCS_OK;
    unsigned i;

    for (i = 0; (i < format->layout.num_arrays) && (status == UCS_OK); ++i) {
        status = ring_sampler_reach(sampler, i,
                                    !sampler->is_on_gpu  ? arrays[i].count :
                                    format->is_on_device ? arrays[0].count :
                                                           1);
    }

    return (format->is_on_device && (status == UCS_ERR_NO_MEMORY)) ?
                   ring_sampler_refuse_size(sampler, "the GPU's free memory") :
                   status;
}

/* Room for one step of new frames, and for aligning each value and frame */
static size_t ring_sampler_buffer_size(const ring_step_format_t *format)
{
    const size_t size = format->step_size +
                        (2 * sizeof(uct_replay_frame_t) *
                         (format->num_frames + format->layout.num_fields));

    return uct_replay_align_up(ucs_max(size, RING_MIN_BUFFER_SIZE), UCS_KBYTE);
}

static ucs_status_t ring_sampler_open(ring_sampler_t *sampler,
                                      ring_step_spec_t spec, const char *device,
                                      uct_replay_sampler_params_t params)
{
    const uct_replay_cmdq_params_t cmdq_params = {.device = device};
    ring_step_table_t *table                   = &sampler->table;
    ucs_status_t status;

    status = sampler->plugin->open(&cmdq_params, &sampler->cmdq);
    if (status != UCS_OK) {
        return status;
    }

    sampler->is_on_gpu =
            strcmp(sampler->plugin->cmd->device_name(sampler->cmdq), "host") !=
            0;
    spec.is_on_device &= sampler->is_on_gpu;
    if (table->control == NULL) {
        status = UCT_REPLAY_STEPS(ring_step_format_make(&spec, &table->format),
                                  ring_sampler_check_size(sampler),
                                  ring_step_table_create(table));
    }

    status = status ?:
                      UCT_REPLAY_STEPS(
                             ring_check_count(spec.num_envs,
                                               table->format.layout.capacity,
                                               "num_envs"),
                             ring_envs_init(&sampler->envs, &table->format,
                                             spec.num_envs));
    if (status != UCS_OK) {
        return status;
    }

    sampler->buffer_size = ring_sampler_buffer_size(&table->format);
    params.layout        = &table->format.layout;
    params.buffer_size   = sampler->buffer_size;
    params.head = spec.is_on_device ? NULL : (uint64_t *)&table->control->head;
    return UCT_REPLAY_STEPS(sampler->plugin->sampling->open(sampler->cmdq,
                                                            &params,
                                                            &sampler->device),
                            ring_sampler_first_slabs(sampler));
}

ucs_status_t ring_check_sampler(const ring_sampler_t *sampler)
{
    return UCT_REPLAY_STEPS(ring_check_pointer(sampler, "the sampler"),
                            ring_check_process(sampler->process_id, "sampler"));
}

ring_sampler_t *ring_sampler_alloc(void)
{
    ring_sampler_t *sampler = ring_calloc(1, sizeof(*sampler), "a sampler");

    if (sampler != NULL) {
        *sampler = (ring_sampler_t){.process_id       = uct_replay_process_id(),
                                    .table.file.value = -1,
                                    .launch_lock = PTHREAD_MUTEX_INITIALIZER,
                                    .add_lock    = PTHREAD_MUTEX_INITIALIZER,
                                    .slab_lock   = PTHREAD_MUTEX_INITIALIZER,
                                    .owner.value = -1};
    }

    return sampler;
}

ucs_status_t ring_sampler_init(ring_sampler_t *sampler, ring_step_spec_t spec,
                               const char *device,
                               uct_replay_sampler_params_t params)
{
    ucs_status_t status;

    sampler->has_priorities = params.has_priorities;
    sampler->alpha          = params.alpha;
    sampler->eps            = params.eps;
    status                  = ring_find_plugin(&sampler->plugin);
    if (status != UCS_OK) {
        return status;
    }

    sampler->plugin->fork_block();
    status = ring_sampler_open(sampler, spec, device, params);
    sampler->plugin->fork_unblock();
    return status;
}

void ring_sampler_cleanup(ring_sampler_t *sampler)
{
    if ((sampler->table.control != NULL) && (sampler->owner.value < 0)) {
        sampler->table.control->is_closed = 1;
    }

    if (sampler->cmdq != NULL) {
        sampler->plugin->fork_block();
        if (sampler->device != NULL) {
            sampler->plugin->sampling->close(sampler->device);
        }
        sampler->plugin->cmd->close(sampler->cmdq);
        sampler->plugin->fork_unblock();
    }

    uct_replay_fd_close(&sampler->owner);
    ring_envs_cleanup(&sampler->envs);
    ring_step_table_cleanup(&sampler->table);
    pthread_mutex_destroy(&sampler->slab_lock);
    pthread_mutex_destroy(&sampler->add_lock);
    pthread_mutex_destroy(&sampler->launch_lock);
}

ucs_status_t
ring_sampler_reach(ring_sampler_t *sampler, unsigned number, uint64_t count)
{
    const ring_step_table_t *table  = &sampler->table;
    const uct_replay_array_t *array = &table->format.layout.arrays[number];
    const uint64_t wanted           = ucs_min(ucs_div_round_up(count,
                                                               1ul << array->slab_bits),
                                              array->num_slabs);
    ucs_status_t status             = UCS_OK;
    unsigned slab;

    if (sampler->num_slabs[number] >= wanted) {
        return UCS_OK;
    }

    pthread_mutex_lock(&sampler->slab_lock);
    while (((slab = sampler->num_slabs[number]) < wanted) &&
           (status == UCS_OK)) {
        status = sampler->plugin->sampling->add_slab(
                sampler->device, number, slab,
                table->format.is_on_device ?
                        NULL :
                        ring_step_item(table, number, slab << array->slab_bits),
                ring_slab_size(array, slab));
        sampler->num_slabs[number] += (status == UCS_OK);
    }
    pthread_mutex_unlock(&sampler->slab_lock);

    return status;
}

ucs_status_t ring_sampler_grow(ring_sampler_t *sampler, unsigned slabs_ahead)
{
    const uct_replay_table_layout_t *layout = &sampler->table.format.layout;
    ucs_status_t status                     = UCS_OK;
    unsigned i;

    for (i = 0; (i < layout->num_arrays) && (status == UCS_OK); ++i) {
        status = ring_sampler_reach(sampler, i,
                                    ring_step_table_extent(&sampler->table, i) +
                                            ((uint64_t)slabs_ahead
                                             << layout->arrays[i].slab_bits));
    }

    return status;
}

int ring_sampler_is_full_grown(const ring_sampler_t *sampler)
{
    const uct_replay_table_layout_t *layout = &sampler->table.format.layout;
    unsigned i;

    for (i = 0; i < layout->num_arrays; ++i) {
        if (sampler->num_slabs[i] < layout->arrays[i].num_slabs) {
            return 0;
        }
    }

    return 1;
}

uint64_t ring_sampler_memory(const ring_sampler_t *sampler)
{
    const uct_replay_table_layout_t *layout = &sampler->table.format.layout;
    uint64_t size                           = 0;
    unsigned i;

    for (i = 0; i < layout->num_arrays; ++i) {
        const uct_replay_array_t *array = &layout->arrays[i];
        const uint64_t count =
                sampler->is_on_gpu ?
                        ((uint64_t)sampler->num_slabs[i] << array->slab_bits) :
                        ring_step_table_extent(&sampler->table, i);

        size += ucs_min(count, array->count) * array->stride;
    }

    return size;
}

ucs_status_t ring_sampler_join(ring_sampler_t *sampler, unsigned learner)
{
    ucs_status_t status;

    pthread_mutex_lock(&sampler->slab_lock);
    status = sampler->plugin->sampling->join(sampler->device,
                                             sampler->table.journals, learner);
    pthread_mutex_unlock(&sampler->slab_lock);
    return status;
}
