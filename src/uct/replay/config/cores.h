/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The cores that a process may use for its copy threads */

#ifndef UCT_REPLAY_CORES_H_
#define UCT_REPLAY_CORES_H_

#include <sched.h>

/**
 * Find this process's share of the cores. The ranks of a job divide among them
 * the cores of the process that started them.
 *
 * @param may_unbind  Whether a rank's share may exceed what it is bound to.
 * @param wider       If it does, set to the job's cores; otherwise emptied.
 *
 * @return The number of cores, which is at least one.
 */
unsigned uct_replay_cores_share(int may_unbind, cpu_set_t *wider);

#endif
