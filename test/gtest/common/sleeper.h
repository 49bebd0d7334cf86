/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Waits on an interface's wake-up fd, as a program that does not poll would */

#ifndef TEST_SLEEPER_H_
#define TEST_SLEEPER_H_

#include "entity.h"

#include <sys/epoll.h>
#include <unistd.h>

class sleeper {
public:
    explicit sleeper(const entity &owner) :
        m_owner(owner), m_epoll(epoll_create1(0))
    {
        epoll_event event = {EPOLLIN, {}};
        int fd;

        UCS_CHECK(uct_iface_event_fd_get(owner.iface, &fd));
        EXPECT_EQ(0, epoll_ctl(m_epoll, EPOLL_CTL_ADD, fd, &event));
    }

    ~sleeper()
    {
        close(m_epoll);
    }

    ucs_status_t arm() const
    {
        return uct_iface_event_arm(m_owner.iface,
                                   UCT_EVENT_SEND_COMP | UCT_EVENT_RECV);
    }

    bool is_woken(int milliseconds) const
    {
        epoll_event event;

        return epoll_wait(m_epoll, &event, 1, milliseconds) == 1;
    }

    /* Waits for the condition, but calls progress only after a wake-up or after
     * arming fails. Throws if a wake-up is lost. */
    void sleep_until(const std::function<bool()> &is_done) const
    {
        spin_until(is_done, [&] {
            if ((arm() == UCS_OK) && !is_woken(20000)) {
                throw std::runtime_error("never woken");
            }
            m_owner.progress();
        });
    }

private:
    const entity &m_owner;
    int m_epoll;
};

#endif
