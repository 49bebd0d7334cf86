/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The table that a GPU vendor supplies to the common code in this folder. Each
 * operation is a thin wrapper around the vendor's driver, and logs its own
 * failure unless its comment says otherwise. Streams, events, modules and
 * kernels are the vendor's own handles.
 */

#ifndef UCT_REPLAY_GPU_DRIVER_H_
#define UCT_REPLAY_GPU_DRIVER_H_

#include "uct/engine/engine.h"

/* The thread state that ctx_push saves and ctx_pop restores */
typedef struct {
    const uct_replay_driver_t *driver;
    int capture_mode;
    int is_relaxed;
    int is_switched;
    int previous_device;
} uct_replay_gpu_saved_ctx_t;

/* The kernels' binary, as image.inc embeds it. The size is zero if no kernels
 * were built. */
typedef struct {
    uint64_t size;
    char padding[56];
    char bytes[];
} uct_replay_gpu_image_t;

struct uct_replay_driver {
    const uct_replay_gpu_image_t *image;
    const char *no_image; /* Why the image is empty, and what to do about it */
    const char *image_remedy; /* What to do if the image does not load */
    const char *monitor;      /* The vendor's tool that lists the devices */
    /* A running kernel is known to see the CPU's stores, and the reverse */
    int can_linger;

    /* Optional. Returns NULL if loading the kernels is safe. Otherwise returns
     * the reason, and they are loaded only with UCX_REPLAY_COPY_KERNEL=y. */
    const char *(*image_risk)(void);

    /* Append a line with the driver's version */
    void (*describe)(ucs_string_buffer_t *text);
    void (*device_name)(int ordinal, char *name, int max);

    /* Retain and release a device's primary context. context_release is
     * optional. */
    ucs_status_t (*context_retain)(int ordinal, uct_replay_context_t *context);
    void (*context_release)(int ordinal);

    /* Make a live context current, without breaking a graph capture in any
     * thread. The caller calls ctx_pop even if ctx_push fails. */
    ucs_status_t (*ctx_push)(const uct_replay_context_t *context,
                             uct_replay_gpu_saved_ctx_t *saved);
    void (*ctx_pop)(uct_replay_gpu_saved_ctx_t *saved);

    /* These two need no current context */
    void (*stream_destroy)(void *stream);
    void (*event_destroy)(void *event);

    /* The remaining operations are called with a context current */

    ucs_status_t (*alloc)(ucs_memory_type_t type, size_t length,
                          ucs_log_level_t log_level, uint64_t *address_p);
    ucs_status_t (*free)(uint64_t address);
    ucs_status_t (*copy)(const uct_replay_copy_t *copy, void *stream);

    /* Create a stream of the highest priority, so that a kernel that feeds the
     * learner does not queue behind the learner's own kernels */
    ucs_status_t (*stream_create)(void **stream_p);
    /* Block until the stream is idle. Logs only at debug level, because the
     * work's own event reports any error. */
    void (*stream_wait)(void *stream);
    /* Returns UCS_ERR_UNSUPPORTED, without logging, if the stream cannot be
     * queried at present. The caller then queries an event. */
    ucs_status_t (*stream_query)(void *stream);
    ucs_status_t (*stream_await)(void *stream, void *event);
    /* Signal an eventfd after the work enqueued so far, even if it fails */
    ucs_status_t (*stream_notify)(void *stream, int fd);
    /* Enqueue a write of a word. Provide this only if the CPU sees the write
     * sooner than an event. A failure is not logged as an error. */
    ucs_status_t (*stream_write)(void *stream, uint64_t address,
                                 uint32_t value);
    ucs_status_t (*stream_is_capturing)(void *stream, int *is_capturing_p);
    ucs_status_t (*stream_in_context)(void *stream,
                                      const uct_replay_context_t *context,
                                      int *result_p);

    ucs_status_t (*event_create)(int is_timed, void **event_p);
    ucs_status_t (*event_record)(void *event, void *stream);
    ucs_status_t (*event_query)(void *event);
    ucs_status_t (*event_interval)(void *from, void *to, float *milliseconds_p);

    /* The next three do not log. They return NULL, or the name of the error. */
    const char *(*count_processors)(int *count_p);
    const char *(*module_load)(const void *image, void **module_p);
    const char *(*module_find)(void *module, const char *name, void **kernel_p);
    void (*module_unload)(void *module);
    /* Launch a grid of blocks of UCT_REPLAY_KERNEL_BLOCK_SIZE threads */
    ucs_status_t (*launch)(void *kernel, unsigned grid_x, unsigned grid_y,
                           void *stream, void **arguments);
};

#endif
