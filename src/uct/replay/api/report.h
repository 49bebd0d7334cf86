/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * What the plugin exports for the tools of the same release. It is not a public
 * API.
 */

#ifndef UCT_REPLAY_REPORT_H_
#define UCT_REPLAY_REPORT_H_

#include <stdio.h>

/**
 * Print the state of the transport, its engines and their devices.
 *
 * @return Nonzero if the transport would work once it is asked for.
 */
int uct_replay_report(FILE *stream);

#endif
