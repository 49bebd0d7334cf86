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
    UCT_REPLAY_SHUFFLE_ROUNDS = 6,
    /* After this many failed draws, a hole is reported to the next update */
    UCT_REPLAY_ATTEMPTS_TO_REPORT = 8,
    /* After this many, holes have nearly all the mass, so it is ignored */
    UCT_REPLAY_ATTEMPTS_BY_MASS = 1024
};

/* The table and the tree, as a block last saw them */
typedef struct {
    uint64_t begin; /* the ids that may be drawn */
    uint64_t end;
    uint64_t fresh;   /* the first of them that has no leaf */
    uint64_t settled; /* ids below this are known to have had a step */
    double tree_mass;
    float fresh_mass;
    uint32_t least_bits;
} uct_replay_view_t;

typedef struct {
    uint32_t keys[UCT_REPLAY_SHUFFLE_ROUNDS];
    uint32_t bits;
    uint32_t turn;
} uct_replay_shuffle_t;

/* One sample of a tile */
typedef struct {
    uint64_t id;       /* of its first step */
    uint64_t last;     /* the id of its last step so far */
    uint32_t distance; /* from that to the next; zero if it has no more */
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
    uct_replay_shuffle_t shuffle;
    uint64_t key;    /* of this launch's random numbers */
    uint64_t oldest; /* the first id that no writer has begun to replace */
    uint32_t first;  /* stratum */
    uint32_t count;
    uint32_t window;
    uint32_t num_open;
    uct_replay_draw_t draws[UCT_REPLAY_TILE_STEPS];
    uint64_t rows[UCT_REPLAY_TILE_STEPS];
    uint64_t values[UCT_REPLAY_MAX_FIELDS];
    union {
        uint64_t stamps[UCT_REPLAY_TILE_STEPS]; /* of guessed steps */
        struct {
            uint64_t dst;
            uint64_t src;
        } frames[UCT_REPLAY_TILE_STEPS]; /* those that a GPU is copying */
    };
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
UCT_REPLAY_LANE_FUNC uint32_t uct_replay_shuffle(
        const uct_replay_shuffle_t *shuffle, uint32_t position, uint32_t count)
{
    const uint32_t low_bits = shuffle->bits / 2;

    /* A Feistel network on a power of two, repeated until it lands in range */
    do {
        UCT_REPLAY_UNROLL
        for (uint32_t round = 0; round < UCT_REPLAY_SHUFFLE_ROUNDS; ++round) {
            const uint32_t low = position & ((1u << low_bits) - 1);
            uint32_t mixed     = (low ^ shuffle->keys[round]) * 0x9e3779b1u;

            mixed    = (mixed ^ (mixed >> 16)) * 0x85ebca6bu;
            position = (low << (shuffle->bits - low_bits)) |
                       ((position >> low_bits) ^
                        (mixed >> (32 - shuffle->bits + low_bits)));
        }
    } while (position >= count);

    /* The turn makes each place exactly as likely */
    position += shuffle->turn;
    return position - ((position >= count) ? count : 0);
}

UCT_REPLAY_LANE_FUNC void uct_replay_shuffle_init(uct_replay_shuffle_t *shuffle,
                                                  uint64_t key, uint32_t count)
{
    const uint64_t salt = uct_replay_hash(key, UINT64_MAX);

    for (uint32_t round = 0; round < UCT_REPLAY_SHUFFLE_ROUNDS; ++round) {
        shuffle->keys[round] = (uint32_t)uct_replay_hash(salt, round);
    }

    shuffle->turn = (uint32_t)(((salt >> 32) * count) >> 32);
    for (shuffle->bits = 1; (1u << shuffle->bits) < count; ++shuffle->bits) {
    }
}

/* Returns zero if the device cannot reach the item yet */
UCT_REPLAY_LANE_FUNC uint64_t uct_replay_item_address(
        const uct_replay_sampler_state_t *state,
        const uct_replay_table_layout_t *layout, uint32_t number, uint32_t item)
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
    const uint64_t bits           = uct_replay_hash(tile->key,
                                                    ((uint64_t)attempt << 32) | stratum);
    double point                  = (double)(bits >> 11) * 0x1p-53;
    uint64_t first                = view->begin;
    double offset;

    if (attempt == 0) {
        point = (point + stratum) / args->count;
    }

    offset = point * (double)(view->end - first);
    if ((tree->top > 0) && (attempt < UCT_REPLAY_ATTEMPTS_BY_MASS)) {
        point  *= fma((double)(view->end - view->fresh),
                      (double)view->fresh_mass, view->tree_mass);
        first   = view->fresh;
        offset  = (point - view->tree_mass) / view->fresh_mass;
    }

    if (args->given != 0) {
        draw->id = UCT_REPLAY_ITEM(uint64_t, args->given, stratum);
    } else if ((offset < 0) || (first == view->end)) {
        const uint32_t leaf = uct_replay_tree_find(tree, point);

        draw->id = first - 1 - ((first - 1 + capacity - leaf) % capacity);
    } else {
        draw->id = UCT_REPLAY_LESSER(first + (uint64_t)offset, view->end - 1);
    }

    /* A given id may be older than the table */
    draw->mass = ((draw->id >= view->fresh) || (draw->id < view->begin)) ?
                         view->fresh_mass :
                         UCT_REPLAY_ITEM(float, tree->levels[0],
                                         draw->id % capacity);
}

/* Sets a step's row, and returns its stamp, or zero if the id has no step */
UCT_REPLAY_LANE_FUNC uint64_t
uct_replay_find_step(const uct_replay_sample_tile_t *tile, uint64_t id,
                     int needs_stamp, uint64_t *row_p)
{
    const uct_replay_table_layout_t *layout = &tile->plan.layout;
    uint64_t stamp;

    if ((id < tile->view.begin) || (id >= tile->view.end)) {
        return 0;
    }

    *row_p = uct_replay_row_address(tile->state, layout, id);
    if ((*row_p == 0) || (!needs_stamp && (id < tile->view.settled))) {
        return (*row_p == 0) ? 0 : UCT_REPLAY_STAMP_READY;
    }

    stamp = UCT_REPLAY_LOAD(uint64_t,
                            UCT_REPLAY_POINTER(uint64_t,
                                               *row_p + layout->stamp_offset));
    return uct_replay_stamp_holds(stamp, id, layout->arrays[0].count) ? stamp :
                                                                        0;
}

/* Adds a step to a sample. A stamp of zero ends the sample instead. */
UCT_REPLAY_LANE_FUNC void uct_replay_draw_take(const uct_replay_sample_t *args,
                                               uct_replay_draw_t *draw,
                                               uint64_t id, uint64_t stamp)
{
    draw->length   += (stamp != 0);
    draw->last      = id;
    draw->distance  = ((stamp & UCT_REPLAY_STAMP_END) &&
                      !args->crosses_episodes) ?
                              0 :
                              (uint32_t)stamp;
}

/* Draws until it finds a step. The length stays zero if no attempt does. */
UCT_REPLAY_LANE_FUNC void
uct_replay_draw(uct_replay_sample_tile_t *tile, const uct_replay_sample_t *args,
                uint32_t sample, uint32_t attempt, uint32_t end_attempt)
{
    uct_replay_draw_t *draw = &tile->draws[sample];
    const uint32_t first    = sample * tile->window;

    for (; (attempt < end_attempt) && (draw->length == 0); ++attempt) {
        uct_replay_draw_id(tile, args, tile->first + sample, attempt, draw);
        uct_replay_draw_take(args, draw, draw->id,
                             uct_replay_find_step(tile, draw->id,
                                                  args->length > 1,
                                                  &tile->rows[first]));
        if ((draw->length == 0) && (attempt >= UCT_REPLAY_ATTEMPTS_TO_REPORT) &&
            (draw->id < tile->view.fresh)) {
            tile->state->holes[draw->id % UCT_REPLAY_NUM_HOLES] = draw->id + 1;
        }
    }

    draw->id = (draw->length > 0) ? draw->id : UCT_REPLAY_NO_ID;
}

/*
 * Each stamp names the next, and is a round trip over the link away. So a
 * thread for each place in the window first fetches the stamp that belongs
 * there if the distance stays the same, as it does with one writer.
 */
UCT_REPLAY_LANE_FUNC void
uct_replay_guess(uct_replay_sample_tile_t *tile, uint32_t place)
{
    const uct_replay_draw_t *draw = &tile->draws[place / tile->window];
    const uint32_t time           = place % tile->window;

    if (draw->is_open && (draw->distance > 0) && (time >= draw->length)) {
        tile->stamps[place] = uct_replay_find_step(
                tile,
                draw->last + ((time - draw->length + 1ull) * draw->distance), 1,
                &tile->rows[place]);
    }
}

/* Follows a sample until it ends, or has "limit" steps in the window */
UCT_REPLAY_LANE_FUNC void uct_replay_walk(uct_replay_sample_tile_t *tile,
                                          const uct_replay_sample_t *args,
                                          uint32_t sample, uint32_t limit)
{
    uct_replay_draw_t draw = tile->draws[sample];
    const uint32_t first   = sample * tile->window;
    uint32_t guessed       = draw.distance;

    while ((draw.length < limit) && (draw.distance > 0)) {
        const uint32_t place = first + draw.length;
        const uint64_t id    = draw.last + draw.distance;

        /* A guess that found no step may have come before it was written */
        guessed = ((draw.distance == guessed) && (tile->stamps[place] != 0)) ?
                          guessed :
                          0;
        uct_replay_draw_take(args, &draw, id,
                             (guessed != 0) ?
                                     tile->stamps[place] :
                                     uct_replay_find_step(tile, id, 1,
                                                          &tile->rows[place]));
    }

    tile->draws[sample] = draw;
}

#endif
