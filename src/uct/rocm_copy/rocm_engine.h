/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Declarations shared by the files of the ROCm engine */

#ifndef UCT_REPLAY_ROCM_ENGINE_H_
#define UCT_REPLAY_ROCM_ENGINE_H_

#include "runtime.h"

#include "uct/gpu/gpu.h"

/* A context's id modulo this is its device's ordinal */
#define UCT_REPLAY_ROCM_MAX_DEVICES 256

extern const uct_replay_engine_t uct_replay_rocm_engine;
extern const uct_replay_driver_t uct_replay_rocm_driver;

static inline int uct_replay_rocm_ordinal(const uct_replay_context_t *context)
{
    return context->id % UCT_REPLAY_ROCM_MAX_DEVICES;
}

/* rocm_context.c */

int uct_replay_rocm_context_is_alive(const uct_replay_context_t *context);

ucs_status_t uct_replay_rocm_context_find(uct_replay_context_t *context);

ucs_status_t
uct_replay_rocm_context_get(int ordinal, uct_replay_context_t *context);

ucs_status_t uct_replay_rocm_context_device(const uct_replay_context_t *context,
                                            int *ordinal_p);

ucs_status_t uct_replay_rocm_ctx_push(const uct_replay_context_t *context,
                                      uct_replay_gpu_saved_ctx_t *saved);

void uct_replay_rocm_ctx_pop(uct_replay_gpu_saved_ctx_t *saved);

/* rocm_memory.c */

/**
 * Get the id of the allocation or pin at an address, or zero if there is none.
 * Ids are never reused. This does not log.
 */
hipError_t uct_replay_rocm_buffer_id(uint64_t address, uint64_t *id_p);

ucs_status_t uct_replay_rocm_mem_query(uint64_t address, size_t length,
                                       uct_replay_mem_t *mem);

ucs_status_t
uct_replay_rocm_pin(uct_replay_pinning_t *pinning, ucs_log_level_t log_level);

ucs_status_t uct_replay_rocm_unpin(const uct_replay_pinning_t *pinning);

ucs_status_t uct_replay_rocm_map(uct_replay_device_t *device, uint64_t address,
                                 uct_replay_mapping_t *mapping);

#endif
