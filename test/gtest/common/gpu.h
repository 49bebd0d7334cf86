/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The GPU that this run tests: CUDA's, or HIP's if UCX_REPLAY_TEST_HIP names
 * the module for that.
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

extern mock_controls the_mock;

bool has_gpu();
bool has_mock();
vendor &gpu();

/* Null with no GPU, too */
void *current_context();

/* Waits for the copy, in the current context */
void gpu_copy(void *dst, const void *src, size_t length);

/* Runs work on a stream of its own, and waits for it */
void with_stream(const std::function<void(void *)> &work);

/* For a destructor: reports a failure, and does not throw it */
void clean_up(const std::function<void()> &work);

/* Null leaves the current one */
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
