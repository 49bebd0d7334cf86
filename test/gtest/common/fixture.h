/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_FIXTURE_H_
#define TEST_FIXTURE_H_

#include "entity.h"
#include "gpu.h"

#include <deque>
#include <memory>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool IS_SANITIZED = true;
#else
constexpr bool IS_SANITIZED = false;
#endif

#define SKIP_UNLESS(_condition, _reason) \
    if (!(_condition)) { \
        GTEST_SKIP() << (_reason); \
    }

enum class engine {
    HOST,
    GPU,
    GPU_DMA /* with the kernel switched off */
};

std::vector<engine> all_engines();
/* For tests that are slow to start, and in which the kernel plays no part */
std::vector<engine> main_engines();
std::vector<engine> gpu_engines();
std::vector<engine> kernel_engines();
std::vector<engine> mock_engines();
std::string engine_name(const ::testing::TestParamInfo<engine> &info);

/* A suite runs once for each of its engines that this process has */
#define ENGINE_SUITE(_name, _engines) \
    GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(_name); \
    INSTANTIATE_TEST_SUITE_P(, _name, ::testing::ValuesIn(_engines()), \
                             engine_name)

/*
 * A test fails if it logs an error or a warning that it does not take, if it
 * leaves another context current, and if it misuses the mock or leaks in it.
 */
class engine_test : public ::testing::TestWithParam<engine> {
protected:
    void SetUp() override;
    void TearDown() override;

    static bool is_gpu();
    static bool has_kernel();
    /* The memory that the engine is for */
    static kind target_kind();

    /* Replaces the entity "e". The buffers below outlive it. */
    entity &open(settings config = {});
    static settings engine_settings(settings config);

    buffer &allocate(kind type, size_t size);
    buffer &adopt_foreign(uint64_t address, bytes model);
    place unregistered(kind type, size_t size);
    place registered(kind type, size_t size);
    place target(size_t size);
    place pinned(size_t size);
    place pageable(size_t size);

    ::testing::AssertionResult all_buffers_are_right() const;
    /* Flushes, then checks every buffer */
    void finish();
    /* Closes the entity and frees the buffers */
    void clear();

    static std::string take_log();
    static void expect_log(const std::string &text);
    static void expect_failed(const std::string &call);

    std::unique_ptr<entity> e;

private:
    std::deque<buffer> m_buffers;
    void *m_context   = nullptr;
    int m_num_objects = 0;
};

#endif
