/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Declarations shared by the files of the CUDA engine */

#ifndef UCT_REPLAY_CUDA_ENGINE_H_
#define UCT_REPLAY_CUDA_ENGINE_H_

#include "driver.h"

#include "uct/gpu/gpu.h"

extern const uct_replay_engine_t uct_replay_cuda_engine;
extern const uct_replay_driver_t uct_replay_cuda_driver;
extern const uct_replay_interop_ops_t uct_replay_cuda_interop_ops;

/* cuda_context.c */

int uct_replay_cuda_context_is_alive(const uct_replay_context_t *context);

ucs_status_t uct_replay_cuda_context_from_handle(void *handle,
                                                 uct_replay_context_t *context);

ucs_status_t
uct_replay_cuda_context_retain(int ordinal, uct_replay_context_t *context);

void uct_replay_cuda_context_release(int ordinal);

ucs_status_t uct_replay_cuda_context_find(uct_replay_context_t *context);

ucs_status_t
uct_replay_cuda_context_get(int ordinal, uct_replay_context_t *context);

ucs_status_t uct_replay_cuda_context_device(const uct_replay_context_t *context,
                                            int *ordinal_p);

/* For a stream of a green context, this gives the primary context */
ucs_status_t uct_replay_cuda_stream_context(void *stream, void **handle_p);

/**
 * Any use of the default stream, even asking for its context, breaks the graph
 * capture of a blocking stream in the current context.
 */
int uct_replay_cuda_may_use_default_stream(void);

ucs_status_t uct_replay_cuda_ctx_push(const uct_replay_context_t *context,
                                      uct_replay_gpu_saved_ctx_t *saved);

void uct_replay_cuda_ctx_pop(uct_replay_gpu_saved_ctx_t *saved);

/* cuda_memory.c */

ucs_status_t uct_replay_cuda_mem_query(uint64_t address, size_t length,
                                       uct_replay_mem_t *mem);

ucs_status_t
uct_replay_cuda_pin(uct_replay_pinning_t *pinning, ucs_log_level_t log_level);

ucs_status_t uct_replay_cuda_unpin(const uct_replay_pinning_t *pinning);

ucs_status_t uct_replay_cuda_map(uct_replay_device_t *device, uint64_t address,
                                 uct_replay_mapping_t *mapping);

/* cuda_sync.c */

void uct_replay_cuda_mem_sync_copies(const uct_replay_mem_t *mem, int is_new);

/* cuda_vmm.c: all but the last need a current context */

ucs_status_t uct_replay_cuda_vmm_create(int ordinal, size_t length,
                                        uct_replay_allocation_t *alloc);

ucs_status_t uct_replay_cuda_vmm_import(int ordinal,
                                        const uct_replay_handle_t *handle,
                                        uct_replay_allocation_t *alloc);

ucs_status_t uct_replay_cuda_vmm_export(uint64_t address, size_t length,
                                        uct_replay_handle_t *handle);

void uct_replay_cuda_vmm_destroy(const uct_replay_allocation_t *alloc);

#endif
