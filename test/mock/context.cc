/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The mock's devices, contexts and injected failures */

#include "mock.h"

#include <array>
#include <cstdio>
#include <cstring>
#include <unistd.h>

namespace {
/* Has no destructor, so that it still works in exit handlers */
struct context_stack_t {
    std::array<context *, 64> entries;
    size_t depth;

    bool empty() const
    {
        return depth == 0;
    }
    context *back() const
    {
        return entries.at(depth - 1);
    }
    void push_back(context *entry)
    {
        entries.at(depth++) = entry;
    }
    void pop_back()
    {
        depth--;
    }
};
} // namespace

static thread_local context_stack_t context_stack;
static thread_local int capture_mode;
thread_local bool is_in_hip_call;

driver_state &driver()
{
    /*
     * Never destroyed, because the streams' thread runs until the process ends
     */
    static auto *const state = new driver_state;

    return *state;
}

int driver_state::inject(const char *function)
{
    if (is_in_hip_call) {
        return 0;
    }

    if ((pid != 0) && (pid != getpid())) {
        return UCT_CUDA_ERROR_NOT_INITIALIZED;
    }

    const bool counts = (calls_to_failure > 0) &&
                        (failing_function.empty() ||
                         (failing_function == function));
    calls_to_failure -= counts;
    if (counts && (calls_to_failure == 0)) {
        has_failed = true;
        is_broken  = is_failure_sticky;
        has_work.notify_all();
        return is_broken ? ERROR_ILLEGAL_ADDRESS : ERROR_UNKNOWN;
    }

    return is_broken ? ERROR_ILLEGAL_ADDRESS : 0;
}

int driver_state::violation(const std::string &text, int result)
{
    violations.push_back(text);
    return result;
}

context *current_green_context()
{
    return (context_stack.empty() ||
            (context_stack.back()->parent == nullptr)) ?
                   nullptr :
                   context_stack.back();
}

context *current_context()
{
    if (context_stack.empty() || (context_stack.back()->id == 0)) {
        return nullptr;
    }

    return context_stack.back()->parent ?: context_stack.back();
}

void disturb_capture()
{
    if ((driver().capturing != nullptr) &&
        (capture_mode != UCT_CU_STREAM_CAPTURE_MODE_RELAXED)) {
        driver().is_capture_broken = true;
    }
}

template<typename Map, typename Owner>
static void erase_owned(Map &objects, const context *owner, Owner owner_of)
{
    for (auto it = objects.begin(); it != objects.end();) {
        it = (owner_of(it->second) == owner) ? objects.erase(it) :
                                               std::next(it);
    }
}

static void destroy_context(context *ctx)
{
    drain_streams(ctx);
    release_memories(ctx);
    erase_owned(driver().streams, ctx,
                [](auto &object) { return object->owner; });
    erase_owned(driver().events, ctx,
                [](auto &object) { return object->owner; });
    erase_owned(driver().modules, ctx, [](context *owner) { return owner; });
    ctx->id             = 0;
    ctx->kept_byte      = 0;
    ctx->flags          = context().flags;
    ctx->default_stream = nullptr;
}

int gpu_mock_fail(const char *function, unsigned nth, int is_sticky)
{
    const std::lock_guard<std::mutex> guard(driver().lock);

    driver().failing_function  = (function != nullptr) ? function : "";
    driver().calls_to_failure  = nth;
    driver().is_failure_sticky = is_sticky;
    driver().has_failed        = false;
    return 0;
}

int gpu_mock_heal()
{
    const std::lock_guard<std::mutex> guard(driver().lock);

    drain_streams(nullptr);
    driver().calls_to_failure = 0;
    driver().is_broken        = false;
    return driver().has_failed;
}

int gpu_mock_count_objects()
{
    const std::lock_guard<std::mutex> guard(driver().lock);
    size_t count = driver().streams.size() + driver().events.size() +
                   driver().modules.size() + driver().memories.size() +
                   driver().reservations.size() + count_shared_objects();

    for (const context &ctx : driver().primary) {
        count -= driver().memories.count(ctx.kept_byte) +
                 driver().streams.count(ctx.default_stream);
    }

    return int(count);
}

int gpu_mock_take_violation(char *text, size_t max)
{
    const std::lock_guard<std::mutex> guard(driver().lock);

    if (driver().violations.empty()) {
        return 0;
    }

    snprintf(text, max, "%s", driver().violations.front().c_str());
    driver().violations.clear();
    return 1;
}

int cuInit(unsigned)
{
    MOCK_CALL
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");

    driver().pid = getpid();
    return ((visible != nullptr) && (*visible == '\0')) ?
                   UCT_CUDA_ERROR_NO_DEVICE :
                   0;
}

int cuGetErrorName(int result, const char **name)
{
    *name = (result == UCT_CUDA_ERROR_NO_DEVICE) ? "CUDA_ERROR_NO_DEVICE" :
            (result == UCT_CUDA_ERROR_OUT_OF_MEMORY) ?
                                                   "CUDA_ERROR_OUT_OF_MEMORY" :
                                                   "CUDA_ERROR_OF_THE_MOCK";
    return 0;
}

int cuDriverGetVersion(int *version)
{
    MOCK_CALL
    *version = 12000;
    return 0;
}

int cuDeviceGetCount(int *count)
{
    MOCK_CALL
    *count = NUM_DEVICES;
    return 0;
}

int cuDeviceGetName(char *name, int max, int ordinal)
{
    MOCK_CALL
    snprintf(name, max, "Driver \"mock\" %d", ordinal);
    return 0;
}

int cuDeviceGetUuid_v2(void *uuid, int ordinal)
{
    MOCK_CALL
    memset(uuid, 0xa0 + ordinal, 16);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int ordinal)
{
    MOCK_CALL
    const char *lacking = getenv("GPU_MOCK_LACKS");

    *value = ((lacking != nullptr) && (std::to_string(attribute) == lacking)) ?
                     0 :
             (attribute == UCT_CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) ?
                     (0xd0 + ordinal) :
                     4;
    return 0;
}

int cuDevicePrimaryCtxGetState(int ordinal, unsigned *flags, int *is_active)
{
    MOCK_CALL
    *flags     = 0;
    *is_active = (driver().primary[ordinal].id != 0);
    return 0;
}

int cuDevicePrimaryCtxRetain(void **handle, int ordinal)
{
    MOCK_CALL
    context &ctx = driver().primary[ordinal];

    if (ctx.id == 0) {
        ctx.id      = ++driver().last_context_id;
        ctx.ordinal = ordinal;
    }

    ++ctx.num_retains;
    *handle = &ctx;
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int ordinal)
{
    MOCK_FINAL_CALL;
    context &ctx = driver().primary[ordinal];

    if (ctx.num_retains == 0) {
        return driver().violation("released a context that was not retained");
    }

    if (--ctx.num_retains == 0) {
        destroy_context(&ctx);
    }

    return outcome;
}

int cuDevicePrimaryCtxReset_v2(int ordinal)
{
    MOCK_CALL
    destroy_context(&driver().primary[ordinal]);
    return 0;
}

int cuCtxCreate_v2(void **handle, unsigned, int ordinal)
{
    MOCK_CALL
    driver().created.push_back({ordinal, ++driver().last_context_id});
    context_stack.push_back(&driver().created.back());
    *handle = context_stack.back();
    return 0;
}

int cuCtxDestroy_v2(void *handle)
{
    MOCK_CALL
    destroy_context(static_cast<context *>(handle));
    if (!context_stack.empty() && (context_stack.back() == handle)) {
        context_stack.pop_back();
    }

    return 0;
}

int cuCtxGetCurrent(void **handle)
{
    MOCK_CALL
    *handle = context_stack.empty() ? nullptr : context_stack.back();
    return 0;
}

int cuCtxSetCurrent(void *handle)
{
    MOCK_CALL
    if (!context_stack.empty()) {
        context_stack.pop_back();
    }

    if (handle != nullptr) {
        context_stack.push_back(static_cast<context *>(handle));
    }

    return 0;
}

int cuCtxGetDevice(int *ordinal)
{
    MOCK_CALL
    if (current_context() == nullptr) {
        return UCT_CUDA_ERROR_INVALID_CONTEXT;
    }

    *ordinal = current_context()->ordinal;
    return 0;
}

int cuCtxGetFlags(unsigned *flags)
{
    MOCK_CALL
    if (current_context() == nullptr) {
        return UCT_CUDA_ERROR_INVALID_CONTEXT;
    }

    *flags = current_context()->flags;
    return 0;
}

int cuCtxGetId(void *handle, unsigned long long *id)
{
    MOCK_CALL
    *id = static_cast<context *>(handle)->id;
    return (*id != 0) ? 0 : UCT_CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

int cuCtxGetStreamPriorityRange(int *lowest, int *highest)
{
    MOCK_CALL
    *lowest  = 0;
    *highest = -5;
    return 0;
}

int cuCtxPushCurrent_v2(void *handle)
{
    MOCK_CALL
    context_stack.push_back(static_cast<context *>(handle));
    return (current_green_context() != nullptr) ?
                   driver().violation("pushed the program's green context", 0) :
                   0;
}

int cuCtxPopCurrent_v2(void **handle)
{
    MOCK_FINAL_CALL;
    if (context_stack.empty()) {
        return driver().violation("popped a context that was not pushed");
    }

    *handle = context_stack.back();
    context_stack.pop_back();
    return outcome;
}

int cuThreadExchangeStreamCaptureMode(int *mode)
{
    MOCK_FINAL_CALL;
    /*
     * Restoring a stricter mode takes effect even when the call is made to fail
     */
    if ((outcome == 0) || (*mode != UCT_CU_STREAM_CAPTURE_MODE_RELAXED)) {
        std::swap(*mode, capture_mode);
    }

    return outcome;
}

int cuStreamBeginCapture_v2(void *handle, int)
{
    MOCK_CALL
    driver().capturing         = handle;
    driver().is_capture_broken = false;
    return 0;
}

int cuStreamIsCapturing(void *handle, int *status)
{
    MOCK_CALL
    *status = (handle != nullptr) && (handle == driver().capturing);
    return 0;
}

int cuStreamEndCapture(void *, void **graph)
{
    MOCK_CALL
    driver().capturing = nullptr;
    *graph             = nullptr;
    return driver().is_capture_broken ? ERROR_CAPTURE_BROKEN : 0;
}

int cuGraphDestroy(void *)
{
    return 0;
}
