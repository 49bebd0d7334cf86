/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The HIP runtime, loaded when it is first needed. One build works with HIP 5.2
 * to 7, whichever headers it used. The engine must therefore use no HIP
 * structure, no value of hipMemoryType, and no symbol that one of those
 * releases lacks.
 */

#ifndef UCT_REPLAY_ROCM_RUNTIME_H_
#define UCT_REPLAY_ROCM_RUNTIME_H_

#include <ucs/config/types.h>
#include <ucs/type/status.h>

#include <hip/hip_runtime_api.h>

/* Versions as hipRuntimeGetVersion encodes them */
#define UCT_REPLAY_HIP_VERSION(_major, _minor) \
    (((_major) * 10000000) + ((_minor) * 100000))
#define UCT_REPLAY_HIP_MAJOR(_version) ((_version) / 10000000)
#define UCT_REPLAY_HIP_MINOR(_version) (((_version) / 100000) % 100)

/* clang-format off */
#define UCT_REPLAY_HIP_FUNCTIONS(_each) \
    _each(hipGetDeviceCount) \
    _each(hipInit) \
    _each(hipGetErrorName) \
    _each(hipGetLastError) \
    _each(hipPeekAtLastError) \
    _each(hipDeviceGetName) \
    _each(hipDeviceGetUuid) \
    _each(hipDeviceGetPCIBusId) \
    _each(hipDeviceGetAttribute) \
    _each(hipDeviceGetStreamPriorityRange) \
    _each(hipDevicePrimaryCtxGetState) \
    _each(hipGetDevice) \
    _each(hipSetDevice) \
    _each(hipThreadExchangeStreamCaptureMode) \
    _each(hipDrvPointerGetAttributes) \
    _each(hipMalloc) \
    _each(hipMallocManaged) \
    _each(hipFree) \
    _each(hipHostRegister) \
    _each(hipHostUnregister) \
    _each(hipMemcpyAsync) \
    _each(hipStreamCreateWithPriority) \
    _each(hipStreamDestroy) \
    _each(hipStreamIsCapturing) \
    _each(hipGetStreamDeviceId) \
    _each(hipStreamQuery) \
    _each(hipStreamSynchronize) \
    _each(hipStreamWaitEvent) \
    _each(hipStreamAddCallback) \
    _each(hipEventCreateWithFlags) \
    _each(hipEventDestroy) \
    _each(hipEventRecord) \
    _each(hipEventQuery) \
    _each(hipEventElapsedTime) \
    _each(hipModuleLoadData) \
    _each(hipModuleUnload) \
    _each(hipModuleGetFunction) \
    _each(hipModuleLaunchKernel)
/* clang-format on */

#define UCT_REPLAY_HIP_POINTER(_name) __typeof__(_name) *_name;

/* What differs between the supported releases */
typedef struct {
    /* Kernels for another GPU fail to load, and do not end the process */
    int survives_wrong_kernels;
    /* The placeholder range is reported for memory from HSA, and never for
     * pageable memory */
    int placeholder_is_hsa;
    /* A thread's last error stays until it is read. In other releases, every
     * call replaces it, even with "success" or "not ready". */
    int keeps_last_error;
} uct_replay_hip_traits_t;

typedef struct {
    int version;
    uct_replay_hip_traits_t traits;
    UCT_REPLAY_HIP_FUNCTIONS(UCT_REPLAY_HIP_POINTER)
} uct_replay_hip_t;

/* Usable once uct_replay_hip_load has succeeded */
extern uct_replay_hip_t uct_replay_hip;

/*
 * Call the runtime and yield its hipError_t. Make every call that returns one
 * this way, because the thread's last error belongs to the program.
 *
 * A failure of ours is cleared, unless the program has an error that it has not
 * read yet. HIP has then replaced that error with ours, and cannot set it back.
 * We leave ours in its place, so that the program still sees a failure.
 */
#define UCT_REPLAY_HIP_CALL(_name, ...) \
    ({ \
        const int _had_error     = uct_replay_hip_has_unread_error(); \
        const hipError_t _result = uct_replay_hip._name(__VA_ARGS__); \
\
        if ((_result != hipSuccess) && !_had_error) { \
            uct_replay_hip.hipGetLastError(); \
        } \
        _result; \
    })

/* The same, but log any failure, and yield a ucs_status_t */
#define UCT_REPLAY_HIP_LOG(_level, _name, ...) \
    uct_replay_hip_status(_level, #_name, \
                          UCT_REPLAY_HIP_CALL(_name, __VA_ARGS__))

#define UCT_REPLAY_HIP(_name, ...) \
    UCT_REPLAY_HIP_LOG(UCS_LOG_LEVEL_ERROR, _name, __VA_ARGS__)

/* The same, but do not log, and yield NULL or the name of the error */
#define UCT_REPLAY_HIP_TRY(_name, ...) \
    uct_replay_hip_problem(UCT_REPLAY_HIP_CALL(_name, __VA_ARGS__))

static inline int uct_replay_hip_has_unread_error(void)
{
    return uct_replay_hip.traits.keeps_last_error &&
           (uct_replay_hip.hipPeekAtLastError() != hipSuccess);
}

typedef enum {
    UCT_REPLAY_HIP_RUNNING,
    /* In a forked child, where the runtime would still describe the parent's
     * memory */
    UCT_REPLAY_HIP_FORKED,
    /* At exit. The runtime's destructors may have run, and it does not check
     * for that. */
    UCT_REPLAY_HIP_EXITING
} uct_replay_hip_state_t;

/* library.c */

int uct_replay_hip_library_is_loaded(void);

/**
 * Open the runtime and fill in its version and its functions.
 *
 * @return Zero on failure, with the reason and what to do in @a problem.
 */
int uct_replay_hip_library_open(uct_replay_hip_t *hip, char *problem,
                                size_t max);

/* runtime.c */

/**
 * Load and initialize the runtime, once.
 *
 * @return NULL if it has a device, or why not and what to do about it.
 */
const char *uct_replay_hip_load(void);

int uct_replay_hip_num_devices(void);

/**
 * HIP may be called only while the state is UCT_REPLAY_HIP_RUNNING.
 */
uct_replay_hip_state_t uct_replay_hip_state(void);

/**
 * @return NULL on success, or the name of the error.
 */
const char *uct_replay_hip_problem(hipError_t result);

ucs_status_t uct_replay_hip_status(ucs_log_level_t level, const char *function,
                                   hipError_t result);

#endif
