/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls that create, share, join and destroy a sampler */

#include "config.h"

#include "owner.h"
#include "params.h"

#include "ring/core/check.h"
#include "ring/core/sampler.h"
#include "ring/progress/network_service.h"
#include "ring/progress/writer_service.h"
#include "util/identity.h"
#include "util/unix_socket.h"

#include <poll.h>

#define RING_DEFAULT_EPS 1e-8

#define RING_LEARNER_FIELDS \
    (UCX_REPLAY_SAMPLER_FIELD_DEVICE | UCX_REPLAY_SAMPLER_FIELD_NUM_ENVS | \
     UCX_REPLAY_SAMPLER_FIELD_SEED)

#define RING_SAMPLER_PARAM(_name, _member, _default) \
    RING_PARAM(params, UCX_REPLAY_SAMPLER_FIELD_##_name, _member, _default)

ucs_status_t
ucx_replay_sampler_create(const ucx_replay_field_t *fields, unsigned num_fields,
                          size_t capacity,
                          const ucx_replay_sampler_params_t *params,
                          ucx_replay_sampler_h *sampler_p)
{
    const uint64_t mask         = (params != NULL) ? params->field_mask : 0;
    const char *device          = RING_SAMPLER_PARAM(DEVICE, device, "auto");
    const unsigned storage      = RING_SAMPLER_PARAM(STORAGE, storage,
                                                     UCX_REPLAY_STORAGE_HOST);
    const ring_step_spec_t spec = {
        .fields       = fields,
        .num_fields   = num_fields,
        .capacity     = capacity,
        .num_envs     = RING_SAMPLER_PARAM(NUM_ENVS, num_envs, 1),
        .frame_stack  = RING_SAMPLER_PARAM(FRAME_STACK, frame_stack, 0),
        .is_on_device = (storage == UCX_REPLAY_STORAGE_DEVICE)};
    const uct_replay_sampler_params_t draws = {
        .seed           = RING_SAMPLER_PARAM(SEED, seed, 0),
        .has_priorities = !!(mask & UCX_REPLAY_SAMPLER_FIELD_ALPHA),
        .alpha          = RING_SAMPLER_PARAM(ALPHA, alpha, 0),
        .eps            = RING_SAMPLER_PARAM(EPS, eps, RING_DEFAULT_EPS)};
    ring_sampler_t *sampler;
    ucs_status_t status = UCT_REPLAY_STEPS(
            ring_check_bits(mask, RING_BITS_TO(UCX_REPLAY_SAMPLER_FIELD_EPS),
                            "field_mask"),
            ring_check_bits(storage, UCX_REPLAY_STORAGE_DEVICE, "storage"),
            ring_check_pointer(device, "device"),
            ring_check_real(draws.alpha, "alpha"),
            ring_check_real(draws.eps, "eps"),
            ring_check_pointer(sampler_p, "sampler_p"));

    if (status != UCS_OK) {
        return status;
    }

    sampler = ring_sampler_alloc();
    if (sampler == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = ring_sampler_init(sampler, spec, device, draws);
    if (status != UCS_OK) {
        ucx_replay_sampler_destroy(sampler);
        return status;
    }

    *sampler_p = sampler;
    return UCS_OK;
}

void ucx_replay_sampler_destroy(ucx_replay_sampler_h sampler)
{
    if ((sampler != NULL) && (sampler->process_id == uct_replay_process_id())) {
        ring_network_service_stop(sampler);
        ring_service_stop(sampler);
        ring_owner_leave(&sampler->owner);
        ring_sampler_cleanup(sampler);
        free(sampler);
    }
}

ucs_status_t ucx_replay_sampler_share(ucx_replay_sampler_h sampler,
                                      char handle[UCX_REPLAY_HANDLE_SIZE])
{
    return UCT_REPLAY_STEPS(
            ring_check_sampler(sampler), ring_check_pointer(handle, "handle"),
            (sampler->owner.value < 0) ?
                    UCS_OK :
                    ring_error(UCS_ERR_UNSUPPORTED,
                               "only its owner can share a table"),
            ring_service_start(sampler, handle));
}

ucs_status_t ucx_replay_sampler_share_remotely(ucx_replay_sampler_h sampler,
                                               const char **handle_p)
{
    char local[UCX_REPLAY_HANDLE_SIZE];

    return UCT_REPLAY_STEPS(ring_check_pointer(handle_p, "handle_p"),
                            ucx_replay_sampler_share(sampler, local),
                            ring_network_service_start(sampler, local,
                                                       handle_p));
}

static ucs_status_t ring_learner_ask(ring_sampler_t *sampler, double deadline,
                                     ring_learner_welcome_t *welcome)
{
    const ring_writer_request_t request = {.type = RING_WRITER_JOIN};
    ucs_status_t status;

    if (sampler->table.format.is_on_device) {
        return ring_error(
                UCS_ERR_UNSUPPORTED,
                "the table is on a GPU, and only one on the host can have several learners");
    }

    uct_replay_unix_send(&sampler->owner, &request, sizeof(request), -1);
    status = ring_owner_wait(sampler->owner.value, POLLIN, deadline);
    if (status != UCS_OK) {
        return status;
    }

    if (recv(sampler->owner.value, welcome, sizeof(*welcome), 0) !=
        sizeof(*welcome)) {
        return ring_owner_lost();
    }

    return (welcome->status == UCS_OK) ?
                   UCS_OK :
                   ring_error(
                           (ucs_status_t)welcome->status,
                           "the owner refused this learner: %s",
                           (welcome->status == UCS_ERR_BUSY) ?
                                   "it has captured a graph already; let the learners join before that" :
                           (welcome->status == UCS_ERR_EXCEEDS_LIMIT) ?
                                   "a table with priorities has 16 at most" :
                                   "its log has the cause");
}

static ucs_status_t
ring_learner_open(ring_sampler_t *sampler, const char *handle,
                  const ucx_replay_sampler_params_t *params, double deadline)
{
    const ring_step_spec_t spec = {
        .num_envs = RING_SAMPLER_PARAM(NUM_ENVS, num_envs, 1)};
    ucs_status_t status = ring_owner_connect(&sampler->owner, handle);
    char unused[UCX_REPLAY_HANDLE_SIZE];
    ring_learner_welcome_t welcome = {0};
    uct_replay_draws_t draws;

    status = UCT_REPLAY_STEPS((status == UCS_ERR_UNREACHABLE) ?
                                      ring_owner_refuse_absent() :
                                      status,
                              ring_owner_greet(&sampler->owner, deadline,
                                               &sampler->table,
                                               &sampler->number),
                              ring_learner_ask(sampler, deadline, &welcome));
    if (status != UCS_OK) {
        return status;
    }

    draws = (uct_replay_draws_t){
        .seed     = RING_SAMPLER_PARAM(SEED, seed, uct_replay_random()),
        .admitted = welcome.admitted,
        .max_mass = welcome.max_mass,
        .masses   = sampler->table.masses};
    memcpy(draws.journal_ends, welcome.journal_ends,
           sizeof(draws.journal_ends));
    status = ring_sampler_init(
            sampler, spec, RING_SAMPLER_PARAM(DEVICE, device, "auto"),
            (uct_replay_sampler_params_t){.seed = draws.seed,
                                          .has_priorities =
                                                  (int)welcome.has_priorities,
                                          .alpha = welcome.alpha,
                                          .eps   = welcome.eps});
    if ((status == UCS_OK) && welcome.has_priorities) {
        status = UCT_REPLAY_STEPS(sampler->plugin->sampling->set_draws(
                                          sampler->device, &draws, 0),
                                  ring_sampler_join(sampler, welcome.learner));
    }

    return UCT_REPLAY_STEPS(status, ring_sampler_grow(sampler, 0),
                            ring_service_start(sampler, unused));
}

ucs_status_t
ucx_replay_sampler_attach(const char *handle,
                          const ucx_replay_sampler_params_t *params,
                          double timeout, ucx_replay_sampler_h *sampler_p)
{
    ring_sampler_t *sampler;
    ucs_status_t status = UCT_REPLAY_STEPS(
            ring_check_pointer(handle, "handle"),
            ring_check_bits((params != NULL) ? params->field_mask : 0,
                            RING_LEARNER_FIELDS, "field_mask"),
            ring_check_pointer(RING_SAMPLER_PARAM(DEVICE, device, ""),
                               "device"),
            ring_check_timeout(timeout, "timeout"),
            ring_check_pointer(sampler_p, "sampler_p"));

    if (status != UCS_OK) {
        return status;
    }

    sampler = ring_sampler_alloc();
    status  = (sampler == NULL) ?
                      UCS_ERR_NO_MEMORY :
                      ring_learner_open(sampler, handle, params,
                                        uct_replay_seconds() + timeout);
    if (status != UCS_OK) {
        ucx_replay_sampler_destroy(sampler);
        return status;
    }

    *sampler_p = sampler;
    return UCS_OK;
}
