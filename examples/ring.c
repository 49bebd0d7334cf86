/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A training loop on a replay ring: the next batch is gathered while this one
 * is in use, and the host never waits. It runs with or without a GPU.
 *
 *   cc ring.c $(pkg-config --cflags --libs ucx-replay) -o ring
 *   ./ring [DEVICE [TRACE.json]]
 */

#include <ucx_replay/ring.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    NUM_ROWS   = 20000,
    ROW_FLOATS = 430,
    ROW_SIZE   = ROW_FLOATS * sizeof(float),
    BATCH_ROWS = 1024,
    BATCH_SIZE = BATCH_ROWS * ROW_SIZE,
    NUM_TICKS  = 100
};

static uint32_t indices[BATCH_ROWS];

static void check(ucs_status_t status)
{
    if (status != UCS_OK) {
        fprintf(stderr, "ring: %s\n", ucs_status_string(status));
        exit(EXIT_FAILURE);
    }
}

static float value(size_t row, size_t column)
{
    return (float)((row * ROW_FLOATS) + column);
}

static float *
add_table(ucx_replay_ring_h ring, size_t num_rows, ucx_replay_table_t *table)
{
    ucx_replay_table_attr_t attr = {
        .field_mask = UCX_REPLAY_TABLE_ATTR_FIELD_ADDRESS};

    check(ucx_replay_table_add(ring, num_rows, ROW_SIZE, NULL, table));
    check(ucx_replay_table_query(ring, *table, &attr));
    return attr.address;
}

static void sample(ucx_replay_ring_h ring, ucx_replay_table_t table)
{
    for (size_t i = 0; i < BATCH_ROWS; ++i) {
        indices[i] = rand() % NUM_ROWS;
    }

    check(ucx_replay_gather(ring, UCX_REPLAY_ANY_SLOT, &table, 1, indices,
                            sizeof(*indices), BATCH_ROWS, NULL, NULL));
}

/* Returns the slot of the last batch */
static unsigned train(ucx_replay_ring_h ring, ucx_replay_table_t table)
{
    void *stream = NULL; /* cudaStream_t; NULL is the default stream */
    ucx_replay_ticket_t ticket;
    unsigned slot;

    sample(ring, table);
    for (int tick = 1; tick <= NUM_TICKS; ++tick) {
        if (tick < NUM_TICKS) {
            sample(ring, table);
        }

        check(ucx_replay_acquire(ring, UCX_REPLAY_FOREVER, &slot, &ticket));
        check(ucx_replay_stream_wait(ring, ticket, stream));
        /* Launch the kernels that read the slot here, on the stream */
        check(ucx_replay_release(ring, slot, stream));
    }

    return slot;
}

/* Checks the last batch. Appending it to a host table copies it back from the
 * device. */
static size_t count_wrong_values(ucx_replay_ring_h ring, const void *batch)
{
    const size_t length = BATCH_SIZE;
    size_t num_wrong    = 0;
    ucx_replay_ticket_t ticket;
    ucx_replay_table_t table;
    const float *rows = add_table(ring, BATCH_ROWS, &table);

    check(ucx_replay_append(ring, &table, 1, &batch, &length, NULL, &ticket));
    check(ucx_replay_ticket_wait(ring, ticket, UCX_REPLAY_FOREVER));
    for (size_t i = 0; i < (BATCH_SIZE / sizeof(float)); ++i) {
        num_wrong += (rows[i] !=
                      value(indices[i / ROW_FLOATS], i % ROW_FLOATS));
    }

    return num_wrong;
}

int main(int argc, char **argv)
{
    const ucx_replay_ring_params_t params = {
        .field_mask = UCX_REPLAY_RING_FIELD_SLOT_SIZE |
                      UCX_REPLAY_RING_FIELD_DEVICE |
                      UCX_REPLAY_RING_FIELD_TRACE_FILE,
        .slot_size  = BATCH_SIZE,
        .device     = (argc > 1) ? argv[1] : "auto",
        .trace_file = (argc > 2) ? argv[2] : NULL};
    ucx_replay_ring_attr_t attr = {
        .field_mask = UCX_REPLAY_RING_ATTR_FIELD_DEVICE |
                      UCX_REPLAY_RING_ATTR_FIELD_SLOTS};
    ucx_replay_table_t table;
    ucx_replay_ring_h ring;
    size_t num_wrong;
    float *rows;

    check(ucx_replay_ring_create(&params, &ring));
    check(ucx_replay_ring_query(ring, &attr));
    rows = add_table(ring, NUM_ROWS, &table);
    for (size_t i = 0; i < ((size_t)NUM_ROWS * ROW_FLOATS); ++i) {
        rows[i] = value(i / ROW_FLOATS, i % ROW_FLOATS);
    }

    num_wrong = count_wrong_values(ring, attr.slots[train(ring, table)]);
    printf("%d batches of %d rows reached %s; the last has %zu wrong values\n",
           NUM_TICKS, BATCH_ROWS, attr.device, num_wrong);
    check(ucx_replay_ring_close(ring));
    return (num_wrong == 0) ? EXIT_SUCCESS : EXIT_FAILURE;
}
