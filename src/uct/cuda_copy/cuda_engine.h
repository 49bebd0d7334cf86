/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the parts of the CUDA engine share */

#ifndef UCT_REPLAY_CUDA_ENGINE_H_
#define UCT_REPLAY_CUDA_ENGINE_H_

#include "driver.h"

#include "uct/engine/engine.h"
#include "uct/engine/util.h"

#include <stdatomic.h>

typedef struct {
    uct_replay_device_t super;
    uct_replay_context_t context;
    void *module;
    void *to_device_kernel;
    void *to_host_kernel;
    void *gather_kernel;
    unsigned link_blocks;   /* grid of a kernel on the host link */
    unsigned device_blocks; /* grid of one within the device */
} uct_replay_cuda_device_t;

typedef struct {
    uct_replay_event_t super;
    void *handle;
} uct_replay_cuda_event_t;

/* What uct_replay_cuda_leave restores */
typedef struct {
    int capture_mode;
    int is_relaxed;
    int is_pushed;
} uct_replay_cuda_visit_t;

typedef struct {
    _Atomic uint32_t *word;
    uint64_t device_address; /* zero if the signal cannot be used */
    uint32_t value;
    unsigned num_polls;
    int is_awaited; /* it stands for the stream's newest work */
} uct_replay_cuda_signal_t;

extern const uct_replay_engine_t uct_replay_cuda_engine;
extern const uct_replay_gpu_ops_t uct_replay_cuda_gpu_ops;
extern const uct_replay_order_ops_t uct_replay_cuda_order_ops;

static inline uct_replay_cuda_device_t *
uct_replay_cuda_device(uct_replay_device_t *device)
{
    return ucs_derived_of(device, uct_replay_cuda_device_t);
}

static inline const uct_replay_context_t *
uct_replay_cuda_context(uct_replay_device_t *device)
{
    return &uct_replay_cuda_device(device)->context;
}

static inline void *uct_replay_cuda_event_handle(uct_replay_event_t *event)
{
    return ucs_derived_of(event, uct_replay_cuda_event_t)->handle;
}

/* Make one call to the driver, within a context, and give a ucs_status_t */
#define UCT_REPLAY_CU_IN(_context, _name, ...) \
    ({ \
        uct_replay_cuda_visit_t _visit; \
        ucs_status_t _status = uct_replay_cuda_enter(_context, &_visit); \
        if (_status == UCS_OK) { \
            _status = UCT_REPLAY_CU(_name, __VA_ARGS__); \
            uct_replay_cuda_leave(&_visit); \
        } \
        _status; \
    })

/* cuda_context.c */

/**
 * False after a device reset, cuCtxDestroy or the driver's exit handler. Every
 * handle from such a context dangles, and must not reach the driver.
 */
int uct_replay_cuda_context_is_alive(const uct_replay_context_t *context);

ucs_status_t uct_replay_cuda_context_from_handle(void *handle,
                                                 uct_replay_context_t *context);

/**
 * Find a context that the program has on a device, or on any device.
 *
 * @return UCS_ERR_NO_ELEM if there is none.
 */
ucs_status_t
uct_replay_cuda_context_find(int ordinal, uct_replay_context_t *context);

/**
 * As uct_replay_cuda_context_find, but start the primary context if need be.
 */
ucs_status_t
uct_replay_cuda_context_get(int ordinal, uct_replay_context_t *context);

/**
 * Make a context current until uct_replay_cuda_leave.
 *
 * @return UCS_ERR_NO_DEVICE if it is not alive.
 */
ucs_status_t uct_replay_cuda_enter(const uct_replay_context_t *context,
                                   uct_replay_cuda_visit_t *visit);

/**
 * Enter a context to wait or to release something, which must be tried even if
 * entering fails.
 *
 * @return Zero if it is not alive, and so has nothing left. Else, leave it.
 */
int uct_replay_cuda_enter_to_clean(const uct_replay_context_t *context,
                                   uct_replay_cuda_visit_t *visit);

void uct_replay_cuda_leave(uct_replay_cuda_visit_t *visit);

/* cuda_kernel.c: the device's context is current for the first two */

/**
 * @return NULL if the kernels are ready, else the reason and the remedy.
 */
const char *
uct_replay_cuda_kernel_load(uct_replay_cuda_device_t *device,
                            const uct_replay_device_config_t *config);

ucs_status_t uct_replay_cuda_kernel_launch(uct_replay_cuda_device_t *device,
                                           void *stream,
                                           const uct_replay_work_t *work);

ucs_status_t uct_replay_cuda_kernel_gather(uct_replay_device_t *device,
                                           void *stream,
                                           const uct_replay_gather_t *gather,
                                           uct_replay_direction_t direction);

/* cuda_signal.c: a signal starts zeroed, and stays unused if anything fails */

void uct_replay_cuda_signal_init(uct_replay_cuda_signal_t *signal,
                                 uct_replay_device_t *device);

void uct_replay_cuda_signal_cleanup(uct_replay_cuda_signal_t *signal,
                                    uct_replay_device_t *device);

void uct_replay_cuda_signal_send(uct_replay_cuda_signal_t *signal,
                                 void *stream);

/**
 * @return UCS_OK, UCS_INPROGRESS, or UCS_ERR_NO_ELEM for "ask the driver".
 */
ucs_status_t uct_replay_cuda_signal_poll(uct_replay_cuda_signal_t *signal);

/* cuda_stream.c */

ucs_status_t uct_replay_cuda_stream_create(uct_replay_device_t *device,
                                           uct_replay_stream_t **stream_p);

void uct_replay_cuda_stream_destroy(uct_replay_stream_t *stream);

/**
 * Wait for the work on all of this engine's streams, in every thread.
 */
void uct_replay_cuda_stream_wait_all(void);

ucs_status_t
uct_replay_cuda_stream_handle(uct_replay_stream_t *stream, void **handle_p);

void uct_replay_cuda_stream_drain(uct_replay_stream_t *stream);

ucs_status_t uct_replay_cuda_marker_create(uct_replay_device_t *device,
                                           int is_timed,
                                           uct_replay_event_t **marker_p);

ucs_status_t uct_replay_cuda_event_create(uct_replay_device_t *device,
                                          uct_replay_event_t **event_p);

void uct_replay_cuda_event_destroy(uct_replay_event_t *event);

ucs_status_t uct_replay_cuda_launch(uct_replay_stream_t *stream,
                                    const uct_replay_work_t *work,
                                    uct_replay_event_t *event);

/**
 * Ask about an event, or about the whole stream if that is NULL.
 */
ucs_status_t
uct_replay_cuda_query(uct_replay_device_t *device, void *stream, void *event);

ucs_status_t uct_replay_cuda_event_query(uct_replay_stream_t *stream,
                                         uct_replay_event_t *event);

ucs_status_t uct_replay_cuda_event_notify(uct_replay_stream_t *stream,
                                          uct_replay_event_t *event, int fd);

#endif
