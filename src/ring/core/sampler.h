/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A sampler, in the process of its owner or of another learner */

#ifndef UCX_REPLAY_RING_CORE_SAMPLER_H_
#define UCX_REPLAY_RING_CORE_SAMPLER_H_

#include "step_frames.h"

#include "uct/replay/api/extension.h"

/* A thread that holds add_lock or launch_lock may take slab_lock */
typedef struct ucx_replay_sampler {
    uint64_t process_id;
    const uct_replay_extension_t *plugin;
    uct_replay_cmdq_t *cmdq;
    uct_replay_sampler_t *device; /* the plugin's half */
    int is_on_gpu;                /* the batches are */
    int has_priorities;
    double alpha;
    double eps;
    ring_step_table_t table;

    pthread_mutex_t launch_lock;

    pthread_mutex_t add_lock;
    ring_envs_t envs;
    ucs_status_t add_failure; /* of the device, after which no add can work */
    size_t buffer_size;

    pthread_mutex_t slab_lock;
    _Atomic unsigned num_slabs[UCT_REPLAY_MAX_ARRAYS]; /* that it can reach */

    struct ring_service *service; /* once it is shared; set under add_lock */
    struct ring_network_service *network; /* the same, with other machines */

    /* A learner samples the table of an owner in another process */
    uct_replay_fd_t owner; /* not open in the owner */
    uint32_t number;       /* as a writer */
    unsigned learners;     /* in the owner, a bit for each that has joined */
} ring_sampler_t;

ucs_status_t ring_check_sampler(const ring_sampler_t *sampler);

/**
 * @return NULL, or a sampler that is only ready for ring_sampler_init.
 */
ring_sampler_t *ring_sampler_alloc(void);

/**
 * Set up a sampler. A learner's has its table already. Call
 * ring_sampler_cleanup even if this fails.
 *
 * @param params  Without its layout, head and buffer size.
 */
ucs_status_t ring_sampler_init(ring_sampler_t *sampler, ring_step_spec_t spec,
                               const char *device,
                               uct_replay_sampler_params_t params);

void ring_sampler_cleanup(ring_sampler_t *sampler);

/**
 * Let the device reach the first @a count items of an array.
 */
ucs_status_t
ring_sampler_reach(ring_sampler_t *sampler, unsigned array, uint64_t count);

/**
 * Let it reach all that has been written, and some slabs more.
 */
ucs_status_t ring_sampler_grow(ring_sampler_t *sampler, unsigned slabs_ahead);

int ring_sampler_is_full_grown(const ring_sampler_t *sampler);

uint64_t ring_sampler_memory(const ring_sampler_t *sampler);

/**
 * Start to exchange priorities with the table's other learners.
 */
ucs_status_t ring_sampler_join(ring_sampler_t *sampler, unsigned learner);

#endif
