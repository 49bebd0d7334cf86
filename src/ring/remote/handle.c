/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "handle.h"

#include "ring/core/check.h"

#include <ucs/sys/preprocessor.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RING_HANDLE_NAME "ucx-replay-"
#define RING_HANDLE_PREFIX \
    RING_HANDLE_NAME UCS_PP_MAKE_STRING(RING_WIRE_VERSION) "-"
#define RING_HANDLE_DIGITS (2ul * UCT_REPLAY_ADDRESS_ROOM)
#define RING_SPACES        " \t\r\n"

_Static_assert(sizeof(RING_HANDLE_PREFIX) + RING_HANDLE_DIGITS <=
                       UCX_REPLAY_HANDLE_SIZE,
               "a handle fits");

void ring_handle_write(const ring_address_t *address, char *handle)
{
    char *digits = stpcpy(handle, RING_HANDLE_PREFIX);
    size_t i;

    for (i = 0; i < sizeof(address->bytes); ++i) {
        snprintf(&digits[2 * i], 3, "%02x", address->bytes[i]);
    }
}

ucs_status_t ring_handle_read(const char *handle, ring_address_t *address)
{
    const char *text = handle + strspn(handle, RING_SPACES);
    char pair[3]     = "";
    size_t i;

    if (strncasecmp(text, RING_HANDLE_PREFIX, strlen(RING_HANDLE_PREFIX)) !=
        0) {
        return ring_error(UCS_ERR_INVALID_PARAM, "'%.*s' is %s",
                          UCX_REPLAY_HANDLE_SIZE, handle,
                          strncasecmp(text, RING_HANDLE_NAME,
                                      strlen(RING_HANDLE_NAME)) ?
                                  "no handle from ucx_replay_ring_share" :
                                  "a handle of another release");
    }

    text += strlen(RING_HANDLE_PREFIX);
    if ((strspn(text, "0123456789abcdefABCDEF") != RING_HANDLE_DIGITS) ||
        (text[RING_HANDLE_DIGITS +
              strspn(text + RING_HANDLE_DIGITS, RING_SPACES)] != '\0')) {
        return ring_error(UCS_ERR_INVALID_PARAM,
                          "the handle '%.*s' is cut short or damaged",
                          UCX_REPLAY_HANDLE_SIZE, handle);
    }

    for (i = 0; i < sizeof(address->bytes); ++i) {
        address->bytes[i] = strtoul(memcpy(pair, &text[2 * i], 2), NULL, 16);
    }

    return UCS_OK;
}
