/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Limits of the transport that libucx_replay relies on too */

#ifndef UCT_REPLAY_BOUNDS_H_
#define UCT_REPLAY_BOUNDS_H_

#include <ucs/sys/math.h>

/* No address space holds more, so a larger length is the result of a mistake */
#define UCT_REPLAY_MAX_LENGTH (64 * UCS_TBYTE)

/* The longest active message: 8 KiB of the user's data, and UCP's headers.
 * Changing it changes the wire format. */
#define UCT_REPLAY_MESSAGE_MAX 8256

/* A shareable allocation holds a file descriptor, which is not worth it below
 * this size */
#define UCT_REPLAY_SHAREABLE_MIN (64 * UCS_KBYTE)

/*
 * The space that the ring's messages reserve for an interface address and a key
 */
#define UCT_REPLAY_ADDRESS_ROOM 48
#define UCT_REPLAY_KEY_ROOM     32

#endif
