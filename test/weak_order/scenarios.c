/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "scenarios.h"
#include "world.h"

#define NUM_MESSAGES 3
#define NUM_PUTS     2

/* Enough to pad the FIFO's end, and to overwrite the first few */
#define NUM_LONG_MESSAGES ((UCT_REPLAY_FIFO_SIZE / UCT_REPLAY_MESSAGE_MAX) + 4)

static uct_replay_client_t *client;

static struct {
    uint64_t num_sent;
    uint64_t num_received;
    int has_client_finished;
} state;

static int never(void)
{
    return 0;
}

static int has_resources(void)
{
    return uct_replay_client_has_resources(client);
}

static int is_flushed(void)
{
    return !uct_replay_client_is_busy(client);
}

static void progress_until(int (*is_done)(void))
{
    while (!is_done()) {
        world_progress(&world_client, is_done);
    }
}

/* A message has its number in its first and last words */
static void send_message(unsigned length)
{
    char *data;

    while (uct_replay_client_reserve(client, &data) != UCS_OK) {
        progress_until(has_resources);
    }

    ++state.num_sent;
    memcpy(data, &state.num_sent, sizeof(uint64_t));
    memcpy(data + length - sizeof(uint64_t), &state.num_sent, sizeof(uint64_t));
    uct_replay_client_post(client, 0, length);
}

/* It also reads the target of the puts, which a fence must keep them from
 * writing meanwhile */
static ucs_status_t
on_message(void *arg, void *data, size_t length, unsigned flags)
{
    uint64_t first, last;

    memcpy(&first, data, sizeof(first));
    memcpy(&last, (char *)data + length - sizeof(last), sizeof(last));
    if ((first != ++state.num_received) || (last != first)) {
        model_fail("a message is wrong, or out of order");
    }

    if (world_memory.plain[0] != 0) {
        model_fail("a put has overtaken a message");
    }

    return UCS_OK;
}

static size_t pack_word(void *dst, void *word)
{
    memcpy(dst, word, sizeof(uint64_t));
    return sizeof(uint64_t);
}

static void put(void *target, uint64_t value)
{
    uct_replay_iov_t iov = {.remote_addr = (uintptr_t)target,
                            .rkey        = WORLD_KEY};

    if (UCT_REPLAY_STEPS(uct_replay_client_admit_elem(client),
                         uct_replay_client_pack_put(client, &iov, pack_word,
                                                    &value)) != UCS_OK) {
        model_fail("a put was refused");
    }
}

/* The client makes no progress, so each post must wake the server by itself */
static void send_messages(void)
{
    while (state.num_sent < NUM_MESSAGES) {
        send_message(2 * sizeof(uint64_t));
    }

    state.has_client_finished = 1;
}

static void fill_fifo(void)
{
    while (state.num_sent < NUM_LONG_MESSAGES) {
        send_message(UCT_REPLAY_MESSAGE_MAX);
    }

    state.has_client_finished = 1;
}

/* Once a put is flushed its target is ours, so a put that lands late or twice
 * is a race */
static void put_and_flush(void)
{
    uint64_t value;

    for (value = 1; value <= NUM_PUTS; ++value) {
        put(&world_memory.plain[0], value);
        progress_until(is_flushed);
        if (world_memory.plain[0] != value) {
            model_fail("a flushed put is not in place");
        }
    }

    state.has_client_finished = 1;
}

static void send_and_put(void)
{
    send_message(2 * sizeof(uint64_t));
    client->wants_fence = 1;
    put_and_flush();
}

static void put_data_and_flag(void)
{
    put(&world_memory.polled[0], 1);
    client->wants_fence = 1;
    put(&world_memory.polled[1], 1);
    progress_until(is_flushed);
    state.has_client_finished = 1;
}

static void poll_flag(void)
{
    model_await(&state.has_client_finished);
    if (atomic_load_explicit(&world_memory.polled[1], memory_order_acquire) &&
        !atomic_load_explicit(&world_memory.polled[0], memory_order_relaxed)) {
        model_fail("a put has passed a fence");
    }
}

static void serve(void)
{
    for (;;) {
        world_progress(&world_server, never);
    }
}

static void serve_late(void)
{
    model_await(&world_client.has_slept);
    serve();
}

static const struct {
    const char *name;
    void (*threads[MODEL_MAX_THREADS])(void);
} scenarios[] = {[SCENARIO_MESSAGES]  = {"messages", {send_messages, serve}},
                 [SCENARIO_FULL_FIFO] = {"a full FIFO",
                                         {fill_fifo, serve_late}},
                 [SCENARIO_PUTS]      = {"puts", {put_and_flush, serve}},
                 [SCENARIO_FENCE]     = {"a fence",
                                         {put_data_and_flag, serve, poll_flag}},
                 [SCENARIO_TAKEOVER]  = {"taking over", {send_and_put, serve}}};

const char *scenario_name(scenario_t scenario)
{
    return scenarios[scenario].name;
}

const char *scenario_run(scenario_t scenario,
                         const model_weakening_t *weakening, uint64_t seed)
{
    model_run_t run = {.memory        = &world_memory,
                       .length        = sizeof(world_memory),
                       .polled        = world_memory.polled,
                       .polled_length = sizeof(world_memory.polled),
                       .weakening     = weakening,
                       .seed          = seed};
    const char *problem;

    memcpy(run.threads, scenarios[scenario].threads, sizeof(run.threads));
    memset(&state, 0, sizeof(state));
    client  = world_open(scenario == SCENARIO_TAKEOVER, on_message);
    problem = model_run(&run);
    if (problem != NULL) {
        return problem;
    }

    return (world_server.conn->rx.head != client->conn.tx.tail) ?
                   "the server sleeps with work to do" :
           !state.has_client_finished ? "the client sleeps with work to do" :
                                        NULL;
}
