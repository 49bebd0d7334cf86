/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Adds the steps of a small task to a sampler, draws 3-step batches by
 * priority, and checks the last one. Usage: sampler [DEVICE]
 *
 * A learner would allocate the batch with its GPU's API, and pass its stream.
 * This program builds without that API, so it borrows a slot of a ring.
 */

#include <ucx_replay/sample.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    CAPACITY      = 1000,
    EPISODE_STEPS = 10,
    BATCH_SIZE    = 256,
    N_STEP        = 3
};

#define CHECK(_call) \
    if ((_call) != UCS_OK) { \
        fprintf(stderr, "sampler: %s failed\n", #_call); \
        exit(EXIT_FAILURE); \
    }

static const ucx_replay_field_t fields[] = {
    {sizeof(int), UCX_REPLAY_ROLE_OBS},
    {sizeof(int), UCX_REPLAY_ROLE_NEXT_OBS},
    {sizeof(float), UCX_REPLAY_ROLE_REWARD_FLOAT},
    {sizeof(char), UCX_REPLAY_ROLE_END}};

typedef struct {
    int64_t ids[BATCH_SIZE];
    float weights[BATCH_SIZE];
    int obs[BATCH_SIZE];
    int next_obs[BATCH_SIZE];
    float rewards[BATCH_SIZE];
    char ends[BATCH_SIZE];
} batch_t;

/* The observation counts an episode's steps, and each step earns 1 */
static void play(ucx_replay_sampler_h sampler)
{
    for (int obs = 0; obs < EPISODE_STEPS; ++obs) {
        const int next_obs   = obs + 1;
        const float reward   = 1;
        const char is_end    = (char)(next_obs == EPISODE_STEPS);
        const void *values[] = {&obs, &next_obs, &reward, &is_end};

        CHECK(ucx_replay_sampler_add(sampler, values, 1, UCX_REPLAY_NO_STREAM))
    }
}

static void learn(ucx_replay_sampler_h sampler, batch_t *on_device)
{
    void *values[] = {on_device->obs, on_device->next_obs, on_device->rewards,
                      on_device->ends};
    const ucx_replay_batch_t batch = {.field_mask =
                                              UCX_REPLAY_BATCH_FIELD_N_STEP |
                                              UCX_REPLAY_BATCH_FIELD_GAMMA |
                                              UCX_REPLAY_BATCH_FIELD_IDS |
                                              UCX_REPLAY_BATCH_FIELD_WEIGHTS,
                                      .n_step  = N_STEP,
                                      .gamma   = 1,
                                      .ids     = on_device->ids,
                                      .weights = on_device->weights};

    CHECK(ucx_replay_sample(sampler, BATCH_SIZE, values, &batch,
                            UCX_REPLAY_NO_STREAM))

    /* The learner's kernels go here. The returns stand in for their errors. */
    CHECK(ucx_replay_update_priorities(sampler, BATCH_SIZE, on_device->ids,
                                       on_device->rewards,
                                       UCX_REPLAY_NO_STREAM))
}

static int count_wrong(ucx_replay_ring_h ring, const void *on_device)
{
    static batch_t batch;
    const ucx_replay_table_params_t copy = {
        .field_mask = UCX_REPLAY_TABLE_FIELD_ADDRESS, .address = &batch};
    const size_t size = sizeof(batch);
    ucx_replay_ticket_t ticket;
    ucx_replay_table_t table;
    int num_wrong = 0;

    CHECK(ucx_replay_table_add(ring, 1, size, &copy, &table))
    CHECK(ucx_replay_append(ring, &table, 1, &on_device, &size, NULL, &ticket))
    CHECK(ucx_replay_ticket_wait(ring, ticket, UCX_REPLAY_FOREVER))
    for (int i = 0; i < BATCH_SIZE; ++i) {
        const int obs  = (int)(batch.ids[i] % EPISODE_STEPS);
        const int last = ((obs + N_STEP) < EPISODE_STEPS) ? (obs + N_STEP) :
                                                            EPISODE_STEPS;

        num_wrong += (batch.obs[i] != obs) || (batch.next_obs[i] != last) ||
                     (batch.rewards[i] != (float)(last - obs)) ||
                     (batch.ends[i] != (last == EPISODE_STEPS));
    }

    return num_wrong;
}

int main(int argc, char **argv)
{
    const char *device                       = (argc > 1) ? argv[1] : "auto";
    const ucx_replay_sampler_params_t params = {
        .field_mask = UCX_REPLAY_SAMPLER_FIELD_DEVICE |
                      UCX_REPLAY_SAMPLER_FIELD_ALPHA,
        .device = device,
        .alpha  = 0.6};
    const ucx_replay_ring_params_t ring_params = {
        .field_mask = UCX_REPLAY_RING_FIELD_DEVICE |
                      UCX_REPLAY_RING_FIELD_SLOT_SIZE,
        .device    = device,
        .slot_size = sizeof(batch_t)};
    ucx_replay_ring_attr_t attr = {
        .field_mask = UCX_REPLAY_RING_ATTR_FIELD_DEVICE |
                      UCX_REPLAY_RING_ATTR_FIELD_SLOTS};
    ucx_replay_sampler_h sampler;
    ucx_replay_ring_h ring;
    int num_wrong;

    CHECK(ucx_replay_sampler_create(fields, 4, CAPACITY, &params, &sampler))
    CHECK(ucx_replay_ring_create(&ring_params, &ring))
    CHECK(ucx_replay_ring_query(ring, &attr))
    for (int episode = 0; episode < 150; ++episode) {
        play(sampler);
        learn(sampler, attr.slots[0]);
    }

    num_wrong = count_wrong(ring, attr.slots[0]);
    printf("150 batches reached %s; the last has %d wrong samples\n",
           attr.device, num_wrong);
    ucx_replay_sampler_destroy(sampler);
    CHECK(ucx_replay_ring_close(ring))
    return (num_wrong == 0) ? EXIT_SUCCESS : EXIT_FAILURE;
}
