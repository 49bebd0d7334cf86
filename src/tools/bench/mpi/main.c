/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Times and checks the mpi cases. Every rank has the same table and draws the
 * same random numbers, so a receiver knows what must arrive. */

#include "config.h"

#include "rank.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The command line has this many numbers, followed by the indices of works */
#define NUM_NUMBERS 4

/* Each repeat sends from another page of the table, so stale bytes are wrong */
#define SHIFT_STEP (4 * UCS_KBYTE)
#define NUM_SHIFTS 16
#define TABLE_SIZE (WORK_MAX_MESSAGE + (NUM_SHIFTS * SHIFT_STEP))

static struct {
    char *table;
    char *shared_table;
    char *on_host;
    char *on_device;
} memory;

static size_t count_blocks(const work_t *work)
{
    return work->count * rank_blocks_per_step(work);
}

/* Between GPUs, a few large messages take no longer than a switch between the
 * two processes' contexts, so a repeat sends them several times */
static unsigned count_passes(const work_t *work)
{
    return ((work->route == WORK_ON_GPU) && (work->count < WORK_IN_FLIGHT)) ?
                   32 :
                   1;
}

static int has_rows(const work_t *work)
{
    return (work->kind == WORK_PUT_ROWS) || (work->kind == WORK_DATATYPE);
}

static int uses_device(const rank_t *self)
{
    return (self->work->route == WORK_ON_GPU) ||
           ((self->work->route != WORK_ON_HOST) &&
            (self->rank == RANK_LEARNER));
}

static int receives_block(const rank_t *self, size_t block)
{
    const int owner = (int)(block % rank_blocks_per_step(self->work));

    return (self->work->kind == WORK_GATHER) ?
                   (owner != RANK_LEARNER) :
                   ((self->work->kind != WORK_SCATTER) ||
                    (owner == self->rank));
}

/* Fills the sender's buffer, or poisons the receiver's */
static void prepare(rank_t *self, size_t shift)
{
    const work_t *work  = self->work;
    const size_t length = count_blocks(work) * work->size;
    size_t i;

    for (i = 0; i < count_blocks(work); ++i) {
        self->row_numbers[i] = (int)(has_rows(work) ?
                                             (bench_random() %
                                              (WORK_MAX_MESSAGE / work->size)) :
                                             i);
    }

    if (uses_device(self)) {
        self->buffer = memory.on_device;
        memset(self->scratch, BENCH_POISON, length);
        device_copy(self->buffer,
                    self->is_sender ? (memory.table + shift) : self->scratch,
                    length);
    } else if (self->is_sender) {
        self->buffer = (work->is_shared ? memory.shared_table : memory.table) +
                       shift;
    } else {
        self->buffer = memset(memory.on_host, BENCH_POISON, length);
    }
}

static void verify(const rank_t *self, size_t shift)
{
    const size_t size   = self->work->size;
    const size_t count  = count_blocks(self->work);
    const char *arrived = self->buffer;
    size_t i;

    if (uses_device(self)) {
        device_copy(self->scratch, self->buffer, count * size);
        arrived = self->scratch;
    }

    for (i = 0; i < count; ++i) {
        if (receives_block(self, i) &&
            (memcmp(arrived + (i * size),
                    memory.table + shift + (self->row_numbers[i] * size),
                    size) != 0)) {
            bench_die("WRONG BYTES: %s, in block %zu of %zu", self->work->name,
                      i, count);
        }
    }
}

static void time_once(rank_t *self, const job_t *job, size_t shift,
                      double *seconds_p, double *limit_p)
{
    char go = 0;
    unsigned i;

    prepare(self, shift);

    /* The collectors start only once the learner's clock runs */
    MPI_Barrier(MPI_COMM_WORLD);
    *seconds_p = -uct_replay_seconds();
    MPI_Bcast(&go, 1, MPI_BYTE, RANK_LEARNER, MPI_COMM_WORLD);
    for (i = 0; i < count_passes(self->work); ++i) {
        rank_move(self);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    *seconds_p = (*seconds_p + uct_replay_seconds()) / i;

    if (!self->is_sender) {
        verify(self, shift);
    }

    if (self->rank == RANK_LEARNER) {
        *limit_p = -uct_replay_seconds();
        device_copy(memory.on_device, self->scratch, job->size * job->count);
        *limit_p += uct_replay_seconds();
    }
}

static void measure(rank_t *self, unsigned index, unsigned repeats)
{
    const work_t *work   = self->work;
    const job_t job      = {.size  = work->size,
                            .count = work->count * (work_num_ranks(work) - 1)};
    const int is_learner = (self->rank == RANK_LEARNER);
    double seconds[BENCH_MAX_REPEATS], limits[BENCH_MAX_REPEATS];
    unsigned i;

    self->is_sender   = (is_learner == (work->route == WORK_FROM_GPU));
    self->row_numbers = bench_alloc(count_blocks(work) * sizeof(int));
    if (work->is_shared && self->is_sender) {
        memory.shared_table = memcpy(bench_alloc_shareable(TABLE_SIZE),
                                     memory.table, TABLE_SIZE);
    }

    if (work->kind == WORK_PUT_ROWS) {
        MPI_Win_create(memory.on_device,
                       is_learner ? (MPI_Aint)(job.size * job.count) : 0, 1,
                       MPI_INFO_NULL, MPI_COMM_WORLD, &self->window);
    }

    for (i = 0; i < (BENCH_WARMUPS + repeats); ++i) {
        time_once(self, &job, (i % NUM_SHIFTS) * SHIFT_STEP,
                  &seconds[i % repeats], &limits[i % repeats]);
    }

    if (work->kind == WORK_PUT_ROWS) {
        MPI_Win_free(&self->window);
    }

    if (is_learner) {
        printf(WORK_RESULT "%u %g %g\n", index,
               bench_median_rate(&job, seconds, repeats),
               (work->route <= WORK_FROM_GPU) ?
                       bench_median_rate(&job, limits, repeats) :
                       0);
        fflush(stdout);
    } else if (!uses_device(self) && device_has_context()) {
        bench_die("%s gave a collector a GPU context", work->name);
    }

    free(self->row_numbers);
}

int main(int argc, char **argv)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    work_t works[WORKS_MAX];
    unsigned num_works, index;
    rank_t self = {0};
    int has_device, i;

    if ((rank == NULL) || (argc <= (NUM_NUMBERS + 1))) {
        bench_die("this program is a part of 'ucx_replay_bench mpi'; run that");
    }

    num_works      = works_list(works, strtoul(argv[3], NULL, 10));
    self.rank      = (int)strtol(rank, NULL, 10);
    self.contender = strtoul(argv[4], NULL, 10);
    self.work  = &works[strtoul(argv[NUM_NUMBERS + 1], NULL, 10) % num_works];
    has_device = (self.rank == RANK_LEARNER) || uses_device(&self);
    if (has_device) {
        device_open(!strtoul(argv[1], NULL, 10));
    }

    MPI_Init(&argc, &argv);
    memory.table   = bench_alloc(TABLE_SIZE);
    memory.on_host = bench_alloc(WORK_MAX_MESSAGE);
    self.scratch   = bench_alloc(WORK_MAX_MESSAGE);
    bench_fill_random(memory.table, TABLE_SIZE);
    if (has_device) {
        memory.on_device = device_alloc(WORK_MAX_MESSAGE);
        device_pin(self.scratch, WORK_MAX_MESSAGE);
    }

    for (i = NUM_NUMBERS + 1; i < argc; ++i) {
        index     = strtoul(argv[i], NULL, 10) % num_works;
        self.work = &works[index];
        measure(&self, index, strtoul(argv[2], NULL, 10));
    }

    MPI_Finalize();
    return EXIT_SUCCESS;
}
