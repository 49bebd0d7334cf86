/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls that add to a sampler, query it and draw from it */

#include "config.h"

#include "params.h"

#include "ring/core/check.h"
#include "ring/core/step_append.h"
#include "ring/core/step_write.h"

#define RING_DEFAULT_GAMMA 0.99
#define RING_DEFAULT_BETA  0.4

#define RING_BATCH_PARAM(_name, _member, _default) \
    RING_PARAM(batch, UCX_REPLAY_BATCH_FIELD_##_name, _member, _default)

_Static_assert(UCX_REPLAY_MAX_FIELDS == UCT_REPLAY_MAX_FIELDS, "");
_Static_assert(UCX_REPLAY_MAX_N_STEP == UCT_REPLAY_TILE_STEPS, "");

static int ring_sampler_needs_host_values(const ring_sampler_t *sampler)
{
    return !sampler->table.format.is_on_device ||
           (sampler->table.format.num_frames > 0);
}

static uint64_t ring_sampler_oldest_id(const ring_sampler_t *sampler)
{
    const uint64_t head = sampler->table.control->head;

    return head - ucs_min(head, sampler->table.format.layout.arrays[0].count);
}

ucs_status_t ucx_replay_sampler_query(ucx_replay_sampler_h sampler,
                                      ucx_replay_sampler_attr_t *attr)
{
    const ucs_status_t status = UCT_REPLAY_STEPS(
            ring_check_sampler(sampler), ring_check_pointer(attr, "attr"),
            ring_check_bits(attr->field_mask,
                            RING_BITS_TO(
                                    UCX_REPLAY_SAMPLER_ATTR_FIELD_OLDEST_ID),
                            "field_mask"));

    if (status != UCS_OK) {
        return status;
    }

    RING_ATTR(attr, UCX_REPLAY_SAMPLER_ATTR_FIELD_NUM_ADDED, num_added,
              sampler->table.control->num_added);
    RING_ATTR(attr, UCX_REPLAY_SAMPLER_ATTR_FIELD_MEMORY, memory,
              ring_sampler_memory(sampler));
    RING_ATTR(attr, UCX_REPLAY_SAMPLER_ATTR_FIELD_IS_CAPTURED, is_captured,
              sampler->plugin->sampling->is_captured(sampler->device));
    RING_ATTR(attr, UCX_REPLAY_SAMPLER_ATTR_FIELD_HOST_VALUES,
              needs_host_values, ring_sampler_needs_host_values(sampler));
    RING_ATTR(attr, UCX_REPLAY_SAMPLER_ATTR_FIELD_OLDEST_ID, oldest_id,
              ring_sampler_oldest_id(sampler));
    return UCS_OK;
}

static ucs_status_t
ring_sampler_locate(ring_sampler_t *sampler, ring_add_t *add)
{
    const uct_replay_table_layout_t *layout = &sampler->table.format.layout;
    const uct_replay_field_t *field;
    ucs_status_t status;
    int is_host;

    ucs_carray_for_each(field, layout->fields, layout->num_fields) {
        status = sampler->plugin->mem->locate(
                sampler->cmdq, "an array of values", add->values[field->index],
                add->num_steps * add->envs->count * field->size, 0, &is_host);
        if (status != UCS_OK) {
            return status;
        }

        if (!is_host && ring_sampler_needs_host_values(sampler)) {
            return ring_error(UCS_ERR_INVALID_PARAM,
                              "values[%u] is on the GPU, and this sampler "
                              "needs it in host memory",
                              field->index);
        }

        add->is_on_gpu[field->index] = !is_host;
    }

    return UCS_OK;
}

static ucs_status_t
ring_sampler_add_locked(ring_sampler_t *sampler, const ring_add_t *add)
{
    ucs_status_t status;
    int is_capturing;

    if (sampler->table.format.is_on_device) {
        return UCT_REPLAY_STEPS(
                sampler->plugin->sampling->is_capturing(sampler->device,
                                                        add->stream,
                                                        &is_capturing),
                is_capturing ? ring_error(UCS_ERR_UNSUPPORTED,
                                          "a graph cannot capture an add; add "
                                          "between its launches") :
                               ring_step_append(sampler, add));
    }

    /* If the second growth fails, the next call tries again and reports it */
    status = UCT_REPLAY_STEPS(ring_sampler_grow(sampler, 0),
                              ring_step_write(&sampler->table, sampler->number,
                                              add->envs, add->values,
                                              add->num_steps));
    if (status == UCS_OK) {
        ring_sampler_grow(sampler, 0);
    }

    return status;
}

ucs_status_t ucx_replay_sampler_add(ucx_replay_sampler_h sampler,
                                    const void *const *values, size_t num_steps,
                                    void *stream)
{
    ring_add_t add      = {.values    = values,
                           .num_steps = num_steps,
                           .stream    = stream};
    ucs_status_t status = ring_check_sampler(sampler);

    if ((status != UCS_OK) || (num_steps == 0)) {
        return status;
    }

    add.envs = &sampler->envs;
    status   = UCT_REPLAY_STEPS(ring_step_check_add(&sampler->table.format,
                                                    values, num_steps,
                                                    add.envs->count),
                                ring_sampler_locate(sampler, &add));
    if (status != UCS_OK) {
        return status;
    }

    pthread_mutex_lock(&sampler->add_lock);
    status = ring_sampler_add_locked(sampler, &add);
    pthread_mutex_unlock(&sampler->add_lock);
    return status;
}

static ucs_status_t ring_sampler_take_error(ring_sampler_t *sampler)
{
    switch (sampler->plugin->sampling->take_error(sampler->device)) {
    case UCT_REPLAY_SAMPLER_OK:
        return UCS_OK;
    case UCT_REPLAY_SAMPLER_NO_STEP:
        return ring_error(UCS_ERR_NO_ELEM,
                          "a batch has zeros in place of steps: the table was "
                          "empty, or writers overwrote it faster than it could "
                          "be read");
    case UCT_REPLAY_SAMPLER_BAD_ID:
        return ring_error(UCS_ERR_INVALID_ADDR,
                          "a priority was dropped, because no step has had its "
                          "id");
    default:
        return ring_error(UCS_ERR_OUT_OF_RANGE,
                          "a priority was dropped, because it was NaN or "
                          "infinite");
    }
}

/* Reports a kernel's error at once if the launch is known to be done */
static ucs_status_t ring_sampler_end_launch(ring_sampler_t *sampler,
                                            void *stream, ucs_status_t status)
{
    if ((status == UCS_OK) &&
        (!sampler->is_on_gpu || (stream == UCX_REPLAY_NO_STREAM))) {
        status = ring_sampler_take_error(sampler);
    }

    pthread_mutex_unlock(&sampler->launch_lock);
    return status;
}

static ucs_status_t ring_batch_read(const ucx_replay_batch_t *batch,
                                    size_t count, uct_replay_sample_t *args)
{
    const uint64_t mask   = (batch != NULL) ? batch->field_mask : 0;
    const uint64_t flags  = RING_BATCH_PARAM(FLAGS, flags, 0);
    const unsigned n_step = RING_BATCH_PARAM(N_STEP, n_step, 1);

    args->count        = count;
    args->is_sequence  = !!(mask & UCX_REPLAY_BATCH_FIELD_LENGTH);
    args->length       = RING_BATCH_PARAM(LENGTH, length, n_step);
    args->gamma        = RING_BATCH_PARAM(GAMMA, gamma, RING_DEFAULT_GAMMA);
    args->beta         = RING_BATCH_PARAM(BETA, beta, RING_DEFAULT_BETA);
    args->beta_address = (uintptr_t)RING_BATCH_PARAM(BETA_ADDRESS, beta_address,
                                                     NULL);
    args->ids          = (uintptr_t)RING_BATCH_PARAM(IDS, ids, NULL);
    args->weights      = (uintptr_t)RING_BATCH_PARAM(WEIGHTS, weights, NULL);
    args->discounts = (uintptr_t)RING_BATCH_PARAM(DISCOUNTS, discounts, NULL);
    args->masks     = (uintptr_t)RING_BATCH_PARAM(MASKS, masks, NULL);
    args->given     = (uintptr_t)RING_BATCH_PARAM(GIVEN_IDS, given_ids, NULL);
    args->crosses_episodes = !!(flags & UCX_REPLAY_BATCH_FLAG_CROSS_EPISODES);

    if (args->is_sequence ? ((n_step != 1) || args->discounts) :
                            (args->crosses_episodes || args->masks)) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "n_step and discounts go without a length, and masks "
                          "and crossing episodes with one");
    }

    return UCT_REPLAY_STEPS(
            ring_check_bits(mask,
                            RING_BITS_TO(UCX_REPLAY_BATCH_FIELD_GIVEN_IDS),
                            "field_mask"),
            ring_check_bits(flags, UCX_REPLAY_BATCH_FLAG_CROSS_EPISODES,
                            "flags"),
            ring_check_count(count, UCX_REPLAY_MAX_BATCH, "count"),
            ring_check_count(n_step, UCX_REPLAY_MAX_N_STEP, "n_step"),
            ring_check_count(args->length, UCX_REPLAY_MAX_BATCH, "length"),
            ring_check_real(args->gamma, "gamma"),
            ring_check_real(args->beta, "beta"));
}

/* A graph may be captured before the first step comes */
static ucs_status_t
ring_sampler_check_steps(ring_sampler_t *sampler, void *stream)
{
    int is_capturing;

    return (sampler->table.control->num_added > 0) ?
                   UCS_OK :
                   UCT_REPLAY_STEPS(sampler->plugin->sampling->is_capturing(
                                            sampler->device, stream,
                                            &is_capturing),
                                    is_capturing ?
                                            UCS_OK :
                                            ring_error(UCS_ERR_NO_ELEM,
                                                       "the table is empty"));
}

ucs_status_t ucx_replay_sample(ucx_replay_sampler_h sampler, size_t count,
                               void *const *values,
                               const ucx_replay_batch_t *batch, void *stream)
{
    const uct_replay_table_layout_t *layout;
    uct_replay_sample_t args;
    unsigned i;
    ucs_status_t status = UCT_REPLAY_STEPS(ring_check_sampler(sampler),
                                           ring_check_pointer(values, "values"),
                                           ring_batch_read(batch, count, &args),
                                           ring_sampler_check_steps(sampler,
                                                                    stream));

    if (status != UCS_OK) {
        return status;
    }

    layout = &sampler->table.format.layout;
    for (i = 0; i < layout->num_fields; ++i) {
        args.values[i] = (uintptr_t)values[layout->fields[i].index];
    }

    pthread_mutex_lock(&sampler->launch_lock);
    /* A step is counted after its id, so this order shows that none is missing
     */
    args.settled = sampler->table.control->num_added;
    args.head    = sampler->table.control->head;
    if (args.settled != args.head) {
        args.settled = 0;
    } else if (sampler->table.format.is_on_device) {
        args.settled = UCT_REPLAY_NO_ID; /* an append leaves no hole either */
    }

    status = UCT_REPLAY_STEPS(ring_sampler_take_error(sampler),
                              ring_sampler_grow(sampler, 0),
                              sampler->plugin->sampling->sample(sampler->device,
                                                                &args, stream));
    return ring_sampler_end_launch(sampler, stream, status);
}

ucs_status_t ucx_replay_update_priorities(ucx_replay_sampler_h sampler,
                                          size_t count, const int64_t *ids,
                                          const float *priorities, void *stream)
{
    uct_replay_update_t args = {.ids        = (uintptr_t)ids,
                                .priorities = (uintptr_t)priorities,
                                .count      = count};
    ucs_status_t status      = UCT_REPLAY_STEPS(
            ring_check_sampler(sampler),
            sampler->has_priorities ?
                         UCS_OK :
                         ring_error(UCS_ERR_UNSUPPORTED,
                                    "the sampler has no priorities; set its alpha"));

    status = (count == 0) ?
                     status :
                     UCT_REPLAY_STEPS(status,
                                      ring_check_count(count,
                                                       UCX_REPLAY_MAX_ROWS,
                                                       "count"),
                                      ring_check_pointer(ids, "ids"),
                                      ring_check_pointer(priorities,
                                                         "priorities"));
    if (status != UCS_OK) {
        return status;
    }

    pthread_mutex_lock(&sampler->launch_lock);
    args.head = sampler->table.control->head;
    status    = UCT_REPLAY_STEPS(ring_sampler_take_error(sampler),
                                 sampler->plugin->sampling->update(sampler->device,
                                                                   &args, stream));
    return ring_sampler_end_launch(sampler, stream, status);
}
