/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "network_writer.h"
#include "owner.h"

#include "ring/core/check.h"
#include "ring/core/step_frames.h"
#include "ring/remote/network.h"
#include "util/identity.h"

#include <poll.h>
#include <stdio.h>

/* One more than the owner's, so that one is packed while they travel */
#define RING_NETWORK_SENDS (RING_NETWORK_DEPTH + 1)

typedef struct {
    ucs_list_link_t link;
    ring_network_writer_t *writer;
    char values[];
} ring_network_message_t;

struct ring_network_writer {
    ring_network_t network;
    ucp_ep_h ep;
    ucs_status_t failure;
    unsigned num_requests; /* that UCP has not completed */
    int is_flushed;        /* no add has followed the last flush's start */
    ring_network_hello_t hello;
    ring_network_welcome_t welcome;
    void *welcome_request;
    void *goodbye_request;
    ucs_list_link_t sending; /* messages */
    ucs_list_link_t spare;
};

const char *ring_network_part(const char *handle)
{
    int length = 0;

    sscanf(handle, " %*s %n", &length);
    return ((length > 0) && (handle[length] != '\0')) ? (handle + length) :
                                                        NULL;
}

static void ring_network_on_sent(void *request, ucs_status_t status, void *arg)
{
    ring_network_writer_t *writer = arg;

    --writer->num_requests;
    writer->failure = writer->failure ?: status;
    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
}

static void
ring_network_on_values_sent(void *request, ucs_status_t status, void *arg)
{
    ring_network_message_t *message = arg;

    ucs_list_del(&message->link);
    ucs_list_add_head(&message->writer->spare, &message->link);
    ring_network_on_sent(request, status, message->writer);
}

static ucp_request_param_t
ring_network_param(ucp_send_nbx_callback_t callback, void *arg)
{
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                 .cb.send     = callback,
                                 .user_data   = arg,
                                 .memory_type = UCS_MEMORY_TYPE_HOST};
}

/* UCP does not call back for a request that ends at once */
static void ring_network_track(ring_network_writer_t *writer,
                               const ucp_request_param_t *param, void *request)
{
    ++writer->num_requests;
    if (!UCS_PTR_IS_PTR(request)) {
        param->cb.send(NULL, UCS_PTR_STATUS(request), param->user_data);
    }
}

/* Makes progress, or sleeps until there is some to make */
static ucs_status_t
ring_network_step(ring_network_writer_t *writer, double deadline)
{
    if ((ucp_worker_progress(writer->network.worker) > 0) ||
        (writer->failure != UCS_OK) ||
        (ucp_worker_arm(writer->network.worker) != UCS_OK)) {
        return (uct_replay_seconds() > deadline) ? UCS_ERR_TIMED_OUT : UCS_OK;
    }

    return ring_owner_wait(writer->network.fd, POLLIN, deadline);
}

static ucs_status_t
ring_network_wait(ring_network_writer_t *writer, unsigned most, double deadline)
{
    ucs_status_t status = UCS_OK;

    while ((writer->num_requests > most) && (writer->failure == UCS_OK) &&
           (status == UCS_OK)) {
        status = ring_network_step(writer, deadline);
    }

    return (writer->failure != UCS_OK)   ? UCS_ERR_CONNECTION_RESET :
           (writer->num_requests > most) ? status :
                                           UCS_OK;
}

static uint64_t ring_hex_read(const char *digits, int count)
{
    char text[17];

    snprintf(text, sizeof(text), "%.*s", count, digits);
    return strtoull(text, NULL, 16);
}

static ucs_status_t
ring_network_writer_connect(ring_network_writer_t *writer, const char *part)
{
    const size_t num_digits = strspn(part, "0123456789abcdefABCDEF");
    uint8_t *address;
    ucs_status_t status;
    size_t i;

    if ((num_digits <= RING_NETWORK_SECRET_DIGITS) || ((num_digits % 2) != 0)) {
        return ring_error(UCS_ERR_INVALID_PARAM, "the handle is damaged");
    }

    address = ring_calloc(1, num_digits, "an address");
    if (address == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    writer->hello.secret[0] = ring_hex_read(part, 16);
    writer->hello.secret[1] = ring_hex_read(part + 16, 16);
    for (i = RING_NETWORK_SECRET_DIGITS; i < num_digits; i += 2) {
        address[(i - RING_NETWORK_SECRET_DIGITS) / 2] = ring_hex_read(part + i,
                                                                      2);
    }

    status = UCT_REPLAY_STEPS(ring_network_open(&writer->network),
                              ring_network_connect(&writer->network, address,
                                                   &writer->failure,
                                                   &writer->ep));
    free(address);
    return status;
}

static void ring_network_on_goodbye(void *request, ucs_status_t status,
                                    const ucp_tag_recv_info_t *info, void *arg)
{
    ring_network_writer_t *writer = arg;

    writer->failure = writer->failure ?: UCS_ERR_CONNECTION_RESET;
}

/* Posts a receive for the owner's next message. The callback may be NULL. */
static ucs_status_t
ring_network_expect(ring_network_writer_t *writer, void *buffer, size_t size,
                    ucp_tag_recv_nbx_callback_t callback, void **request_p)
{
    const ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL |
                        UCP_OP_ATTR_FIELD_USER_DATA |
                        ((callback != NULL) ? UCP_OP_ATTR_FIELD_CALLBACK : 0),
        .cb.recv   = callback,
        .user_data = writer};
    void *request = ucp_tag_recv_nbx(writer->network.worker, buffer, size,
                                     writer->hello.tag, UINT64_MAX, &param);

    if (UCS_PTR_IS_ERR(request)) {
        return UCS_PTR_STATUS(request);
    }

    *request_p = request;
    return UCS_OK;
}

static void ring_network_cancel(ring_network_writer_t *writer, void *request)
{
    if (request != NULL) {
        ucp_request_cancel(writer->network.worker, request);
        ucp_request_free(request);
    }
}

ucs_status_t ring_network_writer_open(const char *part, unsigned num_envs,
                                      ring_network_writer_t **writer_p)
{
    ring_network_writer_t *writer = *writer_p = ring_calloc(1, sizeof(*writer),
                                                            "a writer");
    ucp_request_param_t send = ring_network_param(ring_network_on_sent, writer);
    ucs_status_t status;

    if (writer == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ucs_list_head_init(&writer->sending);
    ucs_list_head_init(&writer->spare);
    writer->is_flushed = 1;
    writer->hello      = (ring_network_hello_t){.tag      = uct_replay_random(),
                                                .version  = RING_WRITER_VERSION,
                                                .num_envs = num_envs};
    status = UCT_REPLAY_STEPS(ring_network_writer_connect(writer, part),
                              ring_network_expect(writer, &writer->welcome,
                                                  sizeof(writer->welcome), NULL,
                                                  &writer->welcome_request),
                              ring_network_expect(writer, NULL, 0,
                                                  ring_network_on_goodbye,
                                                  &writer->goodbye_request));
    if (status != UCS_OK) {
        return status;
    }

    send.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    send.flags         = UCP_AM_SEND_FLAG_EAGER;
    ring_network_track(writer, &send,
                       ucp_am_send_nbx(writer->ep, RING_NETWORK_HELLO_ID,
                                       &writer->hello, sizeof(writer->hello),
                                       writer->network.attr.address,
                                       writer->network.attr.address_length,
                                       &send));
    return UCS_OK;
}

static ucs_status_t
ring_network_check_welcome(const ring_network_writer_t *writer)
{
    const ring_step_format_t *format = &writer->welcome.format;
    const ucs_status_t status        = (ucs_status_t)writer->welcome.status;
    uint64_t size                    = 0;
    unsigned i;

    if (status != UCS_OK) {
        return ring_error(
                UCS_ERR_REJECTED, "the sampler refused this writer: %s",
                (status == UCS_ERR_UNSUPPORTED) ?
                        "it is of another release" :
                (status == UCS_ERR_INVALID_PARAM) ?
                        "its environments are more than the capacity, or their step is over 1 GiB" :
                        "it has too many, or too little memory");
    }

    for (i = 0;
         (i < ucs_min(format->layout.num_fields, UCX_REPLAY_MAX_FIELDS)) &&
         (format->layout.fields[i].index < format->layout.num_fields);
         ++i) {
        size += format->layout.fields[i].size;
    }

    return ((i == format->layout.num_fields) && (size == format->step_size) &&
            (size > 0) && (size <= UCX_REPLAY_MAX_STEP_SIZE)) ?
                   UCS_OK :
                   ring_error(UCS_ERR_IO_ERROR,
                              "the sampler's answer makes no sense");
}

ucs_status_t ring_network_writer_greet(ring_network_writer_t *writer,
                                       double deadline,
                                       ring_step_format_t *format)
{
    ucs_status_t status, waiting = UCS_OK;

    while (((status = ucp_request_check_status(writer->welcome_request)) ==
            UCS_INPROGRESS) &&
           (writer->failure == UCS_OK) && (waiting == UCS_OK)) {
        waiting = ring_network_step(writer, deadline);
    }

    if ((status == UCS_INPROGRESS) && (writer->failure == UCS_OK)) {
        return waiting;
    }

    if (status != UCS_OK) {
        return ring_error(
                UCS_ERR_UNREACHABLE,
                "the sampler has closed, or UCX has no network that reaches it");
    }

    *format = writer->welcome.format;
    return ring_network_check_welcome(writer);
}

static ring_network_message_t *
ring_network_take_message(ring_network_writer_t *writer)
{
    ring_network_message_t *message =
            ucs_list_is_empty(&writer->spare) ?
                    malloc(sizeof(*message) +
                           ring_network_message_size(&writer->welcome.format,
                                                     writer->hello.num_envs)) :
                    ucs_list_extract_head(&writer->spare,
                                          ring_network_message_t, link);

    if (message != NULL) {
        message->writer = writer;
        ucs_list_add_tail(&writer->sending, &message->link);
    }

    return message;
}

static void ring_network_free_messages(ucs_list_link_t *list, size_t num_kept)
{
    ring_network_message_t *message, *next;
    size_t count = 0;

    ucs_list_for_each_safe(message, next, list, link) {
        if (++count > num_kept) {
            ucs_list_del(&message->link);
            free(message);
        }
    }
}

static ucs_status_t
ring_network_finish(ring_network_writer_t *writer, double deadline)
{
    const ucs_status_t status = ring_network_wait(writer, 0, deadline);

    ring_network_free_messages(&writer->spare, RING_NETWORK_SENDS);
    return (status == UCS_ERR_CONNECTION_RESET) ? ring_owner_lost() : status;
}

ucs_status_t ring_network_writer_add(ring_network_writer_t *writer,
                                     const void *const *values,
                                     size_t num_steps, double deadline)
{
    const ring_step_format_t *format = &writer->welcome.format;
    const size_t num_envs            = writer->hello.num_envs;
    const size_t most = ring_network_message_steps(format, num_envs);
    ring_network_message_t *message;
    ucp_request_param_t param;
    size_t done, count;

    /* An owner's end shows only in progress, which a small send never needs */
    ucp_worker_progress(writer->network.worker);
    for (done  = 0; (done < num_steps) && (writer->failure == UCS_OK);
         done += count) {
        count = ucs_min(num_steps - done, most);
        ring_network_wait(writer, RING_NETWORK_SENDS - 1, deadline);
        message = ring_network_take_message(writer);
        if (message == NULL) {
            return ring_error(UCS_ERR_NO_MEMORY,
                              "there is no memory to copy steps");
        }

        ring_steps_pack(&format->layout, (ring_step_t){values, done * num_envs},
                        count * num_envs, message->values);
        param = ring_network_param(ring_network_on_values_sent, message);
        ring_network_track(writer, &param,
                           ucp_tag_send_nbx(writer->ep, message->values,
                                            count * num_envs *
                                                    format->step_size,
                                            writer->welcome.tag, &param));
        writer->is_flushed = 0;
    }

    return ring_network_finish(writer, deadline);
}

/* A synchronous send ends once it is matched, and the owner posts a buffer
 * again only after adding its steps. So one for each buffer follows all the
 * adds. */
ucs_status_t
ring_network_writer_flush(ring_network_writer_t *writer, double deadline)
{
    const ucp_request_param_t param = ring_network_param(ring_network_on_sent,
                                                         writer);
    unsigned i;

    for (i = 0; (i < RING_NETWORK_DEPTH) && !writer->is_flushed &&
                (writer->failure == UCS_OK);
         ++i) {
        ring_network_track(writer, &param,
                           ucp_tag_send_sync_nbx(writer->ep, NULL, 0,
                                                 writer->welcome.tag, &param));
    }

    writer->is_flushed = 1;
    return ring_network_finish(writer, deadline);
}

void ring_network_writer_close(ring_network_writer_t *writer)
{
    if (!writer->is_flushed && (writer->failure == UCS_OK)) {
        ring_network_writer_flush(writer, uct_replay_seconds() +
                                                  RING_NETWORK_CLOSE_SEC);
    }

    ring_network_cancel(writer, writer->welcome_request);
    ring_network_cancel(writer, writer->goodbye_request);
    ring_network_disconnect(writer->ep);
    ring_network_close(&writer->network);
    ring_network_free_messages(&writer->sending, 0);
    ring_network_free_messages(&writer->spare, 0);
    free(writer);
}
