/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The CUDA driver, loaded at run time. The few declarations that we need are
 * repeated here, so that the project builds without the toolkit. If cuda.h is
 * installed, test/cuda_header_check.cc checks them against it.
 */

#ifndef UCT_REPLAY_CUDA_DRIVER_H_
#define UCT_REPLAY_CUDA_DRIVER_H_

#include <ucs/config/types.h>
#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

typedef void (*uct_replay_cu_callback_t)(void *stream, int result, void *arg);

/* CUmemLocation */
typedef struct {
    int type;
    int ordinal;
} uct_replay_cu_location_t;

/* CUmemAllocationProp */
typedef struct {
    int type;
    int handle_types;
    uct_replay_cu_location_t location;
    uint64_t unused[2];
} uct_replay_cu_allocation_t;

/* CUmemAccessDesc */
typedef struct {
    uct_replay_cu_location_t location;
    int flags;
} uct_replay_cu_access_t;

typedef union {
    int fd;
    void *unused[2];
} uct_replay_cu_external_handle_t;

/* CUDA_EXTERNAL_MEMORY_HANDLE_DESC */
typedef struct {
    int type;
    uct_replay_cu_external_handle_t handle;
    uint64_t size;
    unsigned flags;
    unsigned unused[16];
} uct_replay_cu_external_memory_t;

/* CUDA_EXTERNAL_MEMORY_BUFFER_DESC */
typedef struct {
    uint64_t offset;
    uint64_t size;
    unsigned unused[17];
} uct_replay_cu_external_buffer_t;

/* CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC */
typedef struct {
    int type;
    uct_replay_cu_external_handle_t handle;
    unsigned unused[17];
} uct_replay_cu_external_semaphore_t;

/* CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS, and _WAIT_PARAMS */
typedef struct {
    uint64_t value;
    uint64_t unused[17];
} uct_replay_cu_semaphore_step_t;

/* clang-format off */
#define UCT_REPLAY_CU_CONSTANTS(_each) \
    _each(CUDA_SUCCESS, 0) \
    _each(CUDA_ERROR_INVALID_VALUE, 1) \
    _each(CUDA_ERROR_OUT_OF_MEMORY, 2) \
    _each(CUDA_ERROR_NOT_INITIALIZED, 3) \
    _each(CUDA_ERROR_DEINITIALIZED, 4) \
    _each(CUDA_ERROR_NO_DEVICE, 100) \
    _each(CUDA_ERROR_INVALID_CONTEXT, 201) \
    _each(CUDA_ERROR_NOT_READY, 600) \
    _each(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709) \
    _each(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712) \
    _each(CUDA_ERROR_NOT_SUPPORTED, 801) \
    _each(CU_CTX_SYNC_MEMOPS, 0x80) \
    _each(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
    _each(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 33) \
    _each(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 34) \
    _each(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 50) \
    _each(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 103) \
    _each(CU_DEVICE_ATTRIBUTE_TIMELINE_SEMAPHORE_INTEROP_SUPPORTED, 114) \
    _each(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, 122) \
    _each(CU_POINTER_ATTRIBUTE_CONTEXT, 1) \
    _each(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
    _each(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3) \
    _each(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6) \
    _each(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8) \
    _each(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
    _each(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
    _each(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12) \
    _each(CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, 16) \
    _each(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, 17) \
    _each(CU_POINTER_ATTRIBUTE_MAPPING_SIZE, 18) \
    _each(CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, 19) \
    _each(CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ, 1) \
    _each(CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE, 3) \
    _each(CU_MEMORYTYPE_HOST, 1) \
    _each(CU_MEMORYTYPE_DEVICE, 2) \
    _each(CU_MEMHOSTREGISTER_PORTABLE, 1) \
    _each(CU_MEMHOSTREGISTER_DEVICEMAP, 2) \
    _each(CU_MEMHOSTREGISTER_READ_ONLY, 8) \
    _each(CU_MEM_ATTACH_GLOBAL, 1) \
    _each(CU_MEM_ALLOCATION_TYPE_PINNED, 1) \
    _each(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 1) \
    _each(CU_MEM_LOCATION_TYPE_DEVICE, 1) \
    _each(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3) \
    _each(CU_MEM_ALLOC_GRANULARITY_MINIMUM, 0) \
    _each(CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD, 1) \
    _each(CUDA_EXTERNAL_MEMORY_DEDICATED, 1) \
    _each(CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD, 9) \
    _each(CU_STREAM_WAIT_VALUE_GEQ, 0) \
    _each(CU_STREAM_NON_BLOCKING, 1) \
    _each(CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
    _each(CU_EVENT_DISABLE_TIMING, 2)

/* Listed by exported name. Handles are void pointers and enums are ints. */
#define UCT_REPLAY_CU_FUNCTIONS(_each) \
    _each(cuInit, unsigned) \
    _each(cuGetErrorName, int, const char**) \
    _each(cuDriverGetVersion, int*) \
    _each(cuDeviceGetCount, int*) \
    _each(cuDeviceGetName, char*, int, int) \
    _each(cuDeviceGetUuid_v2, void*, int) \
    _each(cuDeviceGetAttribute, int*, int, int) \
    _each(cuDevicePrimaryCtxGetState, int, unsigned*, int*) \
    _each(cuDevicePrimaryCtxRetain, void**, int) \
    _each(cuDevicePrimaryCtxRelease_v2, int) \
    _each(cuCtxGetCurrent, void**) \
    _each(cuCtxGetDevice, int*) \
    _each(cuCtxGetFlags, unsigned*) \
    _each(cuCtxGetId, void*, unsigned long long*) \
    _each(cuCtxGetStreamPriorityRange, int*, int*) \
    _each(cuCtxPushCurrent_v2, void*) \
    _each(cuCtxPopCurrent_v2, void**) \
    _each(cuThreadExchangeStreamCaptureMode, int*) \
    _each(cuPointerGetAttributes, unsigned, int*, void**, uint64_t) \
    _each(cuPointerSetAttribute, const void*, int, uint64_t) \
    _each(cuMemAlloc_v2, uint64_t*, size_t) \
    _each(cuMemAllocManaged, uint64_t*, size_t, unsigned) \
    _each(cuMemFree_v2, uint64_t) \
    _each(cuMemHostRegister_v2, void*, size_t, unsigned) \
    _each(cuMemHostUnregister, void*) \
    _each(cuMemGetAllocationGranularity, size_t*, \
          const uct_replay_cu_allocation_t*, int) \
    _each(cuMemCreate, uint64_t*, size_t, const uct_replay_cu_allocation_t*, \
          uint64_t) \
    _each(cuMemRelease, uint64_t) \
    _each(cuMemAddressReserve, uint64_t*, size_t, size_t, uint64_t, uint64_t) \
    _each(cuMemAddressFree, uint64_t, size_t) \
    _each(cuMemMap, uint64_t, size_t, size_t, uint64_t, uint64_t) \
    _each(cuMemUnmap, uint64_t, size_t) \
    _each(cuMemSetAccess, uint64_t, size_t, const uct_replay_cu_access_t*, \
          size_t) \
    _each(cuMemRetainAllocationHandle, uint64_t*, void*) \
    _each(cuMemGetAllocationPropertiesFromHandle, uct_replay_cu_allocation_t*, \
          uint64_t) \
    _each(cuMemExportToShareableHandle, void*, uint64_t, int, uint64_t) \
    _each(cuMemImportFromShareableHandle, uint64_t*, void*, int) \
    _each(cuImportExternalMemory, void**, \
          const uct_replay_cu_external_memory_t*) \
    _each(cuExternalMemoryGetMappedBuffer, uint64_t*, void*, \
          const uct_replay_cu_external_buffer_t*) \
    _each(cuDestroyExternalMemory, void*) \
    _each(cuImportExternalSemaphore, void**, \
          const uct_replay_cu_external_semaphore_t*) \
    _each(cuSignalExternalSemaphoresAsync, void* const*, \
          const uct_replay_cu_semaphore_step_t*, unsigned, void*) \
    _each(cuWaitExternalSemaphoresAsync, void* const*, \
          const uct_replay_cu_semaphore_step_t*, unsigned, void*) \
    _each(cuDestroyExternalSemaphore, void*) \
    _each(cuMemcpyAsync, uint64_t, uint64_t, size_t, void*) \
    _each(cuStreamCreateWithPriority, void**, unsigned, int) \
    _each(cuStreamDestroy_v2, void*) \
    _each(cuStreamGetCtx, void*, void**) \
    _each(cuStreamIsCapturing, void*, int*) \
    _each(cuStreamQuery, void*) \
    _each(cuStreamSynchronize, void*) \
    _each(cuStreamWaitEvent, void*, void*, unsigned) \
    _each(cuStreamWriteValue32_v2, void*, uint64_t, uint32_t, unsigned) \
    _each(cuStreamWriteValue64_v2, void*, uint64_t, uint64_t, unsigned) \
    _each(cuStreamWaitValue64_v2, void*, uint64_t, uint64_t, unsigned) \
    _each(cuStreamAddCallback, void*, uct_replay_cu_callback_t, void*, \
          unsigned) \
    _each(cuEventCreate, void**, unsigned) \
    _each(cuEventDestroy_v2, void*) \
    _each(cuEventRecord, void*, void*) \
    _each(cuEventQuery, void*) \
    _each(cuEventElapsedTime, float*, void*, void*) \
    _each(cuModuleLoadData, void**, const void*) \
    _each(cuModuleUnload, void*) \
    _each(cuModuleGetFunction, void**, void*, const char*) \
    _each(cuLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned, \
          unsigned, unsigned, unsigned, void*, void**, void**)

/* Optional functions, which are NULL in drivers older than 555 */
#define UCT_REPLAY_CU_LATER_FUNCTIONS(_each) \
    _each(cuStreamGetCtx_v2, void*, void**, void**)
/* clang-format on */

/* The handle of the current context's default stream */
#define UCT_CU_STREAM_LEGACY ((void *)1)

#define UCT_REPLAY_CU_CONSTANT(_name, _value) UCT_##_name = (_value),
#define UCT_REPLAY_CU_POINTER(_name, ...)     int (*_name)(__VA_ARGS__);

enum {
    UCT_REPLAY_CU_CONSTANTS(UCT_REPLAY_CU_CONSTANT)
};

typedef struct {
    UCT_REPLAY_CU_FUNCTIONS(UCT_REPLAY_CU_POINTER)
    UCT_REPLAY_CU_LATER_FUNCTIONS(UCT_REPLAY_CU_POINTER)
} uct_replay_cu_t;

/* Usable once uct_replay_cu_load has succeeded */
extern uct_replay_cu_t uct_replay_cu;

/* Call the driver, log any failure, and yield a ucs_status_t */
#define UCT_REPLAY_CU_LOG(_level, _name, ...) \
    uct_replay_cu_status(_level, #_name, uct_replay_cu._name(__VA_ARGS__))

#define UCT_REPLAY_CU(_name, ...) \
    UCT_REPLAY_CU_LOG(UCS_LOG_LEVEL_ERROR, _name, __VA_ARGS__)

/**
 * Load and initialize the driver, once.
 *
 * @return NULL if it has a device, or why not and what to do about it.
 */
const char *uct_replay_cu_load(void);

int uct_replay_cu_num_devices(void);

const char *uct_replay_cu_error_name(int result);

ucs_status_t
uct_replay_cu_status(ucs_log_level_t level, const char *function, int result);

/**
 * Like uct_replay_cu_status, for a call that imports the program's file
 * descriptor. A failure is logged with @a reason, and gives
 * UCS_ERR_INVALID_PARAM.
 */
ucs_status_t
uct_replay_cu_import_status(int result, int fd, const char *reason);

/**
 * Check that a device has a capability. If it does not, log that it cannot do
 * @a what, and return UCS_ERR_UNSUPPORTED.
 */
ucs_status_t
uct_replay_cu_require(int ordinal, int attribute, const char *what);

END_C_DECLS

#endif
