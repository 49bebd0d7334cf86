/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "buffer.h"

#include "gpu.h"

#include <atomic>
#include <cstring>
#include <random>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

bytes random_bytes(size_t length)
{
    static std::atomic<uint64_t> seed;
    std::mt19937_64 random(++seed);
    bytes result(length + sizeof(uint64_t));

    for (size_t offset = 0; offset < length; offset += sizeof(uint64_t)) {
        const uint64_t word = random();
        memcpy(&result[offset], &word, sizeof(word));
    }

    result.resize(length);
    return result;
}

::testing::AssertionResult
same_bytes(const bytes &expected, const bytes &actual)
{
    if (expected == actual) {
        return ::testing::AssertionSuccess();
    }

    const auto wrong = std::mismatch(expected.begin(), expected.end(),
                                     actual.begin(), actual.end());
    return ::testing::AssertionFailure()
           << "the first wrong byte is at " << (wrong.first - expected.begin())
           << " of " << expected.size();
}

buffer::buffer(kind type, size_t size, bool is_modelled) :
    m_kind(type), m_size(size),
    m_context(is_mapped() ? nullptr : current_context())
{
    switch (type) {
    case kind::HOST:
        m_data = static_cast<uint8_t *>(
                mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        madvise(m_data, size, MADV_HUGEPAGE);
        break;
    case kind::SHARED:
        m_file = memfd_create("test buffer", MFD_CLOEXEC);
        EXPECT_EQ(0, ftruncate(m_file, size));
        m_data = static_cast<uint8_t *>(mmap(nullptr, size,
                                             PROT_READ | PROT_WRITE, MAP_SHARED,
                                             m_file, 0));
        break;
    case kind::SYSV: {
        const int id = shmget(IPC_PRIVATE, size, 0600);

        m_data = static_cast<uint8_t *>(shmat(id, nullptr, 0));
        EXPECT_EQ(0, shmctl(id, IPC_RMID, nullptr));
        break;
    }
    case kind::FOREIGN:
        throw std::logic_error("a foreign buffer needs its address");
    default:
        m_data = static_cast<uint8_t *>(gpu().allocate(type, size));
    }

    if (is_modelled) {
        refill();
    }
}

buffer::buffer(uint64_t foreign_address, bytes foreign_model) :
    model(std::move(foreign_model)), m_kind(kind::FOREIGN),
    m_size(model.size()), m_context(nullptr),
    m_data(reinterpret_cast<uint8_t *>(foreign_address)), m_is_gone(true)
{
}

bool buffer::is_mapped() const
{
    return (m_kind == kind::HOST) || (m_kind == kind::SHARED) ||
           (m_kind == kind::SYSV);
}

void buffer::release()
{
    const scoped_context context(m_context);

    if (is_mapped()) {
        munmap(m_data, m_size);
    } else {
        gpu().release(m_kind, m_data, m_size);
    }
}

buffer::~buffer()
{
    if (!m_is_gone) {
        clean_up([this] { release(); });
    }

    if (m_file >= 0) {
        close(m_file);
    }
}

bytes buffer::read() const
{
    if (is_mapped()) {
        return {at(), at(m_size)};
    }

    const scoped_context context(m_context);
    bytes result(m_size);

    gpu_copy(result.data(), m_data, m_size);
    return result;
}

void buffer::refill()
{
    const scoped_context context(m_context);

    model = random_bytes(m_size);
    if (is_mapped()) {
        memcpy(m_data, model.data(), m_size);
    } else {
        gpu_copy(m_data, model.data(), m_size);
    }
}

void buffer::expect_copy(size_t offset, const buffer &src, size_t src_offset,
                         size_t length)
{
    memcpy(model.data() + offset, src.model.data() + src_offset, length);
}

::testing::AssertionResult buffer::is_right() const
{
    return m_is_gone ? ::testing::AssertionSuccess() :
                       same_bytes(model, read());
}
