/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A mock CUDA driver, libcuda.so.1, for machines with no GPU. hip.cc builds a
 * mock HIP runtime on it. Tests control both through controls.h.
 *
 * Like a real driver it is asynchronous, and its device memory faults when the
 * CPU touches it. A call that would crash a real driver or give wrong bytes is
 * recorded as a violation, which fails the test. Any surprising behaviour here
 * was observed on a real driver.
 *
 * To add a driver function, define it in the file for its topic, and start it
 * with MOCK_CALL or MOCK_FINAL_CALL. If only tests call it, also list it in
 * cuda_test_api.h.
 */

#ifndef TEST_MOCK_H_
#define TEST_MOCK_H_

#include "controls.h"
#include "cuda_test_api.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#define MOCK_DECLARE(_name, ...) \
    __attribute__((visibility("default"))) int _name(__VA_ARGS__);

#define MOCK_DECLARE_CONTROL(_name, ...) \
    MOCK_DECLARE(gpu_mock_##_name, __VA_ARGS__)

extern "C" {
UCT_REPLAY_CU_FUNCTIONS(MOCK_DECLARE)
UCT_REPLAY_CU_LATER_FUNCTIONS(MOCK_DECLARE)
CUDA_TEST_FUNCTIONS(MOCK_DECLARE)
GPU_MOCK_CONTROLS(MOCK_DECLARE_CONTROL)
}

/* Starts a driver function: takes the lock, and returns at once if a test has
 * made this call fail */
#define MOCK_CALL \
    std::unique_lock<std::mutex> guard(driver().lock); \
    if (const int injected = driver().inject(__func__)) { \
        return injected; \
    }

/* The same for a function that waits or cleans up. It does its work even when
 * it is made to fail, and then returns "outcome". */
#define MOCK_FINAL_CALL \
    std::unique_lock<std::mutex> guard(driver().lock); \
    const int outcome = driver().inject(__func__)

enum {
    NUM_DEVICES           = 2,
    ERROR_INVALID_HANDLE  = 400,
    ERROR_NOT_FOUND       = 500,
    ERROR_ILLEGAL_ADDRESS = 700,
    ERROR_NOT_REGISTERED  = 713,
    ERROR_CAPTURE_BROKEN  = 901,
    ERROR_UNKNOWN         = 999
};

constexpr size_t DEVICE_CAPACITY = size_t(16) << 30;
constexpr uint32_t FATBIN_MAGIC  = 0xba55ed50;

struct context {
    int ordinal          = 0;
    uint64_t id          = 0; /* zero once destroyed */
    unsigned num_retains = 0;
    uint64_t kept_byte   = 0; /* the ROCm engine's one-byte allocation */
    unsigned flags       = 1; /* nonzero, as if the program had set some */
    void *default_stream = nullptr; /* made at its first use */
    context *parent      = nullptr; /* of a green context */
};

enum class memory_kind {
    DEVICE,
    MANAGED,
    POOL,
    VMM,
    PINNED,
    HOST_ALLOC
};

/* An allocation, or a pin of the program's host memory */
struct memory {
    memory_kind kind;
    size_t size;
    char *backing;  /* where the bytes really are */
    context *owner; /* null for pool and VMM memory */
    int ordinal;
    bool is_read_only   = false;
    bool is_stale       = false; /* see gpu_mock_remap */
    bool is_synchronous = false;
    bool is_disowned    = false; /* see gpu_mock_disown */
    uint32_t id         = ++last_id;

    static inline uint32_t last_id;

    bool is_host() const
    {
        return (kind == memory_kind::PINNED) ||
               (kind == memory_kind::HOST_ALLOC);
    }
};

/* One item of work on a stream */
struct task {
    std::function<bool()> is_ready; /* if empty, it is always ready */
    std::function<void()> run;
    bool survives_fault = false; /* runs even after a sticky failure */
    bool spins = false; /* is_ready does the work, and soon returns true */
};

struct stream {
    context *owner;
    std::deque<task> tasks;
    bool was_polled = false;
    context *green  = nullptr;
};

struct event {
    context *owner;
    bool is_timed;
    stream *recorded_on           = nullptr;
    std::shared_ptr<bool> is_done = std::make_shared<bool>(true);
    std::shared_ptr<std::chrono::steady_clock::time_point> done_at = nullptr;
};

struct driver_state {
    std::mutex lock;
    std::condition_variable has_work;

    context primary[NUM_DEVICES];
    std::deque<context> created;
    uint64_t last_context_id = 0;
    std::map<uint64_t, memory> memories;
    std::map<uint64_t, size_t> reservations;
    std::map<void *, std::unique_ptr<stream>> streams;
    std::map<void *, std::unique_ptr<event>> events;
    std::map<void *, context *> modules;
    std::deque<std::string> violations;

    int pid  = 0; /* of the process that called cuInit */
    int pace = getenv("GPU_MOCK_IS_PROMPT") ? GPU_MOCK_PROMPT : GPU_MOCK_FREE;
    std::string failing_function;
    unsigned calls_to_failure = 0;
    bool is_failure_sticky    = false;
    bool has_failed           = false;
    bool is_broken            = false;

    /* The stream that is capturing a graph */
    void *capturing        = nullptr;
    bool is_capture_broken = false;

    /* Counts a call, and returns the error that it should fail with, or zero */
    int inject(const char *function);

    /* Records a misuse of the driver, and returns result */
    int violation(const std::string &text, int result = ERROR_INVALID_HANDLE);
};

driver_state &driver();

/* Set during a call to the HIP mock, so that inject() counts it only once */
extern thread_local bool is_in_hip_call;

/*
 * context.cc: the current context, or null if there is none or it is destroyed
 */
context *current_context();

/* The green context that is current, or null. current_context() then gives its
 * parent. */
context *current_green_context();

/* Call this in a function that is forbidden during a graph capture. It breaks
 * any capture in progress, unless the thread's capture mode is relaxed. */
void disturb_capture();

/* memory.cc: the allocation or pin that contains an address, or null */
using memory_entry = std::pair<const uint64_t, memory>;
memory_entry *find_memory(uint64_t address);

/* What a device adds to the host address of pinned memory */
uint64_t dev_offset(int ordinal);

/* Where a range's bytes are. Null unless it lies in one allocation or pin. */
char *find_backing(uint64_t address, size_t length);

void release_memories(const context *owner);
char *map_anonymous(size_t size, int protection);
int free_allocation(uint64_t address);

/* sharing.cc: the start and size of the VMM mapping at an address */
std::pair<uint64_t, size_t> find_mapping(uint64_t address);

/* The number of VMM handles, VMM mappings and imported objects */
size_t count_shared_objects();

/* kernels.cc: translates an address that a kernel uses to one that the CPU can
 * use. Returns zero if a kernel could not access the range. */
uint64_t kernel_address(const context *ctx, uint64_t address, size_t length,
                        bool writes);

struct launch {
    const context *ctx;
    void **arguments; /* valid only during the launch */
    unsigned grid_x;
    unsigned grid_y;
};

/* linger.cc: the lingering kernel's task */
task linger_kernel(const launch &call);

/* sampler.cc: the tasks of a sampler's kernels */
task sample_kernel(const launch &call);
task update_kernel(const launch &call);
task exchange_kernel(const launch &call);
task append_kernel(const launch &call);

/* stream.cc: queues a task on a stream */
int enqueue(void *handle, task work);

/* Only the few calls that may use the default stream pass their handle through
 * this */
void *allow_default_stream(void *handle);

/* Runs every task that can run on a context's streams, or with null on all */
void drain_streams(const context *owner);

/* Handles are never reused, so that a dangling one is always caught */
void *new_handle();

#endif
