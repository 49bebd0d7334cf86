/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The settings that make an MPI library use the transport */

#ifndef UCT_REPLAY_DEFAULTS_H_
#define UCT_REPLAY_DEFAULTS_H_

/* conda-forge's Open MPI turns this off. One that was built without CUDA exits
 * if it is turned on. */
#define UCT_REPLAY_OMPI_CUDA_VARIABLE "OMPI_MCA_opal_cuda_support"

/* An environment variable. A list of them ends with a NULL name. */
typedef struct {
    const char *name;
    const char *value;
} uct_replay_default_t;

extern const uct_replay_default_t uct_replay_mpi_defaults[];

/**
 * Whether the user has made this setting, in the environment or in a file of
 * their own that the variable would override.
 */
int uct_replay_user_has_set(const char *name);

#endif
