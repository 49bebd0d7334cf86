/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Runs the MPI operations named in its arguments, with sizes that cover each of
 * UCP's protocols, and checks every byte. Rank 0 uses host memory. The other
 * ranks use GPU memory if there is a GPU.
 */

#include "config.h"

#include "../../../examples/replay.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RANKS 8

static const size_t sizes[] = {1, 868, 8193, 100001, 3000001};

static int rank, num_ranks;
static char *source, *batch;
/* The offset of the data in the source. It advances for each operation, so that
 * an earlier result cannot pass for a new one. */
static size_t first;

static void send_and_receive(size_t size)
{
    int i;

    if (rank > 0) {
        MPI_Recv(batch, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        learner_check(batch, first + rank, size);
        MPI_Send(batch, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        return;
    }

    for (i = 1; i < num_ranks; ++i) {
        MPI_Send(source + first + i, size, MPI_BYTE, i, 0, MPI_COMM_WORLD);
        MPI_Recv(batch, size, MPI_BYTE, i, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        learner_check(batch, first + i, size);
    }
}

static void broadcast(size_t size)
{
    MPI_Bcast((rank == 0) ? (source + first) : batch, size, MPI_BYTE, 0,
              MPI_COMM_WORLD);
    if (rank > 0) {
        learner_check(batch, first, size);
    }
}

static void scatter(size_t size)
{
    int counts[MAX_RANKS], offsets[MAX_RANKS];
    int i;

    for (i = 0; i < MAX_RANKS; ++i) {
        counts[i]  = size + i;
        offsets[i] = i * (size + MAX_RANKS);
    }

    MPI_Scatterv(source + first, counts, offsets, MPI_BYTE, batch, counts[rank],
                 MPI_BYTE, 0, MPI_COMM_WORLD);
    learner_check(batch, first + offsets[rank], counts[rank]);
}

static void gather(size_t size)
{
    learner_copy(batch + (rank * size), source + first + (rank * size), size);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, batch, size, MPI_BYTE,
                  MPI_COMM_WORLD);
    learner_check(batch, first, num_ranks * size);
}

static void run(const char *name)
{
    void (*operation)(size_t) = !strcmp(name, "send")      ? send_and_receive :
                                !strcmp(name, "bcast")     ? broadcast :
                                !strcmp(name, "scatterv")  ? scatter :
                                !strcmp(name, "allgather") ? gather :
                                                             NULL;
    size_t i;

    if (operation == NULL) {
        fail("there is no operation '%s'", name);
    }

    for (i = 0; i < (sizeof(sizes) / sizeof(*sizes)); ++i) {
        first += 101;
        operation(sizes[i]);
    }
}

/* Rank 0 sends from the memory of a window */
static void run_from_window(void)
{
    const char *table = source;
    MPI_Win window;

    MPI_Win_allocate((rank == 0) ? (TABLE_ROWS * ROW_SIZE) : 0, 1,
                     MPI_INFO_NULL, MPI_COMM_WORLD, &source, &window);
    if (rank == 0) {
        memcpy(source, table, TABLE_ROWS * ROW_SIZE);
    }

    run("bcast");
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    const char *rank_text = getenv("OMPI_COMM_WORLD_RANK");
    char *tables[2];
    int i, kind;

    /* Start the GPU before MPI_Init, in which UCC looks for it */
    if ((rank_text != NULL) && (strcmp(rank_text, "0") != 0)) {
        learner_start();
    }

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &num_ranks);
    batch     = learner_alloc(TABLE_ROWS * ROW_SIZE);
    tables[0] = table_create();
    tables[1] = malloc(TABLE_ROWS * ROW_SIZE);
    if ((num_ranks > MAX_RANKS) || (tables[1] == NULL)) {
        fail("too many ranks, or too little memory");
    }

    memcpy(tables[1], tables[0], TABLE_ROWS * ROW_SIZE);
    for (i = 1; i < argc; ++i) {
        if (!strcmp(argv[i], "window")) {
            source = tables[0];
            run_from_window();
        } else {
            for (kind = 0; kind < 2; ++kind) {
                source = tables[kind];
                run(argv[i]);
            }
        }
        printf("rank %d: %s is right, in %s memory\n", rank, argv[i],
               learner_has_gpu() ? "GPU" : "host");
    }

    MPI_Finalize();
    free(tables[1]);
    return 0;
}
