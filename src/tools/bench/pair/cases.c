/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The timed part of each two-process case */

#include "config.h"

#include "pair.h"

#include <mpi.h>

#define ROWS_IN_FLIGHT 64

static const ucp_request_param_t plain;

static void run_send(pair_t *pair, const job_t *job)
{
    if (pair->rank == PAIR_COLLECTOR) {
        MPI_Send(pair->table + job->offsets[0], job->size, MPI_BYTE,
                 PAIR_LEARNER, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(pair->batch, job->size, MPI_BYTE, PAIR_COLLECTOR, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void run_rows_mpi(pair_t *pair, const job_t *job)
{
    MPI_Request requests[ROWS_IN_FLIGHT], *request;
    size_t i;

    ucs_carray_for_each(request, requests, ROWS_IN_FLIGHT) {
        *request = MPI_REQUEST_NULL;
    }

    for (i = 0; i < job->count; ++i) {
        request = &requests[i % ROWS_IN_FLIGHT];
        MPI_Wait(request, MPI_STATUS_IGNORE);
        if (pair->rank == PAIR_COLLECTOR) {
            MPI_Isend(pair->table + job->offsets[i], job->size, MPI_BYTE,
                      PAIR_LEARNER, 0, MPI_COMM_WORLD, request);
        } else {
            MPI_Irecv(pair->batch + (i * job->size), job->size, MPI_BYTE,
                      PAIR_COLLECTOR, 0, MPI_COMM_WORLD, request);
        }
    }

    MPI_Waitall(ROWS_IN_FLIGHT, requests, MPI_STATUSES_IGNORE);
}

static void send_number(pair_t *pair, uint64_t number)
{
    session_wait(&pair->session,
                 ucp_tag_send_nbx(pair->session.ep, &number, sizeof(number), 0,
                                  &plain),
                 "a send");
}

static void expect_number(pair_t *pair, uint64_t expected)
{
    uint64_t number = ~expected;

    session_wait(&pair->session,
                 ucp_tag_recv_nbx(pair->session.worker, &number, sizeof(number),
                                  0, 0, &plain),
                 "a receive");
    if (number != expected) {
        bench_die("WRONG BYTES: in a message of 8 bytes");
    }
}

static void run_rows_put(pair_t *pair, const job_t *job)
{
    ucs_status_ptr_t request;
    size_t i;

    if (pair->rank == PAIR_LEARNER) {
        expect_number(pair, job->count);
        return;
    }

    for (i = 0; i < job->count; ++i) {
        request = ucp_put_nbx(pair->session.ep, pair->table + job->offsets[i],
                              job->size, pair->batch_address + (i * job->size),
                              pair->key, &plain);
        if (UCS_PTR_IS_PTR(request)) {
            ucp_request_free(request);
        } else {
            bench_check(UCS_PTR_STATUS(request), "a put");
        }

        if ((i % ROWS_IN_FLIGHT) == 0) {
            ucp_worker_progress(pair->session.worker);
        }
    }

    session_flush(&pair->session);
    send_number(pair, job->count);
}

static void run_ping_pong(pair_t *pair, const job_t *job)
{
    uint64_t number;
    size_t i;

    for (i = 0; i < job->count; ++i) {
        number = bench_random();
        if ((int)(i % 2) == pair->rank) {
            send_number(pair, number);
        } else {
            expect_number(pair, number);
        }
    }
}

const pair_case_t pair_cases[XPROC_NUM_CASES] = {
    [XPROC_SHARED]   = {PAIR_TABLE_SHARED, 0, 0, 0, run_send},
    [XPROC_MALLOC]   = {PAIR_TABLE_MALLOC, 0, 0, 0, run_send},
    [XPROC_PINNED]   = {PAIR_TABLE_PINNED, 0, 0, 0, run_send},
    [XPROC_ROWS_PUT] = {PAIR_TABLE_SHARED, 1, 1, 0, run_rows_put},
    [XPROC_ROWS_MPI] = {PAIR_TABLE_MALLOC, 1, 0, 0, run_rows_mpi},
    [XPROC_HOST]     = {PAIR_TABLE_NONE, 0, 1, 0, run_ping_pong},
    [XPROC_MEMORY]   = {PAIR_TABLE_MALLOC, 1, 1, 1, run_rows_put}};
