/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fixture.h"

#include <cstring>
#include <ucs/debug/log_def.h>

#include <mutex>

static std::mutex log_lock;
static std::string log_text;

static ucs_log_func_rc_t capture_log(const char *, unsigned, const char *,
                                     ucs_log_level_t level,
                                     const ucs_log_component_config_t *,
                                     const char *format, va_list arguments)
{
    char line[1024];

    if ((level != UCS_LOG_LEVEL_ERROR) && (level != UCS_LOG_LEVEL_WARN)) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }

    vsnprintf(line, sizeof(line), format, arguments);
    const std::lock_guard<std::mutex> guard(log_lock);
    log_text += std::string(line) + "\n";
    return UCS_LOG_FUNC_RC_STOP;
}

std::vector<engine> gpu_engines()
{
#ifdef __SANITIZE_THREAD__
    /* ThreadSanitizer is slow, and GPU_DMA involves no threads that GPU does
     * not */
    const std::vector<engine> engines = {engine::GPU};
#else
    const std::vector<engine> engines = {engine::GPU, engine::GPU_DMA};
#endif

    return has_gpu() ? engines : std::vector<engine>{};
}

std::vector<engine> kernel_engines()
{
    return has_gpu() ? std::vector<engine>{engine::GPU} : std::vector<engine>{};
}

std::vector<engine> cuda_engines()
{
    return (has_gpu() && !strcmp(gpu().name, "cuda")) ? kernel_engines() :
                                                        std::vector<engine>();
}

std::vector<engine> mock_engines()
{
    return has_mock() ? gpu_engines() : std::vector<engine>{};
}

std::vector<engine> all_engines()
{
    std::vector<engine> engines = gpu_engines();

    engines.insert(engines.begin(), engine::HOST);
    return engines;
}

std::vector<engine> main_engines()
{
    return has_gpu() ? std::vector<engine>{engine::HOST, engine::GPU} :
                       all_engines();
}

std::string engine_name(const ::testing::TestParamInfo<engine> &info)
{
    return (info.param == engine::HOST) ?
                   "host" :
                   gpu().name + std::string((info.param == engine::GPU) ?
                                                    "" :
                                                    "_dma");
}

void engine_test::SetUp()
{
    ucs_log_push_handler(capture_log);
    if (has_gpu()) {
        m_context = is_gpu() ? gpu().primary_context(0) : nullptr;
        gpu().set_context(m_context);
    }

    if (has_mock()) {
        m_num_objects = the_mock.count_objects();
    }

    open();
}

void engine_test::TearDown()
{
    char violation[256];

    if (has_mock()) {
        the_mock.heal();
        the_mock.set_pace(GPU_MOCK_FREE);
    }

    clear();
    EXPECT_EQ(m_context, current_context());
    if (has_mock()) {
        EXPECT_FALSE(the_mock.take_violation(violation, sizeof(violation)))
                << violation;
        EXPECT_EQ(m_num_objects, the_mock.count_objects())
                << "leaked in the driver";
    }

    ucs_log_pop_handler();
    EXPECT_EQ("", take_log());
}

bool engine_test::is_gpu()
{
    return GetParam() != engine::HOST;
}

bool engine_test::has_kernel()
{
    return (GetParam() == engine::GPU) && gpu().has_kernels;
}

kind engine_test::target_kind()
{
    return is_gpu() ? kind::DEVICE : kind::HOST;
}

settings engine_test::engine_settings(settings config)
{
    config.emplace("KERNEL", has_kernel()                ? "y" :
                             (GetParam() == engine::GPU) ? "try" :
                                                           "n");
    config.emplace("COPY_THREADS", "2");
    return config;
}

entity &engine_test::open(settings config)
{
    e.reset();
    e = std::make_unique<entity>(engine_settings(std::move(config)));
    return *e;
}

buffer &engine_test::allocate(kind type, size_t size)
{
    return m_buffers.emplace_back(type, size);
}

buffer &engine_test::adopt_foreign(uint64_t address, bytes model)
{
    return m_buffers.emplace_back(address, std::move(model));
}

place engine_test::unregistered(kind type, size_t size)
{
    return {&allocate(type, size)};
}

place engine_test::registered(kind type, size_t size)
{
    return e->register_buffer(allocate(type, size));
}

place engine_test::target(size_t size)
{
    return registered(target_kind(), size);
}

place engine_test::pinned(size_t size)
{
    return registered(kind::HOST, size);
}

place engine_test::pageable(size_t size)
{
    return unregistered(kind::HOST, size);
}

::testing::AssertionResult engine_test::all_buffers_are_right() const
{
    for (size_t i = 0; i < m_buffers.size(); ++i) {
        auto result = m_buffers[i].is_right();
        if (!result) {
            return result << " in buffer " << i;
        }
    }

    return ::testing::AssertionSuccess();
}

void engine_test::finish()
{
    EXPECT_OK(e->flush());
    EXPECT_TRUE(all_buffers_are_right());
}

void engine_test::clear()
{
    e.reset();
    m_buffers.clear();
}

std::string engine_test::take_log()
{
    const std::lock_guard<std::mutex> guard(log_lock);

    return std::exchange(log_text, "");
}

void engine_test::expect_log(const std::string &text)
{
    const std::string log = take_log();

    EXPECT_NE(std::string::npos, log.find(text))
            << "'" << text << "' is not in: " << log;
}

void engine_test::expect_failed(const std::string &call)
{
    expect_log(call + " failed");
}
