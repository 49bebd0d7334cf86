/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the files of a sampler share. api/sampler.h describes the calls. */

#ifndef UCT_REPLAY_CMDQ_SAMPLE_H_
#define UCT_REPLAY_CMDQ_SAMPLE_H_

#include "cmdq.h"

#define UCT_REPLAY_MAX_BUFFERS 32

struct uct_replay_sampler {
    uct_replay_cmdq_t *cmdq;
    const uct_replay_sampler_ops_t *ops;
    uct_replay_sampler_plan_t plan;
    uint64_t state;
    int is_on_device;
    int is_captured;
    uint64_t num_samples[2]; /* launched, and captured */
    void *own_stream;
    ucs_list_link_t holdings; /* the allocations and pins, in their order */

    uint64_t slabs[UCT_REPLAY_MAX_ARRAYS][UCT_REPLAY_MAX_SLABS];

    /* As in uct_replay_update_t */
    uint64_t journals;
    uint64_t imports;
    unsigned learner;

    /* Pinned: a page for the error word, and then the buffers for appends */
    char *area;
    size_t area_size;
    uint64_t dev_offset;

    size_t buffer_size;
    unsigned num_buffers;
    uint64_t num_appends;
    uct_replay_event_t *buffer_events[UCT_REPLAY_MAX_BUFFERS];
};

#define UCT_REPLAY_STATE_MEMBER(_sampler, _member) \
    ((_sampler)->state + offsetof(uct_replay_sampler_state_t, _member))

/* sample_setup.c */

ucs_status_t uct_replay_sampler_open(uct_replay_cmdq_t *cmdq,
                                     const uct_replay_sampler_params_t *params,
                                     uct_replay_sampler_t **sampler_p);

void uct_replay_sampler_close(uct_replay_sampler_t *sampler);

ucs_status_t uct_replay_sampler_add_slab(uct_replay_sampler_t *sampler,
                                         unsigned array, unsigned slab,
                                         void *address, size_t length);

ucs_status_t uct_replay_sampler_join(uct_replay_sampler_t *sampler,
                                     uct_replay_journal_t *journals,
                                     unsigned learner);

/**
 * Copy between the host and the device, either way, and wait.
 */
ucs_status_t uct_replay_sampler_write(uct_replay_sampler_t *sampler,
                                      uint64_t dst, const void *src,
                                      size_t length);

/* sample_state.c */

ucs_status_t uct_replay_sampler_copy_items(uct_replay_sampler_t *sampler,
                                           unsigned array, uint32_t first,
                                           size_t count, void *items,
                                           int is_to_device);

ucs_status_t uct_replay_sampler_get_draws(uct_replay_sampler_t *sampler,
                                          uct_replay_draws_t *draws);

ucs_status_t uct_replay_sampler_set_draws(uct_replay_sampler_t *sampler,
                                          const uct_replay_draws_t *draws,
                                          uint64_t head);

/* sample_append.c */

ucs_status_t
uct_replay_sampler_follow_appends(uct_replay_sampler_t *sampler, void *handle);

ucs_status_t uct_replay_sampler_get_buffer(uct_replay_sampler_t *sampler,
                                           uct_replay_append_buffer_t *buffer);

ucs_status_t uct_replay_sampler_append(uct_replay_sampler_t *sampler,
                                       uct_replay_append_t *args, void *stream);

static inline void *
uct_replay_sampler_stream(const uct_replay_sampler_t *sampler, void *stream)
{
    return (stream == UCT_REPLAY_OWN_STREAM) ? sampler->own_stream : stream;
}

/* Waits for a launch on the sampler's own stream, and passes on its status */
static inline ucs_status_t
uct_replay_sampler_settle(uct_replay_sampler_t *sampler, void *stream,
                          ucs_status_t status)
{
    if ((stream == UCT_REPLAY_OWN_STREAM) &&
        (sampler->cmdq->stream_ops != NULL)) {
        sampler->cmdq->stream_ops->stream_drain(sampler->cmdq->stream);
    }

    return status;
}

#endif
