/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The rows-sgl case: a batch in one scatter-gather put through UCP, which stock
 * UCX cannot do */

#include "config.h"

#include "bench.h"
#include "session.h"
#include "ucs/tls_name.h"
#include "uct/abi/release.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef ucp_dt_make_sgl
typedef struct {
    session_t session;
    ucp_mem_h table_memh;
    ucp_mem_h batch_memh;
    ucp_rkey_h key;
    void **buffers;
    size_t *lengths;
    ucp_mem_h *memhs;
    uint64_t *remote_addrs;
    ucp_rkey_h *keys;
} sgl_t;

static void sgl_connect(session_t *session)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};

    session_open(session, UCP_FEATURE_RMA, UCT_REPLAY_TL_NAME);
    BENCH_CHECK(ucp_worker_query(session->worker, &attr));
    session_connect(session, attr.address);
    ucp_worker_release_address(session->worker, attr.address);
}

static void sgl_open(sgl_t *sgl, const bench_t *bench, const job_t *job)
{
    size_t packed_size, i;
    void *packed;

    sgl_connect(&sgl->session);
    sgl->table_memh = session_map(&sgl->session, bench->table,
                                  bench->options.table_size);
    sgl->batch_memh = session_map(&sgl->session, bench->batch,
                                  bench->batch_size);
    BENCH_CHECK(ucp_rkey_pack(sgl->session.context, sgl->batch_memh, &packed,
                              &packed_size));
    BENCH_CHECK(ucp_ep_rkey_unpack(sgl->session.ep, packed, &sgl->key));
    ucp_rkey_buffer_release(packed);

    sgl->buffers      = bench_alloc(job->count * sizeof(void *));
    sgl->lengths      = bench_alloc(job->count * sizeof(size_t));
    sgl->memhs        = bench_alloc(job->count * sizeof(ucp_mem_h));
    sgl->remote_addrs = bench_alloc(job->count * sizeof(uint64_t));
    sgl->keys         = bench_alloc(job->count * sizeof(ucp_rkey_h));
    for (i = 0; i < job->count; ++i) {
        sgl->lengths[i]      = job->size;
        sgl->memhs[i]        = sgl->table_memh;
        sgl->remote_addrs[i] = (uintptr_t)bench->batch + (i * job->size);
        sgl->keys[i]         = sgl->key;
    }
}

static void sgl_close(sgl_t *sgl)
{
    free(sgl->keys);
    free(sgl->remote_addrs);
    free(sgl->memhs);
    free(sgl->lengths);
    free(sgl->buffers);
    ucp_rkey_destroy(sgl->key);
    session_disconnect(&sgl->session);
    BENCH_CHECK(ucp_mem_unmap(sgl->session.context, sgl->batch_memh));
    BENCH_CHECK(ucp_mem_unmap(sgl->session.context, sgl->table_memh));
    session_close(&sgl->session);
}

/* The time includes turning indices into addresses, and the flush */
static void sgl_run(bench_t *bench, const job_t *job, void *arg)
{
    sgl_t *sgl                       = arg;
    const ucp_dt_local_sgl_t local   = {.field_mask =
                                                UCP_DT_LOCAL_SGL_FIELD_BUFFERS |
                                                UCP_DT_LOCAL_SGL_FIELD_LENGTHS |
                                                UCP_DT_LOCAL_SGL_FIELD_MEMHS,
                                        .buffers = sgl->buffers,
                                        .lengths = sgl->lengths,
                                        .memhs   = sgl->memhs};
    const ucp_dt_remote_sgl_t remote = {
        .field_mask = UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS |
                      UCP_DT_REMOTE_SGL_FIELD_LENGTHS |
                      UCP_DT_REMOTE_SGL_FIELD_RKEYS,
        .remote_addrs = sgl->remote_addrs,
        .lengths      = sgl->lengths,
        .rkeys        = sgl->keys};
    const ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REMOTE |
                        UCP_OP_ATTR_FIELD_REMOTE_DATATYPE |
                        UCP_OP_ATTR_FIELD_REMOTE_COUNT,
        .datatype        = ucp_dt_make_sgl(),
        .remote          = &remote,
        .remote_datatype = ucp_dt_make_sgl(),
        .remote_count    = job->count};
    size_t i;

    for (i = 0; i < job->count; ++i) {
        sgl->buffers[i] = bench->table + job->offsets[i];
    }

    session_wait(&sgl->session,
                 ucp_put_nbx(sgl->session.ep, &local, job->count,
                             UCP_REMOTE_ADDR_INVALID, UCP_RKEY_INVALID, &param),
                 "the scatter-gather put");
    session_flush(&sgl->session);
}

static void sgl_measure(bench_t *bench)
{
    const job_t job = {.size          = bench->options.row_size,
                       .count         = bench->options.num_rows,
                       .max_in_flight = SIZE_MAX};
    result_t result = {.name = "rows-sgl"};
    sgl_t sgl;

    /* The limit needs a pinned table. UCP makes its own registration. */
    bench_pin_table(bench, 1);
    sgl_open(&sgl, bench, &job);
    bench_measure(bench, job, &(runner_t){.run = sgl_run, .arg = &sgl},
                  &result);
    sgl_close(&sgl);
}
#endif

void case_rows_sgl(bench_t *bench)
{
#ifdef ucp_dt_make_sgl
    unsigned major, minor, patch;

    ucp_get_version(&major, &minor, &patch);
    if (minor >= UCT_REPLAY_UCX_WITH_PUT_SGL) {
        sgl_measure(bench);
        return;
    }
#endif

    fprintf(stderr,
            "rows-sgl is skipped: this UCX, or the one that we were built with, has no scatter-gather put\n");
}
