/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls of a writer, with the loops in which they wait */

#include "config.h"

#include "network_writer.h"
#include "owner.h"

#include "ring/core/check.h"
#include "ring/core/step_write.h"
#include "ring/remote/writer_wire.h"
#include "util/identity.h"
#include "util/unix_socket.h"

#include <poll.h>

/* How often a writer of a host table looks whether its owner has been killed */
#define RING_WRITER_LOOK_SEC 0.05

typedef struct ucx_replay_writer {
    uint64_t process_id;
    pthread_mutex_t lock;
    uct_replay_fd_t fd;
    uint32_t number;
    unsigned num_envs;
    ring_step_table_t table; /* not mapped if it is on the device */

    ring_network_writer_t *network; /* for an owner on another machine */

    ring_envs_t envs; /* for a table on the host */
    double next_look;

    char *requests; /* for one on the device */
    size_t size;
    size_t length;
    size_t num_sent;
    int awaits_answer;
    int is_flushed; /* no add has followed the last request to flush */
} ring_writer_t;

static ucs_status_t
ring_writer_connect(ring_writer_t *writer, const char *handle, double deadline)
{
    const char *network_part = ring_network_part(handle);
    ring_step_table_t *table = &writer->table;
    ucs_status_t status      = ring_owner_connect(&writer->fd, handle);

    if ((status == UCS_ERR_UNREACHABLE) && (network_part != NULL)) {
        return UCT_REPLAY_STEPS(ring_network_writer_open(network_part,
                                                         writer->num_envs,
                                                         &writer->network),
                                ring_network_writer_greet(writer->network,
                                                          deadline,
                                                          &table->format));
    }

    return UCT_REPLAY_STEPS(
            (status == UCS_ERR_UNREACHABLE) ? ring_owner_refuse_absent() :
                                              status,
            ring_owner_greet(&writer->fd, deadline, table, &writer->number),
            ring_check_count(writer->num_envs, table->format.layout.capacity,
                             "num_envs"),
            table->format.is_on_device ?
                    UCS_OK :
                    ring_envs_init(&writer->envs, &table->format,
                                   writer->num_envs));
}

ucs_status_t ucx_replay_writer_open(const char *handle, unsigned num_envs,
                                    double timeout,
                                    ucx_replay_writer_h *writer_p)
{
    ring_writer_t *writer;
    ucs_status_t status = UCT_REPLAY_STEPS(
            ring_check_pointer(handle, "handle"),
            ring_check_count(num_envs, UCX_REPLAY_MAX_ROWS, "num_envs"),
            ring_check_timeout(timeout, "timeout"),
            ring_check_pointer(writer_p, "writer_p"));

    if (status != UCS_OK) {
        return status;
    }

    writer = ring_calloc(1, sizeof(*writer), "a writer");
    if (writer == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *writer = (ring_writer_t){.process_id       = uct_replay_process_id(),
                              .lock             = PTHREAD_MUTEX_INITIALIZER,
                              .fd.value         = -1,
                              .num_envs         = num_envs,
                              .table.file.value = -1,
                              .is_flushed       = 1};
    status  = ring_writer_connect(writer, handle,
                                  uct_replay_seconds() + timeout);
    if (status != UCS_OK) {
        ucx_replay_writer_close(writer);
        return status;
    }

    *writer_p = writer;
    return UCS_OK;
}

void ucx_replay_writer_close(ucx_replay_writer_h writer)
{
    if ((writer == NULL) || (writer->process_id != uct_replay_process_id())) {
        return;
    }

    if (writer->network != NULL) {
        ring_network_writer_close(writer->network);
    } else if (!writer->table.format.is_on_device) {
        ring_owner_leave(&writer->fd);
    }

    uct_replay_fd_close(&writer->fd);
    ring_step_table_cleanup(&writer->table);
    ring_envs_cleanup(&writer->envs);
    pthread_mutex_destroy(&writer->lock);
    free(writer->requests);
    free(writer);
}

/* The owner of a host table never sends after its hello */
static ucs_status_t ring_writer_look(ring_writer_t *writer, double now)
{
    if (writer->table.control->is_closed ||
        ((now >= writer->next_look) &&
         (ring_owner_wait(writer->fd.value, POLLIN, 0) == UCS_OK))) {
        return ring_owner_lost();
    }

    if (now >= writer->next_look) {
        writer->next_look = now + RING_WRITER_LOOK_SEC;
    }

    return UCS_OK;
}

/* Makes room for more bytes after the requests that wait */
static ucs_status_t ring_writer_make_room(ring_writer_t *writer, size_t length)
{
    const size_t needed = writer->length + length;
    const size_t size   = ucs_max(needed, 2 * writer->length);
    char *requests;

    if (needed <= writer->size) {
        return UCS_OK;
    }

    requests = realloc(writer->requests, size);
    if (requests == NULL) {
        return ring_error(UCS_ERR_NO_MEMORY,
                          "there is no memory to copy %zu bytes of steps",
                          length);
    }

    writer->requests = requests;
    writer->size     = size;
    return UCS_OK;
}

static void
ring_writer_queue(ring_writer_t *writer, const void *bytes, size_t length)
{
    memcpy(writer->requests + writer->length, bytes, length);
    writer->length += length;
}

static ucs_status_t ring_writer_queue_add(ring_writer_t *writer,
                                          const void *const *values,
                                          size_t num_steps)
{
    const ring_step_format_t *format = &writer->table.format;
    const size_t num_envs            = writer->num_envs;
    const size_t most             = ring_writer_request_steps(format, num_envs);
    ring_writer_request_t request = {RING_WRITER_ADD, num_envs, 0};
    const ucs_status_t status     = ring_writer_make_room(
            writer, (ucs_div_round_up(num_steps, most) * sizeof(request)) +
                            (num_steps * num_envs * format->step_size));
    size_t done;

    for (done = 0; (done < num_steps) && (status == UCS_OK); done += most) {
        request.num_steps = ucs_min(num_steps - done, most);
        ring_writer_queue(writer, &request, sizeof(request));
        writer->length = ring_steps_pack(&format->layout,
                                         (ring_step_t){values, done * num_envs},
                                         request.num_steps * num_envs,
                                         writer->requests + writer->length) -
                         writer->requests;
        writer->is_flushed = 0;
    }

    return status;
}

static ucs_status_t ring_writer_send(ring_writer_t *writer, double deadline)
{
    ssize_t count;

    while (writer->num_sent < writer->length) {
        count = uct_replay_unix_send(&writer->fd,
                                     writer->requests + writer->num_sent,
                                     writer->length - writer->num_sent, -1);
        if (count >= 0) {
            writer->num_sent += count;
        } else if (errno != EAGAIN) {
            return ring_owner_lost();
        } else if ((uct_replay_seconds() >= deadline) ||
                   (ring_owner_wait(writer->fd.value, POLLOUT, deadline) !=
                    UCS_OK)) {
            return UCS_ERR_TIMED_OUT;
        }
    }

    writer->num_sent = writer->length = 0;
    return UCS_OK;
}

static ucs_status_t ring_writer_drain(ring_writer_t *writer, double deadline)
{
    const ring_writer_request_t request = {.type = RING_WRITER_FLUSH};
    ucs_status_t status                 = UCS_OK;
    char answer;
    int no_file;

    while ((status == UCS_OK) &&
           (writer->awaits_answer || !writer->is_flushed)) {
        if (!writer->awaits_answer) {
            status = ring_writer_make_room(writer, sizeof(request));
            if (status != UCS_OK) {
                return status;
            }

            ring_writer_queue(writer, &request, sizeof(request));
            writer->awaits_answer = writer->is_flushed = 1;
        }

        status = UCT_REPLAY_STEPS(ring_writer_send(writer, deadline),
                                  ring_owner_wait(writer->fd.value, POLLIN,
                                                  deadline),
                                  (uct_replay_unix_receive(&writer->fd, &answer,
                                                           1, &no_file) == 1) ?
                                          UCS_OK :
                                          ring_owner_lost());
        writer->awaits_answer = (status != UCS_OK);
    }

    return status;
}

static ucs_status_t
ring_writer_check(const ring_writer_t *writer, double timeout)
{
    return UCT_REPLAY_STEPS(ring_check_pointer(writer, "the writer"),
                            ring_check_process(writer->process_id, "writer"),
                            ring_check_timeout(timeout, "timeout"));
}

ucs_status_t ucx_replay_writer_add(ucx_replay_writer_h writer,
                                   const void *const *values, size_t num_steps,
                                   double timeout)
{
    const double now    = uct_replay_seconds();
    ucs_status_t status = ring_writer_check(writer, timeout);

    if ((status != UCS_OK) || (num_steps == 0)) {
        return status;
    }

    status = ring_step_check_add(&writer->table.format, values, num_steps,
                                 writer->num_envs);
    if (status != UCS_OK) {
        return status;
    }

    pthread_mutex_lock(&writer->lock);
    if (writer->network != NULL) {
        status = ring_network_writer_add(writer->network, values, num_steps,
                                         now + timeout);
    } else if (writer->table.format.is_on_device) {
        status = UCT_REPLAY_STEPS(ring_writer_queue_add(writer, values,
                                                        num_steps),
                                  ring_writer_send(writer, now + timeout));
    } else {
        status = UCT_REPLAY_STEPS(ring_writer_look(writer, now),
                                  ring_step_write(&writer->table,
                                                  writer->number, &writer->envs,
                                                  values, num_steps));
    }
    pthread_mutex_unlock(&writer->lock);

    return (status == UCS_ERR_TIMED_OUT) ? UCS_INPROGRESS : status;
}

ucs_status_t ucx_replay_writer_flush(ucx_replay_writer_h writer, double timeout)
{
    const double deadline = uct_replay_seconds() + timeout;
    ucs_status_t status   = ring_writer_check(writer, timeout);

    if (status != UCS_OK) {
        return status;
    }

    pthread_mutex_lock(&writer->lock);
    if (writer->network != NULL) {
        status = ring_network_writer_flush(writer->network, deadline);
    } else if (writer->table.format.is_on_device) {
        status = ring_writer_drain(writer, deadline);
    }
    pthread_mutex_unlock(&writer->lock);

    return status;
}
