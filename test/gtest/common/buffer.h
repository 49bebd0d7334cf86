/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory of any kind, read and written without the transport */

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

bytes random_bytes(size_t length);

::testing::AssertionResult
same_bytes(const bytes &expected, const bytes &actual);

#define EXPECT_BYTES(_expected, _actual) \
    EXPECT_TRUE(same_bytes(_expected, _actual))

/*
 * A buffer starts random, and keeps a model of what it should hold. A test does
 * each copy on the models too, and is_right then checks every byte, so that a
 * stray write anywhere in the buffer shows.
 */
class buffer {
public:
    /* Device memory goes in the current context */
    buffer(kind type, size_t size, bool is_modelled = true);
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

    /* Of shared memory */
    int file() const
    {
        return m_file;
    }

    bytes read() const;
    void refill();
    void expect_copy(size_t offset, const buffer &src, size_t src_offset,
                     size_t length);
    ::testing::AssertionResult is_right() const;

    /* Its context was destroyed, and took it along */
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
