/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Access to the GPU under test. That is CUDA's, or HIP's if UCX_REPLAY_TEST_HIP
 * names the module built from vendor/hip.cc. Either driver may be a mock.
 */

#ifndef TEST_GPU_H_
#define TEST_GPU_H_

#include "../../mock/controls.h"
#include "../../vendor/vendor.h"

#include <functional>

#define GPU_MOCK_POINTER(_name, ...) int (*_name)(__VA_ARGS__);

struct mock_controls {
    GPU_MOCK_CONTROLS(GPU_MOCK_POINTER)
};

/* The controls of mock/controls.h. Use them only if has_mock(). */
extern mock_controls the_mock;

bool has_gpu();
bool has_mock();

/* Throws if there is no GPU */
vendor &gpu();

/* Null if the thread has no context, or if there is no GPU */
void *current_context();

/* A blocking copy in the current context */
void gpu_copy(void *dst, const void *src, size_t length);

/* Runs work with a new stream, then waits for that stream */
void with_stream(const std::function<void(void *)> &work,
                 bool is_blocking = false);

/* Runs work in a destructor, turning an exception into a test failure */
void clean_up(const std::function<void()> &work);

/* Makes a context current for a scope. With null, it does nothing. */
class scoped_context {
public:
    explicit scoped_context(void *context);
    ~scoped_context();
    scoped_context(const scoped_context &) = delete;

private:
    void *m_context;
    void *m_previous = nullptr;
};

#endif
