/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * What a block of threads does to sample: it takes a tile of the batch at a
 * time, draws, copies, and then checks that no writer came meanwhile.
 *
 * The file that includes this defines the two functions that copy.
 */

#ifndef UCT_REPLAY_SAMPLE_TILE_H_
#define UCT_REPLAY_SAMPLE_TILE_H_

#include "sample_head.h"
#include "sample_row.h"

enum {
    UCT_REPLAY_ROUND_ATTEMPTS = 16,
    UCT_REPLAY_MAX_ROUNDS     = 2048
};

/* The steps of a window that go into the batch: all of a sequence's, and either
 * the first or the last of an n-step sample's */
typedef struct {
    uint32_t start; /* of the window, in its sequence */
    uint32_t per_sample;
    uint32_t is_last;
} uct_replay_pass_t;

typedef struct {
    uint64_t row;   /* zero for padding, which is filled with zeros */
    uint64_t place; /* counted in steps from the batch's start */
    uct_replay_draw_t *draw;
} uct_replay_step_t;

/* Copies the values in a range of each step's row, which starts at a field */
UCT_REPLAY_LANE_FUNC void
uct_replay_sample_copy_rows(uct_replay_sample_tile_t *tile,
                            const uct_replay_sample_t *args,
                            uct_replay_pass_t pass, uint32_t begin,
                            uint32_t end);

/* Copies each step's frames of one field */
UCT_REPLAY_LANE_FUNC void
uct_replay_sample_copy_frames(uct_replay_sample_tile_t *tile,
                              const uct_replay_sample_t *args,
                              uct_replay_pass_t pass, uint32_t field);

/* Only a step whose draw is open may be written */
UCT_REPLAY_LANE_FUNC uct_replay_step_t uct_replay_pass_step(
        uct_replay_sample_tile_t *tile, const uct_replay_sample_t *args,
        uct_replay_pass_t pass, uint32_t index)
{
    const uint32_t sample = args->is_sequence ? (index / pass.per_sample) :
                                                index;
    uint32_t time         = index - (sample * pass.per_sample);
    uct_replay_step_t step;

    step.draw  = &tile->draws[sample];
    step.place = step.draw->position;
    if (args->is_sequence) {
        step.place = (step.place * args->length) + pass.start + time;
    } else if (pass.is_last && (step.draw->length > 0)) {
        time = step.draw->length - 1;
    }

    step.row = (time < step.draw->length) ?
                       tile->rows[(sample * tile->window) + time] :
                       0;
    return step;
}

/* Returns zero for padding, or if the device cannot reach the frame yet */
UCT_REPLAY_LANE_FUNC uint64_t uct_replay_step_frame(
        const uct_replay_sample_tile_t *tile, const uct_replay_step_t *step,
        const uct_replay_field_t *field, uint32_t depth)
{
    uint64_t address = 0;

    if (step->row != 0) {
        address = uct_replay_item_address(
                tile->state, &tile->plan.layout, field->array,
                UCT_REPLAY_ITEM(uint32_t, step->row + field->offset, depth));
        if (address == 0) {
            step->draw->lacks_frame = 1;
        }
    }

    return address;
}

/* Replaces the first step's reward with the discounted sum */
UCT_REPLAY_LANE_FUNC void uct_replay_sample_sum(uct_replay_sample_tile_t *tile,
                                                const uct_replay_sample_t *args,
                                                uint32_t number)
{
    const uct_replay_field_t *field = &tile->plan.layout.fields[number];
    const int is_double  = (field->role == UCT_REPLAY_ROLE_SUM_DOUBLE);
    const uint32_t width = field->size /
                           (is_double ? sizeof(double) : sizeof(float));

    UCT_REPLAY_EACH(i, tile->count * width) {
        const uct_replay_draw_t *draw = &tile->draws[i / width];
        const uint32_t first          = (i / width) * tile->window;
        const uint64_t place = ((uint64_t)draw->position * width) + (i % width);
        double sum           = 0;

        if (!draw->is_open || (draw->length < 2)) {
            continue;
        }

        for (uint32_t time = draw->length; time-- > 0;) {
            const uint64_t reward = tile->rows[first + time] + field->offset;

            sum = fma(sum, args->gamma,
                      is_double ? UCT_REPLAY_ITEM(double, reward, i % width) :
                                  UCT_REPLAY_ITEM(float, reward, i % width));
        }

        if (is_double) {
            UCT_REPLAY_ITEM(double, tile->values[number], place) = sum;
        } else {
            UCT_REPLAY_ITEM(float, tile->values[number], place) = (float)sum;
        }
    }
}

UCT_REPLAY_LANE_FUNC void
uct_replay_sample_window(uct_replay_sample_tile_t *tile,
                         const uct_replay_sample_t *args, uint32_t start)
{
    const uct_replay_table_layout_t *layout = &tile->plan.layout;
    const int has_last     = !args->is_sequence && (args->length > 1);
    const uint32_t ends[3] = {0,
                              has_last ? layout->last_offset :
                                         layout->stamp_offset,
                              layout->stamp_offset};
    uct_replay_pass_t pass = {start, 1, 0};

    if (args->is_sequence) {
        pass.per_sample = UCT_REPLAY_LESSER(tile->window, args->length - start);
    }

    for (pass.is_last = 0; pass.is_last < 2; ++pass.is_last) {
        const uint32_t begin = pass.is_last ? ends[1] : ends[0];
        const uint32_t end   = pass.is_last ? ends[2] : ends[1];

        if (begin < end) {
            uct_replay_sample_copy_rows(tile, args, pass, begin, end);
        }
    }

    for (uint32_t i = layout->num_in_row; i < layout->num_fields; ++i) {
        pass.is_last = (layout->fields[i].role == UCT_REPLAY_ROLE_LAST);
        if (tile->values[i] != 0) {
            uct_replay_sample_copy_frames(tile, args, pass, i);
        }
    }

    UCT_REPLAY_EACH(i, args->masks ? (tile->count * pass.per_sample) : 0) {
        const uct_replay_step_t step = uct_replay_pass_step(tile, args, pass,
                                                            i);

        if (step.draw->is_open) {
            UCT_REPLAY_ITEM(uint8_t, args->masks, step.place) = (step.row != 0);
        }
    }

    UCT_REPLAY_BARRIER();
    for (uint32_t i = 0; has_last && (i < layout->num_in_row); ++i) {
        if ((layout->fields[i].role >= UCT_REPLAY_ROLE_SUM_FLOAT) &&
            (tile->values[i] != 0)) {
            uct_replay_sample_sum(tile, args, i);
        }
    }
}

/* Writes what a sample has besides its fields */
UCT_REPLAY_LANE_FUNC void
uct_replay_sample_describe(const uct_replay_sample_tile_t *tile,
                           const uct_replay_sample_t *args,
                           const uct_replay_draw_t *draw)
{
    const float least  = uct_replay_mass_from_bits(tile->view.least_bits);
    const int is_found = (draw->length > 0);
    double weight = is_found, discount = is_found;

    if (args->ids != 0) {
        UCT_REPLAY_ITEM(uint64_t, args->ids, draw->position) =
                is_found ? draw->id : UCT_REPLAY_NO_ID;
    }

    if ((args->weights != 0) && is_found && (tile->plan.tree.top > 0)) {
        weight = pow((double)least / draw->mass,
                     args->beta_address ?
                             UCT_REPLAY_ITEM(float, args->beta_address, 0) :
                             args->beta);
    }

    if (args->weights != 0) {
        UCT_REPLAY_ITEM(float, args->weights, draw->position) = (float)weight;
    }

    if (args->discounts != 0) {
        for (uint32_t time = 0; time < draw->length; ++time) {
            discount *= args->gamma;
        }
        UCT_REPLAY_ITEM(float, args->discounts,
                        draw->position) = (float)discount;
    }
}

UCT_REPLAY_LANE_FUNC void
uct_replay_sample_look(uct_replay_sample_tile_t *tile,
                       const uct_replay_sample_t *args, uint64_t head)
{
    const uct_replay_sampler_plan_t *plan = &tile->plan;
    const uint32_t capacity               = plan->layout.capacity;
    uct_replay_view_t *view               = &tile->view;
    uct_replay_leaves_t stale;

    if (UCT_REPLAY_THREAD == 0) {
        const uint64_t admitted = tile->state->admitted;

        view->settled = args->settled;
        if (head == UCT_REPLAY_NO_ID) {
            head = uct_replay_head_read(tile->state, plan->head);
            UCT_REPLAY_MAX64(&tile->state->seen, head);
        }

        view->end        = UCT_REPLAY_GREATER(head, admitted);
        view->begin      = view->end - UCT_REPLAY_LESSER(view->end, capacity);
        view->fresh      = UCT_REPLAY_GREATER(view->begin, admitted);
        view->fresh_mass = uct_replay_mass_from_bits(tile->state->max_mass);
        view->least_bits = tile->state->max_mass;
        view->tree_mass  = 0;
        if (view->fresh > view->begin) {
            view->tree_mass =
                    uct_replay_tree_node(&plan->tree, plan->tree.top, 0).sum;
        }
    }

    UCT_REPLAY_BARRIER();
    if (view->fresh > view->begin) {
        stale.first = (uint32_t)(view->fresh % capacity);
        stale.count = (uint32_t)(view->end - view->fresh);
        uct_replay_tree_least(&plan->tree, capacity, stale, &view->least_bits);
        UCT_REPLAY_BARRIER();
    }
}

/* Finds the open samples' steps in one window */
UCT_REPLAY_LANE_FUNC void
uct_replay_sample_find(uct_replay_sample_tile_t *tile,
                       const uct_replay_sample_t *args, uint32_t round,
                       uint32_t start)
{
    const uint32_t attempts =
            ((round < UCT_REPLAY_MAX_ROUNDS) && (tile->view.end > 0)) ?
                    (args->given ? 1 : (uint32_t)UCT_REPLAY_ROUND_ATTEMPTS) :
                    0;

    UCT_REPLAY_EACH(i, tile->count) {
        if (tile->draws[i].is_open) {
            tile->draws[i].length = 0;
            if (start == 0) {
                tile->draws[i].distance = 0;
                uct_replay_draw(tile, args, i, round * attempts,
                                (round + 1) * attempts);
            }
        }
    }

    if (args->length > 1) {
        UCT_REPLAY_BARRIER();
        UCT_REPLAY_EACH(i, tile->count * tile->window) {
            uct_replay_guess(tile, i);
        }
        UCT_REPLAY_BARRIER();
    }

    UCT_REPLAY_EACH(i, tile->count) {
        if (tile->draws[i].is_open) {
            uct_replay_walk(tile, args, i,
                            UCT_REPLAY_LESSER(tile->window,
                                              args->length - start));
            if (start == 0) {
                uct_replay_sample_describe(tile, args, &tile->draws[i]);
            }

            /* Pairs with the release of a stamp by its writer */
            UCT_REPLAY_FENCE_HOST();
        }
    }

    UCT_REPLAY_BARRIER();
}

/*
 * Closes the samples that no writer has touched. A writer reserves an id before
 * it changes the row, and a sample's first step is its oldest.
 */
UCT_REPLAY_LANE_FUNC void
uct_replay_sample_check(uct_replay_sample_tile_t *tile)
{
    const uint32_t num_rows = tile->plan.layout.arrays[0].count;

    UCT_REPLAY_BARRIER();
    if (UCT_REPLAY_THREAD == 0) {
        uint64_t reserved;

        UCT_REPLAY_FENCE_HOST();
        reserved       = uct_replay_head_read(tile->state, tile->plan.reserved);
        tile->oldest   = reserved - UCT_REPLAY_LESSER(reserved, num_rows);
        tile->num_open = 0;
    }

    UCT_REPLAY_BARRIER();
    UCT_REPLAY_EACH(i, tile->count) {
        uct_replay_draw_t *draw = &tile->draws[i];

        draw->is_open = draw->is_open &&
                        ((draw->id == UCT_REPLAY_NO_ID) ||
                         (draw->id < tile->oldest) || draw->lacks_frame);
        draw->lacks_frame = 0;
        if (draw->is_open) {
            UCT_REPLAY_ADD32(&tile->num_open, 1u);
        }
    }

    UCT_REPLAY_BARRIER();
}

/* Draws again until all samples are whole. The last round gives up, and fills
 * the rest with zeros. */
UCT_REPLAY_LANE_FUNC void
uct_replay_sample_fill(uct_replay_sample_tile_t *tile,
                       const uct_replay_sample_t *args)
{
    uint32_t round = 0;

    UCT_REPLAY_EACH(i, tile->count) {
        uct_replay_draw_t *draw = &tile->draws[i];

        draw->position    = args->given ? (tile->first + i) :
                                          uct_replay_shuffle(&tile->shuffle,
                                                             tile->first + i,
                                                             args->count);
        draw->is_open     = 1;
        draw->lacks_frame = 0;
    }

    for (;;) {
        for (uint32_t start = 0; start < args->length; start += tile->window) {
            uct_replay_sample_find(tile, args, round, start);
            uct_replay_sample_window(tile, args, start);
        }

        uct_replay_sample_check(tile);
        if ((tile->num_open == 0) || (round == UCT_REPLAY_MAX_ROUNDS)) {
            break;
        }

        uct_replay_sample_look(tile, args,
                               args->given ? args->head : UCT_REPLAY_NO_ID);
        round = ((tile->view.end == 0) || args->given) ?
                        (uint32_t)UCT_REPLAY_MAX_ROUNDS :
                        (round + 1);
    }

    if ((tile->num_open > 0) && !args->given && (UCT_REPLAY_THREAD == 0)) {
        *UCT_REPLAY_POINTER(uint32_t,
                            tile->plan.error) = UCT_REPLAY_SAMPLER_NO_STEP;
    }
}

UCT_REPLAY_LANE_FUNC uint32_t uct_replay_sample_window_steps(uint32_t length)
{
    return UCT_REPLAY_LESSER(length, (uint32_t)UCT_REPLAY_TILE_STEPS);
}

UCT_REPLAY_LANE_FUNC uint64_t
uct_replay_sample_key(uct_replay_sampler_state_t *state,
                      const uct_replay_sample_t *args, uct_replay_block_t block)
{
    const uint64_t key = uct_replay_hash(uct_replay_hash(state->plan.seed,
                                                         args->is_captured),
                                         args->number);
    /* Whatever their order, all blocks get the same number of the run */
    const uint64_t units = (block.index > 0) ?
                                   1 :
                                   (UCT_REPLAY_LAUNCH_UNITS + 1 - block.count);

    return args->is_captured ?
                   uct_replay_hash(
                           key, UCT_REPLAY_ADD64(
                                        &state->runs[args->number %
                                                     UCT_REPLAY_MAX_CAPTURES],
                                        units) /
                                        UCT_REPLAY_LAUNCH_UNITS) :
                   key;
}

UCT_REPLAY_LANE_FUNC void
uct_replay_sample_begin(uct_replay_sample_tile_t *tile,
                        const uct_replay_sample_t *args,
                        uct_replay_block_t block)
{
    uct_replay_sampler_state_t *state =
            UCT_REPLAY_POINTER(uct_replay_sampler_state_t, args->state);

    if (UCT_REPLAY_THREAD == 0) {
        tile->key = uct_replay_sample_key(state, args, block);
        uct_replay_shuffle_init(&tile->shuffle, tile->key, args->count);
        tile->state  = state;
        tile->window = uct_replay_sample_window_steps(args->length);
    }

    UCT_REPLAY_EACH(i, sizeof(tile->plan) / sizeof(uint64_t)) {
        ((uint64_t *)&tile->plan)[i] = ((const uint64_t *)&state->plan)[i];
    }

    UCT_REPLAY_EACH(i, state->plan.layout.num_fields) {
        tile->values[i] = args->values[i];
    }

    UCT_REPLAY_BARRIER();
}

UCT_REPLAY_LANE_FUNC void
uct_replay_sample_block(uct_replay_sample_tile_t *tile,
                        const uct_replay_sample_t *args,
                        uct_replay_block_t block)
{
    uct_replay_sample_begin(tile, args, block);
    uct_replay_sample_look(tile, args, args->head);
    for (uint32_t first = block.index * args->tile_samples; first < args->count;
         first += block.count * args->tile_samples) {
        if (UCT_REPLAY_THREAD == 0) {
            tile->first = first;
            tile->count = UCT_REPLAY_LESSER(args->tile_samples,
                                            args->count - first);
        }

        UCT_REPLAY_BARRIER();
        uct_replay_sample_fill(tile, args);
    }
}

#endif
