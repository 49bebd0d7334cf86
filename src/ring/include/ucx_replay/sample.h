/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/**
 * @file
 *
 * A sampler keeps a table of reinforcement-learning steps, and draws training
 * batches from it. One kernel on the caller's stream draws a batch and writes
 * it to one contiguous array for each field, so a graph can capture it.
 *
 * Terms:
 *
 * - A step is one transition of one environment. It has a value for each field.
 * - A step's id is its number, in the order of arrival. The table holds the
 *   steps of the last `capacity` ids.
 * - A writer adds steps to a sampler of another process, its owner.
 *
 * A batch never holds a step that is half written or was overwritten during the
 * copy, whoever is adding. A writer that stalls or dies holds up nobody.
 *
 * Streams, structures, time-outs and the logging of errors are as in ring.h,
 * except that a sample or an update may be captured. With UCX_REPLAY_NO_STREAM,
 * or on the host, a call returns when its work is done. Order an update with
 * other updates and with samples, as you would for any array on the GPU.
 * Samples may overlap one another.
 *
 * Any thread may make any call at any time, except that none may overlap the
 * call that destroys its object. A forked child can use neither its parent's
 * sampler nor its writers, but can open a writer.
 */

#ifndef UCX_REPLAY_SAMPLE_H_
#define UCX_REPLAY_SAMPLE_H_

#include <ucx_replay/ring.h>

BEGIN_C_DECLS

#define UCX_REPLAY_MAX_FIELDS    128
#define UCX_REPLAY_MAX_STEP_SIZE (1ul << 26) /**< in bytes, of all fields */
#define UCX_REPLAY_MAX_N_STEP    512
#define UCX_REPLAY_MAX_BATCH \
    (1ul << 24) /**< samples, or a sequence's steps \
                 */

typedef struct ucx_replay_sampler *ucx_replay_sampler_h;
typedef struct ucx_replay_writer *ucx_replay_writer_h;

/** @name Samplers */
/** @{ */

/**
 * What a field means. An n-step sample takes OBS and DATA from its first step,
 * and NEXT_OBS and END from its last.
 */
typedef enum {
    UCX_REPLAY_ROLE_DATA,
    /**
     * The k-th OBS field and the k-th NEXT_OBS field are a pair, if they have
     * the same size. From 1 KiB up, the bytes that a pair shares with the
     * environment's previous step are stored once. That applies to the first
     * eight such pairs, and never changes what a batch holds.
     */
    UCX_REPLAY_ROLE_OBS,
    /** An OBS that is `frame_stack` frames of one size, the oldest first */
    UCX_REPLAY_ROLE_STACKED_OBS,
    UCX_REPLAY_ROLE_NEXT_OBS,
    /** One or more floats. An n-step sample has their discounted sums. */
    UCX_REPLAY_ROLE_REWARD_FLOAT,
    UCX_REPLAY_ROLE_REWARD_DOUBLE,
    /** "Terminated" or "truncated". A byte that is not zero ends the episode.
     */
    UCX_REPLAY_ROLE_END
} ucx_replay_role_t;

typedef struct {
    uint64_t size; /**< of one step's value, in bytes */
    ucx_replay_role_t role;
} ucx_replay_field_t;

typedef enum {
    /** Shared host memory, committed and pinned as the table fills */
    UCX_REPLAY_STORAGE_HOST,
    UCX_REPLAY_STORAGE_DEVICE
} ucx_replay_storage_t;

enum ucx_replay_sampler_params_field {
    UCX_REPLAY_SAMPLER_FIELD_DEVICE      = UCS_BIT(0),
    UCX_REPLAY_SAMPLER_FIELD_STORAGE     = UCS_BIT(1),
    UCX_REPLAY_SAMPLER_FIELD_NUM_ENVS    = UCS_BIT(2),
    UCX_REPLAY_SAMPLER_FIELD_FRAME_STACK = UCS_BIT(3),
    UCX_REPLAY_SAMPLER_FIELD_SEED        = UCS_BIT(4),
    UCX_REPLAY_SAMPLER_FIELD_ALPHA       = UCS_BIT(5),
    UCX_REPLAY_SAMPLER_FIELD_EPS         = UCS_BIT(6)
};

typedef struct {
    uint64_t field_mask;
    const char *device;           /**< where batches go; named as for a ring */
    ucx_replay_storage_t storage; /**< the host by default */
    unsigned num_envs; /**< of ucx_replay_sampler_add; 1 by default */
    unsigned frame_stack;
    /** 0 by default. The host and every GPU draw the same steps from it. */
    uint64_t seed;
    /**
     * If this is set, a step is drawn in proportion to its mass, which is
     * (|priority| + eps) to the power of alpha. A new step has the highest
     * priority so far, which starts at 1. Otherwise draws are uniform.
     */
    double alpha;
    double eps; /**< 1e-8 by default */
} ucx_replay_sampler_params_t;

/**
 * @param capacity  The number of steps, of all environments together, up to
 *         UCX_REPLAY_MAX_ROWS.
 *
 * @return UCS_ERR_NO_MEMORY if the full table would not fit.
 */
ucs_status_t
ucx_replay_sampler_create(const ucx_replay_field_t *fields, unsigned num_fields,
                          size_t capacity,
                          const ucx_replay_sampler_params_t *params,
                          ucx_replay_sampler_h *sampler_p);

/**
 * Wait for the device, and free the sampler, which may be NULL. A graph that
 * captured it must not be launched again.
 */
void ucx_replay_sampler_destroy(ucx_replay_sampler_h sampler);

enum ucx_replay_sampler_attr_field {
    UCX_REPLAY_SAMPLER_ATTR_FIELD_NUM_ADDED   = UCS_BIT(0),
    UCX_REPLAY_SAMPLER_ATTR_FIELD_MEMORY      = UCS_BIT(1),
    UCX_REPLAY_SAMPLER_ATTR_FIELD_IS_CAPTURED = UCS_BIT(2),
    UCX_REPLAY_SAMPLER_ATTR_FIELD_HOST_VALUES = UCS_BIT(3),
    UCX_REPLAY_SAMPLER_ATTR_FIELD_OLDEST_ID   = UCS_BIT(4)
};

typedef struct {
    uint64_t field_mask;
    uint64_t num_added; /**< steps so far, by the owner and all writers */
    uint64_t memory;    /**< the bytes that the table takes now */
    int is_captured;    /**< a graph has captured a sample or an update */
    /**
     * Whether ucx_replay_sampler_add needs all values in host memory, as it
     * does if the table is there, or if it compares observations.
     */
    int needs_host_values;
    uint64_t oldest_id; /**< that no writer has begun to overwrite */
} ucx_replay_sampler_attr_t;

ucs_status_t ucx_replay_sampler_query(ucx_replay_sampler_h sampler,
                                      ucx_replay_sampler_attr_t *attr);

/**
 * Add consecutive steps of each of the owner's environments. Samples that
 * follow on the stream can draw them. The stream must not be capturing if the
 * table is on a GPU.
 *
 * @param values  For each field, an array of [num_steps][num_envs] values. One
 *         in host memory is read before the call returns, and one on the GPU in
 *         the stream's order.
 */
ucs_status_t ucx_replay_sampler_add(ucx_replay_sampler_h sampler,
                                    const void *const *values, size_t num_steps,
                                    void *stream);

enum ucx_replay_batch_flags {
    /** A sequence goes on past the end of an episode */
    UCX_REPLAY_BATCH_FLAG_CROSS_EPISODES = UCS_BIT(0)
};

enum ucx_replay_batch_field {
    UCX_REPLAY_BATCH_FIELD_FLAGS        = UCS_BIT(0),
    UCX_REPLAY_BATCH_FIELD_N_STEP       = UCS_BIT(1),
    UCX_REPLAY_BATCH_FIELD_LENGTH       = UCS_BIT(2),
    UCX_REPLAY_BATCH_FIELD_GAMMA        = UCS_BIT(3),
    UCX_REPLAY_BATCH_FIELD_BETA         = UCS_BIT(4),
    UCX_REPLAY_BATCH_FIELD_BETA_ADDRESS = UCS_BIT(5),
    UCX_REPLAY_BATCH_FIELD_IDS          = UCS_BIT(6),
    UCX_REPLAY_BATCH_FIELD_WEIGHTS      = UCS_BIT(7),
    UCX_REPLAY_BATCH_FIELD_DISCOUNTS    = UCS_BIT(8),
    UCX_REPLAY_BATCH_FIELD_MASKS        = UCS_BIT(9),
    UCX_REPLAY_BATCH_FIELD_GIVEN_IDS    = UCS_BIT(10)
};

/**
 * A sample starts at the drawn step, and follows that environment until the
 * episode ends, its newest step is reached, or it has `n_step` or `length`
 * steps. All addresses are on the sampler's device, and may be NULL.
 */
typedef struct {
    uint64_t field_mask;
    uint64_t flags;
    unsigned n_step; /**< 1 by default */
    /** Draw sequences of this many steps, with zeros after an early end */
    unsigned length;
    double gamma; /**< 0.99 by default */
    double beta;  /**< 0.4 by default */
    /** Replaces `beta`, so that it can change between a graph's launches */
    const float *beta_address;

    /* Outputs, with an element for each sample */

    int64_t *ids; /**< of its first step */
    /** (The least mass in the table / its mass) to the power of beta */
    float *weights;
    float *discounts; /**< gamma to the power of its number of steps */
    /** For each step of each sequence, 1 if it is a step and 0 if padding */
    uint8_t *masks;

    /**
     * An input: take these steps, in this order, in place of random ones. One
     * that the table lacks gives zeros and the id -1, and no error.
     */
    const int64_t *given_ids;
} ucx_replay_batch_t;

/**
 * Draw a batch. The draws come one from each of `count` equal shares of the
 * table or of its mass, in random order. A captured launch draws afresh each
 * time, from the steps that the table has by then.
 *
 * A kernel cannot return an error. If it finds no step, it gives zeros and the
 * id -1, and a later sample or update returns the error and does nothing else.
 *
 * @param values  For each field, an array on the device for `count` values, or
 *         for [count][length] of them. NULL leaves the field out.
 *
 * @return UCS_ERR_NO_ELEM if the table is empty.
 */
ucs_status_t ucx_replay_sample(ucx_replay_sampler_h sampler, size_t count,
                               void *const *values,
                               const ucx_replay_batch_t *batch, void *stream);

/**
 * Set priorities, from two arrays on the device. Of several for one id, the
 * last counts. One whose step has been overwritten is dropped.
 *
 * So is one that is not finite, or whose id no step has had. Then this call or
 * a later one returns UCS_ERR_OUT_OF_RANGE or UCS_ERR_INVALID_ADDR.
 */
ucs_status_t ucx_replay_update_priorities(ucx_replay_sampler_h sampler,
                                          size_t count, const int64_t *ids,
                                          const float *priorities,
                                          void *stream);

/** @} */

/**
 * @name Other processes
 *
 * A writer needs neither a GPU nor the plugin. If it has its owner's machine
 * and user, it writes straight into a table on the host. Otherwise it sends its
 * steps to a thread of the owner.
 */
/** @{ */

/**
 * Allow writers and learners of the same user on this machine.
 *
 * @param handle  Receives a string to pass to ucx_replay_writer_open.
 */
ucs_status_t ucx_replay_sampler_share(ucx_replay_sampler_h sampler,
                                      char handle[UCX_REPLAY_HANDLE_SIZE]);

/**
 * Also allow writers on other machines, which come through UCP. The handle
 * holds a secret, without which nothing is added. But UCX neither encrypts nor
 * resists a hostile peer, so use this only on a network that you trust.
 *
 * @param handle_p  Receives a string that is valid as long as the sampler.
 */
ucs_status_t ucx_replay_sampler_share_remotely(ucx_replay_sampler_h sampler,
                                               const char **handle_p);

/**
 * Make a sampler for a second learner on the owner's machine. It draws from the
 * owner's table, which must be on the host, and may add to it.
 *
 * Each update takes in the priorities that the other learners have set since
 * the last, even one with a count of 0. So learners must attach before the
 * owner captures a graph. A table with priorities has at most 16.
 *
 * @param params  Only `device`, `num_envs` and `seed`, which is random by
 * default.
 */
ucs_status_t
ucx_replay_sampler_attach(const char *handle,
                          const ucx_replay_sampler_params_t *params,
                          double timeout, ucx_replay_sampler_h *sampler_p);

/**
 * @param num_envs  The number of the writer's own environments.
 */
ucs_status_t ucx_replay_writer_open(const char *handle, unsigned num_envs,
                                    double timeout,
                                    ucx_replay_writer_h *writer_p);

/**
 * Add steps as ucx_replay_sampler_add does, from host memory.
 *
 * @return UCS_INPROGRESS if the time-out expired first. The writer has copied
 *         the steps, and ucx_replay_writer_flush or the next add sends the
 *         rest. UCS_ERR_CONNECTION_RESET if the sampler is gone.
 */
ucs_status_t ucx_replay_writer_add(ucx_replay_writer_h writer,
                                   const void *const *values, size_t num_steps,
                                   double timeout);

/**
 * Wait until all the steps so far can be drawn.
 */
ucs_status_t
ucx_replay_writer_flush(ucx_replay_writer_h writer, double timeout);

/**
 * Free the writer, which may be NULL. It loses only steps that an add left in
 * progress.
 */
void ucx_replay_writer_close(ucx_replay_writer_h writer);

/** @} */

END_C_DECLS

#endif
