/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "writer_server.h"

#include "ring/core/check.h"
#include "ring/core/step_append.h"
#include "util/unix_socket.h"

int ring_writer_conn_greet(ring_writer_conn_t *conn, ring_sampler_t *sampler)
{
    const ring_step_table_t *table  = &sampler->table;
    const ring_writer_hello_t hello = {RING_WRITER_VERSION, conn->number,
                                       table->format};

    return uct_replay_unix_send(&conn->fd, &hello, sizeof(hello),
                                table->format.is_on_device ?
                                        -1 :
                                        table->file.value) == sizeof(hello);
}

static int ring_writer_conn_accept_add(ring_writer_conn_t *conn,
                                       const ring_step_format_t *format)
{
    const ring_writer_request_t *request = &conn->request;
    const size_t num_envs = conn->envs.count ?: request->num_envs;

    if (!format->is_on_device || (request->type != RING_WRITER_ADD) ||
        (num_envs == 0) || (num_envs != request->num_envs) ||
        (num_envs > format->layout.capacity) || (request->num_steps == 0) ||
        (request->num_steps > ring_writer_request_steps(format, num_envs))) {
        return ring_error(0, "a writer sent an invalid request");
    }

    if ((conn->values == NULL) &&
        (ring_envs_init(&conn->envs, format, num_envs) == UCS_OK)) {
        conn->values = ring_calloc(ring_writer_request_steps(format, num_envs),
                                   num_envs * format->step_size,
                                   "a writer's steps");
    }

    return conn->values != NULL;
}

static int
ring_writer_conn_add(ring_writer_conn_t *conn, ring_sampler_t *sampler)
{
    const uct_replay_table_layout_t *layout = &sampler->table.format.layout;
    const void *values[UCX_REPLAY_MAX_FIELDS];
    const ring_add_t add = {.envs      = &conn->envs,
                            .values    = values,
                            .num_steps = conn->request.num_steps,
                            .stream    = UCT_REPLAY_OWN_STREAM};
    const char *next     = conn->values;
    const uct_replay_field_t *field;
    ucs_status_t status;

    ucs_carray_for_each(field, layout->fields, layout->num_fields) {
        values[field->index]  = next;
        next                 += add.num_steps * conn->envs.count * field->size;
    }

    pthread_mutex_lock(&sampler->add_lock);
    status = ring_step_append(sampler, &add);
    pthread_mutex_unlock(&sampler->add_lock);
    return status == UCS_OK;
}

/* Returns UCS_OK once all "length" bytes of a part of the request are there */
static ucs_status_t ring_writer_conn_receive(ring_writer_conn_t *conn,
                                             void *part, size_t start,
                                             size_t length)
{
    size_t done;
    ssize_t count;

    while ((done = conn->num_received - start) < length) {
        count = recv(conn->fd.value, (char *)part + done, length - done, 0);
        if (count <= 0) {
            return ((count < 0) && (errno == EAGAIN)) ?
                           UCS_INPROGRESS :
                           UCS_ERR_CONNECTION_RESET;
        }

        conn->num_received += count;
    }

    return UCS_OK;
}

int ring_writer_conn_serve(ring_writer_conn_t *conn, ring_sampler_t *sampler)
{
    const ring_step_format_t *format = &sampler->table.format;
    ring_writer_request_t *request   = &conn->request;
    ucs_status_t status;

    status = ring_writer_conn_receive(conn, request, 0, sizeof(*request));
    if ((status == UCS_ERR_CONNECTION_RESET) && !format->is_on_device) {
        ring_step_table_reclaim(&sampler->table, conn->number);
    }

    if ((status != UCS_OK) || (request->type == RING_WRITER_GOODBYE)) {
        return status == UCS_INPROGRESS;
    }

    /* A writer has one flush under way at most, so the answer always fits. It
     * may have closed since, with more steps still to be read. */
    if (request->type == RING_WRITER_FLUSH) {
        conn->num_received = 0;
        uct_replay_unix_send(&conn->fd, "", 1, -1);
        return 1;
    }

    if (!ring_writer_conn_accept_add(conn, format)) {
        return 0;
    }

    status = ring_writer_conn_receive(conn, conn->values, sizeof(*request),
                                      request->num_steps * request->num_envs *
                                              format->step_size);
    if (status != UCS_OK) {
        return status == UCS_INPROGRESS;
    }

    conn->num_received = 0;
    return ring_writer_conn_add(conn, sampler);
}

void ring_writer_conn_close(ring_writer_conn_t *conn)
{
    uct_replay_fd_close(&conn->fd);
    ring_envs_cleanup(&conn->envs);
    free(conn->values);
    free(conn);
}
