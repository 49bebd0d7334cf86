/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "xproc_cases.h"

#include <strings.h>

const xproc_case_t xproc_cases[XPROC_NUM_CASES] = {
    [XPROC_SHARED]   = {"xproc-shared",
                        "MPI_Send from shared memory, with no GPU context"},
    [XPROC_MALLOC]   = {"xproc-malloc",
                        "MPI_Send from malloc, with no GPU context"},
    [XPROC_ROWS_PUT] = {"xproc-rows-put",
                        "a ucp_put_nbx for each row, to another process"},
    [XPROC_ROWS_MPI] = {"xproc-rows-mpi", "an MPI_Isend for each row"},
    [XPROC_HOST]     = {"xproc-host",
                        "a ping-pong of 8-byte messages in host memory"},
    [XPROC_PINNED]   = {"xproc-pinned",
                        "MPI_Send from pinned memory, with cuda_ipc allowed"},
    [XPROC_MEMORY]   = {"xproc-memory",
                        "resident memory of both processes, over many puts"}};

int xproc_find_case(const char *name)
{
    int i;

    for (i = 0; i < XPROC_NUM_CASES; ++i) {
        if (strcasecmp(xproc_cases[i].name, name) == 0) {
            return i;
        }
    }

    return -1;
}
