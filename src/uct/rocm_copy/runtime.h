/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The HIP runtime, loaded when it is first needed. One build works with HIP 5.2
 * to 6, whichever headers it used. The engine must therefore use no HIP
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

typedef struct {
    int version;
    UCT_REPLAY_HIP_FUNCTIONS(UCT_REPLAY_HIP_POINTER)
} uct_replay_hip_t;

/* Usable once uct_replay_hip_load has succeeded */
extern uct_replay_hip_t uct_replay_hip;

/* Call the runtime, log any failure, and yield a ucs_status_t */
#define UCT_REPLAY_HIP_LOG(_level, _name, ...) \
    uct_replay_hip_status(_level, #_name, uct_replay_hip._name(__VA_ARGS__))

#define UCT_REPLAY_HIP(_name, ...) \
    UCT_REPLAY_HIP_LOG(UCS_LOG_LEVEL_ERROR, _name, __VA_ARGS__)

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
 * Open the runtime and fill in the table of functions.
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
 * Pass every HIP result through this function or the next. They clear HIP's
 * last error, which the program would otherwise see as its own.
 *
 * @return NULL on success, or the name of the error.
 */
const char *uct_replay_hip_problem(hipError_t result);

ucs_status_t uct_replay_hip_status(ucs_log_level_t level, const char *function,
                                   hipError_t result);

#endif
