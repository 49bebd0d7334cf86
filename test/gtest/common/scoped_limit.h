/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Shortages on demand */

#ifndef TEST_SCOPED_LIMIT_H_
#define TEST_SCOPED_LIMIT_H_

#include <gtest/gtest.h>

#include <sys/resource.h>
#include <unistd.h>

class scoped_limit {
public:
    scoped_limit(int resource, rlim_t value) : m_resource(resource)
    {
        getrlimit(resource, &m_saved);
        const rlimit wanted = {value, m_saved.rlim_max};
        EXPECT_EQ(0, setrlimit(resource, &wanted));
    }

    ~scoped_limit()
    {
        setrlimit(m_resource, &m_saved);
    }

private:
    int m_resource;
    rlimit m_saved = {};
};

/* Returns a limit that leaves room for at most this many more fds */
inline rlim_t fd_limit(int room)
{
    const int lowest = dup(STDOUT_FILENO);

    close(lowest);
    return lowest + room;
}

#endif
