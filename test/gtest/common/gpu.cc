/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "gpu.h"

#include <gtest/gtest.h>

#include <dlfcn.h>

#define LOAD_CONTROL(_name, ...) \
    the_mock._name = reinterpret_cast<decltype(the_mock._name)>( \
            dlsym(opened->library, "gpu_mock_" #_name));

mock_controls the_mock;

static vendor *open_vendor()
{
    const char *path = getenv("UCX_REPLAY_TEST_HIP");

    if (path == nullptr) {
        return open_cuda();
    }

    void *module = dlopen(path, RTLD_LAZY);
    if (module == nullptr) {
        throw std::runtime_error(dlerror());
    }

    return reinterpret_cast<decltype(&open_hip)>(dlsym(module, "open_hip"))();
}

static vendor *find_vendor()
{
    static vendor *const found = [] {
        vendor *opened = open_vendor();

        if (opened != nullptr) {
            GPU_MOCK_CONTROLS(LOAD_CONTROL)
        }

        return opened;
    }();

    return found;
}

bool has_gpu()
{
    return find_vendor() != nullptr;
}

bool has_mock()
{
    return has_gpu() && (the_mock.fail != nullptr);
}

vendor &gpu()
{
    if (!has_gpu()) {
        throw std::logic_error("there is no GPU");
    }

    return *find_vendor();
}

void *current_context()
{
    return has_gpu() ? gpu().current_context() : nullptr;
}

void with_stream(const std::function<void(void *)> &work, bool is_blocking)
{
    void *stream = gpu().create_stream(is_blocking);

    work(stream);
    gpu().destroy_stream(stream);
}

void gpu_copy(void *dst, const void *src, size_t length)
{
    with_stream([=](void *stream) { gpu().copy(dst, src, length, stream); });
}

void clean_up(const std::function<void()> &work)
{
    try {
        work();
    } catch (const std::exception &error) {
        ADD_FAILURE() << error.what();
    }
}

scoped_context::scoped_context(void *context) : m_context(context)
{
    if (m_context != nullptr) {
        m_previous = gpu().current_context();
        gpu().set_context(m_context);
    }
}

scoped_context::~scoped_context()
{
    if (m_context != nullptr) {
        clean_up([this] { gpu().set_context(m_previous); });
    }
}
