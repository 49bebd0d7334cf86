/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The tests' own access to CUDA, be it a real driver or the double */

#ifndef TEST_GPU_H_
#define TEST_GPU_H_

#include "../double/cuda_test_api.h"

#include <functional>

struct cuda_test_api {
    CUDA_TEST_FUNCTIONS(UCT_REPLAY_CU_POINTER)
    CUDA_DOUBLE_FUNCTIONS(UCT_REPLAY_CU_POINTER)
};

extern cuda_test_api cuda;

void cuda_check(int result, const char *call);

#define CUDA_CHECK(_call) cuda_check(_call, #_call)

bool has_gpu();
bool has_double();
void *current_context();
void *primary_context(int ordinal);
bool has_primary_context(int ordinal);
bool is_pinned(const void *address);

/* Waits for the copy, in the current context */
void gpu_copy(void *dst, const void *src, size_t length);

/* Runs work on a stream of its own, and waits for it */
void with_stream(const std::function<void(void *)> &work);

class scoped_context {
public:
    explicit scoped_context(void *context);
    ~scoped_context();
    scoped_context(const scoped_context &) = delete;

private:
    void *m_context;
};

#endif
