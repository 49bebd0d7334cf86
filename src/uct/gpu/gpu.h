/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The code that all GPU engines share, built on the vendor's table in driver.h.
 * A vendor adds only what differs: loading the driver, contexts, and detecting
 * and pinning memory.
 */

#ifndef UCT_REPLAY_GPU_H_
#define UCT_REPLAY_GPU_H_

#include "driver.h"
#include "uct/gpu/kernels/kernel.h"

#include "util/util.h"

#include <stdatomic.h>

typedef struct {
    void *start; /* NULL if it is not mapped */
    uint64_t device_address;
    uct_replay_pinning_t pinning;
} uct_replay_gpu_area_t;

/* See gpu_linger.c. Times are in nanoseconds. */
typedef struct {
    void *kernel; /* NULL if it cannot be used */
    void *stream;
    uct_replay_gpu_area_t area;
    int is_launched;     /* and not yet seen to leave */
    int is_late;         /* the GPU has kept this launch waiting */
    uint32_t tag;        /* of the last request */
    unsigned num_words;  /* that have this tag */
    unsigned num_served; /* by this launch */
    uint64_t last_src;   /* of a put */

    uint64_t burst_end; /* a copy before this continues the burst */
    unsigned burst_length;
    uint64_t retry_at;
    unsigned num_wasted; /* consecutive launches that served too few copies */
    unsigned lateness;   /* rises at each late launch, and slowly falls */
} uct_replay_gpu_linger_t;

/* All but the kernel is created at the first atomic operation */
typedef struct {
    void *kernel;
    uct_replay_stream_t *stream;
    uct_replay_event_t *event;
    uct_replay_gpu_area_t area; /* for the result */
} uct_replay_gpu_amo_t;

typedef struct {
    uct_replay_device_t super;
    uct_replay_context_t context;
    int ordinal;
    void *module;
    void *to_device_kernel;
    void *to_host_kernel;
    void *gather_kernel;
    void *sample_kernel;
    void *update_kernel;
    void *append_kernel;
    void *exchange_kernel;
    uct_replay_gpu_linger_t linger;
    uct_replay_gpu_amo_t amo;
    /* Most blocks for a kernel that crosses the PCIe link */
    unsigned link_blocks;
    unsigned device_blocks; /* Most blocks for a device-to-device kernel */
} uct_replay_gpu_device_t;

typedef struct {
    uct_replay_event_t super;
    void *handle;
} uct_replay_gpu_event_t;

typedef struct {
    uct_replay_gpu_area_t area;
    int is_usable;
    uint32_t value;
    unsigned num_polls;
    int is_active; /* The signal follows the stream's newest work */
} uct_replay_gpu_signal_t;

extern const uct_replay_stream_ops_t uct_replay_gpu_stream_ops;
extern const uct_replay_sampler_ops_t uct_replay_gpu_sampler_ops;

/*
 * Initializers for the members of uct_replay_engine_t that this folder provides
 */
#define UCT_REPLAY_GPU_ENGINE_MEMBERS \
    .max_segment = UCT_REPLAY_KERNEL_MAX_SEGMENT, \
    .stream_ops = &uct_replay_gpu_stream_ops, .report = uct_replay_gpu_report, \
    .sampler_ops    = &uct_replay_gpu_sampler_ops, \
    .device_open    = uct_replay_gpu_device_open, \
    .device_close   = uct_replay_gpu_device_close, \
    .stream_create  = uct_replay_gpu_stream_create, \
    .stream_destroy = uct_replay_gpu_stream_destroy, \
    .event_create   = uct_replay_gpu_event_create, \
    .event_destroy  = uct_replay_gpu_event_destroy, \
    .launch = uct_replay_gpu_launch, .copy_now = uct_replay_gpu_linger_copy, \
    .amo = uct_replay_gpu_amo, .event_query = uct_replay_gpu_event_query, \
    .event_notify = uct_replay_gpu_event_notify

static inline uct_replay_gpu_device_t *
uct_replay_gpu_device(uct_replay_device_t *device)
{
    return ucs_derived_of(device, uct_replay_gpu_device_t);
}

static inline const uct_replay_context_t *
uct_replay_gpu_context(uct_replay_device_t *device)
{
    return &uct_replay_gpu_device(device)->context;
}

static inline void *uct_replay_gpu_event_handle(uct_replay_event_t *event)
{
    return ucs_derived_of(event, uct_replay_gpu_event_t)->handle;
}

static inline const uct_replay_driver_t *
uct_replay_gpu_driver(const uct_replay_device_t *device)
{
    return device->engine->driver;
}

static inline int uct_replay_gpu_is_alive(const uct_replay_context_t *context)
{
    return context->engine->gpu->context_is_alive(context);
}

static inline void uct_replay_gpu_ctx_pop(uct_replay_gpu_saved_ctx_t *saved)
{
    saved->driver->ctx_pop(saved);
}

/* Push a context, evaluate an expression that yields a status, and pop it */
#define UCT_REPLAY_GPU_WITHIN(_context, _step) \
    ({ \
        uct_replay_gpu_saved_ctx_t _saved; \
        ucs_status_t _status = uct_replay_gpu_ctx_push(_context, &_saved); \
        if (_status == UCS_OK) { \
            _status = (_step); \
            uct_replay_gpu_ctx_pop(&_saved); \
        } \
        _status; \
    })

/* Call an operation of the driver's table with the device's context current */
#define UCT_REPLAY_GPU_CALL(_device, _name, ...) \
    UCT_REPLAY_GPU_WITHIN(uct_replay_gpu_context(_device), \
                          _saved.driver->_name(__VA_ARGS__))

/* gpu_amo.c */

ucs_status_t uct_replay_gpu_amo(uct_replay_device_t *device,
                                const uct_replay_amo_t *amo,
                                uct_replay_amo_word_t *old);

void uct_replay_gpu_amo_cleanup(uct_replay_gpu_device_t *device);

/* gpu_area.c: the caller zeroes an area first, and closes it in any case */

/**
 * @return Zero if the device cannot use the area.
 */
int uct_replay_gpu_area_open(uct_replay_gpu_area_t *area,
                             uct_replay_device_t *device, size_t length);

void uct_replay_gpu_area_close(uct_replay_gpu_area_t *area);

/* gpu_context.c */

/**
 * Make a context current. On success, the caller calls uct_replay_gpu_ctx_pop.
 *
 * @return UCS_ERR_NO_DEVICE if the context has been destroyed.
 */
ucs_status_t uct_replay_gpu_ctx_push(const uct_replay_context_t *context,
                                     uct_replay_gpu_saved_ctx_t *saved);

/**
 * Push a context in order to wait or to release a resource. The caller should
 * try that even if the driver fails to make the context current.
 *
 * @return Nonzero if the caller must go on and then pop the context, or zero if
 *         the context has been destroyed, with all its resources.
 */
int uct_replay_gpu_ctx_push_for_cleanup(const uct_replay_context_t *context,
                                        uct_replay_gpu_saved_ctx_t *saved);

ucs_status_t uct_replay_gpu_mem_alloc(const uct_replay_context_t *context,
                                      ucs_memory_type_t type, size_t length,
                                      ucs_log_level_t log_level,
                                      uct_replay_mem_t *mem);

ucs_status_t uct_replay_gpu_mem_free(const uct_replay_mem_t *mem);

/* gpu_device.c */

ucs_status_t
uct_replay_gpu_device_open(const uct_replay_context_t *context,
                           const uct_replay_device_config_t *config,
                           uct_replay_device_t **device_p);

void uct_replay_gpu_device_close(uct_replay_device_t *device);

void uct_replay_gpu_report(const uct_replay_engine_t *engine,
                           const uct_replay_device_config_t *config,
                           ucs_string_buffer_t *text);

/* gpu_kernel.c: the first two need the device's context to be current */

/**
 * @return NULL if the kernels are ready, or why not and what to do about it.
 */
const char *
uct_replay_gpu_kernel_load(uct_replay_gpu_device_t *device,
                           const uct_replay_device_config_t *config);

ucs_status_t uct_replay_gpu_kernel_launch(uct_replay_gpu_device_t *device,
                                          void *stream,
                                          const uct_replay_work_t *work);

ucs_status_t uct_replay_gpu_kernel_gather(uct_replay_device_t *device,
                                          void *stream,
                                          const uct_replay_gather_t *gather,
                                          uct_replay_direction_t direction);

/* gpu_linger.c */

int uct_replay_gpu_linger_copy(uct_replay_device_t *device,
                               const uct_replay_copy_t *copy,
                               uct_replay_direction_t direction);

void uct_replay_gpu_linger_cleanup(uct_replay_gpu_device_t *device);

/*
 * gpu_signal.c: the caller zeroes a signal first. A failure only disables it.
 */

void uct_replay_gpu_signal_init(uct_replay_gpu_signal_t *signal,
                                uct_replay_device_t *device);

void uct_replay_gpu_signal_send(uct_replay_gpu_signal_t *signal, void *stream);

/**
 * @return UCS_OK, UCS_INPROGRESS, or UCS_ERR_NO_ELEM if the caller must query
 *         the driver instead.
 */
ucs_status_t uct_replay_gpu_signal_poll(uct_replay_gpu_signal_t *signal);

/* gpu_stream.c */

ucs_status_t uct_replay_gpu_stream_create(uct_replay_device_t *device,
                                          uct_replay_stream_t **stream_p);

void uct_replay_gpu_stream_destroy(uct_replay_stream_t *stream);

/**
 * Wait for one of the vendor's streams, and destroy it. It may be NULL.
 */
void uct_replay_gpu_stream_close(uct_replay_device_t *device, void *handle);

/**
 * Wait for the work on every stream that the engine has created, in any thread.
 */
void uct_replay_gpu_stream_wait_all(void);

ucs_status_t
uct_replay_gpu_stream_handle(uct_replay_stream_t *stream, void **handle_p);

void uct_replay_gpu_stream_drain(uct_replay_stream_t *stream);

ucs_status_t uct_replay_gpu_event_create_common(uct_replay_device_t *device,
                                                int is_timed,
                                                uct_replay_event_t **event_p);

ucs_status_t uct_replay_gpu_event_create(uct_replay_device_t *device,
                                         uct_replay_event_t **event_p);

void uct_replay_gpu_event_destroy(uct_replay_event_t *event);

ucs_status_t uct_replay_gpu_launch(uct_replay_stream_t *stream,
                                   const uct_replay_work_t *work,
                                   uct_replay_event_t *event);

ucs_status_t uct_replay_gpu_event_query(uct_replay_stream_t *stream,
                                        uct_replay_event_t *event);

ucs_status_t uct_replay_gpu_event_notify(uct_replay_stream_t *stream,
                                         uct_replay_event_t *event, int fd);

#endif
