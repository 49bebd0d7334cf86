/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls of a writer, with the loops in which they wait */

#include "config.h"

#include "ring/core/check.h"
#include "ring/core/step_write.h"
#include "ring/remote/writer_wire.h"
#include "util/identity.h"
#include "util/unix_socket.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

/* How often a writer of a host table looks whether its owner has been killed */
#define RING_WRITER_LOOK_SEC 0.05

/* The longest wait in one poll, which takes an int of milliseconds */
#define RING_WRITER_POLL_SEC 1000.0

typedef struct ucx_replay_writer {
    uint64_t process_id;
    pthread_mutex_t lock;
    uct_replay_fd_t fd;
    uint32_t number;
    unsigned num_envs;
    ring_step_table_t table; /* not mapped if it is on the device */

    ring_envs_t envs; /* for a table on the host */
    double next_look;

    char *requests; /* for one on the device */
    size_t size;
    size_t length;
    size_t num_sent;
    int awaits_answer;
    int is_flushed; /* no add has followed the last request to flush */
} ring_writer_t;

static ucs_status_t ring_writer_lose_owner(void)
{
    return ring_error(UCS_ERR_CONNECTION_RESET,
                      "the sampler has closed or failed, or its process has "
                      "ended");
}

static ucs_status_t
ring_writer_wait(const ring_writer_t *writer, short events, double deadline)
{
    struct pollfd watch = {.fd = writer->fd.value, .events = events};
    double left;

    do {
        left = ucs_max(deadline - uct_replay_seconds(), 0.0);
        if (poll(&watch, 1,
                 (int)(ucs_min(left, RING_WRITER_POLL_SEC) * 1000) +
                         (left > 0)) > 0) {
            return UCS_OK;
        }
    } while (left > 0);

    return UCS_ERR_TIMED_OUT;
}

static ucs_status_t
ring_writer_connect(ring_writer_t *writer, const char *handle)
{
    char name[UCX_REPLAY_HANDLE_SIZE];
    uint64_t number;
    pid_t peer;
    int error;

    if (sscanf(handle, " " RING_WRITER_PREFIX "%16lx", &number) != 1) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "the handle is not from ucx_replay_sampler_share");
    }

    snprintf(name, sizeof(name), RING_WRITER_PREFIX "%016lx", number);
    error = uct_replay_unix_connect(&writer->fd, SOCK_STREAM, name, &peer);
    if ((error == ECONNREFUSED) || (error == EPERM)) {
        return ring_error(UCS_ERR_UNREACHABLE,
                          "the sampler has closed, or belongs to another "
                          "machine, network namespace or user");
    }

    return (error == 0) ? UCS_OK :
                          uct_replay_system_error("reach a sampler", error);
}

static ucs_status_t ring_writer_take_hello(ring_writer_t *writer)
{
    ring_writer_hello_t hello;
    ucs_status_t status = UCS_OK;
    int file;
    const ssize_t length = uct_replay_unix_receive(&writer->fd, &hello,
                                                   sizeof(hello), &file);

    if (length <= 0) {
        status = ring_writer_lose_owner();
    } else if ((length != sizeof(hello)) ||
               (hello.version != RING_WRITER_VERSION)) {
        status = ring_error(UCS_ERR_UNSUPPORTED,
                            "the sampler is of another release");
    } else if (file == UCT_REPLAY_UNIX_FILE_LOST) {
        status = uct_replay_system_error("take a table's file", EMFILE);
    } else if (writer->num_envs > hello.format.layout.capacity) {
        status = ring_error(UCS_ERR_INVALID_PARAM,
                            "num_envs is %u, and the capacity only %u",
                            writer->num_envs, hello.format.layout.capacity);
    } else {
        writer->number       = hello.writer;
        writer->table.format = hello.format;
    }

    if ((status == UCS_OK) && !hello.format.is_on_device) {
        status = UCT_REPLAY_STEPS(ring_step_table_map(&writer->table, file),
                                  ring_envs_init(&writer->envs, &hello.format,
                                                 writer->num_envs));
    }

    if (file >= 0) {
        close(file);
    }

    return status;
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
    status  = UCT_REPLAY_STEPS(ring_writer_connect(writer, handle),
                               ring_writer_wait(writer, POLLIN,
                                                uct_replay_seconds() + timeout),
                               ring_writer_take_hello(writer));
    if (status != UCS_OK) {
        ucx_replay_writer_close(writer);
        return status;
    }

    *writer_p = writer;
    return UCS_OK;
}

void ucx_replay_writer_close(ucx_replay_writer_h writer)
{
    const ring_writer_request_t goodbye = {.type = RING_WRITER_GOODBYE};

    if ((writer == NULL) || (writer->process_id != uct_replay_process_id())) {
        return;
    }

    if (!writer->table.format.is_on_device) {
        uct_replay_unix_send(&writer->fd, &goodbye, sizeof(goodbye), -1);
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
         (ring_writer_wait(writer, POLLIN, 0) == UCS_OK))) {
        return ring_writer_lose_owner();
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
    const uct_replay_field_t *field;
    size_t done;

    for (done = 0; (done < num_steps) && (status == UCS_OK); done += most) {
        const ring_step_t step = {values, done * num_envs};

        request.num_steps = ucs_min(num_steps - done, most);
        ring_writer_queue(writer, &request, sizeof(request));
        ucs_carray_for_each(field, format->layout.fields,
                            format->layout.num_fields) {
            ring_writer_queue(writer, ring_step_value(step, field),
                              request.num_steps * num_envs * field->size);
        }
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
            return ring_writer_lose_owner();
        } else if ((uct_replay_seconds() >= deadline) ||
                   (ring_writer_wait(writer, POLLOUT, deadline) != UCS_OK)) {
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
                                  ring_writer_wait(writer, POLLIN, deadline),
                                  (uct_replay_unix_receive(&writer->fd, &answer,
                                                           1, &no_file) == 1) ?
                                          UCS_OK :
                                          ring_writer_lose_owner());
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
    if (writer->table.format.is_on_device) {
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
    if (writer->table.format.is_on_device) {
        status = ring_writer_drain(writer, deadline);
    }
    pthread_mutex_unlock(&writer->lock);

    return status;
}
