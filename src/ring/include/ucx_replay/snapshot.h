/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/**
 * @file
 *
 * Reading all that a sampler holds, and putting it into a new one, which then
 * draws what the first would have. The Python package's checkpoints are built
 * on these calls. All addresses are in host memory.
 *
 * To save, get the state, and then read the steps below its `head`, the oldest
 * first. Writers may go on meanwhile. So after each read, query `oldest_id`,
 * and discard the steps below it.
 *
 * To load, create a sampler with the same fields, capacity and frame stack.
 * Write the frames and the steps, from any number of threads, and then set the
 * state.
 *
 * Some observations are stored as frames. Those of an OBS and its NEXT_OBS are
 * one set, in which they are numbered from 1. In these calls, the value of such
 * a field is the numbers of its frames, each a uint32_t.
 */

#ifndef UCX_REPLAY_SNAPSHOT_H_
#define UCX_REPLAY_SNAPSHOT_H_

#include <ucx_replay/sample.h>

BEGIN_C_DECLS

#define UCX_REPLAY_NUM_RUNS 4096

typedef struct {
    unsigned set;   /**< from 1, or 0 if the field has no frames */
    unsigned depth; /**< frames in one value */
} ucx_replay_framing_t;

enum ucx_replay_state_field {
    /** All the members from `head` to `max_mass` */
    UCX_REPLAY_STATE_FIELD_COUNTERS = UCS_BIT(0),
    UCX_REPLAY_STATE_FIELD_LAST_IDS = UCS_BIT(1),
    UCX_REPLAY_STATE_FIELD_MASSES   = UCS_BIT(2),
    UCX_REPLAY_STATE_FIELD_RUNS     = UCS_BIT(3),
    UCX_REPLAY_STATE_FIELD_FRAMINGS = UCS_BIT(4)
};

/** The caller provides the arrays */
typedef struct {
    uint64_t field_mask;
    uint64_t head; /**< the next id */
    uint64_t num_added;
    uint64_t seed;
    uint64_t num_samples; /**< drawn outside graphs */
    /** The steps from this id on have `max_mass`, whatever `masses` says */
    uint64_t admitted;
    float max_mass;
    /** For each of the owner's environments, its last step's id, or -1 */
    int64_t *last_ids;
    /** With priorities, each step's mass, at its id modulo the capacity */
    float *masses;
    /** How often each captured sample has run, in the order of capture */
    uint64_t *runs;
    /** For each field. It can only be read. */
    ucx_replay_framing_t *framings;
} ucx_replay_state_t;

/**
 * First wait for the sampler's launches on your streams.
 */
ucs_status_t
ucx_replay_state_get(ucx_replay_sampler_h sampler, ucx_replay_state_t *state);

/**
 * It needs the counters, and a sampler to which nothing has been added.
 */
ucs_status_t ucx_replay_state_set(ucx_replay_sampler_h sampler,
                                  const ucx_replay_state_t *state);

/**
 * @param values     For each field, room for `count` values, or NULL.
 * @param distances  Receives, for each id, how much higher the id of its
 *         environment's next step is. That is 0 if there is none yet, and -1 if
 *         this id has no step, in which case its values are zeros.
 */
ucs_status_t ucx_replay_steps_read(ucx_replay_sampler_h sampler, uint64_t first,
                                   size_t count, void *const *values,
                                   int32_t *distances);

ucs_status_t ucx_replay_steps_write(ucx_replay_sampler_h sampler,
                                    uint64_t first, size_t count,
                                    const void *const *values,
                                    const int32_t *distances);

/**
 * The frames are those of a step only if that is still in the table afterwards.
 */
ucs_status_t ucx_replay_frames_read(ucx_replay_sampler_h sampler, unsigned set,
                                    const uint32_t *numbers, size_t count,
                                    void *frames);

ucs_status_t ucx_replay_frames_write(ucx_replay_sampler_h sampler, unsigned set,
                                     uint32_t first, size_t count,
                                     const void *frames);

END_C_DECLS

#endif
