/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* UCT's active message calls */

#include "config.h"

#include "ep.h"

#include <ucs/sys/math.h>

#include <string.h>

typedef struct {
    const uct_iov_t *iov;
    size_t iovcnt;
} uct_replay_am_short_t;

static size_t uct_replay_am_pack_short(void *dest, void *arg)
{
    const uct_replay_am_short_t *message = arg;
    const uct_iov_t *iov;
    char *end = dest;

    ucs_carray_for_each(iov, message->iov, message->iovcnt) {
        if (iov->length > 0) {
            end = mempcpy(end, iov->buffer, iov->length);
        }
    }

    return end - (char *)dest;
}

ssize_t uct_replay_ep_am_bcopy(uct_ep_h tl_ep, uint8_t id,
                               uct_pack_callback_t pack, void *arg,
                               unsigned flags)
{
    uct_replay_ep_t *ep = uct_replay_ep(tl_ep);
    ucs_status_t status;
    ssize_t length;

    if (id >= UCT_AM_ID_MAX) {
        uct_replay_error("active message id %u is not below %lu", id,
                         UCT_AM_ID_MAX);
        return UCS_ERR_INVALID_PARAM;
    }

    status = uct_replay_ep_admit(ep);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    uct_replay_sched_lock(ep->sched);
    length = ep->ops->am_bcopy(ep, id, pack, arg);
    uct_replay_sched_unlock(ep->sched);
    return length;
}

ucs_status_t uct_replay_ep_am_short_iov(uct_ep_h ep, uint8_t id,
                                        const uct_iov_t *iov, size_t iovcnt)
{
    uct_replay_am_short_t message = {iov, iovcnt};
    size_t length                 = 0;
    ssize_t result;
    size_t i;

    for (i = 0; i < iovcnt; ++i) {
        if ((iov[i].count != 1) ||
            (iov[i].length > (UCT_REPLAY_MESSAGE_MAX - length))) {
            uct_replay_error("an active message takes up to %d bytes, in iovs "
                             "whose count is 1; after %zu bytes comes one of "
                             "length %zu and count %u",
                             UCT_REPLAY_MESSAGE_MAX, length, iov[i].length,
                             iov[i].count);
            return UCS_ERR_INVALID_PARAM;
        }
        length += iov[i].length;
    }

    result = uct_replay_ep_am_bcopy(ep, id, uct_replay_am_pack_short, &message,
                                    0);
    return (result >= 0) ? UCS_OK : (ucs_status_t)result;
}

ucs_status_t uct_replay_ep_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                                    const void *payload, unsigned length)
{
    const uct_iov_t iov[] = {
        {.buffer = &header, .length = sizeof(header), .count = 1},
        {.buffer = (void *)payload, .length = length, .count = 1}};

    return uct_replay_ep_am_short_iov(ep, id, iov, ucs_static_array_size(iov));
}

/* UCT promises alignment only for messages that a handler may keep. We never
 * let a handler keep one, so the parameters only need to be valid. */
ucs_status_t uct_replay_am_check_alignment(const uct_iface_params_t *params)
{
    if (params->field_mask & UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT) {
        if (!ucs_is_pow2(params->am_alignment)) {
            uct_replay_error("the message alignment %zu is not a power of two",
                             params->am_alignment);
            return UCS_ERR_INVALID_PARAM;
        }
    } else if (params->field_mask & UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET) {
        uct_replay_error("a message alignment offset needs an alignment");
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
}
