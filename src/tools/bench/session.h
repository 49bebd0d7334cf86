/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A UCP context, worker and endpoint, for the cases that run through UCP */

#ifndef UCX_REPLAY_BENCH_SESSION_H_
#define UCX_REPLAY_BENCH_SESSION_H_

#include <ucp/api/ucp.h>

typedef struct {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
} session_t;

/* If `tls` is NULL, UCX_TLS chooses the transports */
void session_open(session_t *session, uint64_t features, const char *tls);
void session_connect(session_t *session, const ucp_address_t *address);
void session_disconnect(session_t *session);
void session_close(session_t *session);
ucp_mem_h session_map(session_t *session, void *address, size_t length);
void session_wait(session_t *session, ucs_status_ptr_t request,
                  const char *what);
void session_flush(session_t *session);

#endif
