/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "network.h"

#include "ring/core/check.h"
#include "uct/abi/release.h"

static ucs_status_t ring_network_init(ucp_context_h *context_p)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES |
                                               UCP_PARAM_FIELD_NAME,
                                 .features = UCP_FEATURE_AM | UCP_FEATURE_TAG |
                                             UCP_FEATURE_WAKEUP,
                                 .name = "ucx_replay"};
    ucp_config_t *config;
    ucs_status_t status = ucp_config_read(NULL, NULL, &config);

    if (status != UCS_OK) {
        return status;
    }

    /* Connecting to a peer that never answers would block for minutes. Such
     * a call fails only in a UCX without TCP. */
    ucp_config_modify(config, "TCP_CONN_NB", "y");

    /* With error handling, UCP sends over TCP in segments of the receive size.
     * It assumes that the peer's are as large, so neither end may choose. */
    ucp_config_modify(config, "TCP_RX_SEG_SIZE", RING_NETWORK_SEGMENT_SIZE);
    ucp_config_modify(config, "TCP_TX_SEG_SIZE", "8k");

    /* Otherwise each early message over 1 KiB would take a whole segment */
    ucp_config_modify(config, "RX_MPOOL_SIZES", "64,1k,4k,16k,64k");
    status = uct_replay_ucp_init(&params, config, context_p);
    ucp_config_release(config);
    return status;
}

ucs_status_t ring_network_open(ring_network_t *network)
{
    const ucp_worker_params_t worker_params = {
        .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE |
                      UCP_WORKER_PARAM_FIELD_FLAGS,
        .thread_mode = UCS_THREAD_MODE_SERIALIZED,
        .flags       = UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK};
    ucs_status_t status;

    /* An owner on this machine is reached without UCP */
    network->attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS |
                               UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS;
    network->attr.address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY;
    status =
            UCT_REPLAY_STEPS(ring_network_init(&network->context),
                             ucp_worker_create(network->context, &worker_params,
                                               &network->worker),
                             ucp_worker_get_efd(network->worker, &network->fd),
                             ucp_worker_query(network->worker, &network->attr));
    return (status == UCS_OK) ?
                   UCS_OK :
                   ring_error(
                           status,
                           "cannot open a UCP worker: %s; check UCX_TLS and UCX_NET_DEVICES",
                           ucs_status_string(status));
}

/* UCP takes a closed endpoint down in progress, and may abort if its worker is
 * destroyed first. A flush ends after that. */
static void ring_network_drain(ucp_worker_h worker)
{
    const double deadline = uct_replay_seconds() + RING_NETWORK_CLOSE_SEC;
    const ucp_request_param_t plain = {0};
    void *request                   = ucp_worker_flush_nbx(worker, &plain);

    if (UCS_PTR_IS_PTR(request)) {
        while ((ucp_request_check_status(request) == UCS_INPROGRESS) &&
               (uct_replay_seconds() < deadline)) {
            ucp_worker_progress(worker);
        }

        ucp_request_free(request);
    }

    ucp_worker_progress(worker);
}

void ring_network_close(ring_network_t *network)
{
    if (network->attr.address != NULL) {
        ucp_worker_release_address(network->worker, network->attr.address);
    }

    if (network->worker != NULL) {
        ring_network_drain(network->worker);
        ucp_worker_destroy(network->worker);
    }

    if (network->context != NULL) {
        ucp_cleanup(network->context);
    }
}

static void
ring_network_on_failure(void *status_p, ucp_ep_h ep, ucs_status_t status)
{
    *(ucs_status_t *)status_p = status;
}

ucs_status_t ring_network_connect(ring_network_t *network, const void *address,
                                  ucs_status_t *status_p, ucp_ep_h *ep_p)
{
    const ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER |
                      UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
        .address     = address,
        .err_mode    = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {ring_network_on_failure, status_p}};

    return ucp_ep_create(network->worker, &params, ep_p);
}

void ring_network_disconnect(ucp_ep_h ep)
{
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags        = UCP_EP_CLOSE_FLAG_FORCE};
    void *request = (ep != NULL) ? ucp_ep_close_nbx(ep, &param) : NULL;

    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
}
