/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "session.h"
#include "uct/abi/release.h"

#include "bench.h"

static const ucp_request_param_t plain;

void session_open(session_t *session, uint64_t features, const char *tls)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = features};
    const ucp_worker_params_t worker_params = {0};
    ucp_config_t *config;

    BENCH_CHECK(ucp_config_read(NULL, NULL, &config));
    if (tls != NULL) {
        BENCH_CHECK(ucp_config_modify(config, "TLS", tls));
    }

    BENCH_CHECK(uct_replay_ucp_init(&params, config, &session->context));
    ucp_config_release(config);
    BENCH_CHECK(ucp_worker_create(session->context, &worker_params,
                                  &session->worker));
}

void session_connect(session_t *session, const ucp_address_t *address)
{
    const ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};

    BENCH_CHECK(ucp_ep_create(session->worker, &params, &session->ep));
}

void session_disconnect(session_t *session)
{
    session_wait(session, ucp_ep_close_nbx(session->ep, &plain),
                 "closing the endpoint");
}

void session_close(session_t *session)
{
    ucp_worker_destroy(session->worker);
    ucp_cleanup(session->context);
}

ucp_mem_h session_map(session_t *session, void *address, size_t length)
{
    const ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                      UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = address,
        .length  = length};
    ucp_mem_h memh;

    BENCH_CHECK(ucp_mem_map(session->context, &params, &memh));
    return memh;
}

void session_wait(session_t *session, ucs_status_ptr_t request,
                  const char *what)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        bench_check(UCS_PTR_STATUS(request), what);
        return;
    }

    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        ucp_worker_progress(session->worker);
    }

    ucp_request_free(request);
    bench_check(status, what);
}

void session_flush(session_t *session)
{
    session_wait(session, ucp_ep_flush_nbx(session->ep, &plain), "the flush");
}
