/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Names and sizes shared by the kernels and the code that launches them */

#ifndef UCT_REPLAY_KERNEL_H_
#define UCT_REPLAY_KERNEL_H_

/* Both take (const uct_replay_copy_t *copies, unsigned count) */
#define UCT_REPLAY_KERNEL_TO_DEVICE uct_replay_copy_to_device
#define UCT_REPLAY_KERNEL_TO_HOST   uct_replay_copy_to_host

/* Takes (uct_replay_gather_t gather). The grid's x dimension divides the
 * indices, and its y dimension divides the segments of their runs. */
#define UCT_REPLAY_KERNEL_GATHER uct_replay_gather_rows

/* Takes (uct_replay_linger_area_t *area, uint32_t first_tag, int delay), in
 * one block */
#define UCT_REPLAY_KERNEL_LINGER uct_replay_linger

/* Takes (uct_replay_amo_t amo, uct_replay_amo_word_t *old), in one block */
#define UCT_REPLAY_KERNEL_AMO uct_replay_atomic

/* Each takes one argument: a uct_replay_sample_t, a uct_replay_update_t or a
 * uct_replay_append_t. The last has a row of blocks for each field. */
#define UCT_REPLAY_KERNEL_SAMPLE uct_replay_sample_steps
#define UCT_REPLAY_KERNEL_UPDATE uct_replay_update_priorities
#define UCT_REPLAY_KERNEL_APPEND uct_replay_append_steps

/* Takes (uct_replay_update_t args), in a block for each possible learner */
#define UCT_REPLAY_KERNEL_EXCHANGE uct_replay_exchange_priorities

enum {
    /* Two rounds of loads for a group of lanes. Short segments balance the load
     * among the groups. */
    UCT_REPLAY_KERNEL_MAX_SEGMENT = 4096,
    /* Half a group loads a run of up to this size in one round */
    UCT_REPLAY_KERNEL_NARROW     = 896,
    UCT_REPLAY_KERNEL_BLOCK_SIZE = 512,
    /* Lanes that share one copy */
    UCT_REPLAY_KERNEL_GROUP_SIZE = 32,
    UCT_REPLAY_KERNEL_GROUPS     = UCT_REPLAY_KERNEL_BLOCK_SIZE /
                               UCT_REPLAY_KERNEL_GROUP_SIZE
};

#endif
