/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Feeds learners through MPI. Rank 0 is a collector with no GPU context, and
 * the other ranks are learners. At each step (tick) the collector broadcasts
 * one batch and scatters another. The mpirun line is in docs/processes.md.
 */

#include "config.h"

#include "replay.h"

#include <mpi.h>
#include <stdio.h>

#define COLLECTOR 0

int main(int argc, char **argv)
{
    char *table = NULL, *batch = NULL;
    int rank, num_ranks, i;
    size_t first, share;
    unsigned tick;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &num_ranks);
    if (num_ranks < 2) {
        fail("run it under mpirun, with 2 ranks or more");
    }

    /* The scatter gives each learner an equal share, and the collector none */
    int sizes[num_ranks], offsets[num_ranks];
    share = (BATCH_ROWS / (num_ranks - 1)) * ROW_SIZE;
    for (i = 0; i < num_ranks; ++i) {
        sizes[i]   = (i == COLLECTOR) ? 0 : share;
        offsets[i] = (i == COLLECTOR) ? 0 : ((i - 1) * share);
    }

    if (rank == COLLECTOR) {
        table = table_create();
    } else {
        learner_start();
        batch = learner_alloc(BATCH_SIZE);
    }

    for (tick = 0; tick < NUM_TICKS; ++tick) {
        first = table_first_row(tick) * ROW_SIZE;
        if (rank == COLLECTOR) {
            MPI_Bcast(table + first, BATCH_SIZE, MPI_BYTE, COLLECTOR,
                      MPI_COMM_WORLD);
            MPI_Scatterv(table + first + ROW_SIZE, sizes, offsets, MPI_BYTE,
                         MPI_IN_PLACE, 0, MPI_BYTE, COLLECTOR, MPI_COMM_WORLD);
            continue;
        }

        MPI_Bcast(batch, BATCH_SIZE, MPI_BYTE, COLLECTOR, MPI_COMM_WORLD);
        learner_check(batch, first, BATCH_SIZE);
        MPI_Scatterv(NULL, NULL, NULL, MPI_BYTE, batch, share, MPI_BYTE,
                     COLLECTOR, MPI_COMM_WORLD);
        learner_check(batch, first + ROW_SIZE + offsets[rank], share);
    }

    if (rank != COLLECTOR) {
        printf("learner %d: %d ticks are right, in %s memory\n", rank,
               NUM_TICKS, learner_has_gpu() ? "GPU" : "host");
    }

    MPI_Finalize();
    return 0;
}
