/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A CUDA driver for machines with no GPU. It is asynchronous, its device memory
 * faults when the CPU touches it, and it records each use that a real driver
 * would answer with a crash or with wrong bytes. Where its behaviour is
 * surprising, that was seen on a real driver.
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

/* Opens a function that may be made to fail */
#define MOCK_CALL \
    std::unique_lock<std::mutex> guard(driver().lock); \
    if (const int injected = driver().inject(__func__)) { \
        return injected; \
    }

/* Opens one that cannot be undone: it does its work, whatever it returns */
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
    int ordinal        = 0;
    uint64_t id        = 0; /* zero once destroyed */
    unsigned num_holds = 0;
    uint64_t kept_byte = 0; /* an allocation that is no leak */
    unsigned flags     = 1; /* any that a program might have set */
};

enum class memory_kind {
    DEVICE,
    MANAGED,
    POOL,
    VMM,
    PINNED,
    HOST_ALLOC
};

struct memory {
    memory_kind kind;
    size_t size;
    char *backing;
    context *owner; /* null for pool and VMM memory */
    int ordinal;
    bool is_read_only = false;
    bool is_stale     = false;
    bool is_disowned  = false;
    uint32_t id       = ++last_id;

    static inline uint32_t last_id;

    bool is_host() const
    {
        return (kind == memory_kind::PINNED) ||
               (kind == memory_kind::HOST_ALLOC);
    }
};

struct task {
    std::function<bool()> is_ready; /* may be empty */
    std::function<void()> run;
    bool survives_fault = false;
};

struct stream {
    context *owner;
    std::deque<task> tasks;
    bool was_polled = false;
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

    int pid  = 0; /* that initialized the driver */
    int pace = GPU_MOCK_FREE;
    std::string failing_function;
    unsigned calls_to_failure = 0;
    bool is_failure_sticky    = false;
    bool has_failed           = false;
    bool is_broken            = false;
    void *capturing           = nullptr; /* the stream */
    bool is_capture_broken    = false;

    int inject(const char *function);
    int violation(const std::string &text, int result = ERROR_INVALID_HANDLE);
};

driver_state &driver();

/* Set by the HIP double, which has counted the call already */
extern thread_local bool is_within_a_call;

/* context.cc: the live context that is current, or null */
context *current_context();
/* For a call that a graph capture forbids */
void disturb_capture();

/* memory.cc */
using memory_entry = std::pair<const uint64_t, memory>;
memory_entry *find_memory(uint64_t address);
/* What a device adds to the address of pinned memory */
uint64_t host_alias(int ordinal);
/* Null unless the range lies in one allocation or pin */
char *find_backing(uint64_t address, size_t length);
void release_memories(const context *owner);
char *map_anonymous(size_t size, int protection);
int free_allocation(uint64_t address);

/* sharing.cc: the start and size of the VMM mapping at an address */
std::pair<uint64_t, size_t> find_mapping(uint64_t address);
size_t count_shared_objects();

/* kernels.cc: where the CPU finds what a kernel would reach, or zero */
uint64_t
kernel_side(const context *ctx, uint64_t address, size_t length, bool writes);

/* stream.cc */
int enqueue(void *handle, task work);
void drain_streams(const context *owner);
/* Handles are never used twice, so that a dangling one is always caught */
void *new_handle();

#endif
