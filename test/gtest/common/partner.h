/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Tests of several processes. A child is this program again, running the same
 * test, which then takes the child's part. So both have a fixture's checks.
 */

#ifndef TEST_PARTNER_H_
#define TEST_PARTNER_H_

#include "fixture.h"

#include <chrono>
#include <sys/types.h>

enum class child_has {
    NO_DRIVER,  /* a collector */
    NO_CONTEXT, /* a collector on a machine with a GPU */
    THIS_ENGINE
};

/* A child, or in a child its parent */
class partner {
public:
    explicit partner(child_has what);
    partner();
    ~partner();
    partner(const partner &) = delete;

    static bool is_child();

    void tell(const bytes &message) const;
    void tell(uint64_t number) const;
    /* A copy of a descriptor. Taking it blocks. */
    void give(int fd) const;
    int take() const;
    bool has_spoken() const;
    /* Throws if the partner ends first */
    bytes hear(const std::function<void()> &step) const;

    /* These return when it has taken effect */
    void stop() const;
    void resume() const;
    void kill();
    ::testing::AssertionResult join(const std::function<void()> &step);

private:
    std::string output() const;

    pid_t m_pid  = 0;
    int m_socket = -1;
    int m_output = -1;
};

class pair_test : public engine_test {
protected:
    using part = std::function<void()>;

    void split(const part &in_parent, const part &in_child,
               child_has what = child_has::NO_DRIVER);

    /* All of these progress while they wait */
    virtual void step_while_waiting() const;
    bytes hear() const;
    /* Returns when both have got here */
    void sync() const;
    /* Connects "e" to the other's */
    void meet();
    void offer(const place &memory) const;
    place accept();
    /* From the one that accepted the memory to its owner */
    void report_model(const place &memory) const;
    void expect_model(const place &memory) const;

    /* The status that a new endpoint's one operation ends with */
    ucs_status_t
    outcome(const std::function<ucs_status_t(uct_completion_t *)> &operation);
    ucs_status_t put_outcome(uint64_t address, uct_rkey_t key,
                             const place &local, size_t length);

    partner *other = nullptr;
    bytes other_address;
};

size_t count_descriptors();

/* The bytes of this process's mappings whose name holds the text */
size_t mapped_size(const std::string &name);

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
