/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the client and the server do in the model */

#ifndef TEST_SCENARIOS_H_
#define TEST_SCENARIOS_H_

#include "model.h"

typedef enum {
    SCENARIO_MESSAGES,
    SCENARIO_FULL_FIFO,
    SCENARIO_PUTS,
    SCENARIO_FENCE,
    SCENARIO_TAKEOVER,
    NUM_SCENARIOS
} scenario_t;

/* Their threads */
enum {
    SCENARIO_CLIENT,
    SCENARIO_SERVER
};

const char *scenario_name(scenario_t scenario);

/**
 * @return What went wrong, or NULL.
 */
const char *scenario_run(scenario_t scenario,
                         const model_weakening_t *weakening, uint64_t seed);

#endif
