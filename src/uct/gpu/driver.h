/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * What a vendor supplies to the code in this folder: single calls to its
 * driver. Each logs its own failure. Handles are the vendor's own.
 */

#ifndef UCT_REPLAY_GPU_DRIVER_H_
#define UCT_REPLAY_GPU_DRIVER_H_

#include "uct/engine/engine.h"

/* What leaving a context restores */
typedef struct {
    const uct_replay_driver_t *driver;
    int capture_mode;
    int is_relaxed;
    int is_switched;
    int previous_device;
} uct_replay_gpu_saved_ctx_t;

/* The kernels, as image.inc embeds them. The size is zero if none were built.
 */
typedef struct {
    uint64_t size;
    char padding[56];
    char bytes[];
} uct_replay_gpu_image_t;

struct uct_replay_driver {
    const uct_replay_gpu_image_t *image;
    const char *no_image;     /* the reason and the remedy */
    const char *image_remedy; /* for one that does not load */
    const char *monitor;      /* the program that shows the devices */

    /* NULL, or gives why the kernels are loaded only on demand, if they are */
    const char *(*image_risk)(void);

    /* Append a line with the driver's version */
    void (*describe)(ucs_string_buffer_t *text);
    void (*device_name)(int ordinal, char *name, int max);

    /* Start a device's primary context. The release may be NULL. */
    ucs_status_t (*context_retain)(int ordinal, uct_replay_context_t *context);
    void (*context_release)(int ordinal);

    /* Make a live context current, in a way that breaks no thread's capture of
     * a graph. It must be left even if this fails. */
    ucs_status_t (*ctx_push)(const uct_replay_context_t *context,
                             uct_replay_gpu_saved_ctx_t *saved);
    void (*ctx_pop)(uct_replay_gpu_saved_ctx_t *saved);

    /* These two need no current context */
    void (*stream_destroy)(void *stream);
    void (*event_destroy)(void *event);

    /* The rest do */

    ucs_status_t (*alloc)(ucs_memory_type_t type, size_t length,
                          ucs_log_level_t log_level, uint64_t *address_p);
    ucs_status_t (*free)(uint64_t address);
    ucs_status_t (*copy)(const uct_replay_copy_t *copy, void *stream);

    /* Of the highest priority: a kernel that feeds the learner should not queue
     * behind the learner's */
    ucs_status_t (*stream_create)(void **stream_p);
    /* Quiet, as an error reaches the user through the work's own event */
    void (*stream_wait)(void *stream);
    /* UCS_ERR_UNSUPPORTED, quietly, while only an event can be asked */
    ucs_status_t (*stream_query)(void *stream);
    ucs_status_t (*stream_await)(void *stream, void *event);
    /* Signal an eventfd behind the work so far, even if that fails */
    ucs_status_t (*stream_notify)(void *stream, int fd);
    /* NULL unless that is seen sooner than an event. Quiet. */
    ucs_status_t (*stream_write)(void *stream, uint64_t address,
                                 uint32_t value);
    ucs_status_t (*stream_is_capturing)(void *stream, int *is_capturing_p);
    ucs_status_t (*stream_is_of)(void *stream,
                                 const uct_replay_context_t *context,
                                 int *is_of_p);

    ucs_status_t (*event_create)(int is_timed, void **event_p);
    ucs_status_t (*event_record)(void *event, void *stream);
    ucs_status_t (*event_query)(void *event);
    ucs_status_t (*event_interval)(void *from, void *to, float *milliseconds_p);

    /* These three log nothing, and return NULL or the name of the error */
    const char *(*count_processors)(int *count_p);
    const char *(*module_load)(const void *image, void **module_p);
    const char *(*module_find)(void *module, const char *name, void **kernel_p);
    void (*module_unload)(void *module);
    /* In blocks of UCT_REPLAY_KERNEL_BLOCK_SIZE threads */
    ucs_status_t (*launch)(void *kernel, unsigned across, unsigned down,
                           void *stream, void **arguments);
};

#endif
