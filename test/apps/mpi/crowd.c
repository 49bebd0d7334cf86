/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * MPI jobs that a transport could make worse off:
 *
 *   busy shared|private  Rank 0 starts sends, and makes no MPI call until rank
 *                        1 has received them, into GPU memory if there is a
 * GPU. memory               Prints the job's resident shared memory after an
 *                        all-to-all.
 */

#include "config.h"

#include "../../../examples/replay.h"

#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PAIR_SIZE    65536ul
#define PATIENCE_SEC 20

static const size_t sizes[] = {100001, 3000001, 20000001};

static int rank, num_ranks;

static void send_and_leave(const char *source, size_t size, int is_busy)
{
    const struct timespec patience = {.tv_sec = PATIENCE_SEC};
    MPI_Request request;
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMIN);
    MPI_Isend(source, (int)size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    if (is_busy && (sigtimedwait(&signals, NULL, &patience) < 0)) {
        fail("the receive of %zu bytes waited for its sender", size);
    }

    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void run_busy(int is_shared)
{
    const size_t table_size = TABLE_ROWS * ROW_SIZE;
    char *batch             = learner_alloc(table_size);
    char *table             = table_create();
    char *copy              = malloc(table_size);
    int sender              = getpid();
    size_t i, size;
    int is_busy;

    memcpy(copy, table, table_size);
    MPI_Bcast(&sender, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (i = 0; i < (2 * (sizeof(sizes) / sizeof(*sizes))); ++i) {
        /* UCP needs the sender's help to set up an endpoint */
        is_busy = (i > 0);
        size    = sizes[i / 2];
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            send_and_leave((is_shared ? table : copy) + i, size, is_busy);
        } else {
            MPI_Recv(batch, (int)size, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            learner_check(batch, i, size);
            if (is_busy) {
                kill(sender, SIGRTMIN);
            }
        }
    }

    if (rank == 1) {
        printf("received from a busy sender, in %s memory\n",
               learner_has_gpu() ? "GPU" : "host");
    }

    free(copy);
}

/* Each process counts its share of every page, so the sum counts a page once */
static long shared_kib(void)
{
    static const char name[] = "Pss_Shmem:";
    FILE *file               = fopen("/proc/self/smaps_rollup", "r");
    long kib                 = 0;
    char line[256];

    while ((file != NULL) && (fgets(line, sizeof(line), file) != NULL)) {
        if (!strncmp(line, name, strlen(name))) {
            kib = strtol(line + strlen(name), NULL, 10);
        }
    }

    if (file != NULL) {
        fclose(file);
    }

    return kib;
}

static void run_memory(void)
{
    char *sent     = malloc(num_ranks * PAIR_SIZE);
    char *received = malloc(num_ranks * PAIR_SIZE);
    long mine, all;
    size_t i;

    for (i = 0; i < (num_ranks * PAIR_SIZE); ++i) {
        sent[i] = (char)((i % PAIR_SIZE) + rank);
    }

    MPI_Alltoall(sent, PAIR_SIZE, MPI_BYTE, received, PAIR_SIZE, MPI_BYTE,
                 MPI_COMM_WORLD);
    for (i = 0; i < (num_ranks * PAIR_SIZE); ++i) {
        if (received[i] != (char)((i % PAIR_SIZE) + (i / PAIR_SIZE))) {
            fail("byte %zu is wrong", i);
        }
    }

    MPI_Barrier(MPI_COMM_WORLD);
    mine = shared_kib();
    MPI_Allreduce(&mine, &all, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("shared memory: %ld KiB\n", all);
    }

    free(sent);
    free(received);
}

int main(int argc, char **argv)
{
    const char *rank_text = getenv("OMPI_COMM_WORLD_RANK");
    const int is_busy     = (argc == 3) && !strcmp(argv[1], "busy");
    sigset_t signals;

    /* MPI's threads inherit the mask */
    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (is_busy && (rank_text != NULL) && !strcmp(rank_text, "1")) {
        learner_start();
    }

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &num_ranks);
    if (is_busy && (num_ranks == 2)) {
        run_busy(!strcmp(argv[2], "shared"));
    } else if ((argc == 2) && !strcmp(argv[1], "memory")) {
        run_memory();
    } else {
        fail("give 'memory', or 'busy shared' or 'busy private' on two ranks");
    }

    MPI_Finalize();
    return 0;
}
