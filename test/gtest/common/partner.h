/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Tests that need several processes. A child executes this program again and
 * runs the same test, in which it takes the child's role. So the fixture's
 * checks apply in both processes.
 */

#ifndef TEST_PARTNER_H_
#define TEST_PARTNER_H_

#include "fixture.h"

#include <chrono>
#include <sys/types.h>

/*
 * A child's access to the GPU. With the first two it uses the host engine, as a
 * collector of replay data would.
 */
enum class child_has {
    NO_DRIVER,  /* no GPU is visible to it */
    NO_CONTEXT, /* it sees the GPU, but has no context */
    THIS_ENGINE
};

/* The other process: in the parent a child, and in a child the parent. The two
 * exchange messages over a socket of their own, apart from the transport. */
class partner {
public:
    /* Starts a child, which the destructor kills if it is still running */
    explicit partner(child_has what);

    /* In a child, opens the connection to the parent */
    partner();
    ~partner();
    partner(const partner &) = delete;

    static bool is_child();

    void send(const bytes &message) const;
    void send(uint64_t number) const;

    /* These pass a copy of a file descriptor. Receiving it blocks. */
    void send_fd(int fd) const;
    int receive_fd() const;

    bool has_message() const;

    /* Calls step until a message arrives. Throws if the partner exits first. */
    bytes receive(const std::function<void()> &step) const;

    /*
     * These signal the child. stop() and kill() wait for that to take effect.
     */
    void stop() const;
    void resume() const;
    void kill();

    /*
     * Calls step until the child exits. A failure includes the child's output.
     */
    ::testing::AssertionResult join(const std::function<void()> &step);

private:
    std::string output() const;

    pid_t m_pid  = 0;
    int m_socket = -1;
    int m_output = -1;
};

/*
 * The fixture for a parent and one child. A test calls split() with a role for
 * each. Both roles usually begin with connect_pair(). One then calls offer()
 * for a registered buffer, and the other calls accept() and puts or gets.
 */
class pair_test : public engine_test {
protected:
    using role = std::function<void()>;

    /* Starts the child, runs this process's role, and waits for the child */
    void split(const role &in_parent, const role &in_child,
               child_has what = child_has::NO_DRIVER);

    /* The methods that wait call this meanwhile. It progresses "e". */
    virtual void step_while_waiting() const;
    bytes receive() const;

    /* A barrier: returns once both processes have called it */
    void sync() const;

    /* Connects "e" to the other process's entity. Both must call it. */
    void connect_pair();

    /* offer() sends a registered buffer's address, model and key. In the other
     * process, accept() returns them as a place for puts and gets. */
    void offer(const place &memory) const;
    place accept();

    /* The process that accepted a buffer reports its model, and the owner
     * receives that as what its buffer should hold. */
    void report_model(const place &memory) const;
    void expect_model(const place &memory) const;

    /* Runs one operation on a new endpoint, and returns its final status.
     * Checks that the completion and the error handler agree, and discards the
     * log. */
    ucs_status_t
    outcome(const std::function<ucs_status_t(uct_completion_t *)> &operation);
    ucs_status_t put_outcome(uint64_t address, uct_rkey_t key,
                             const place &local, size_t length);

    /* The other process, during split(), and the address of its interface */
    partner *other = nullptr;
    bytes other_address;
};

/* The number of open file descriptors */
size_t count_fds();

/* The total size of this process's mappings whose name contains the text */
size_t mapped_size(const std::string &name);

/* The size of the FIFOs and bounce buffers that this process has mapped */
inline size_t connection_memory()
{
    return mapped_size("replay_copy fifo") + mapped_size("replay_copy bounce");
}

class stopwatch {
public:
    double seconds() const
    {
        return std::chrono::duration<double>(std::chrono::steady_clock::now() -
                                             m_start)
                .count();
    }

private:
    std::chrono::steady_clock::time_point m_start =
            std::chrono::steady_clock::now();
};

#endif
