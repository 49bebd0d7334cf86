/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The plugin's half of a sampler: its state on a command queue's device, and
 * its launches. The ring library has the other half, the table and its writers.
 *
 * The calls are in three groups, and only one thread at a time may be in each:
 * add_slab; sample and update; get_buffer and append. They log their own
 * errors.
 */

#ifndef UCT_REPLAY_API_SAMPLER_H_
#define UCT_REPLAY_API_SAMPLER_H_

#include "uct/engine/sample.h"

#include <ucs/type/status.h>

#include <stddef.h>

typedef struct uct_replay_cmdq uct_replay_cmdq_t;
typedef struct uct_replay_sampler uct_replay_sampler_t;

/* In place of a stream: the sampler's own, and wait for the work */
#define UCT_REPLAY_OWN_STREAM ((void *)-1)

typedef struct {
    const uct_replay_table_layout_t *layout;
    /* The table's head, at the start of a page of shared memory. NULL if the
     * table is on the device. */
    uint64_t *head;
    /* For such a table, the size of each buffer for an append */
    size_t buffer_size;
    uint64_t seed;
    int has_priorities;
    double alpha;
    double eps;
} uct_replay_sampler_params_t;

/* What decides a sampler's draws. See ucx_replay_state_t. */
typedef struct {
    uint64_t seed;
    uint64_t num_samples;
    uint64_t admitted;
    float max_mass;
    float *masses; /* these two may be NULL */
    uint64_t *runs;
    /* How much of each learner's journal the masses have taken in */
    uint64_t journal_ends[UCT_REPLAY_MAX_LEARNERS];
} uct_replay_draws_t;

/* A buffer of pinned memory */
typedef struct {
    void *start;
    uint64_t dev_offset;
} uct_replay_append_buffer_t;

typedef struct {
    /* The command queue runs no commands, and must outlive the sampler */
    ucs_status_t (*open)(uct_replay_cmdq_t *cmdq,
                         const uct_replay_sampler_params_t *params,
                         uct_replay_sampler_t **sampler_p);
    /* Waits for the device's work, on any stream */
    void (*close)(uct_replay_sampler_t *sampler);

    /* Let the device reach a slab of host memory or, if the address is NULL,
     * allocate one on the device */
    ucs_status_t (*add_slab)(uct_replay_sampler_t *sampler, unsigned array,
                             unsigned slab, void *address, size_t length);

    /* These three fill in the arguments' state. Sample and update check the
     * program's arrays, and read the head on the device if it is there or the
     * stream is capturing. */
    ucs_status_t (*sample)(uct_replay_sampler_t *sampler,
                           uct_replay_sample_t *args, void *stream);
    ucs_status_t (*update)(uct_replay_sampler_t *sampler,
                           uct_replay_update_t *args, void *stream);
    /* Follows get_buffer. It runs after all earlier appends, on any stream. */
    ucs_status_t (*append)(uct_replay_sampler_t *sampler,
                           uct_replay_append_t *args, void *stream);
    /* Get the buffer for the next append, waiting until it is free */
    ucs_status_t (*get_buffer)(uct_replay_sampler_t *sampler,
                               uct_replay_append_buffer_t *buffer);

    /* Copy items of one slab on the device, after all appends. It is in their
     * group. */
    ucs_status_t (*copy_items)(uct_replay_sampler_t *sampler, unsigned array,
                               uint32_t first, size_t count, void *items,
                               int is_to_device);

    /* These three are in the group of sample and update */
    ucs_status_t (*get_draws)(uct_replay_sampler_t *sampler,
                              uct_replay_draws_t *draws);
    ucs_status_t (*set_draws)(uct_replay_sampler_t *sampler,
                              const uct_replay_draws_t *draws, uint64_t head);
    /* From now on, exchange priorities through these journals. The caller must
     * keep add_slab out too. */
    ucs_status_t (*join)(uct_replay_sampler_t *sampler,
                         uct_replay_journal_t *journals, unsigned learner);

    ucs_status_t (*is_capturing)(uct_replay_sampler_t *sampler, void *stream,
                                 int *is_capturing_p);
    /* Whether a graph holds one of its launches */
    int (*is_captured)(const uct_replay_sampler_t *sampler);
    /* Get what a kernel has reported, and clear it */
    uct_replay_sampler_error_t (*take_error)(uct_replay_sampler_t *sampler);
} uct_replay_sampling_ops_t;

#endif
