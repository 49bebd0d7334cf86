/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "network_server.h"
#include "writer_server.h"

#include "ring/core/check.h"
#include "util/identity.h"

#include <sys/random.h>

#define RING_NETWORK_MAX_WRITERS 4096

/* Above that of any machine's worker */
#define RING_NETWORK_MAX_ADDRESS (64 * UCS_KBYTE)

typedef struct {
    char *values;
    void *request; /* NULL if no receive is posted */
} ring_network_buffer_t;

typedef struct {
    ucs_list_link_t link;
    ring_network_hello_t hello;
    ring_network_welcome_t welcome;
    void *welcome_request;
    ucp_ep_h ep;
    int is_greeted;
    ucs_status_t failure;
    ring_envs_t envs;
    ring_network_buffer_t buffers[RING_NETWORK_DEPTH];
    unsigned next; /* the buffer of the oldest receive */
    char address[];
} ring_network_conn_t;

/* Nothing else happens before the secret is seen, not even an answer */
static ucs_status_t ring_network_on_hello(void *arg, const void *header,
                                          size_t header_length, void *address,
                                          size_t length,
                                          const ucp_am_recv_param_t *param)
{
    ring_network_server_t *server = arg;
    ring_network_hello_t hello    = {0};
    ring_network_conn_t *conn;

    memcpy(&hello, header, ucs_min(header_length, sizeof(hello)));
    if ((((hello.secret[0] ^ server->secret[0]) |
          (hello.secret[1] ^ server->secret[1])) != 0) ||
        (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) || (length == 0) ||
        (length > RING_NETWORK_MAX_ADDRESS)) {
        ucs_log(server->has_warned ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN,
                "ucx_replay: ignored a writer that lacks this sampler's handle");
        server->has_warned = 1;
        return UCS_OK;
    }

    conn = ring_calloc(1, sizeof(*conn) + length, "a writer");
    if (conn != NULL) {
        conn->hello = hello;
        memcpy(conn->address, address, length);
        ucs_list_add_tail(&server->conns, &conn->link);
        ++server->num_conns;
    }

    return UCS_OK;
}

ucs_status_t ring_network_server_start(ring_network_server_t *server,
                                       ring_sampler_t *sampler)
{
    const ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                      UCP_AM_HANDLER_PARAM_FIELD_CB |
                      UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id  = RING_NETWORK_HELLO_ID,
        .cb  = ring_network_on_hello,
        .arg = server};

    server->sampler = sampler;
    ucs_list_head_init(&server->conns);
    return UCT_REPLAY_STEPS(
            (getentropy(server->secret, sizeof(server->secret)) == 0) ?
                    UCS_OK :
                    uct_replay_system_error("make a secret", errno),
            ring_network_open(&server->network),
            ucp_worker_set_am_recv_handler(server->network.worker, &handler));
}

static void ring_network_conn_post(ring_network_server_t *server,
                                   ring_network_conn_t *conn,
                                   ring_network_buffer_t *buffer)
{
    const ucp_request_param_t param = {.op_attr_mask =
                                               UCP_OP_ATTR_FLAG_NO_IMM_CMPL |
                                               UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                       .memory_type = UCS_MEMORY_TYPE_HOST};

    buffer->request = ucp_tag_recv_nbx(
            server->network.worker, buffer->values,
            ring_network_message_size(&server->sampler->table.format,
                                      conn->envs.count),
            conn->welcome.tag, UINT64_MAX, &param);
    if (UCS_PTR_IS_ERR(buffer->request)) {
        conn->failure   = UCS_PTR_STATUS(buffer->request);
        buffer->request = NULL;
    }
}

static ucs_status_t ring_network_conn_accept(ring_network_server_t *server,
                                             ring_network_conn_t *conn)
{
    const ring_step_format_t *format = &server->sampler->table.format;
    const size_t num_envs            = conn->hello.num_envs;
    ring_network_buffer_t *buffer;

    if (conn->hello.version != RING_WRITER_VERSION) {
        return UCS_ERR_UNSUPPORTED;
    }

    if ((num_envs == 0) || (num_envs > format->layout.capacity) ||
        ((num_envs * format->step_size) > RING_NETWORK_MAX_STEP_SIZE)) {
        return UCS_ERR_INVALID_PARAM;
    }

    if (server->num_conns > RING_NETWORK_MAX_WRITERS) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    if (ring_envs_init(&conn->envs, format, num_envs) != UCS_OK) {
        return UCS_ERR_NO_MEMORY;
    }

    ucs_carray_for_each(buffer, conn->buffers, RING_NETWORK_DEPTH) {
        buffer->values =
                ring_calloc(1, ring_network_message_size(format, num_envs),
                            "a writer's steps");
        if (buffer->values == NULL) {
            return UCS_ERR_NO_MEMORY;
        }

        ring_network_conn_post(server, conn, buffer);
    }

    return UCS_OK;
}

/* A writer that is refused stays connected until it has read why, and leaves */
static void ring_network_conn_greet(ring_network_server_t *server,
                                    ring_network_conn_t *conn)
{
    const ucp_request_param_t plain = {0};

    conn->is_greeted = 1;
    conn->failure    = ring_network_connect(&server->network, conn->address,
                                            &conn->failure, &conn->ep);
    if (conn->failure != UCS_OK) {
        return;
    }

    conn->welcome.tag     = uct_replay_random();
    conn->welcome.format  = server->sampler->table.format;
    conn->welcome.status  = ring_network_conn_accept(server, conn);
    conn->welcome_request = ucp_tag_send_nbx(conn->ep, &conn->welcome,
                                             sizeof(conn->welcome),
                                             conn->hello.tag, &plain);
    if (UCS_PTR_IS_ERR(conn->welcome_request)) {
        conn->failure         = UCS_PTR_STATUS(conn->welcome_request);
        conn->welcome_request = NULL;
    }
}

/* Returns zero if no message has come. An empty one only serves a flush. */
static int ring_network_conn_receive(ring_network_server_t *server,
                                     ring_network_conn_t *conn)
{
    ring_network_buffer_t *buffer = &conn->buffers[conn->next];
    const size_t unit             = (size_t)conn->envs.count *
                        server->sampler->table.format.step_size;
    ucp_tag_recv_info_t info;
    ucs_status_t status;

    if ((buffer->request == NULL) ||
        ((status = ucp_tag_recv_request_test(buffer->request, &info)) ==
         UCS_INPROGRESS)) {
        return 0;
    }

    ucp_request_free(buffer->request);
    buffer->request = NULL;
    if ((status == UCS_ERR_MESSAGE_TRUNCATED) ||
        ((status == UCS_OK) && ((info.length % unit) != 0))) {
        status = ring_error(
                UCS_ERR_INVALID_PARAM,
                "a writer sent a message of %zu bytes, which is no number of steps that it may send",
                info.length);
    }

    if ((status == UCS_OK) && (info.length > 0)) {
        status = ring_add_packed(server->sampler, &conn->envs, buffer->values,
                                 info.length / unit);
    }

    if (status != UCS_OK) {
        conn->failure = status;
        return 0;
    }

    conn->next = (conn->next + 1) % RING_NETWORK_DEPTH;
    ring_network_conn_post(server, conn, buffer);
    return 1;
}

/* Returns whether UCP is done with the request's buffer */
static int ring_network_end_request(void **request_p)
{
    if ((*request_p != NULL) &&
        (ucp_request_check_status(*request_p) != UCS_INPROGRESS)) {
        ucp_request_free(*request_p);
        *request_p = NULL;
    }

    return *request_p == NULL;
}

/* Returns whether the connection can be freed */
static int
ring_network_conn_end(ring_network_server_t *server, ring_network_conn_t *conn)
{
    ring_network_buffer_t *buffer;
    int is_idle;

    ring_network_disconnect(conn->ep);
    conn->ep = NULL;
    is_idle  = ring_network_end_request(&conn->welcome_request);
    ucs_carray_for_each(buffer, conn->buffers, RING_NETWORK_DEPTH) {
        if (buffer->request != NULL) {
            ucp_request_cancel(server->network.worker, buffer->request);
        }

        is_idle &= ring_network_end_request(&buffer->request);
    }

    return is_idle;
}

static void
ring_network_conn_free(ring_network_server_t *server, ring_network_conn_t *conn)
{
    ring_network_buffer_t *buffer;

    ucs_carray_for_each(buffer, conn->buffers, RING_NETWORK_DEPTH) {
        free(buffer->values);
    }

    --server->num_conns;
    ucs_list_del(&conn->link);
    ring_envs_cleanup(&conn->envs);
    free(conn);
}

unsigned ring_network_server_progress(ring_network_server_t *server)
{
    unsigned count = ucp_worker_progress(server->network.worker);
    ring_network_conn_t *conn, *next;

    ucs_list_for_each_safe(conn, next, &server->conns, link) {
        if (!conn->is_greeted) {
            ring_network_conn_greet(server, conn);
            ++count;
        }

        /* Take all that has come, so that UCP's queue of messages stays short
         */
        while ((conn->ep != NULL) && ring_network_conn_receive(server, conn)) {
            ++count;
        }

        if ((conn->failure != UCS_OK) && ring_network_conn_end(server, conn)) {
            ring_network_conn_free(server, conn);
        }
    }

    return count;
}

static void ring_network_conn_say_goodbye(const ring_network_conn_t *conn)
{
    const ucp_request_param_t plain = {0};
    void *request;

    if ((conn->ep != NULL) && (conn->failure == UCS_OK)) {
        request = ucp_tag_send_nbx(conn->ep, NULL, 0, conn->hello.tag, &plain);
        if (UCS_PTR_IS_PTR(request)) {
            ucp_request_free(request);
        }
    }
}

void ring_network_server_stop(ring_network_server_t *server)
{
    ring_network_conn_t *conn, *next;

    ucs_list_for_each(conn, &server->conns, link) {
        ring_network_conn_say_goodbye(conn);
        ring_network_conn_end(server, conn);
    }

    ring_network_close(&server->network);
    ucs_list_for_each_safe(conn, next, &server->conns, link) {
        ring_network_conn_free(server, conn);
    }
}
