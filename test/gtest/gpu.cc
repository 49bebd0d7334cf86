/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "gpu.h"

#include <dlfcn.h>
#include <stdexcept>
#include <string>

#define LOAD_FUNCTION(_name, ...) \
    cuda._name = reinterpret_cast<decltype(cuda._name)>(dlsym(library, #_name));

cuda_test_api cuda;

void cuda_check(int result, const char *call)
{
    if (result != UCT_CUDA_SUCCESS) {
        throw std::runtime_error(std::string(call) + ": " +
                                 uct_replay_cu_error_name(result));
    }
}

static bool load()
{
    if (uct_replay_cu_load() != nullptr) {
        return false;
    }

    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    CUDA_TEST_FUNCTIONS(LOAD_FUNCTION)
    CUDA_DOUBLE_FUNCTIONS(LOAD_FUNCTION)
    return true;
}

bool has_gpu()
{
    static const bool is_loaded = load();

    return is_loaded;
}

bool has_double()
{
    return has_gpu() && (cuda.cuda_double_fail != nullptr);
}

void *current_context()
{
    void *context = nullptr;

    if (has_gpu()) {
        CUDA_CHECK(uct_replay_cu.cuCtxGetCurrent(&context));
    }

    return context;
}

/* Never released, as starting a real context takes long */
void *primary_context(int ordinal)
{
    void *context;

    CUDA_CHECK(uct_replay_cu.cuDevicePrimaryCtxRetain(&context, ordinal));
    return context;
}

bool has_primary_context(int ordinal)
{
    unsigned flags;
    int is_active;

    CUDA_CHECK(uct_replay_cu.cuDevicePrimaryCtxGetState(ordinal, &flags,
                                                        &is_active));
    return is_active != 0;
}

bool is_pinned(const void *address)
{
    int attribute = UCT_CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    void *value   = &type;

    CUDA_CHECK(uct_replay_cu.cuPointerGetAttributes(1, &attribute, &value,
                                                    uint64_t(address)));
    return type == UCT_CU_MEMORYTYPE_HOST;
}

void with_stream(const std::function<void(void *)> &work)
{
    void *stream;

    CUDA_CHECK(uct_replay_cu.cuStreamCreateWithPriority(
            &stream, UCT_CU_STREAM_NON_BLOCKING, 0));
    work(stream);
    CUDA_CHECK(uct_replay_cu.cuStreamSynchronize(stream));
    CUDA_CHECK(uct_replay_cu.cuStreamDestroy_v2(stream));
}

void gpu_copy(void *dst, const void *src, size_t length)
{
    with_stream([=](void *stream) {
        CUDA_CHECK(uct_replay_cu.cuMemcpyAsync(uint64_t(dst), uint64_t(src),
                                               length, stream));
    });
}

scoped_context::scoped_context(void *context) : m_context(context)
{
    if (m_context != nullptr) {
        CUDA_CHECK(uct_replay_cu.cuCtxPushCurrent_v2(m_context));
    }
}

scoped_context::~scoped_context()
{
    if (m_context != nullptr) {
        uct_replay_cu.cuCtxPopCurrent_v2(&m_context);
    }
}
