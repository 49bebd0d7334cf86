/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A mock HIP runtime, built on the CUDA mock's functions. Where HIP behaves
 * differently, this follows the source of HIP 5.2.3, 6.4.3 and 7.
 *
 * HIP_MOCK_VERSION sets the release to imitate, such as "5.2". The default is
 * "7.2". HIP_MOCK_DEVICES sets the number of GPUs, 1 or 2.
 */

#include "mock.h"

#include <hip/hip_runtime_api.h>

#include <cstring>
#include <utility>

/* Like MOCK_CALL, but does not keep the driver's lock */
#define HIP_CALL \
    const hip_call call(__func__); \
    if (call.injected != 0) { \
        return call.finish(0); \
    }

/* Like MOCK_FINAL_CALL, but does not keep the driver's lock */
#define HIP_FINAL_CALL const hip_call call(__func__)

static constexpr uint64_t PLACEHOLDER_START = 0x100;

static thread_local int current_device;
/* Stays set until it is read, as in HIP 7. HIP 5 and 6 replace it in every
 * call, but that would hide an error that the engine forgets to clear. */
static thread_local hipError_t last_error;
/* Pins that overlap an earlier pin. HIP accepts such a pin, but it only hides
 * the earlier one from look-ups, and the device cannot use it. */
static auto &overlays = *new std::map<uint64_t, memory>;

static int version()
{
    static const int number = [] {
        char *rest;
        const long major = strtol(getenv("HIP_MOCK_VERSION") ?: "7.2", &rest,
                                  10);

        return int((major * 10000000) +
                   (strtol(rest + 1, nullptr, 10) * 100000));
    }();

    return number;
}

static int num_devices()
{
    static const int count =
            (strcmp(getenv("HIP_MOCK_DEVICES") ?: "", "1") == 0) ? 1 :
                                                                   NUM_DEVICES;

    return count;
}

/* Before HIP 7, even "not ready" becomes the last error */
static bool is_error(hipError_t result)
{
    return (result != hipSuccess) &&
           ((result != hipErrorNotReady) || (version() < 70000000));
}

namespace {
/* Counts one HIP call for failure injection. The CUDA mock's functions that it
 * calls meanwhile are neither counted nor made to fail. */
struct hip_call {
    explicit hip_call(const char *function)
    {
        const std::lock_guard<std::mutex> guard(driver().lock);

        injected       = driver().inject(function);
        is_in_hip_call = true;
    }

    ~hip_call()
    {
        is_in_hip_call = false;
    }

    /* HIP's error codes have the same numbers as CUDA's */
    hipError_t finish(int result) const
    {
        const auto error = hipError_t((result != 0) ? result : injected);

        last_error = is_error(error) ? error : last_error;
        return error;
    }

    int injected;
};
} // namespace

/* Makes the current device's primary context current in the CUDA mock, and
 * creates that context if necessary */
static void bind()
{
    void *handle;

    cuDevicePrimaryCtxRetain(&handle, current_device);
    cuCtxSetCurrent(handle);
}

/*
 * Like HIP, considers only the last range that starts at or before the address
 */
static const memory_entry *look_up(uint64_t address)
{
    const memory_entry *nearest = nullptr;

    for (const auto *ranges : {&driver().memories, &overlays}) {
        const auto next = ranges->upper_bound(address);

        if ((next != ranges->begin()) &&
            ((nearest == nullptr) ||
             (std::prev(next)->first > nearest->first))) {
            nearest = &*std::prev(next);
        }
    }

    return ((nearest != nullptr) &&
            ((address - nearest->first) < nearest->second.size)) ?
                   nearest :
                   nullptr;
}

template<typename T> static void set(void *value, T to)
{
    memcpy(value, &to, sizeof(to));
}

static void describe(hipPointer_attribute attribute, void *value,
                     uint64_t address, uint64_t start, const memory &mem)
{
    const bool is_managed = (mem.kind == memory_kind::MANAGED);

    switch (attribute) {
    case HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return set(value, start);
    case HIP_POINTER_ATTRIBUTE_RANGE_SIZE:
        return set(value, uint32_t(mem.size));
    case HIP_POINTER_ATTRIBUTE_BUFFER_ID:
        return set(value, mem.id);
    case HIP_POINTER_ATTRIBUTE_HOST_POINTER:
        return set(value, (mem.is_host() || is_managed) ? address : 0);
    case HIP_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return set(value,
                   address + (mem.is_host() ? dev_offset(current_device) : 0));
    case HIP_POINTER_ATTRIBUTE_IS_MANAGED:
        return set(value, is_managed);
    case HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return set(value, mem.ordinal);
    default:
        driver().violation(
                "asked for an attribute that HIP's releases do not share");
    }
}

/* Before HIP 5.7, this imitates a GPU with XNACK, for which HIP describes any
 * unknown address with a placeholder. Memory from HSA gets that placeholder in
 * every release. */
hipError_t hipDrvPointerGetAttributes(unsigned count,
                                      hipPointer_attribute *attributes,
                                      void **values, hipDeviceptr_t pointer)
{
    HIP_CALL
    const std::lock_guard<std::mutex> guard(driver().lock);
    static const memory placeholder = {memory_kind::DEVICE, SIZE_MAX, nullptr,
                                       nullptr, 0};
    const uint64_t address          = uint64_t(pointer) % dev_offset(1);
    const memory_entry *entry       = look_up(address);

    for (unsigned i = 0; i < count; ++i) {
        if ((entry != nullptr) ? entry->second.is_disowned :
                                 (version() < 50700000)) {
            describe(attributes[i], values[i], address, PLACEHOLDER_START,
                     placeholder);
        } else if (entry != nullptr) {
            describe(attributes[i], values[i], address, entry->first,
                     entry->second);
        }
    }

    return call.finish((pointer == nullptr) ? hipErrorInvalidValue :
                                              hipSuccess);
}

/*
 * With several GPUs, pinned memory belongs to no device, and survives a reset
 */
static void share_among_devices(void *pointer)
{
    const std::lock_guard<std::mutex> guard(driver().lock);

    if (num_devices() > 1) {
        find_memory(uint64_t(pointer))->second.owner = nullptr;
    }
}

hipError_t hipHostRegister(void *pointer, size_t size, unsigned)
{
    HIP_CALL
    bind();
    const int result = cuMemHostRegister_v2(pointer, size, 0);

    if (result == 0) {
        share_among_devices(pointer);
    }

    if (result != UCT_CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) {
        return call.finish(result);
    }

    const std::lock_guard<std::mutex> guard(driver().lock);
    if (look_up(uint64_t(pointer)) != nullptr) {
        return call.finish(driver().violation(
                "pinned from within a pin, which breaks that"));
    }

    overlays[uint64_t(pointer)] = {memory_kind::PINNED, size, nullptr, nullptr,
                                   current_device};
    return hipSuccess;
}

hipError_t hipHostUnregister(void *pointer)
{
    HIP_FINAL_CALL;
    std::unique_lock<std::mutex> guard(driver().lock);
    const bool was_overlay = overlays.erase(uint64_t(pointer)) > 0;

    guard.unlock();
    return call.finish(was_overlay ? 0 : cuMemHostUnregister(pointer));
}

hipError_t hipHostMalloc(void **pointer, size_t size, unsigned)
{
    HIP_CALL
    bind();
    const int result = cuMemHostAlloc(pointer, size, 0);

    if (result == 0) {
        share_among_devices(*pointer);
    }

    return call.finish(result);
}

hipError_t hipMalloc(void **pointer, size_t size)
{
    HIP_CALL
    bind();
    const int result = cuMemAlloc_v2(reinterpret_cast<uint64_t *>(pointer),
                                     size);
    const std::lock_guard<std::mutex> guard(driver().lock);

    /* The engine allocates one byte on each device to detect a reset, and never
     * frees it. That is not a leak. */
    if ((result == 0) && (size == 1) && (current_context()->kept_byte == 0)) {
        current_context()->kept_byte = uint64_t(*pointer);
    }

    return call.finish(result);
}

hipError_t hipRuntimeGetVersion(int *number)
{
    *number = version();
    return hipSuccess;
}

hipError_t hipGetDeviceCount(int *count)
{
    HIP_CALL
    *count = (strcmp(getenv("HIP_VISIBLE_DEVICES") ?: "", "-1") == 0) ?
                     0 :
                     num_devices();
    return call.finish((*count == 0) ? hipErrorNoDevice : hipSuccess);
}

hipError_t hipInit(unsigned)
{
    HIP_CALL
    cuInit(0);
    return hipSuccess;
}

hipError_t hipGetLastError()
{
    return std::exchange(last_error, hipSuccess);
}

hipError_t hipPeekAtLastError()
{
    return last_error;
}

const char *hipGetErrorName(hipError_t error)
{
    return (error == hipErrorNoDevice) ? "hipErrorNoDevice" :
                                         "hipErrorOfTheMock";
}

/* The bytes of a HIP UUID are hexadecimal digits in ASCII */
hipError_t hipDeviceGetUuid(hipUUID *uuid, hipDevice_t ordinal)
{
    HIP_CALL
    memset(uuid->bytes, 'a' + ordinal, sizeof(uuid->bytes));
    return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char *name, int max, int ordinal)
{
    HIP_CALL
    snprintf(name, max, "0000:%02x:00.0", 0xd0 + ordinal);
    return hipSuccess;
}

hipError_t hipGetDevice(int *ordinal)
{
    HIP_CALL
    *ordinal = current_device;
    return hipSuccess;
}

hipError_t hipSetDevice(int ordinal)
{
    HIP_FINAL_CALL;
    if ((ordinal < 0) || (ordinal >= num_devices())) {
        return call.finish(hipErrorInvalidDevice);
    }

    current_device = ordinal;
    return call.finish(0);
}

/* Restoring a stricter mode takes effect even when the call is made to fail */
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode)
{
    HIP_FINAL_CALL;
    if ((call.injected == 0) || (*mode != hipStreamCaptureModeRelaxed)) {
        cuThreadExchangeStreamCaptureMode(reinterpret_cast<int *>(mode));
    }

    return call.finish(0);
}

int hipGetStreamDeviceId(hipStream_t handle)
{
    const std::lock_guard<std::mutex> guard(driver().lock);
    const auto found = driver().streams.find(handle);

    return (found == driver().streams.end()) ? -1 :
                                               found->second->owner->ordinal;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image)
{
    HIP_CALL
    const std::string magic = "__CLANG_OFFLOAD_BUNDLE__";

    bind();
    return call.finish(
            (memcmp(image, magic.data(), magic.size()) != 0) ?
                    hipErrorInvalidImage :
                    cuModuleLoadData(reinterpret_cast<void **>(module),
                                     &FATBIN_MAGIC));
}

hipError_t hipStreamAddCallback(hipStream_t handle,
                                hipStreamCallback_t callback, void *arg,
                                unsigned)
{
    HIP_CALL
    bind();
    const std::lock_guard<std::mutex> guard(driver().lock);

    return call.finish(
            enqueue(handle,
                    {{}, [=] { callback(handle, hipSuccess, arg); }, true}));
}

/* HIP 5.7 refuses to poll or wait for any stream while one is capturing,
 * whatever the thread's capture mode. The mock does so for all of HIP 5. */
static bool refuses_streams()
{
    const std::lock_guard<std::mutex> guard(driver().lock);

    return (version() < 60000000) && (driver().capturing != nullptr);
}

/* The remaining functions only forward to the CUDA mock */

#define FORWARD(_signature, _call) \
    hipError_t _signature \
    { \
        HIP_CALL \
        return call.finish(_call); \
    }

#define FORWARD_ON_DEVICE(_signature, _call) \
    FORWARD(_signature, (bind(), _call))

#define FORWARD_FINAL(_signature, _call) \
    hipError_t _signature \
    { \
        HIP_FINAL_CALL; \
        return call.finish(_call); \
    }

/* clang-format off */
FORWARD(hipDeviceGetName(char *name, int max, hipDevice_t ordinal),
        cuDeviceGetName(name, max, ordinal))
FORWARD(hipDeviceGetAttribute(int *value, hipDeviceAttribute_t, int ordinal),
        cuDeviceGetAttribute(value, 0, ordinal))
FORWARD(hipDeviceGetStreamPriorityRange(int *lowest, int *highest),
        cuCtxGetStreamPriorityRange(lowest, highest))
FORWARD(hipDevicePrimaryCtxGetState(hipDevice_t ordinal, unsigned *flags, int *is_active),
        cuDevicePrimaryCtxGetState(ordinal, flags, is_active))
FORWARD(hipDeviceReset(), cuDevicePrimaryCtxReset_v2(current_device))
FORWARD(hipHostFree(void *pointer), cuMemFreeHost(pointer))
FORWARD(hipStreamQuery(hipStream_t handle),
        refuses_streams() ? hipErrorStreamCaptureUnsupported : cuStreamQuery(handle))
FORWARD(hipStreamIsCapturing(hipStream_t handle, hipStreamCaptureStatus *status),
        cuStreamIsCapturing(handle, (int*)status))
FORWARD(hipStreamBeginCapture(hipStream_t handle, hipStreamCaptureMode mode),
        cuStreamBeginCapture_v2(handle, mode))
FORWARD(hipStreamEndCapture(hipStream_t handle, hipGraph_t *graph),
        cuStreamEndCapture(handle, (void**)graph))
FORWARD(hipGraphDestroy(hipGraph_t graph), cuGraphDestroy(graph))
FORWARD(hipEventQuery(hipEvent_t handle), cuEventQuery(handle))
FORWARD(hipEventElapsedTime(float *milliseconds, hipEvent_t from, hipEvent_t to),
        cuEventElapsedTime(milliseconds, from, to))
FORWARD(hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name),
        cuModuleGetFunction((void**)function, module, name))

FORWARD_ON_DEVICE(hipMallocManaged(void **pointer, size_t size, unsigned flags),
                  cuMemAllocManaged((uint64_t*)pointer, size, flags))
FORWARD_ON_DEVICE(hipMallocAsync(void **pointer, size_t size, hipStream_t handle),
                  cuMemAllocAsync((uint64_t*)pointer, size, handle))
FORWARD_ON_DEVICE(hipMemcpyAsync(void *dst, const void *src, size_t length, hipMemcpyKind,
                                 hipStream_t handle),
                  cuMemcpyAsync(uint64_t(dst), uint64_t(src), length, handle))
FORWARD_ON_DEVICE(hipStreamCreateWithPriority(hipStream_t *handle, unsigned flags, int priority),
                  cuStreamCreateWithPriority((void**)handle, flags, priority))
FORWARD_ON_DEVICE(hipStreamWaitEvent(hipStream_t handle, hipEvent_t awaited, unsigned flags),
                  cuStreamWaitEvent(handle, awaited, flags))
FORWARD_ON_DEVICE(hipStreamWaitValue32(hipStream_t handle, void *word, uint32_t value,
                                       unsigned flags, uint32_t),
                  cuStreamWaitValue32_v2(handle, uint64_t(word) + dev_offset(current_device),
                                         value, flags))
FORWARD_ON_DEVICE(hipEventCreateWithFlags(hipEvent_t *handle, unsigned flags),
                  cuEventCreate((void**)handle, flags))
FORWARD_ON_DEVICE(hipEventRecord(hipEvent_t handle, hipStream_t stream_handle),
                  cuEventRecord(handle, stream_handle))
FORWARD_ON_DEVICE(hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                        unsigned, unsigned threads, unsigned, unsigned, unsigned,
                                        hipStream_t handle, void **arguments, void**),
                  cuLaunchKernel(function, grid_x, grid_y, 1, threads, 1, 1, 0, handle, arguments,
                                 nullptr))

FORWARD_FINAL(hipFree(void *pointer), cuMemFree_v2(uint64_t(pointer)))
FORWARD_FINAL(hipStreamSynchronize(hipStream_t handle),
              refuses_streams() ? hipErrorStreamCaptureUnsupported : cuStreamSynchronize(handle))
FORWARD_FINAL(hipStreamDestroy(hipStream_t handle), cuStreamDestroy_v2(handle))
FORWARD_FINAL(hipEventDestroy(hipEvent_t handle), cuEventDestroy_v2(handle))
FORWARD_FINAL(hipModuleUnload(hipModule_t module), cuModuleUnload(module))
/* clang-format on */
