/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Test buffers in any kind of memory, accessed without the transport */

#ifndef TEST_BUFFER_H_
#define TEST_BUFFER_H_

#include "../../vendor/vendor.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <vector>

constexpr size_t KIB = 1024;
constexpr size_t MIB = 1024 * KIB;

using bytes = std::vector<uint8_t>;

/* Each call returns different bytes */
bytes random_bytes(size_t length);

::testing::AssertionResult
same_bytes(const bytes &expected, const bytes &actual);

#define EXPECT_BYTES(_expected, _actual) \
    EXPECT_TRUE(same_bytes(_expected, _actual))

/*
 * A buffer with a model: a copy in host memory of what it should hold. Both
 * start with the same random bytes. A test repeats each transfer on the models,
 * and is_right() then compares every byte, so a stray write anywhere in the
 * buffer is caught.
 */
class buffer {
public:
    /* Device memory is allocated in the current context. With is_modelled
     * false, the buffer is not filled and its model stays empty. */
    buffer(kind type, size_t size, bool is_modelled = true);

    /* Represents another process's buffer, of which only the model is here */
    buffer(uint64_t foreign_address, bytes foreign_model);
    ~buffer();
    buffer(const buffer &) = delete;

    uint8_t *at(size_t offset = 0) const
    {
        return m_data + offset;
    }

    uint64_t address(size_t offset = 0) const
    {
        return uint64_t(at(offset));
    }

    size_t size() const
    {
        return m_size;
    }

    bool is_foreign() const
    {
        return m_kind == kind::FOREIGN;
    }

    /* The memfd behind a kind::SHARED buffer */
    int file() const
    {
        return m_file;
    }

    /* Returns what the memory really holds */
    bytes read() const;

    /* Writes new random bytes to the memory and to the model */
    void refill();

    /*
     * Copies from the model of src to this model, and leaves the memory alone
     */
    void expect_copy(size_t offset, const buffer &src, size_t src_offset,
                     size_t length);

    ::testing::AssertionResult is_right() const;

    /*
     * Stops checking and freeing the buffer, whose context has been destroyed
     */
    void forget()
    {
        m_is_gone = true;
    }

    bytes model;

private:
    void release();
    bool is_mapped() const;

    kind m_kind;
    size_t m_size;
    void *m_context;
    uint8_t *m_data = nullptr;
    int m_file      = -1;
    bool m_is_gone  = false;
};

#endif
