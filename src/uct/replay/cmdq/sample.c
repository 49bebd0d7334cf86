/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Launching a sample or an update, and the table of a sampler's operations */

#include "config.h"

#include "sample.h"

typedef struct {
    const char *name;
    uint64_t address;
    size_t count;
    size_t size; /* of an element, to which it must be aligned */
} uct_replay_operand_t;

static ucs_status_t
uct_replay_sampler_is_capturing(uct_replay_sampler_t *sampler, void *stream,
                                int *is_capturing_p)
{
    *is_capturing_p = 0;
    return ((sampler->ops->is_capturing == NULL) ||
            (stream == UCT_REPLAY_OWN_STREAM)) ?
                   UCS_OK :
                   sampler->ops->is_capturing(sampler->cmdq->device, stream,
                                              is_capturing_p);
}

static ucs_status_t
uct_replay_sampler_check(uct_replay_sampler_t *sampler,
                         const uct_replay_operand_t *operand)
{
    int is_host;

    if ((operand->address == 0) || (operand->count == 0)) {
        return UCS_OK;
    }

    if ((operand->address % operand->size) != 0) {
        uct_replay_error("%s at %p is not aligned to %zu bytes", operand->name,
                         (void *)operand->address, operand->size);
        return UCS_ERR_INVALID_PARAM;
    }

    return uct_replay_cmdq_locate(sampler->cmdq, operand->name,
                                  (void *)operand->address,
                                  operand->count * operand->size, 1, &is_host);
}

/* Checks the program's arrays, and decides who reads the head */
static ucs_status_t
uct_replay_sampler_begin(uct_replay_sampler_t *sampler, void *stream,
                         const uct_replay_operand_t *operands, size_t count,
                         int *is_capturing_p, uint64_t *head_p)
{
    ucs_status_t status = uct_replay_sampler_is_capturing(sampler, stream,
                                                          is_capturing_p);
    size_t i;

    /* Memory that a graph allocates does not exist until it runs */
    for (i = 0; (i < count) && !*is_capturing_p && (status == UCS_OK); ++i) {
        status = uct_replay_sampler_check(sampler, &operands[i]);
    }

    sampler->is_captured |= *is_capturing_p;
    if (*is_capturing_p || sampler->is_on_device) {
        *head_p = UCT_REPLAY_NO_ID;
    }

    return status;
}

static uct_replay_operand_t
uct_replay_field_operand(const uct_replay_field_t *field, uint64_t address,
                         size_t num_steps)
{
    const size_t size = (field->role == UCT_REPLAY_ROLE_SUM_DOUBLE) ?
                                sizeof(double) :
                        (field->role == UCT_REPLAY_ROLE_SUM_FLOAT) ?
                                sizeof(float) :
                                1;

    return (uct_replay_operand_t){"the array for a field", address,
                                  num_steps * (field->size / size), size};
}

static ucs_status_t uct_replay_sampler_sample(uct_replay_sampler_t *sampler,
                                              uct_replay_sample_t *args,
                                              void *stream)
{
    const uct_replay_table_layout_t *layout = &sampler->plan.layout;
    const size_t length                 = args->is_sequence ? args->length : 1;
    const size_t num_steps              = args->count * length;
    const uct_replay_operand_t others[] = {
        {"given_ids", args->given, args->count, sizeof(uint64_t)},
        {"ids", args->ids, args->count, sizeof(uint64_t)},
        {"weights", args->weights, args->count, sizeof(float)},
        {"discounts", args->discounts, args->count, sizeof(float)},
        {"masks", args->masks, num_steps, 1},
        {"beta_address", args->beta_address, 1, sizeof(float)}};
    uct_replay_operand_t
            operands[UCT_REPLAY_MAX_FIELDS + ucs_static_array_size(others)];
    ucs_status_t status;
    int is_capturing;
    unsigned i;

    for (i = 0; i < layout->num_fields; ++i) {
        operands[i] = uct_replay_field_operand(&layout->fields[i],
                                               args->values[i], num_steps);
    }

    memcpy(&operands[i], others, sizeof(others));
    status = uct_replay_sampler_begin(sampler, stream, operands,
                                      i + ucs_static_array_size(others),
                                      &is_capturing, &args->head);
    if (status != UCS_OK) {
        return status;
    }

    args->state       = sampler->state;
    args->is_captured = is_capturing && !args->given;
    args->number = args->given ? 0 : sampler->num_samples[args->is_captured]++;
    status       = sampler->ops->sample(sampler->cmdq->device,
                                        uct_replay_sampler_stream(sampler, stream),
                                        args,
                                  sampler->is_on_device ?
                                                UCT_REPLAY_DEVICE_TO_DEVICE :
                                                UCT_REPLAY_HOST_TO_DEVICE);
    return uct_replay_sampler_settle(sampler, stream, status);
}

static ucs_status_t uct_replay_sampler_update(uct_replay_sampler_t *sampler,
                                              uct_replay_update_t *args,
                                              void *stream)
{
    const uct_replay_operand_t operands[] = {{"ids", args->ids, args->count,
                                              sizeof(uint64_t)},
                                             {"priorities", args->priorities,
                                              args->count, sizeof(float)}};
    ucs_status_t status;
    int is_capturing;

    if ((args->count == 0) && (sampler->journals == 0)) {
        return UCS_OK;
    }

    args->state    = sampler->state;
    args->journals = sampler->journals;
    args->imports  = sampler->journals ? sampler->imports : 0;
    args->learner  = sampler->learner;
    status         = UCT_REPLAY_STEPS(
            uct_replay_sampler_begin(sampler, stream, operands,
                                             ucs_static_array_size(operands),
                                             &is_capturing, &args->head),
            sampler->ops->update(sampler->cmdq->device,
                                         uct_replay_sampler_stream(sampler, stream),
                                         args));
    return uct_replay_sampler_settle(sampler, stream, status);
}

static int uct_replay_sampler_is_captured(const uct_replay_sampler_t *sampler)
{
    return sampler->is_captured;
}

static uct_replay_sampler_error_t
uct_replay_sampler_take_error(uct_replay_sampler_t *sampler)
{
    uint32_t *word = (uint32_t *)sampler->area;

    return (__atomic_load_n(word, __ATOMIC_RELAXED) == 0) ?
                   UCT_REPLAY_SAMPLER_OK :
                   __atomic_exchange_n(word, 0, __ATOMIC_RELAXED);
}

const uct_replay_sampling_ops_t uct_replay_sampling_ops = {
    .open         = uct_replay_sampler_open,
    .close        = uct_replay_sampler_close,
    .add_slab     = uct_replay_sampler_add_slab,
    .sample       = uct_replay_sampler_sample,
    .update       = uct_replay_sampler_update,
    .append       = uct_replay_sampler_append,
    .get_buffer   = uct_replay_sampler_get_buffer,
    .copy_items   = uct_replay_sampler_copy_items,
    .get_draws    = uct_replay_sampler_get_draws,
    .set_draws    = uct_replay_sampler_set_draws,
    .join         = uct_replay_sampler_join,
    .is_capturing = uct_replay_sampler_is_capturing,
    .is_captured  = uct_replay_sampler_is_captured,
    .take_error   = uct_replay_sampler_take_error};
