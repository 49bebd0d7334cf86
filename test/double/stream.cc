/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The double's streams and events, and the copies and kernels that they run */

#include "double.h"

#include "uct/cuda_copy/kernel.h"
#include "uct/cuda_copy/kernel_lane.h"

#include <ucs/sys/preprocessor.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>

using lane_function = void (*)(const uct_replay_copy_t &, int, int);

static bool run_task(stream &queue)
{
    if (queue.tasks.empty() ||
        (queue.tasks.front().is_ready && !queue.tasks.front().is_ready())) {
        return false;
    }

    if (!driver().is_broken || queue.tasks.front().survives_fault) {
        queue.tasks.front().run();
    }

    queue.tasks.pop_front();
    return true;
}

void drain_streams(const context *owner)
{
    for (bool has_run = true; has_run;) {
        has_run = false;
        for (auto &[handle, queue] : driver().streams) {
            has_run |= ((owner == nullptr) || (queue->owner == owner)) &&
                       run_task(*queue);
        }
    }
}

static void run_streams()
{
    std::unique_lock<std::mutex> guard(driver().lock);
    std::minstd_rand random;

    for (;;) {
        std::vector<stream *> order;
        for (auto &[handle, queue] : driver().streams) {
            order.push_back(queue.get());
        }
        std::shuffle(order.begin(), order.end(), random);

        if ((driver().pace == CUDA_DOUBLE_FREE) &&
            std::any_of(order.begin(), order.end(),
                        [](stream *queue) { return run_task(*queue); })) {
            guard.unlock();
            std::this_thread::yield();
            guard.lock();
        } else {
            driver().has_work.wait(guard);
        }
    }
}

/* Handles are never used twice, so that a dangling one is always caught */
static void *new_handle()
{
    static uintptr_t last;

    return reinterpret_cast<void *>(last += 16);
}

static stream *find_stream(void *handle)
{
    const auto it = driver().streams.find(handle);

    if (it == driver().streams.end()) {
        driver().violation("used the legacy stream, or one that is gone");
        return nullptr;
    }

    return it->second.get();
}

static event *find_event(void *handle)
{
    const auto it = driver().events.find(handle);

    if (it == driver().events.end()) {
        driver().violation("used an event that is gone");
        return nullptr;
    }

    return it->second.get();
}

static int enqueue(void *handle, task work)
{
    static std::once_flag once;
    stream *queue = find_stream(handle);

    if (queue == nullptr) {
        return ERROR_INVALID_HANDLE;
    }

    if (queue->owner != current_context()) {
        return driver().violation("used a stream outside its context");
    }

    std::call_once(once, [] { std::thread(run_streams).detach(); });
    queue->tasks.push_back(std::move(work));
    driver().has_work.notify_all();
    return 0;
}

static int poll(stream *queue, const std::function<bool()> &is_done)
{
    disturb_capture();
    if (!is_done() && (driver().pace == CUDA_DOUBLE_STEPPED)) {
        queue->was_polled = !queue->was_polled;
        while (!queue->was_polled && !is_done() && run_task(*queue)) {
        }
    }

    return is_done() ? 0 : UCT_CUDA_ERROR_NOT_READY;
}

int cuda_double_set_pace(int pace)
{
    const std::lock_guard<std::mutex> guard(driver().lock);

    driver().pace = pace;
    driver().has_work.notify_all();
    return 0;
}

int cuStreamCreateWithPriority(void **handle, unsigned flags, int)
{
    DOUBLE_CALL
    if ((current_context() == nullptr) ||
        !(flags & UCT_CU_STREAM_NON_BLOCKING)) {
        return driver().violation(
                "created a stream with no context, or a blocking one");
    }

    *handle                   = new_handle();
    driver().streams[*handle] = std::make_unique<stream>(
            stream{current_context(), {}});
    return 0;
}

int cuStreamSynchronize(void *handle)
{
    DOUBLE_FINAL_CALL;
    stream *queue = find_stream(handle);

    disturb_capture();
    while ((queue != nullptr) && !queue->tasks.empty()) {
        if (!run_task(*queue)) {
            drain_streams(queue->owner);
        }
    }

    return outcome;
}

int cuStreamQuery(void *handle)
{
    DOUBLE_CALL
    stream *queue = find_stream(handle);

    return (queue == nullptr) ?
                   ERROR_INVALID_HANDLE :
                   poll(queue, [=] { return queue->tasks.empty(); });
}

int cuStreamDestroy_v2(void *handle)
{
    DOUBLE_FINAL_CALL;
    const stream *queue = find_stream(handle);

    if ((queue != nullptr) && !queue->tasks.empty()) {
        driver().violation("left work on a stream that it destroyed");
    }

    driver().streams.erase(handle);
    return outcome;
}

int cuStreamWaitEvent(void *handle, void *event_handle, unsigned)
{
    DOUBLE_CALL
    const event *awaited = find_event(event_handle);

    return (awaited == nullptr) ?
                   ERROR_INVALID_HANDLE :
                   enqueue(handle,
                           {[is_done = awaited->is_done] { return *is_done; },
                            [] {}});
}

int cuStreamAddCallback(void *handle, uct_replay_cu_callback_t callback,
                        void *arg, unsigned)
{
    DOUBLE_CALL
    return enqueue(handle, {{}, [=] { callback(handle, 0, arg); }, true});
}

int cuEventCreate(void **handle, unsigned)
{
    DOUBLE_CALL
    if (current_context() == nullptr) {
        return driver().violation("created an event with no context");
    }

    *handle                  = new_handle();
    driver().events[*handle] = std::make_unique<event>(
            event{current_context()});
    return 0;
}

int cuEventDestroy_v2(void *handle)
{
    DOUBLE_FINAL_CALL;
    find_event(handle);
    driver().events.erase(handle);
    return outcome;
}

int cuEventRecord(void *handle, void *stream_handle)
{
    DOUBLE_CALL
    event *marker = find_event(handle);

    if ((marker == nullptr) || (marker->owner != current_context())) {
        return driver().violation("recorded an event outside its context");
    }

    marker->recorded_on = find_stream(stream_handle);
    marker->is_done     = std::make_shared<bool>(false);
    return enqueue(stream_handle,
                   {{},
                    [is_done = marker->is_done] { *is_done = true; },
                    true});
}

int cuEventQuery(void *handle)
{
    DOUBLE_CALL
    const event *marker = find_event(handle);

    return (marker == nullptr) ?
                   ERROR_INVALID_HANDLE :
                   poll(marker->recorded_on, [=] { return *marker->is_done; });
}

/* A copy that starts in pageable memory may run on into anything */
static char *dma_side(uint64_t address, size_t length)
{
    return (find_memory(address) != nullptr) ?
                   find_backing(address, length) :
                   reinterpret_cast<char *>(address);
}

int cuMemcpyAsync(uint64_t dst, uint64_t src, size_t length, void *handle)
{
    DOUBLE_CALL
    const memory_entry *target = find_memory(dst);
    char *to                   = dma_side(dst, length);
    const char *from           = dma_side(src, length);

    if ((to == nullptr) || (from == nullptr) ||
        ((target != nullptr) && target->second.is_read_only)) {
        return driver().violation("copied past the end of an allocation or pin",
                                  UCT_CUDA_ERROR_INVALID_VALUE);
    }

    const bool knows_dst = (target != nullptr);
    const bool knows_src = (find_memory(src) != nullptr);
    /* Lets a test see that a checker would notice */
    const bool corrupts = knows_dst && !target->second.is_host() &&
                          (getenv("CUDA_DOUBLE_CORRUPTS") != nullptr);
    const auto copy = [=] {
        if ((knows_dst && (to != find_backing(dst, length))) ||
            (knows_src && (from != find_backing(src, length)))) {
            driver().violation("freed or unpinned memory under a copy");
        } else {
            memcpy(to, from, length);
            to[length / 2] ^= char(corrupts);
        }
    };

    return enqueue(handle, {{}, copy});
}

int cuModuleLoadData(void **handle, const void *image)
{
    DOUBLE_CALL
    const uint32_t fatbin_magic = 0xba55ed50;

    if ((current_context() == nullptr) ||
        (memcmp(image, &fatbin_magic, sizeof(fatbin_magic)) != 0)) {
        return driver().violation(
                "loaded what is no fatbin, or with no context");
    }

    *handle                   = new_handle();
    driver().modules[*handle] = current_context();
    return 0;
}

int cuModuleUnload(void *handle)
{
    DOUBLE_FINAL_CALL;
    return (driver().modules.erase(handle) == 0) ?
                   driver().violation("unloaded a module that is gone") :
                   outcome;
}

int cuModuleGetFunction(void **function, void *, const char *name)
{
    DOUBLE_CALL
    static const std::map<std::string, lane_function> kernels = {
        {UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_TO_DEVICE),
         uct_replay_lane_copy<false>},
        {UCS_PP_MAKE_STRING(UCT_REPLAY_KERNEL_TO_HOST),
         uct_replay_lane_copy<true>}};

    if (kernels.count(name) == 0) {
        return ERROR_NOT_FOUND;
    }

    *function = reinterpret_cast<void *>(kernels.at(name));
    return 0;
}

/* A kernel reaches its own context's memory, and pinned memory by its alias */
static uint64_t
kernel_side(const context *ctx, uint64_t address, size_t length, bool writes)
{
    const memory_entry *pinned = find_memory(address -
                                             host_alias(ctx->ordinal));
    const memory_entry *entry  = find_memory(address);

    if ((pinned != nullptr) && pinned->second.is_host()) {
        return (writes && pinned->second.is_read_only) ?
                       0 :
                       uint64_t(find_backing(address - host_alias(ctx->ordinal),
                                             length));
    }

    if ((entry == nullptr) || entry->second.is_host() ||
        (entry->second.ordinal != ctx->ordinal) ||
        ((entry->second.owner != nullptr) && (entry->second.owner != ctx))) {
        return 0;
    }

    return uint64_t(find_backing(address, length));
}

static void run_kernel(const context *ctx, lane_function lane_copy,
                       uint64_t list, unsigned count)
{
    const auto *copies = reinterpret_cast<const uct_replay_copy_t *>(
            kernel_side(ctx, list, count * sizeof(uct_replay_copy_t), false));

    for (unsigned i = 0; i < count; ++i) {
        uct_replay_copy_t copy = (copies != nullptr) ? copies[i] :
                                                       uct_replay_copy_t{};

        copy.dst = kernel_side(ctx, copy.dst, copy.length, true);
        copy.src = kernel_side(ctx, copy.src, copy.length, false);
        if ((copy.dst == 0) || (copy.src == 0)) {
            driver().violation(
                    "a kernel touched memory that the device cannot reach");
            return;
        }

        for (int lane = 0; lane < UCT_REPLAY_KERNEL_GROUP_SIZE; ++lane) {
            lane_copy(copy, lane, UCT_REPLAY_KERNEL_GROUP_SIZE);
        }
    }
}

int cuLaunchKernel(void *function, unsigned blocks, unsigned, unsigned,
                   unsigned threads, unsigned, unsigned, unsigned, void *handle,
                   void **arguments, void **)
{
    DOUBLE_CALL
    const uint64_t list  = *static_cast<uint64_t *>(arguments[0]);
    const unsigned count = *static_cast<unsigned *>(arguments[1]);
    const context *ctx   = current_context();

    if ((blocks == 0) || (threads != UCT_REPLAY_KERNEL_BLOCK_SIZE)) {
        return driver().violation("launched a kernel in the wrong shape");
    }

    return enqueue(handle,
                   {{}, [=] {
                        run_kernel(ctx,
                                   reinterpret_cast<lane_function>(function),
                                   list, count);
                    }});
}

int cuStreamWriteValue32_v2(void *handle, uint64_t address, uint32_t value,
                            unsigned)
{
    DOUBLE_CALL
    const context *ctx = current_context();

    return enqueue(
            handle,
            {{}, [=] {
                 auto *word = reinterpret_cast<uint32_t *>(
                         kernel_side(ctx, address, sizeof(value), true));
                 if (word == nullptr) {
                     driver().violation(
                             "a stream wrote where the device cannot reach");
                 } else {
                     __atomic_store_n(word, value, __ATOMIC_RELEASE);
                 }
             }});
}
