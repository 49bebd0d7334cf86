/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The MPI calls of each kind of work, written as a user would write them */

#include "config.h"

#include "rank.h"

#include <string.h>

static int rank_is_by_hand(const rank_t *self)
{
    return (self->contender == WORK_BY_HAND) && (self->rank == RANK_LEARNER);
}

/* Returns the address to give MPI for a range of the buffer */
static char *rank_begin(const rank_t *self, size_t offset, size_t length)
{
    if (!rank_is_by_hand(self)) {
        return self->buffer + offset;
    }

    if (self->is_sender) {
        device_copy(self->scratch, self->buffer + offset, length);
    }

    return self->scratch;
}

static void rank_end(const rank_t *self, size_t offset, size_t length)
{
    if (rank_is_by_hand(self) && !self->is_sender) {
        device_copy(self->buffer + offset, self->scratch, length);
    }
}

static void rank_isend(const rank_t *self)
{
    const size_t size = self->work->size;
    MPI_Request requests[WORK_IN_FLIGHT];
    size_t first, count, i;
    char *data;

    for (first = 0; first < self->work->count; first += count) {
        count = ucs_min(self->work->count - first, WORK_IN_FLIGHT);
        data  = rank_begin(self, first * size, count * size);
        for (i = 0; i < count; ++i) {
            if (self->is_sender) {
                MPI_Isend(data + (i * size), (int)size, MPI_BYTE, !self->rank,
                          0, MPI_COMM_WORLD, &requests[i]);
            } else {
                MPI_Irecv(data + (i * size), (int)size, MPI_BYTE, !self->rank,
                          0, MPI_COMM_WORLD, &requests[i]);
            }
        }

        MPI_Waitall((int)count, requests, MPI_STATUSES_IGNORE);
        rank_end(self, first * size, count * size);
    }
}

static void rank_put_rows(const rank_t *self)
{
    const int size = (int)self->work->size;
    size_t i;

    MPI_Win_lock(MPI_LOCK_SHARED, RANK_LEARNER, MPI_MODE_NOCHECK, self->window);
    for (i = 0; i < self->work->count; ++i) {
        MPI_Put(self->buffer + ((size_t)self->row_numbers[i] * size), size,
                MPI_BYTE, RANK_LEARNER, (MPI_Aint)i * size, size, MPI_BYTE,
                self->window);
    }
    MPI_Win_unlock(RANK_LEARNER, self->window);
}

static void rank_send_rows(const rank_t *self)
{
    const size_t size = self->work->size;
    MPI_Datatype row, rows;
    size_t i;

    if (self->contender == WORK_OURS_PACKED) {
        for (i = 0; i < self->work->count; ++i) {
            memcpy(self->scratch + (i * size),
                   self->buffer + (self->row_numbers[i] * size), size);
        }

        MPI_Send(self->scratch, (int)(i * size), MPI_BYTE, RANK_LEARNER, 0,
                 MPI_COMM_WORLD);
        return;
    }

    MPI_Type_contiguous((int)size, MPI_BYTE, &row);
    MPI_Type_create_indexed_block((int)self->work->count, 1, self->row_numbers,
                                  row, &rows);
    MPI_Type_commit(&rows);
    MPI_Send(self->buffer, 1, rows, RANK_LEARNER, 0, MPI_COMM_WORLD);
    MPI_Type_free(&rows);
    MPI_Type_free(&row);
}

/* UCC has scatterv but no scatter. The learner gives itself nothing. */
static void rank_scatter(const rank_t *self, char *data, int size)
{
    int counts[WORK_COLLECTORS + 1] = {0}, starts[WORK_COLLECTORS + 1] = {0};
    int i;

    for (i = 1; i <= WORK_COLLECTORS; ++i) {
        counts[i] = size;
        starts[i] = i * size;
    }

    MPI_Scatterv(data, counts, starts, MPI_BYTE,
                 self->is_sender ? MPI_IN_PLACE : (data + starts[self->rank]),
                 counts[self->rank], MPI_BYTE, RANK_LEARNER, MPI_COMM_WORLD);
}

static void rank_gather(const rank_t *self, char *data, int size)
{
    const void *own = self->is_sender ? (data + ((size_t)self->rank * size)) :
                                        MPI_IN_PLACE;
    MPI_Request request;

    if (self->contender != WORK_OURS_IGATHER) {
        MPI_Gather(own, size, MPI_BYTE, data, size, MPI_BYTE, RANK_LEARNER,
                   MPI_COMM_WORLD);
        return;
    }

    MPI_Igather(own, size, MPI_BYTE, data, size, MPI_BYTE, RANK_LEARNER,
                MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* One blocking call */
static void rank_step(const rank_t *self, char *data, int size)
{
    if (self->work->kind == WORK_GATHER) {
        rank_gather(self, data, size);
    } else if (self->work->kind == WORK_SCATTER) {
        rank_scatter(self, data, size);
    } else if (self->work->kind == WORK_BROADCAST) {
        MPI_Bcast(data, size, MPI_BYTE, RANK_LEARNER, MPI_COMM_WORLD);
    } else if (self->is_sender) {
        MPI_Send(data, size, MPI_BYTE, !self->rank, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(data, size, MPI_BYTE, !self->rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    }
}

void rank_move(const rank_t *self)
{
    const work_t *work  = self->work;
    const size_t length = work->size * rank_blocks_per_step(work);
    size_t i;

    switch (work->kind) {
    case WORK_ISEND:
        rank_isend(self);
        break;
    case WORK_PUT_ROWS:
        if (self->is_sender) {
            rank_put_rows(self);
        }
        break;
    case WORK_DATATYPE:
        if (self->is_sender) {
            rank_send_rows(self);
        } else {
            rank_step(self, self->buffer, (int)(work->count * length));
        }
        break;
    default:
        for (i = 0; i < work->count; ++i) {
            rank_step(self, rank_begin(self, i * length, length),
                      (int)work->size);
            rank_end(self, i * length, length);
        }
    }
}
