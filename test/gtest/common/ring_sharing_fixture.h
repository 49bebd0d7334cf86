/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The fixture for tests of a ring that has producers */

#ifndef TEST_RING_SHARING_FIXTURE_H_
#define TEST_RING_SHARING_FIXTURE_H_

#include "ring_fixture.h"

#include <ctime>

class ring_sharing_test : public ring_test {
protected:
    std::string share() const
    {
        char handle[UCX_REPLAY_HANDLE_SIZE];

        UCS_CHECK(ucx_replay_ring_share(ring, handle));
        return handle;
    }

    void invite(const partner &whom) const
    {
        const std::string handle = share();

        whom.send(bytes(handle.begin(), handle.end()));
    }

    static ucs_status_t try_attach(const std::string &handle,
                                   ucx_replay_ring_h *ring_p, size_t window = 0,
                                   double patience = MAX_WAIT,
                                   uint64_t flags  = 0)
    {
        ucx_replay_ring_params_t params = {};

        params.field_mask = UCX_REPLAY_RING_FIELD_FLAGS |
                            UCX_REPLAY_RING_FIELD_WINDOW |
                            UCX_REPLAY_RING_FIELD_PATIENCE;
        params.flags    = flags;
        params.window   = window;
        params.patience = patience;
        return ucx_replay_ring_attach(handle.c_str(), &params, ring_p);
    }

    void attach(size_t window = 0, uint64_t flags = 0)
    {
        const bytes handle = receive();

        UCS_CHECK(try_attach({handle.begin(), handle.end()}, &ring, window,
                             MAX_WAIT, flags));
    }

    static ucs_status_t send_rows(ucx_replay_ring_h to, ucx_replay_table_t id,
                                  const void *rows, size_t length,
                                  ticket *issued = nullptr)
    {
        return ucx_replay_append(to, &id, 1, &rows, &length, nullptr, issued);
    }

    void await_producers(unsigned count) const
    {
        spin_until([&] { return attributes().num_producers == count; },
                   sched_yield);
    }

    static double cpu_seconds()
    {
        timespec used;

        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
        return double(used.tv_sec) + (double(used.tv_nsec) * 1e-9);
    }
};

#endif
