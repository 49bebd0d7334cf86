/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "writer_server.h"

#include "ring/core/check.h"
#include "ring/core/step_append.h"
#include "ring/core/step_write.h"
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

ucs_status_t ring_add_packed(ring_sampler_t *sampler, ring_envs_t *envs,
                             const char *packed, size_t num_steps)
{
    const uct_replay_table_layout_t *layout = &sampler->table.format.layout;
    const void *values[UCX_REPLAY_MAX_FIELDS];
    const ring_add_t add = {.envs      = envs,
                            .values    = values,
                            .num_steps = num_steps,
                            .stream    = UCT_REPLAY_OWN_STREAM};
    const uct_replay_field_t *field;
    ucs_status_t status;

    ucs_carray_for_each(field, layout->fields, layout->num_fields) {
        values[field->index]  = packed;
        packed               += num_steps * envs->count * field->size;
    }

    if (!sampler->table.format.is_on_device) {
        status = ring_step_write(&sampler->table, RING_OWNER_WRITER, envs,
                                 values, num_steps);
        ring_sampler_grow(sampler, 0);
        return status;
    }

    pthread_mutex_lock(&sampler->add_lock);
    status = ring_step_append(sampler, &add);
    pthread_mutex_unlock(&sampler->add_lock);
    return status;
}

/* Gives a new learner a journal, and the priorities so far */
static ucs_status_t
ring_learner_admit(ring_sampler_t *sampler, ring_learner_welcome_t *welcome)
{
    const unsigned learner   = __builtin_ctz(~(sampler->learners | 1));
    uct_replay_draws_t draws = {.masses = sampler->table.masses};
    ucs_status_t status;

    if (learner >= UCT_REPLAY_MAX_LEARNERS) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    /* Its graph would go on updating, and never exchange */
    if ((sampler->learners == 0) &&
        sampler->plugin->sampling->is_captured(sampler->device)) {
        return UCS_ERR_BUSY;
    }

    status = UCT_REPLAY_STEPS(
            ring_sampler_join(sampler, 0),
            sampler->plugin->sampling->get_draws(sampler->device, &draws));
    if (status == UCS_OK) {
        sampler->learners |= UCS_BIT(learner) | 1;
        welcome->learner   = learner;
        welcome->max_mass  = draws.max_mass;
        welcome->admitted  = draws.admitted;
        memcpy(welcome->journal_ends, draws.journal_ends,
               sizeof(draws.journal_ends));
    }

    return status;
}

static void
ring_writer_conn_join(ring_writer_conn_t *conn, ring_sampler_t *sampler)
{
    ring_learner_welcome_t welcome = {.has_priorities = sampler->has_priorities,
                                      .alpha          = sampler->alpha,
                                      .eps            = sampler->eps};

    if (sampler->has_priorities) {
        pthread_mutex_lock(&sampler->launch_lock);
        welcome.status = ring_learner_admit(sampler, &welcome);
        pthread_mutex_unlock(&sampler->launch_lock);
    }

    conn->learner      = welcome.learner;
    conn->num_received = 0;
    uct_replay_unix_send(&conn->fd, &welcome, sizeof(welcome), -1);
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

    if ((request->type == RING_WRITER_JOIN) && !format->is_on_device &&
        (conn->learner == 0)) {
        ring_writer_conn_join(conn, sampler);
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
    return ring_add_packed(sampler, &conn->envs, conn->values,
                           request->num_steps) == UCS_OK;
}

void ring_writer_conn_close(ring_writer_conn_t *conn, ring_sampler_t *sampler)
{
    sampler->learners &= ~UCS_BIT(conn->learner) | 1;
    uct_replay_fd_close(&conn->fd);
    ring_envs_cleanup(&conn->envs);
    free(conn->values);
    free(conn);
}
