/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A sampler's table, its state and the arguments of its kernels. Host
 * code and kernels share them, so they use no UCX type. docs/architecture.md
 * explains how writers and kernels share a table without a lock.
 */

#ifndef UCT_REPLAY_SAMPLE_H_
#define UCT_REPLAY_SAMPLE_H_

#include <stdint.h>

#ifndef UCT_REPLAY_LANE_FUNC
#define UCT_REPLAY_LANE_FUNC static inline
#endif

#define UCT_REPLAY_NO_ID UINT64_MAX

enum {
    UCT_REPLAY_MAX_FIELDS = 128,
    /* Array 0 holds the rows. Each other holds the frames of an observation. */
    UCT_REPLAY_MAX_ARRAYS = 9,
    UCT_REPLAY_MAX_SLABS  = 4096,
    /* The most steps that a block of threads has in hand at one time */
    UCT_REPLAY_TILE_STEPS      = 512,
    UCT_REPLAY_TREE_BITS       = 4,
    UCT_REPLAY_TREE_FANOUT     = 1 << UCT_REPLAY_TREE_BITS,
    UCT_REPLAY_TREE_LEVELS     = 9,
    UCT_REPLAY_NUM_HOLES       = 256,
    UCT_REPLAY_MAX_CAPTURES    = 4096, /* any more share their counters */
    UCT_REPLAY_MAX_LEARNERS    = 16,
    UCT_REPLAY_JOURNAL_ENTRIES = 1 << 17,
    UCT_REPLAY_LAUNCH_UNITS    = 1 << 20
};

/* Which step of an n-step sample a field comes from */
typedef enum {
    UCT_REPLAY_ROLE_FIRST,
    UCT_REPLAY_ROLE_LAST,
    UCT_REPLAY_ROLE_END, /* the last; if not zero, the episode has ended */
    UCT_REPLAY_ROLE_SUM_FLOAT, /* the discounted sum of all */
    UCT_REPLAY_ROLE_SUM_DOUBLE
} uct_replay_role_t;

/* If a field has an array, the row holds the numbers of its frames there, as
 * "depth" 32-bit words. Otherwise the row holds its value. */
typedef struct {
    uint32_t offset; /* in the row */
    uint32_t size;   /* of the value */
    uint32_t depth;
    uint16_t index; /* in the program's list of fields */
    uint8_t role;
    uint8_t array;
} uct_replay_field_t;

/* Items of one size. They are pinned or allocated one slab at a time. */
typedef struct {
    uint32_t count;
    uint32_t stride;
    uint32_t slab_bits; /* a slab has 2 to this power items */
    uint32_t num_slabs;
} uct_replay_array_t;

/*
 * A row has the values from the first step of a sample, those from the last,
 * the stamp, and the numbers of frames. The fields are sorted by offset.
 */
typedef struct {
    uint32_t capacity; /* there are more rows, to outlast a launch in flight */
    uint32_t last_offset;
    uint32_t stamp_offset;
    uint32_t num_in_row; /* fields that have no array */
    uint32_t num_fields;
    uint32_t num_arrays;
    uct_replay_array_t arrays[UCT_REPLAY_MAX_ARRAYS];
    uct_replay_field_t fields[UCT_REPLAY_MAX_FIELDS];
} uct_replay_table_layout_t;

/*
 * Each step has an id, counted from 0, which gives its row and its lap round
 * the rows. A row's stamp has these flags, and the lap in the bits below them.
 * Its low half is the distance to the id of the same environment's next step,
 * or 0 if there is none yet. In a busy row, it is the number of the writer.
 */
#define UCT_REPLAY_STAMP_READY (1ull << 63)
#define UCT_REPLAY_STAMP_BUSY  (1ull << 62)
#define UCT_REPLAY_STAMP_END   (1ull << 61) /* of an episode */
#define UCT_REPLAY_STAMP_LAP   (UCT_REPLAY_STAMP_END - (1ull << 32))

UCT_REPLAY_LANE_FUNC
uint64_t uct_replay_stamp_lap(uint64_t id, uint32_t num_rows)
{
    return ((id / num_rows) << 32) & UCT_REPLAY_STAMP_LAP;
}

UCT_REPLAY_LANE_FUNC int
uct_replay_stamp_holds(uint64_t stamp, uint64_t id, uint32_t num_rows)
{
    return (stamp & (UCT_REPLAY_STAMP_READY | UCT_REPLAY_STAMP_LAP)) ==
           (UCT_REPLAY_STAMP_READY | uct_replay_stamp_lap(id, num_rows));
}

UCT_REPLAY_LANE_FUNC uint64_t
uct_replay_slab_offset(const uct_replay_array_t *array, uint32_t item)
{
    return (uint64_t)(item & ((1u << array->slab_bits) - 1)) * array->stride;
}

/* What a kernel writes to the sampler's error word */
typedef enum {
    UCT_REPLAY_SAMPLER_OK,
    UCT_REPLAY_SAMPLER_NO_STEP,
    UCT_REPLAY_SAMPLER_BAD_ID,
    UCT_REPLAY_SAMPLER_BAD_PRIORITY
} uct_replay_sampler_error_t;

/* A node is always computed afresh from its children, so it cannot drift */
typedef struct {
    double sum;
    float least; /* of the masses that are not zero */
    uint32_t unused;
} uct_replay_node_t;

/* Level 0 has a float for each step, its mass. The top level is the root. */
typedef struct {
    uint64_t levels[UCT_REPLAY_TREE_LEVELS];
    uint64_t claims; /* a 32-bit word for each leaf, zero between updates */
    double alpha;
    double eps;
    uint32_t top; /* zero if there are no priorities */
    /* In an update, each node of this level is one block's, with all below */
    uint32_t split;
} uct_replay_tree_t;

/* One learner's latest priorities, in the table's file, for the others. An
 * entry is the low half of an id, above the bits of a float. */
typedef struct {
    uint64_t count; /* of all entries so far */
    uint64_t padding[15];
    uint64_t entries[UCT_REPLAY_JOURNAL_ENTRIES];
} uct_replay_journal_t;

/* What never changes. All addresses in this file are the device's. */
typedef struct {
    /* Addresses of two counts of ids: those that a writer may have begun to
     * write, and those that may be drawn. A host table has one word for both.
     */
    uint64_t reserved;
    uint64_t head;
    uint64_t error; /* address of a 32-bit word of host memory */
    uint64_t seed;
    uct_replay_tree_t tree;
    uct_replay_table_layout_t layout;
} uct_replay_sampler_plan_t;

/* All that a sampler keeps on its device, but for the table and the tree */
typedef struct {
    uct_replay_sampler_plan_t plan;
    uint64_t reserved; /* these two are for a table on the device */
    uint64_t head;
    /* See uct_replay_head_read */
    uint64_t head_reads;
    uint64_t head_read;
    uint64_t seen; /* the highest head that a sample has read for itself */
    uint64_t
            admitted; /* ids below this have a leaf; the others have max_mass */
    uint64_t admitting; /* the running update's value for that, plus one */
    uint32_t max_mass;  /* the bits of a float */
    uint32_t next_max_mass;
    uint32_t update_blocks; /* that have finished */
    uint32_t append_blocks;
    /* Ids, plus one, that have mass but no step, and have hindered a draw */
    uint64_t holes[UCT_REPLAY_NUM_HOLES];
    /* How often each captured launch has run. The blocks of one run add up to
     * UCT_REPLAY_LAUNCH_UNITS. */
    uint64_t runs[UCT_REPLAY_MAX_CAPTURES];
    /* For each learner: how far its journal has been read, how far the tree
     * has it, and how many entries lie between for the coming update */
    uint64_t journal_ends[UCT_REPLAY_MAX_LEARNERS];
    uint64_t applied_ends[UCT_REPLAY_MAX_LEARNERS];
    uint32_t num_imports[UCT_REPLAY_MAX_LEARNERS];
    /* Zero until the device can reach the slab */
    uint64_t slabs[UCT_REPLAY_MAX_ARRAYS][UCT_REPLAY_MAX_SLABS];
} uct_replay_sampler_state_t;

/* An output whose address is zero is left out */
typedef struct {
    uint64_t state;
    /* The head at the call, so that later adds do not change the draws. With
     * UCT_REPLAY_NO_ID, the kernel reads it. */
    uint64_t head;
    uint64_t settled; /* each id below this has had a step */
    /* Counts the sampler's launches, and apart from them its captured ones. It
     * selects the random numbers, so launches may overlap. */
    uint64_t number;
    double gamma;
    double beta;
    uint64_t beta_address; /* of a float that replaces beta, or zero */
    uint32_t count;
    uint32_t length; /* n, or the length of a sequence */
    uint32_t is_captured;
    uint32_t is_sequence;
    uint32_t crosses_episodes;
    uint32_t tile_samples;
    uint64_t given; /* the address of ids that replace the draws, or zero */
    uint64_t ids;
    uint64_t weights;
    uint64_t discounts;
    uint64_t masks;
    uint64_t values[UCT_REPLAY_MAX_FIELDS]; /* in the layout's order */
} uct_replay_sample_t;

typedef struct {
    uint64_t state;
    uint64_t head; /* as above */
    uint64_t ids;
    uint64_t priorities;
    /* With several learners: their journals, the device's copies of those
     * entries, and which is ours. Otherwise all zero. */
    uint64_t journals;
    uint64_t imports;
    uint32_t learner;
    uint32_t count;
} uct_replay_update_t;

/* In an append, the value of a field that has an array is a list of these */
typedef struct {
    uint64_t src; /* zero if the frame is stored already */
    uint64_t frame;
} uct_replay_frame_t;

/* Writes some consecutive steps of one add into a table on the device */
typedef struct {
    uint64_t state;
    uint64_t first;    /* id */
    uint64_t add;      /* the id of the add's first step */
    uint64_t previous; /* of the first environment's step before the add */
    uint32_t count;    /* at most the number of rows */
    uint32_t num_envs;
    uint64_t values[UCT_REPLAY_MAX_FIELDS]; /* in the layout's order */
} uct_replay_append_t;

#endif
