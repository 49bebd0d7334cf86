/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * What one thread does for one sample: it draws a step, and follows that
 * environment's later steps. The GPU, the host engine and the mock all compile
 * this, so they draw the same steps from the same seed.
 */

#ifndef UCT_REPLAY_SAMPLE_ROW_H_
#define UCT_REPLAY_SAMPLE_ROW_H_

#include "priority_tree.h"

enum {
    UCT_REPLAY_STAMPS_IN_FLIGHT = 8,
    /* After this many failed draws, a hole is reported to the next update */
    UCT_REPLAY_ATTEMPTS_TO_REPORT = 8,
    /* After this many, holes have nearly all the mass, so it is ignored */
    UCT_REPLAY_ATTEMPTS_BY_MASS = 1024
};

/* The table and the tree, as a block last saw them */
typedef struct {
    uint64_t begin; /* the ids that may be drawn */
    uint64_t end;
    uint64_t fresh; /* the first of them that has no leaf */
    double tree_mass;
    float fresh_mass;
    uint32_t least_bits;
} uct_replay_view_t;

/* One sample of a tile */
typedef struct {
    uint64_t id;   /* of its first step */
    uint64_t next; /* the id at which the walk goes on, or UCT_REPLAY_NO_ID */
    float mass;
    uint32_t position; /* in the batch */
    uint16_t length;   /* the steps that it has in the tile's window */
    uint8_t is_open;   /* it is not yet whole in the batch */
    uint8_t lacks_frame;
} uct_replay_draw_t;

/*
 * What the threads of a block share. A tile is some of a batch's samples. They
 * have "window" steps each in hand, which for a long sequence is a part.
 */
typedef struct {
    uct_replay_sampler_plan_t plan;
    uct_replay_sampler_state_t *state;
    uct_replay_view_t view;
    uint64_t key;    /* of this launch's random numbers */
    uint64_t oldest; /* the first id that no writer has begun to replace */
    uint32_t first;  /* stratum */
    uint32_t count;
    uint32_t window;
    uint32_t num_open;
    uct_replay_draw_t draws[UCT_REPLAY_TILE_STEPS];
    uint64_t rows[UCT_REPLAY_TILE_STEPS]; /* zero past a sample's length */
    uint64_t values[UCT_REPLAY_MAX_FIELDS];
    struct {
        uint64_t dst;
        uint64_t src;
    } frames[UCT_REPLAY_TILE_STEPS]; /* those that a GPU is copying */
} uct_replay_sample_tile_t;

/* The finalizer of the SplitMix64 generator, applied to a counter */
UCT_REPLAY_LANE_FUNC uint64_t uct_replay_hash(uint64_t key, uint64_t counter)
{
    uint64_t bits = key + ((counter + 1) * 0x9e3779b97f4a7c15ull);

    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebull;
    return bits ^ (bits >> 31);
}

/*
 * Draws come one from each of "count" equal strata, in the table's order, which
 * suits the GPU's TLBs. A random permutation gives their places in the batch,
 * so that any part of a batch is a fair sample too.
 */
UCT_REPLAY_LANE_FUNC uint32_t uct_replay_draw_position(uint64_t key,
                                                       uint32_t stratum,
                                                       uint32_t count)
{
    const uint64_t salt = uct_replay_hash(key, UINT64_MAX - 1);
    const uint32_t turn = (uint32_t)(uct_replay_hash(salt, 0) >> 32);
    uint32_t bits = 1, position = stratum;

    while ((1u << bits) < count) {
        ++bits;
    }

    /* A bijection on a power of two, repeated until it lands in range */
    do {
        UCT_REPLAY_UNROLL
        for (uint32_t round = 0; round < 4; ++round) {
            position += (uint32_t)(salt >> (round * 11));
            position  = (position * 0x9e3779b1u) & ((1u << bits) - 1);
            position ^= position >> ((bits + 1) / 2);
        }
    } while (position >= count);

    return (position + (turn % count)) % count;
}

/* Returns zero if the device cannot reach the item yet */
UCT_REPLAY_LANE_FUNC uint64_t
uct_replay_item_address(const uct_replay_sampler_state_t *state,
                        const uct_replay_table_layout_t *layout, uint32_t number,
                        uint32_t item)
{
    const uct_replay_array_t *array = &layout->arrays[number];
    const uint64_t slab =
            (item < array->count) ?
                    UCT_REPLAY_LOAD(
                            uint64_t,
                            &state->slabs[number][item >> array->slab_bits]) :
                    0;

    return (slab == 0) ? 0 : (slab + uct_replay_slab_offset(array, item));
}

UCT_REPLAY_LANE_FUNC uint64_t
uct_replay_row_address(const uct_replay_sampler_state_t *state,
                       const uct_replay_table_layout_t *layout, uint64_t id)
{
    return uct_replay_item_address(state, layout, 0,
                                   (uint32_t)(id % layout->arrays[0].count));
}

/* Sets the id and the mass. The id may have no step, or be out of the view. */
UCT_REPLAY_LANE_FUNC void
uct_replay_draw_id(const uct_replay_sample_tile_t *tile,
                   const uct_replay_sample_t *args, uint32_t stratum,
                   uint32_t attempt, uct_replay_draw_t *draw)
{
    const uct_replay_view_t *view = &tile->view;
    const uct_replay_tree_t *tree = &tile->plan.tree;
    const uint32_t capacity       = tile->plan.layout.capacity;
    const uint64_t bits = uct_replay_hash(tile->key,
                                          ((uint64_t)attempt << 32) | stratum);
    double point        = (double)(bits >> 11) * 0x1p-53;
    uint64_t first      = view->begin;
    double offset;

    if (attempt == 0) {
        point = (point + stratum) / args->count;
    }

    offset = point * (double)(view->end - first);
    if ((tree->top > 0) && (attempt < UCT_REPLAY_ATTEMPTS_BY_MASS)) {
        point *= fma((double)(view->end - view->fresh),
                     (double)view->fresh_mass, view->tree_mass);
        first  = view->fresh;
        offset = (point - view->tree_mass) / view->fresh_mass;
    }

    if ((offset < 0) || (first == view->end)) {
        const uint32_t leaf = uct_replay_tree_find(tree, point);

        draw->id = first - 1 - ((first - 1 + capacity - leaf) % capacity);
    } else {
        draw->id = UCT_REPLAY_LESSER(first + (uint64_t)offset, view->end - 1);
    }

    draw->mass = (draw->id >= view->fresh) ?
                         view->fresh_mass :
                         UCT_REPLAY_ITEM(float, tree->levels[0],
                                         draw->id % capacity);
}

/*
 * Finds the rows of up to "limit" steps, from draw->next on. Each stamp names
 * the next, and is a round trip over the link away. So it also asks for those
 * that would follow if the distance stayed the same, as it does with one
 * writer.
 */
UCT_REPLAY_LANE_FUNC void uct_replay_walk(const uct_replay_sample_tile_t *tile,
                                          const uct_replay_sample_t *args,
                                          uint32_t limit,
                                          uct_replay_draw_t *draw,
                                          uint64_t *rows)
{
    const uct_replay_table_layout_t *layout = &tile->plan.layout;
    const uint64_t stop = args->crosses_episodes ? 0 : UCT_REPLAY_STAMP_END;
    uint64_t id         = draw->next;
    uint32_t length = 0, distance = 0;

    while ((length < limit) && (id < tile->view.end)) {
        uint64_t stamps[UCT_REPLAY_STAMPS_IN_FLIGHT];
        uint32_t count = 0;
        int is_right   = 1;

        UCT_REPLAY_UNROLL
        for (uint32_t i = 0; i < UCT_REPLAY_STAMPS_IN_FLIGHT; ++i) {
            const uint64_t guess = id + ((uint64_t)i * distance);

            stamps[i] = 0;
            if (((i == 0) || (distance > 0)) && ((length + i) < limit) &&
                (guess < tile->view.end)) {
                const uint64_t row = uct_replay_row_address(tile->state, layout,
                                                            guess);

                rows[length + count++] = row;
                if (row != 0) {
                    stamps[i] = UCT_REPLAY_LOAD(
                            uint64_t,
                            UCT_REPLAY_POINTER(uint64_t,
                                               row + layout->stamp_offset));
                }
            }
        }

        UCT_REPLAY_UNROLL
        for (uint32_t i = 0; i < UCT_REPLAY_STAMPS_IN_FLIGHT; ++i) {
            if (is_right && (i < count)) {
                const int is_ready = uct_replay_stamp_holds(
                        stamps[i], id, layout->arrays[0].count);
                const uint32_t next = (uint32_t)stamps[i];
                const int goes_on = is_ready && (next > 0) &&
                                    !(stamps[i] & stop);

                length   += is_ready;
                id        = goes_on ? (id + next) : UCT_REPLAY_NO_ID;
                is_right  = goes_on && (next == distance);
                distance  = next;
            }
        }
    }

    draw->next   = id;
    draw->length = (uint16_t)length;
    for (; length < tile->window; ++length) {
        rows[length] = 0;
    }
}

/* Draws until it finds a step, and walks the first window. The draw's length is
 * zero if none of the attempts found one. */
UCT_REPLAY_LANE_FUNC void uct_replay_draw(uct_replay_sample_tile_t *tile,
                                          const uct_replay_sample_t *args,
                                          uint32_t sample, uint32_t attempt,
                                          uint32_t end_attempt)
{
    uct_replay_draw_t *draw = &tile->draws[sample];

    do {
        draw->id = UCT_REPLAY_NO_ID;
        if (tile->view.end > 0) {
            uct_replay_draw_id(tile, args, tile->first + sample, attempt, draw);
        }

        draw->next = (draw->id >= tile->view.begin) ? draw->id :
                                                      UCT_REPLAY_NO_ID;
        uct_replay_walk(tile, args, tile->window, draw,
                        &tile->rows[sample * tile->window]);
        if ((draw->length == 0) && (attempt >= UCT_REPLAY_ATTEMPTS_TO_REPORT) &&
            (draw->id < tile->view.fresh)) {
            tile->state->holes[draw->id % UCT_REPLAY_NUM_HOLES] = draw->id + 1;
        }
    } while ((draw->length == 0) && (++attempt < end_attempt));
}

#endif
