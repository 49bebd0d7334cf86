/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The active messages between a producer and an owner.
 *
 * A producer attaches by sending a hello. The owner allocates a window for it
 * on the device, and sends a welcome with the window's address and key.
 *
 * For each transfer, the producer puts the bytes into its window, then sends a
 * request behind a fence. The owner starts that request as a transfer of its
 * own, with the window as the source, and replies when it is complete. The
 * reply frees that range of the window.
 *
 * Any change to the messages needs a new RING_WIRE_VERSION.
 */

#ifndef UCX_REPLAY_RING_REMOTE_WIRE_H_
#define UCX_REPLAY_RING_REMOTE_WIRE_H_

#include "ring/core/request.h"
#include "uct/replay/api/extension.h"

#define RING_WIRE_VERSION 1

/* The address of a UCT interface */
typedef struct {
    uint8_t bytes[UCT_REPLAY_ADDRESS_ROOM];
} ring_address_t;

typedef enum {
    RING_MESSAGE_HELLO,
    RING_MESSAGE_WELCOME,
    RING_MESSAGE_REQUEST,
    RING_MESSAGE_REPLY
} ring_message_id_t;

typedef struct {
    ring_address_t producer;
    uint64_t window; /* the size in bytes, or 0 for the default */
} ring_hello_msg_t;

typedef struct {
    int64_t status; /* an error if the owner refuses the producer */
    uint64_t producer_id;
    uint64_t depth;
    uint64_t slot_size;
    uint64_t window; /* the size in bytes */
    uint64_t window_address;
    uint8_t key[UCT_REPLAY_KEY_ROOM];
} ring_welcome_msg_t;

typedef struct {
    uint64_t producer_id;
    uint64_t offset; /* where in the window its buffers lie, back to back */
    ring_request_t request;
} ring_request_msg_t;

/* The owner sends one for each request, in the order of the requests */
typedef struct {
    uct_replay_outcome_t outcome;
    uint32_t slot; /* the slot that the owner chose */
} ring_reply_msg_t;

#endif
