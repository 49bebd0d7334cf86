/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "network_service.h"

#include "ring/core/check.h"
#include "ring/remote/network_server.h"

#include <poll.h>
#include <stdio.h>

typedef struct ring_network_service {
    ring_network_server_t server;
    char *handle;
    pthread_t thread;
    _Atomic int is_stopping;
} ring_network_service_t;

static void *ring_network_service_run(void *arg)
{
    ring_network_service_t *service = arg;
    const ring_network_t *network   = &service->server.network;
    struct pollfd watch             = {.fd = network->fd, .events = POLLIN};

    while (!service->is_stopping) {
        if ((ring_network_server_progress(&service->server) == 0) &&
            (ucp_worker_arm(network->worker) == UCS_OK) &&
            !service->is_stopping) {
            poll(&watch, 1, -1);
        }
    }

    return NULL;
}

static ucs_status_t ring_network_service_open(ring_network_service_t *service,
                                              ring_sampler_t *sampler,
                                              const char *local_handle)
{
    const ucp_worker_attr_t *attr = &service->server.network.attr;
    const ucs_status_t status     = ring_network_server_start(&service->server,
                                                              sampler);
    size_t size, length, i;
    int error;

    if (status != UCS_OK) {
        return status;
    }

    size = UCX_REPLAY_HANDLE_SIZE + RING_NETWORK_SECRET_DIGITS +
           (2 * attr->address_length) + 1;
    service->handle = ring_calloc(1, size, "a handle");
    if (service->handle == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    length = snprintf(service->handle, size, "%s" RING_NETWORK_HANDLE,
                      local_handle, service->server.secret[0],
                      service->server.secret[1]);
    for (i = 0; i < attr->address_length; ++i) {
        length += snprintf(service->handle + length, size - length, "%02x",
                           ((const uint8_t *)attr->address)[i]);
    }

    error = uct_replay_thread_create(&service->thread, ring_network_service_run,
                                     service);
    return (error == 0) ? UCS_OK :
                          uct_replay_system_error("start a thread", error);
}

static void ring_network_service_free(ring_sampler_t *sampler)
{
    sampler->plugin->fork_block();
    ring_network_server_stop(&sampler->network->server);
    sampler->plugin->fork_unblock();
    free(sampler->network->handle);
    free(sampler->network);
    sampler->network = NULL;
}

static ucs_status_t
ring_network_service_create(ring_sampler_t *sampler, const char *local_handle)
{
    ucs_status_t status;

    sampler->network = ring_calloc(1, sizeof(*sampler->network), "a sampler");
    if (sampler->network == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    sampler->plugin->fork_block();
    status = ring_network_service_open(sampler->network, sampler, local_handle);
    sampler->plugin->fork_unblock();
    if (status != UCS_OK) {
        ring_network_service_free(sampler);
    }

    return status;
}

ucs_status_t ring_network_service_start(ring_sampler_t *sampler,
                                        const char *local_handle,
                                        const char **handle_p)
{
    ucs_status_t status;

    pthread_mutex_lock(&sampler->add_lock);
    status = (sampler->network != NULL) ?
                     UCS_OK :
                     ring_network_service_create(sampler, local_handle);
    if (status == UCS_OK) {
        *handle_p = sampler->network->handle;
    }
    pthread_mutex_unlock(&sampler->add_lock);
    return status;
}

void ring_network_service_stop(ring_sampler_t *sampler)
{
    if (sampler->network != NULL) {
        sampler->network->is_stopping = 1;
        ucp_worker_signal(sampler->network->server.network.worker);
        pthread_join(sampler->network->thread, NULL);
        ring_network_service_free(sampler);
    }
}
