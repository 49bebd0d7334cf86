/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The trace is in the JSON array form of the Trace Event Format. That form
 * needs no closing bracket, and nothing is buffered, so a killed program still
 * leaves a valid trace. No string comes from the program, so none needs
 * escaping.
 */

#include "config.h"

#include "trace.h"
#include "check.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The device's track is shown as a thread, with an id above any real one */
#define RING_TRACE_DEVICE_TRACK (1 << 30)

static void ring_trace_check_io(ring_t *ring, int has_failed)
{
    if (has_failed && (ring->trace.status == UCS_OK)) {
        ring->trace.status = ring_error(UCS_ERR_IO_ERROR,
                                        "cannot write the trace: %s",
                                        strerror(errno));
    }
}

ucs_status_t ring_trace_open(ring_t *ring, const char *path)
{
    ring->trace.fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (ring->trace.fd < 0) {
        return ring_error(UCS_ERR_IO_ERROR,
                          "cannot create the trace file '%s': %s", path,
                          strerror(errno));
    }

    ring_trace_check_io(
            ring,
            dprintf(ring->trace.fd,
                    "[{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%d,"
                    "\"args\":{\"name\":\"ucx_replay %s\"}}",
                    getpid(), RING_TRACE_DEVICE_TRACK,
                    ring_device_name(ring)) < 0);
    return ring->trace.status;
}

static void ring_trace_name_paths(unsigned paths, char *text)
{
    static const char *const names[] = {"dma", "kernel", "staged", "cpu",
                                        "remote"};
    char *end                        = text;
    unsigned i;

    for (i = 0; i < ucs_static_array_size(names); ++i) {
        if (paths & UCS_BIT(i)) {
            end = stpcpy(stpcpy(end, (end == text) ? "" : "+"), names[i]);
        }
    }
}

/* Times are printed from integer nanoseconds, because "%f" would use the
 * decimal separator of the program's locale */
static void ring_trace_span(ring_t *ring, ucx_replay_ticket_t ticket, int track,
                            double start, double duration)
{
    const ring_record_t *record   = ring_record(ring, ticket);
    const ring_request_t *request = &record->request;
    const uint64_t start_nsec     = start * 1e9;
    const uint64_t nsec           = duration * 1e9;
    char paths[64]                = "";

    ring_trace_name_paths(record->outcome.paths, paths);
    ring_trace_check_io(
            ring,
            dprintf(ring->trace.fd,
                    ",\n{\"ph\":\"X\",\"cat\":\"%s\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,"
                    "\"ts\":%lu.%03lu,\"dur\":%lu.%03lu,\"args\":{\"ticket\":%lu,\"slot\":%d,"
                    "\"bytes\":%zu,\"tick\":%lu,\"seed\":%lu,\"sample_count\":%lu,"
                    "\"path\":\"%s\",\"status\":\"%s\"}}",
                    (track == RING_TRACE_DEVICE_TRACK) ? "device" : "call",
                    ring_op_name(request->op), getpid(), track,
                    start_nsec / 1000, start_nsec % 1000, nsec / 1000,
                    nsec % 1000, ticket,
                    (request->slot < ring->depth) ? (int)request->slot : -1,
                    ring_request_bytes(request), request->tick, request->seed,
                    request->sample_count, paths,
                    ucs_status_string(record->outcome.status)) < 0);
}

void ring_trace_write(ring_t *ring, ucx_replay_ticket_t ticket)
{
    const ring_record_t *record = ring_record(ring, ticket);
    /* Spans on one track must not overlap, but with estimated start times they
     * could */
    const double start = ucs_max(record->outcome.start_time,
                                 ring->trace.device_free_at);

    ring_trace_span(ring, ticket, record->thread_id, record->submit_time,
                    record->submit_duration);
    if (record->outcome.duration > 0) {
        ring_trace_span(ring, ticket, RING_TRACE_DEVICE_TRACK, start,
                        record->outcome.duration);
        ring->trace.device_free_at = start + record->outcome.duration + 2e-9;
    }
}

ucs_status_t ring_trace_close(ring_t *ring)
{
    if (ring->trace.fd >= 0) {
        ring_trace_check_io(ring, dprintf(ring->trace.fd, "]\n") < 0);
        ring_trace_check_io(ring, close(ring->trace.fd) != 0);
    }

    return ring->trace.status;
}
