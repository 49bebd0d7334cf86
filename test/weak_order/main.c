/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Usage: weak_order_check [RUNS]
 *
 * Checks the protocol between processes under weak memory order. Each scenario
 * must pass all its runs, and must fail one with any barrier below weakened.
 */

#include "config.h"

#include "scenarios.h"
#include "world.h"

#include <stdio.h>

#define DEFAULT_RUNS 10000

typedef struct {
    scenario_t scenario;
    const char *name;
    model_weakening_t weakening;
} barrier_t;

#define BARRIER(_scenario, _thread, _op, _field, _order) \
    { \
        SCENARIO_##_scenario, \
                "the " #_thread "'s " #_op " of " #_field " is " #_order, \
        { \
            SCENARIO_##_thread, MODEL_##_op, memory_order_##_order, \
                    offsetof(world_memory_t, fifo._field), \
                    sizeof(world_memory.fifo._field) \
        } \
    }

/* The only atomics in elems are the stamps */
static const barrier_t barriers[] = {
    /* An element is whole when its stamp is seen */
    BARRIER(MESSAGES, CLIENT, STORE, elems, relaxed),
    BARRIER(MESSAGES, SERVER, LOAD, elems, relaxed),
    /* The reader's doorbell */
    BARRIER(MESSAGES, CLIENT, STORE, tail, release),
    BARRIER(MESSAGES, CLIENT, LOAD, reader_sleeps, acquire),
    BARRIER(MESSAGES, SERVER, STORE, reader_sleeps, release),
    BARRIER(MESSAGES, SERVER, LOAD, tail, acquire),
    /* Space is reused only when it has been read */
    BARRIER(FULL_FIFO, SERVER, STORE, done, relaxed),
    BARRIER(FULL_FIFO, CLIENT, LOAD, done, relaxed),
    /* The writer's doorbell */
    BARRIER(PUTS, SERVER, STORE, done, release),
    BARRIER(PUTS, SERVER, LOAD, writer_sleeps, acquire),
    BARRIER(PUTS, CLIENT, STORE, writer_sleeps, release),
    BARRIER(PUTS, CLIENT, LOAD, done, acquire),
    /* A put lands after what it is fenced behind */
    {SCENARIO_FENCE,
     "the SERVER's FENCE is left out",
     {SCENARIO_SERVER, MODEL_FENCE, memory_order_relaxed, 0, 0}},
    BARRIER(TAKEOVER, SERVER, STORE, head, relaxed),
    BARRIER(TAKEOVER, CLIENT, LOAD, head, relaxed),
    /* It lands once */
    BARRIER(TAKEOVER, SERVER, STORE, puts_lock, relaxed),
    BARRIER(TAKEOVER, CLIENT, UPDATE, puts_lock, relaxed),
    /* A server that finds the puts locked is woken */
    BARRIER(TAKEOVER, CLIENT, STORE, puts_lock, release),
    BARRIER(TAKEOVER, SERVER, LOAD, puts_lock, acquire)};

/* Returns whether the runs ended as they should */
static int check(const barrier_t *barrier, const model_weakening_t *weakening,
                 unsigned long num_runs)
{
    const char *problem = NULL;
    unsigned long run;
    int is_right;

    for (run = 0; (run < num_runs) && (problem == NULL); ++run) {
        problem = scenario_run(barrier->scenario, weakening, run);
    }

    is_right = (problem != NULL) == (weakening != NULL);
    printf("%s: %s, if %s: %s after %lu runs\n", is_right ? "ok" : "FAILED",
           scenario_name(barrier->scenario), barrier->name,
           problem ?: "no fault", run);
    return is_right;
}

int main(int argc, char **argv)
{
    const unsigned long num_runs = (argc > 1) ? strtoul(argv[1], NULL, 10) :
                                                DEFAULT_RUNS;
    int is_right                 = 1;
    const barrier_t *barrier;
    scenario_t scenario;

    for (scenario = 0; scenario < NUM_SCENARIOS; ++scenario) {
        is_right &= check(&(barrier_t){.scenario = scenario,
                                       .name     = "nothing is weakened"},
                          NULL, num_runs);
    }

    ucs_carray_for_each(barrier, barriers, ucs_static_array_size(barriers)) {
        is_right &= check(barrier, &barrier->weakening, num_runs);
    }

    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
