/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Finds libamdhip64, and refuses releases outside the supported range */

#include "config.h"

#include "runtime.h"

#include <ucs/sys/compiler_def.h>

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#define UCT_REPLAY_HIP_OLDEST  UCT_REPLAY_HIP_VERSION(5, 2)
#define UCT_REPLAY_HIP_TOO_NEW UCT_REPLAY_HIP_VERSION(8, 0)
#define UCT_REPLAY_HIP_RANGE   "HIP 5.2 to 7"

#define UCT_REPLAY_HIP_SYMBOL(_name) {#_name, (void **)&hip->_name},

/* The runtime may be of another release than the headers, so the constants that
 * the engine uses must be the same in all of them */
#define UCT_REPLAY_HIP_CONSTANT(_name, _value) \
    _Static_assert((_name) == (_value), #_name " differs between releases")

UCT_REPLAY_HIP_CONSTANT(HIP_POINTER_ATTRIBUTE_BUFFER_ID, 7);
UCT_REPLAY_HIP_CONSTANT(HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9);
UCT_REPLAY_HIP_CONSTANT(HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, 3);
UCT_REPLAY_HIP_CONSTANT(HIP_POINTER_ATTRIBUTE_HOST_POINTER, 4);
UCT_REPLAY_HIP_CONSTANT(HIP_POINTER_ATTRIBUTE_IS_MANAGED, 8);
UCT_REPLAY_HIP_CONSTANT(HIP_POINTER_ATTRIBUTE_RANGE_SIZE, 12);
UCT_REPLAY_HIP_CONSTANT(HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11);
UCT_REPLAY_HIP_CONSTANT(hipDeviceAttributeMultiprocessorCount, 63);
UCT_REPLAY_HIP_CONSTANT(hipErrorHostMemoryAlreadyRegistered, 712);
UCT_REPLAY_HIP_CONSTANT(hipErrorNotReady, 600);
UCT_REPLAY_HIP_CONSTANT(hipErrorOutOfMemory, 2);
UCT_REPLAY_HIP_CONSTANT(hipErrorStreamCaptureUnsupported, 900);
UCT_REPLAY_HIP_CONSTANT(hipEventDefault, 0);
UCT_REPLAY_HIP_CONSTANT(hipEventDisableTiming, 2);
UCT_REPLAY_HIP_CONSTANT(hipHostRegisterMapped, 2);
UCT_REPLAY_HIP_CONSTANT(hipHostRegisterPortable, 1);
UCT_REPLAY_HIP_CONSTANT(hipMemAttachGlobal, 1);
UCT_REPLAY_HIP_CONSTANT(hipMemcpyDefault, 4);
UCT_REPLAY_HIP_CONSTANT(hipStreamCaptureModeRelaxed, 2);
UCT_REPLAY_HIP_CONSTANT(hipStreamCaptureStatusNone, 0);
UCT_REPLAY_HIP_CONSTANT(hipStreamNonBlocking, 1);
UCT_REPLAY_HIP_CONSTANT(sizeof(hipUUID), 16);

/* The last three may be unsupported releases. We look for them so that the
 * error can name the version. */
static const char *const uct_replay_hip_names[] = {
    "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
    "libamdhip64.so",   "libamdhip64.so.8", "libamdhip64.so.4"};

/* The library is never closed, because it has threads and exit handlers */
static void *uct_replay_hip_library_find(int flags)
{
    void *library = NULL;
    char path[PATH_MAX];
    size_t i;

    flags |= RTLD_LAZY | RTLD_LOCAL;
    for (i = 0;
         (i < ucs_static_array_size(uct_replay_hip_names)) && (library == NULL);
         ++i) {
        snprintf(path, sizeof(path), "%s/%s", UCT_REPLAY_ROCM_LIBDIR,
                 uct_replay_hip_names[i]);
        library = dlopen(uct_replay_hip_names[i], flags) ?: dlopen(path, flags);
    }

    return library;
}

int uct_replay_hip_library_is_loaded(void)
{
    return uct_replay_hip_library_find(RTLD_NOLOAD) != NULL;
}

static int uct_replay_hip_library_resolve(void *library, uct_replay_hip_t *hip,
                                          char *problem, size_t max)
{
    const struct {
        const char *name;
        void **pointer;
    } symbols[] = {UCT_REPLAY_HIP_FUNCTIONS(UCT_REPLAY_HIP_SYMBOL)};
    size_t i;

    for (i = 0; i < ucs_static_array_size(symbols); ++i) {
        *symbols[i].pointer = dlsym(library, symbols[i].name);
        if (*symbols[i].pointer == NULL) {
            snprintf(problem, max,
                     "the runtime lacks %s; install " UCT_REPLAY_HIP_RANGE,
                     symbols[i].name);
            return 0;
        }
    }

    return 1;
}

int uct_replay_hip_library_open(uct_replay_hip_t *hip, char *problem,
                                size_t max)
{
    /* Prefer the copy that the program has loaded. A second copy would not know
     * the program's memory. */
    void *library = uct_replay_hip_library_find(RTLD_NOLOAD) ?:
                            uct_replay_hip_library_find(0);
    __typeof__(hipRuntimeGetVersion) *get_version;

    if (library == NULL) {
        snprintf(problem, max,
                 "no libamdhip64 loads; install " UCT_REPLAY_HIP_RANGE
                 ", or add its folder to LD_LIBRARY_PATH");
        return 0;
    }

    get_version = dlsym(library, "hipRuntimeGetVersion");
    if ((get_version == NULL) || (get_version(&hip->version) != hipSuccess)) {
        snprintf(problem, max,
                 "libamdhip64 does not report its version; check rocminfo");
        return 0;
    }

    if ((hip->version < UCT_REPLAY_HIP_OLDEST) ||
        (hip->version >= UCT_REPLAY_HIP_TOO_NEW)) {
        snprintf(problem, max,
                 "HIP %d.%d is not supported; use " UCT_REPLAY_HIP_RANGE,
                 UCT_REPLAY_HIP_MAJOR(hip->version),
                 UCT_REPLAY_HIP_MINOR(hip->version));
        return 0;
    }

    return uct_replay_hip_library_resolve(library, hip, problem, max);
}
