/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The protocol and the UCP helpers that ucp_collector and ucp_learner share */

#ifndef EXAMPLES_UCP_COMMON_H_
#define EXAMPLES_UCP_COMMON_H_

#include "replay.h"

#include <ucp/api/ucp.h>

#include <stdint.h>

/* What the collector needs to connect. The learner writes it to a file; a real
 * program would pass it through its launcher. */
typedef struct {
    uint64_t batch;
    char key[1024];
    char address[8192];
} invitation_t;

enum {
    TAG_ADDRESS, /* carries the collector's worker address */
    TAG_BATCH,
    TAG_PUTS_DONE,
    TAG_CONSUMED
};

typedef struct {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_worker_attr_t attr; /* with the address */
    ucp_ep_h ep;
    int is_leaving;
} node_t;

static const ucp_request_param_t plain;

#define CHECK(_call) check(_call, #_call)

static inline void check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        fail("%s: %s", what, ucs_status_string(status));
    }
}

static inline ucs_status_t node_wait(node_t *node, ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    /* Progress also drives the learner's side of a put: the copy to its GPU
     * starts here */
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        ucp_worker_progress(node->worker);
    }

    ucp_request_free(request);
    return status;
}

static inline void
node_send(node_t *node, ucp_tag_t tag, const void *data, size_t size)
{
    CHECK(node_wait(node, ucp_tag_send_nbx(node->ep, data, size, tag, &plain)));
}

static inline void
node_receive(node_t *node, ucp_tag_t tag, void *data, size_t size)
{
    CHECK(node_wait(node, ucp_tag_recv_nbx(node->worker, data, size, tag,
                                           UINT64_MAX, &plain)));
}

static inline void node_open(node_t *node)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_RMA | UCP_FEATURE_TAG};
    const ucp_worker_params_t worker_params = {0};

    *node = (node_t){.attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    CHECK(ucp_init(&params, NULL, &node->context));
    CHECK(ucp_worker_create(node->context, &worker_params, &node->worker));
    CHECK(ucp_worker_query(node->worker, &node->attr));
}

static inline void
node_on_peer_error(void *node, ucp_ep_h ep, ucs_status_t status)
{
    if (!((node_t *)node)->is_leaving) {
        fail("lost the peer: %s", ucs_status_string(status));
    }
}

static inline void node_connect(node_t *node, const void *address)
{
    const ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER |
                      UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
        .address     = address,
        .err_mode    = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {node_on_peer_error, node}};

    CHECK(ucp_ep_create(node->worker, &params, &node->ep));
}

static inline ucp_mem_h
node_register(node_t *node, void *address, size_t length)
{
    const ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                      UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = address,
        .length  = length};
    ucp_mem_h memh;

    CHECK(ucp_mem_map(node->context, &params, &memh));
    return memh;
}

static inline void node_close(node_t *node, ucp_mem_h memh)
{
    /* Ignore the status: closing fails if the peer has already exited */
    node_wait(node, ucp_ep_close_nbx(node->ep, &plain));
    CHECK(ucp_mem_unmap(node->context, memh));
    ucp_worker_release_address(node->worker, node->attr.address);
    ucp_worker_destroy(node->worker);
    ucp_cleanup(node->context);
}

#endif
