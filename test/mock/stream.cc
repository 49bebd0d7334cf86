/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The mock's streams and events, and the copies that they run */

#include "mock.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>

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

static bool is_spinning(const stream &queue)
{
    return !queue.tasks.empty() && queue.tasks.front().spins;
}

void drain_streams(const context *owner)
{
    for (bool has_run = true; has_run;) {
        has_run = false;
        for (auto &[handle, queue] : driver().streams) {
            has_run |= ((owner == nullptr) || (queue->owner == owner)) &&
                       (run_task(*queue) || is_spinning(*queue));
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

        if (((driver().pace == GPU_MOCK_FREE) ||
             (driver().pace == GPU_MOCK_PROMPT)) &&
            std::any_of(order.begin(), order.end(), [](stream *queue) {
                return run_task(*queue) || is_spinning(*queue);
            })) {
            guard.unlock();
            std::this_thread::yield();
            guard.lock();
        } else if (std::any_of(order.begin(), order.end(), [](stream *queue) {
                       return !queue->tasks.empty() &&
                              queue->tasks.front().is_ready;
                   })) {
            /* A stream waits for a word that another process may change */
            driver().has_work.wait_for(guard, std::chrono::microseconds(200));
        } else {
            driver().has_work.wait(guard);
        }
    }
}

void *new_handle()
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

void *allow_default_stream(void *handle)
{
    context *ctx = current_context();

    if ((handle != UCT_CU_STREAM_LEGACY) || (ctx == nullptr)) {
        return handle;
    }

    if (ctx->default_stream == nullptr) {
        ctx->default_stream                   = new_handle();
        driver().streams[ctx->default_stream] = std::make_unique<stream>(
                stream{ctx, {}});
    }

    return ctx->default_stream;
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

int enqueue(void *handle, task work)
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
    /* A GPU starts a kernel sooner than the runner's thread wakes */
    if ((driver().pace == GPU_MOCK_PROMPT) ||
        (is_spinning(*queue) && (driver().pace == GPU_MOCK_FREE))) {
        run_task(*queue);
    }

    if (!queue->tasks.empty()) {
        driver().has_work.notify_all();
    }

    return 0;
}

static int poll(stream *queue, const std::function<bool()> &is_done)
{
    disturb_capture();
    if (!is_done() && (driver().pace == GPU_MOCK_STEPPED)) {
        queue->was_polled = !queue->was_polled;
        while (!queue->was_polled && !is_done() && run_task(*queue)) {
        }
    }

    if (is_done()) {
        return 0;
    }

    /* The thread that runs the streams may be waiting for this core */
    driver().lock.unlock();
    std::this_thread::yield();
    driver().lock.lock();
    return UCT_CUDA_ERROR_NOT_READY;
}

int gpu_mock_set_pace(int pace)
{
    const std::lock_guard<std::mutex> guard(driver().lock);

    driver().pace = pace;
    driver().has_work.notify_all();
    return 0;
}

int cuStreamCreateWithPriority(void **handle, unsigned flags, int)
{
    MOCK_CALL
    if ((current_context() == nullptr) ||
        !(flags & UCT_CU_STREAM_NON_BLOCKING)) {
        return driver().violation(
                "created a stream with no context, or a blocking one");
    }

    *handle                   = new_handle();
    driver().streams[*handle] = std::make_unique<stream>(
            stream{current_context(), {}, false, current_green_context()});
    return 0;
}

int cuStreamSynchronize(void *handle)
{
    MOCK_FINAL_CALL;
    stream *queue = find_stream(allow_default_stream(handle));

    disturb_capture();
    while ((queue != nullptr) && !queue->tasks.empty()) {
        if (!run_task(*queue)) {
            drain_streams(queue->owner);
        }
    }

    return outcome;
}

int cuStreamGetCtx_v2(void *handle, void **owner, void **green)
{
    MOCK_CALL
    const stream *queue = find_stream(allow_default_stream(handle));

    if (queue == nullptr) {
        return ERROR_INVALID_HANDLE;
    }

    *owner = queue->owner;
    *green = (handle == UCT_CU_STREAM_LEGACY) ? current_green_context() :
                                                queue->green;
    return 0;
}

int cuStreamGetCtx(void *handle, void **owner)
{
    void *green      = nullptr;
    const int result = cuStreamGetCtx_v2(handle, owner, &green);

    *owner = green ?: *owner;
    return result;
}

int cuStreamQuery(void *handle)
{
    MOCK_CALL
    stream *queue = find_stream(handle);

    return (queue == nullptr) ?
                   ERROR_INVALID_HANDLE :
                   poll(queue, [=] { return queue->tasks.empty(); });
}

int cuStreamDestroy_v2(void *handle)
{
    MOCK_FINAL_CALL;
    const stream *queue = find_stream(handle);

    if ((queue != nullptr) && !queue->tasks.empty()) {
        driver().violation("left work on a stream that it destroyed");
    }

    driver().streams.erase(handle);
    return outcome;
}

int cuStreamWaitEvent(void *handle, void *event_handle, unsigned)
{
    MOCK_CALL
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
    MOCK_CALL
    return enqueue(handle, {{}, [=] { callback(handle, 0, arg); }, true});
}

int cuEventCreate(void **handle, unsigned flags)
{
    MOCK_CALL
    if (current_context() == nullptr) {
        return driver().violation("created an event with no context");
    }

    *handle                  = new_handle();
    driver().events[*handle] = std::make_unique<event>(
            event{current_context(), !(flags & UCT_CU_EVENT_DISABLE_TIMING)});
    return 0;
}

int cuEventDestroy_v2(void *handle)
{
    MOCK_FINAL_CALL;
    find_event(handle);
    driver().events.erase(handle);
    return outcome;
}

int cuEventRecord(void *handle, void *stream_handle)
{
    MOCK_CALL
    event *ev = find_event(handle);

    if ((ev == nullptr) || (ev->owner != current_context())) {
        return driver().violation("recorded an event outside its context");
    }

    stream_handle   = allow_default_stream(stream_handle);
    ev->recorded_on = find_stream(stream_handle);
    ev->is_done     = std::make_shared<bool>(false);
    ev->done_at     = std::make_shared<std::chrono::steady_clock::time_point>();
    return enqueue(stream_handle,
                   {{},
                    [is_done = ev->is_done, done_at = ev->done_at] {
                        *is_done = true;
                        *done_at = std::chrono::steady_clock::now();
                    },
                    true});
}

int cuEventQuery(void *handle)
{
    MOCK_CALL
    const event *ev = find_event(handle);

    return (ev == nullptr) ?
                   ERROR_INVALID_HANDLE :
                   poll(ev->recorded_on, [=] { return *ev->is_done; });
}

int cuEventElapsedTime(float *milliseconds, void *from_handle, void *to_handle)
{
    MOCK_CALL
    const event *from = find_event(from_handle);
    const event *to   = find_event(to_handle);

    for (const event *ev : {from, to}) {
        if ((ev == nullptr) || !ev->is_timed || !ev->done_at || !*ev->is_done) {
            return driver().violation("timed an event that has no time");
        }
    }

    *milliseconds = std::chrono::duration<float, std::milli>(*to->done_at -
                                                             *from->done_at)
                            .count();
    return 0;
}

/* The CPU's address for one side of a DMA. The range is not checked if it
 * starts in pageable memory. */
static char *dma_address(uint64_t address, size_t length)
{
    return (find_memory(address) != nullptr) ?
                   find_backing(address, length) :
                   reinterpret_cast<char *>(address);
}

int cuMemcpyAsync(uint64_t dst, uint64_t src, size_t length, void *handle)
{
    MOCK_CALL
    const memory_entry *target = find_memory(dst);
    char *to                   = dma_address(dst, length);
    const char *from           = dma_address(src, length);

    if ((to == nullptr) || (from == nullptr) ||
        ((target != nullptr) && target->second.is_read_only)) {
        return driver().violation("copied past the end of an allocation or pin",
                                  UCT_CUDA_ERROR_INVALID_VALUE);
    }

    const bool knows_dst = (target != nullptr);
    const bool knows_src = (find_memory(src) != nullptr);
    /*
     * Lets a test prove that a tool's check of the bytes would notice an error
     */
    const bool corrupts = knows_dst && !target->second.is_host() &&
                          (getenv("GPU_MOCK_CORRUPTS") != nullptr);
    const auto copy = [=] {
        if ((knows_dst && (to != find_backing(dst, length))) ||
            (knows_src && (from != find_backing(src, length)))) {
            driver().violation("freed or unpinned memory under a copy");
        } else {
            memcpy(to, from, length);
            to[length / 2] = char(to[length / 2] + corrupts);
        }
    };

    return enqueue(handle, {{}, copy});
}
