/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "writer_service.h"

#include "ring/core/check.h"
#include "ring/remote/writer_server.h"
#include "util/identity.h"
#include "util/unix_socket.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define RING_SERVICE_EVENTS 64

/* Writers take longer than this to fill the slab that is pinned ahead */
#define RING_SERVICE_PIN_MSEC 5

/* The pause after a shortage of memory or of file descriptors */
#define RING_SERVICE_RETRY_MSEC 500

typedef struct ring_service {
    ring_sampler_t *sampler;
    char handle[UCX_REPLAY_HANDLE_SIZE];
    pthread_t thread;
    uct_replay_fd_t listener;
    uct_replay_fd_t poller;
    uct_replay_fd_t stopper;
    ucs_list_link_t conns;
    uint32_t last_number;
    int is_short; /* a writer could not be accepted */
} ring_service_t;

static int ring_service_watch(ring_service_t *service,
                              const uct_replay_fd_t *fd, uint32_t events,
                              void *object)
{
    struct epoll_event event = {.events = events, .data.ptr = object};

    return epoll_ctl(service->poller.value, EPOLL_CTL_ADD, fd->value, &event) ==
           0;
}

/* Returns zero or the errno that ends the accepting */
static int ring_service_accept(ring_service_t *service)
{
    ring_writer_conn_t *conn = calloc(1, sizeof(*conn));
    pid_t peer;
    int error;

    if (conn == NULL) {
        return ENOMEM;
    }

    conn->number = ++service->last_number;
    error        = uct_replay_unix_accept(&conn->fd, &service->listener, &peer);
    if ((error == 0) && ring_service_watch(service, &conn->fd, EPOLLIN, conn) &&
        ring_writer_conn_greet(conn, service->sampler)) {
        ucs_list_add_tail(&service->conns, &conn->link);
        return 0;
    }

    epoll_ctl(service->poller.value, EPOLL_CTL_DEL, conn->fd.value, NULL);
    ring_writer_conn_close(conn, service->sampler);
    return (error == EPERM) ? 0 : error;
}

static void ring_service_accept_all(ring_service_t *service)
{
    int error;

    while ((error = ring_service_accept(service)) == 0) {
    }

    if ((error != EAGAIN) && !service->is_short) {
        uct_replay_system_status(UCS_LOG_LEVEL_WARN, "accept a writer", error);
    }

    service->is_short = (error != EAGAIN);
}

/* Returns how long the thread may sleep */
static int ring_service_pin(ring_service_t *service)
{
    ring_sampler_t *sampler = service->sampler;
    const int has_writers   = !ucs_list_is_empty(&service->conns) ||
                            (sampler->owner.value >= 0);

    if (sampler->table.format.is_on_device ||
        ring_sampler_is_full_grown(sampler)) {
        return service->is_short ? RING_SERVICE_RETRY_MSEC : -1;
    }

    if (ring_sampler_grow(sampler, has_writers) != UCS_OK) {
        return RING_SERVICE_RETRY_MSEC;
    }

    return (has_writers || service->is_short) ? RING_SERVICE_PIN_MSEC : -1;
}

static void *ring_service_run(void *arg)
{
    ring_service_t *service = arg;
    struct epoll_event events[RING_SERVICE_EVENTS];
    ring_writer_conn_t *conn;
    int i, count;

    for (;;) {
        int must_accept = service->is_short;

        count = epoll_wait(service->poller.value, events, RING_SERVICE_EVENTS,
                           ring_service_pin(service));
        for (i = 0; i < count; ++i) {
            conn = events[i].data.ptr;
            if (events[i].data.ptr == &service->stopper) {
                return NULL;
            }

            if (conn == NULL) {
                must_accept = 1;
            } else if (!ring_writer_conn_serve(conn, service->sampler)) {
                /* A child that has just forked may still have the socket */
                epoll_ctl(service->poller.value, EPOLL_CTL_DEL, conn->fd.value,
                          NULL);
                ucs_list_del(&conn->link);
                ring_writer_conn_close(conn, service->sampler);
            }
        }

        if (must_accept) {
            ring_service_accept_all(service);
        }
    }
}

static void ring_service_free(ring_service_t *service)
{
    ring_writer_conn_t *conn, *next;

    ucs_list_for_each_safe(conn, next, &service->conns, link) {
        ring_writer_conn_close(conn, service->sampler);
    }

    uct_replay_fd_close(&service->listener);
    uct_replay_fd_close(&service->poller);
    uct_replay_fd_close(&service->stopper);
    free(service);
}

/* Returns zero or an errno */
static int ring_service_open(ring_service_t *service)
{
    const int listens = (service->sampler->owner.value < 0);
    int error         = listens ? uct_replay_unix_listen(&service->listener,
                                                         SOCK_STREAM, service->handle) :
                                  0;

    uct_replay_fd_begin();
    if (!uct_replay_fd_end(&service->poller, epoll_create1(EPOLL_CLOEXEC))) {
        error = errno;
    }

    uct_replay_fd_begin();
    if (!uct_replay_fd_end(&service->stopper, eventfd(0, EFD_CLOEXEC))) {
        error = errno;
    }

    /* Only new writers wake it, not those that it has failed to accept */
    if ((error == 0) &&
        ((listens && !ring_service_watch(service, &service->listener,
                                         EPOLLIN | EPOLLET, NULL)) ||
         !ring_service_watch(service, &service->stopper, EPOLLIN,
                             &service->stopper))) {
        error = errno;
    }

    return error ?:
                   uct_replay_thread_create(&service->thread, ring_service_run,
                                            service);
}

static ucs_status_t ring_service_create(ring_sampler_t *sampler)
{
    ring_service_t *service = ring_calloc(1, sizeof(*service), "a sampler");
    int error;

    if (service == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    service->sampler        = sampler;
    service->listener.value = -1;
    ucs_list_head_init(&service->conns);
    snprintf(service->handle, sizeof(service->handle),
             RING_WRITER_PREFIX "%016lx", uct_replay_random());
    error = ring_service_open(service);
    if (error != 0) {
        ring_service_free(service);
        return uct_replay_system_error("share a sampler", error);
    }

    sampler->service = service;
    return UCS_OK;
}

ucs_status_t
ring_service_start(ring_sampler_t *sampler, char handle[UCX_REPLAY_HANDLE_SIZE])
{
    ucs_status_t status;

    pthread_mutex_lock(&sampler->add_lock);
    status = (sampler->service != NULL) ? UCS_OK : ring_service_create(sampler);
    pthread_mutex_unlock(&sampler->add_lock);

    if (status == UCS_OK) {
        memcpy(handle, sampler->service->handle, UCX_REPLAY_HANDLE_SIZE);
    }

    return status;
}

void ring_service_stop(ring_sampler_t *sampler)
{
    ring_service_t *service = sampler->service;

    if (service != NULL) {
        eventfd_write(service->stopper.value, 1);
        pthread_join(service->thread, NULL);
        ring_service_free(service);
    }
}
