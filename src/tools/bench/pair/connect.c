/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Connects the two ranks through UCP, and passes the batch's remote key */

#include "config.h"

#include "pair.h"

#include <mpi.h>
#include <stdlib.h>

/* Exchanges a buffer with the other rank. The caller frees the result. */
static void *swap(const pair_t *pair, const void *bytes, uint64_t length)
{
    const int other = !pair->rank;
    uint64_t other_length;
    void *other_bytes;

    MPI_Sendrecv(&length, 1, MPI_UINT64_T, other, 1, &other_length, 1,
                 MPI_UINT64_T, other, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    other_bytes = bench_alloc(other_length + 1);
    MPI_Sendrecv(bytes, length, MPI_BYTE, other, 1, other_bytes, other_length,
                 MPI_BYTE, other, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return other_bytes;
}

static void swap_keys(pair_t *pair)
{
    session_t *session = &pair->session;
    void *packed       = NULL;
    size_t length      = 0;
    void *other;

    if (pair->rank == PAIR_LEARNER) {
        pair->memh = session_map(session, pair->batch, pair->batch_size);
        pair->batch_address = (uintptr_t)pair->batch;
        BENCH_CHECK(
                ucp_rkey_pack(session->context, pair->memh, &packed, &length));
    }

    other = swap(pair, packed, length);
    MPI_Bcast(&pair->batch_address, 1, MPI_UINT64_T, PAIR_LEARNER,
              MPI_COMM_WORLD);
    if (pair->rank == PAIR_LEARNER) {
        ucp_rkey_buffer_release(packed);
    } else {
        BENCH_CHECK(ucp_ep_rkey_unpack(session->ep, other, &pair->key));
        pair->memh = (pair->table == NULL) ?
                             NULL :
                             session_map(session, pair->table,
                                         pair->options.table_size);
    }

    free(other);
}

void pair_ucp_open(pair_t *pair)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    session_t *session     = &pair->session;
    void *other;

    session_open(session, UCP_FEATURE_RMA | UCP_FEATURE_TAG, NULL);
    BENCH_CHECK(ucp_worker_query(session->worker, &attr));
    other = swap(pair, attr.address, attr.address_length);
    session_connect(session, other);
    ucp_worker_release_address(session->worker, attr.address);
    free(other);
    swap_keys(pair);
}

void pair_ucp_close(pair_t *pair)
{
    MPI_Request barrier;
    int has_ended = 0;

    if (pair->rank == PAIR_COLLECTOR) {
        ucp_rkey_destroy(pair->key);
    }

    /* The other rank may need our progress to finish closing its endpoint */
    session_disconnect(&pair->session);
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    while (!has_ended) {
        ucp_worker_progress(pair->session.worker);
        MPI_Test(&barrier, &has_ended, MPI_STATUS_IGNORE);
    }

    if (pair->memh != NULL) {
        BENCH_CHECK(ucp_mem_unmap(pair->session.context, pair->memh));
    }

    session_close(&pair->session);
}
