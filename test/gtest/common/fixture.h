/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The base fixture, which runs each test once for each engine. A new suite is a
 * class derived from engine_test, its TEST_P cases, and an ENGINE_SUITE line.
 *
 * A typical test makes buffers with target() and pinned(), posts an operation
 * with e->put(), and calls finish() to check every byte.
 *
 * For other needs, derive from pair_test (two processes, in partner.h),
 * ucp_test, ring_test or interop_test.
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
    GPU_DMA /* the GPU engine without its kernels */
};

/*
 * Lists of engines for ENGINE_SUITE. Each omits those that this process lacks.
 */
std::vector<engine> all_engines();

/* HOST and GPU, for tests that are slow to start and do not depend on the
 * kernel */
std::vector<engine> main_engines();

/* GPU and GPU_DMA */
std::vector<engine> gpu_engines();

/* GPU alone */
std::vector<engine> kernel_engines();

/* The same, if it is CUDA's */
std::vector<engine> cuda_engines();

/* The GPU engines if the driver is a mock, for tests that use the_mock */
std::vector<engine> mock_engines();

std::string engine_name(const ::testing::TestParamInfo<engine> &info);

/* Runs a suite once for each engine in one of the lists above */
#define ENGINE_SUITE(_name, _engines) \
    GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(_name); \
    INSTANTIATE_TEST_SUITE_P(, _name, ::testing::ValuesIn(_engines()), \
                             engine_name)

/*
 * Opens the entity "e" for each test, and owns the test's buffers.
 *
 * Besides its own assertions, a test fails if it logs an error or a warning
 * that it does not consume with expect_log() or take_log(), if it leaves a
 * different GPU context current, or if it misuses the mock driver or leaks one
 * of its objects.
 */
class engine_test : public ::testing::TestWithParam<engine> {
protected:
    void SetUp() override;
    void TearDown() override;

    static bool is_gpu();
    static bool has_kernel();

    /* DEVICE for a GPU engine, and HOST for the host engine */
    static kind target_kind();

    /* Replaces "e" with an entity that has these settings. Buffers survive
     * this, but their registrations do not. */
    entity &open(settings config = {});

    /* Adds the defaults for this test's engine */
    static settings engine_settings(settings config);

    /* These create a buffer that lasts until clear() or the end of the test */
    buffer &allocate(kind type, size_t size);
    buffer &adopt_foreign(uint64_t address, bytes model);
    place unregistered(kind type, size_t size);
    place registered(kind type, size_t size);

    /* Registered memory of target_kind() */
    place target(size_t size);

    /* Registered host memory */
    place pinned(size_t size);

    /* Unregistered host memory */
    place pageable(size_t size);

    ::testing::AssertionResult all_buffers_are_right() const;

    /* Flushes "e", then checks every buffer against its model */
    void finish();

    /* Closes the entity and frees the buffers */
    void clear();

    /* Returns and clears the errors and warnings logged so far */
    static std::string take_log();

    /* Takes the log, and expects it to contain the text */
    static void expect_log(const std::string &text);

    /* Takes the log, and expects it to say that this driver call failed */
    static void expect_failed(const std::string &call);

    std::unique_ptr<entity> e;

private:
    std::deque<buffer> m_buffers;
    void *m_context   = nullptr;
    int m_num_objects = 0;
};

#endif
