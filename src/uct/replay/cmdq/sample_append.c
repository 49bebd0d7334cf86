/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Launching the appends to a table on the device, through pinned buffers */

#include "config.h"

#include "sample.h"

#include <unistd.h>

/* The GPU is several appends behind if we wait at all, so it will not idle */
#define UCT_REPLAY_BUFFER_PAUSE_USEC 20

ucs_status_t uct_replay_sampler_get_buffer(uct_replay_sampler_t *sampler,
                                           uct_replay_append_buffer_t *buffer)
{
    const unsigned index = sampler->num_appends % sampler->num_buffers;
    ucs_status_t status  = UCS_OK;

    while ((sampler->num_appends >= sampler->num_buffers) &&
           ((status = sampler->cmdq->stream_ops->event_query(
                     sampler->buffer_events[index])) == UCS_INPROGRESS)) {
        usleep(UCT_REPLAY_BUFFER_PAUSE_USEC);
    }

    buffer->start = sampler->area + getpagesize() +
                    (index * sampler->buffer_size);
    buffer->dev_offset = sampler->dev_offset;
    return status;
}

/* Equal handles may be two threads' default streams, so it always waits */
ucs_status_t
uct_replay_sampler_follow_appends(uct_replay_sampler_t *sampler, void *handle)
{
    return (sampler->num_appends == 0) ?
                   UCS_OK :
                   sampler->cmdq->stream_ops->event_await(
                           sampler->buffer_events[(sampler->num_appends - 1) %
                                                  sampler->num_buffers],
                           handle);
}

ucs_status_t uct_replay_sampler_append(uct_replay_sampler_t *sampler,
                                       uct_replay_append_t *args, void *stream)
{
    const uct_replay_stream_ops_t *stream_ops = sampler->cmdq->stream_ops;
    void *handle          = uct_replay_sampler_stream(sampler, stream);
    const uint64_t number = sampler->num_appends;
    ucs_status_t status;

    args->state = sampler->state;
    status      = UCT_REPLAY_STEPS(
            uct_replay_sampler_follow_appends(sampler, handle),
            sampler->ops->append(sampler->cmdq->device, handle, args,
                                      &sampler->plan.layout),
            stream_ops->event_record(
                    sampler->buffer_events[number % sampler->num_buffers],
                    handle));

    sampler->num_appends += (status == UCS_OK);
    return uct_replay_sampler_settle(sampler, stream, status);
}
