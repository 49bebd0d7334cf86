/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The interface between the transport and its copy engines.
 *
 * An engine copies one family of memory types: host, CUDA or ROCm. It starts a
 * list of copies and reports when they are done. Endpoints, batching and
 * ordering are the scheduler's job.
 *
 * Every operation leaves the calling thread's driver state (such as its current
 * context) unchanged, and logs its own errors. A device, with its streams and
 * events, is used by one thread at a time. The other operations may be called
 * from any thread.
 *
 * To add a GPU engine, implement uct_replay_gpu_ops_t and the table in
 * gpu/driver.h, and list the engine in engine.c. The code in src/uct/gpu
 * provides the rest.
 */

#ifndef UCT_REPLAY_ENGINE_H_
#define UCT_REPLAY_ENGINE_H_

#include "amo.h"
#include "copy.h"
#include "gather.h"
#include "handle.h"
#include "sample.h"

#include <sched.h>
#include <ucs/config/types.h>
#include <ucs/datastruct/string_buffer.h>
#include <ucs/memory/memory_type.h>
#include <ucs/sys/topo/base/topo.h>
#include <ucs/type/status.h>

#define UCT_REPLAY_ANY_DEVICE (-1)

typedef struct uct_replay_engine uct_replay_engine_t;
typedef struct uct_replay_driver uct_replay_driver_t;

/* Base types of a device, a stream and an event. An engine embeds each as the
 * first member of its own type. */
typedef struct {
    const uct_replay_engine_t *engine;
    int runs_lists; /* Accepts uct_replay_work_t.list */
} uct_replay_device_t;

typedef struct {
    uct_replay_device_t *device;
    int has_used_caller; /* The last event_query made copies itself */
} uct_replay_stream_t;

typedef struct {
    uct_replay_device_t *device;
} uct_replay_event_t;

/* An address space of an engine, such as a CUDA context. The program may
 * destroy it at any time. */
typedef struct {
    const uct_replay_engine_t *engine;
    void *handle;
    uint64_t id; /* Never reused, unlike the handle */
} uct_replay_context_t;

/* A range of one memory type that a single driver call can copy */
typedef struct {
    uint64_t start;
    uint64_t end;
    ucs_memory_type_t type;
    ucs_sys_device_t sys_dev;
    /* Pinned host memory; start and end are the bounds of the pin */
    int is_pinned;
    int is_exportable; /* A network card may register it */
    uct_replay_context_t context;
} uct_replay_mem_t;

/* A range of host memory to pin, or that an engine has pinned */
typedef struct {
    uint64_t start;
    uint64_t end;
    int is_read_only;
    uct_replay_context_t context;
    uint64_t id; /* Private to the engine */
} uct_replay_pinning_t;

/* How a device sees a range of pinned host memory */
typedef struct {
    uint64_t start;
    uint64_t end;
    uint64_t dev_offset; /* Device address minus host address */
    int is_readable;
    int is_writable;
} uct_replay_mapping_t;

typedef enum {
    UCT_REPLAY_HOST_TO_HOST,
    UCT_REPLAY_HOST_TO_DEVICE,
    UCT_REPLAY_DEVICE_TO_HOST,
    UCT_REPLAY_DEVICE_TO_DEVICE,
    UCT_REPLAY_NUM_DIRECTIONS
} uct_replay_direction_t;

/* One batch of copies, which may run in any order. The caller keeps both arrays
 * valid until the work is done. */
typedef struct {
    /* From the original source to the final destination, even if staged */
    uct_replay_direction_t direction;
    /* Copies that take one driver call each. Only for a GPU engine. */
    const uct_replay_copy_t *dmas;
    unsigned num_dmas;
    /* Copies that run together, in one kernel or on the copy threads. The array
     * and the ranges in it are given by their device addresses. No copy is
     * longer than the engine's max_segment. */
    const uct_replay_copy_t *list;
    unsigned list_length;
    /* If the work is one step of a transfer, the length of that; otherwise 0 */
    size_t whole_length;
} uct_replay_work_t;

typedef struct {
    unsigned copy_threads;
    cpu_set_t thread_cores; /* If empty, threads inherit their starter's */
    unsigned kernel_blocks;
    ucs_ternary_auto_value_t use_kernel;
    int lingers;
} uct_replay_device_config_t;

/* How likely it is that the program needs an engine */
typedef enum {
    UCT_REPLAY_PROBE_NONE,
    UCT_REPLAY_PROBE_POSSIBLE,
    UCT_REPLAY_PROBE_IN_USE
} uct_replay_probe_t;

/* Operations that only a GPU engine has */
typedef struct {
    /* Load the driver without creating a context. Returns NULL, or the reason
     * why the engine cannot work. */
    const char *(*load)(void);
    /* Guess, without loading the driver, whether the program needs the engine.
     * Optional; the default is UCT_REPLAY_PROBE_POSSIBLE. */
    uct_replay_probe_t (*probe)(void);

    /* Describe the memory at address. The range in mem may end before address +
     * length. Returns UCS_ERR_NO_ELEM if the memory is pageable or belongs to
     * another engine. */
    ucs_status_t (*mem_query)(uint64_t address, size_t length,
                              uct_replay_mem_t *mem);
    ucs_status_t (*mem_alloc)(const uct_replay_context_t *context,
                              ucs_memory_type_t type, size_t length,
                              ucs_log_level_t log_level, uct_replay_mem_t *mem);
    ucs_status_t (*mem_free)(const uct_replay_mem_t *mem);
    /* Make the program's own blocking copies to an allocation return only when
     * the data is in place. Unless the allocation is new, also wait for those
     * that have returned already. NULL if the vendor has no such switch. */
    void (*mem_sync_copies)(const uct_replay_mem_t *mem, int is_new);

    int (*num_devices)(void);
    ucs_status_t (*device_uuid)(int ordinal, uint8_t *uuid);
    /* Slow; uct_replay_engine_sys_dev caches the result */
    ucs_sys_device_t (*device_sys_dev)(int ordinal);

    /* Get the program's context on a device, which may be
     * UCT_REPLAY_ANY_DEVICE. If there is none, create the primary context. */
    ucs_status_t (*context_get)(int ordinal, uct_replay_context_t *context);
    ucs_status_t (*context_device)(const uct_replay_context_t *context,
                                   int *ordinal_p);

    /* Find a context that the program already has, or return UCS_ERR_NO_ELEM */
    ucs_status_t (*context_find)(uct_replay_context_t *context);
    /* Returns zero after a device reset or the driver's exit handler. All the
     * handles of such a context are invalid and must not be passed to the
     * driver. */
    int (*context_is_alive)(const uct_replay_context_t *context);

    /* Pin a range for all devices. The pin may or may not survive its context.
     * Returns UCS_ERR_ALREADY_EXISTS, without logging, if part of the range is
     * already pinned, and UCS_ERR_UNSUPPORTED if the GPU has no read-only pins.
     */
    ucs_status_t (*pin)(uct_replay_pinning_t *pinning,
                        ucs_log_level_t log_level);
    /* First waits for all launched work, which may be using the range */
    ucs_status_t (*unpin)(const uct_replay_pinning_t *pinning);
    /* Look up the pinned range that contains address. Returns UCS_ERR_NO_ELEM
     * if the address is pageable. */
    ucs_status_t (*map)(uct_replay_device_t *device, uint64_t address,
                        uct_replay_mapping_t *mapping);

    /* Mark a range in the vendor's profiler. Optional. The name must be a
     * string constant. */
    void (*range_push)(const char *name, uint64_t number);
    void (*range_pop)(void);
} uct_replay_gpu_ops_t;

/*
 * Operations that order our work with the program's own streams. A handle is a
 * stream in the vendor's type, such as CUstream. The events created here mark a
 * point in a stream and are not passed to launch. Free them with the engine's
 * event_destroy.
 */
typedef struct {
    /* Check that a stream of the program can be ordered with the device's
     * streams, and log the reason if it cannot */
    ucs_status_t (*handle_check)(uct_replay_device_t *device, void *handle);
    /* Get the vendor's handle of our stream, to enqueue something on it. Call
     * this again after each launch. */
    ucs_status_t (*stream_handle)(uct_replay_stream_t *stream, void **handle_p);
    void (*stream_drain)(uct_replay_stream_t *stream);

    ucs_status_t (*event_create)(uct_replay_device_t *device, int is_timed,
                                 uct_replay_event_t **event_p);
    ucs_status_t (*event_record)(uct_replay_event_t *event, void *handle);
    /* Make later work on the stream wait for the event's latest recording */
    ucs_status_t (*event_await)(uct_replay_event_t *event, void *handle);
    ucs_status_t (*event_query)(uct_replay_event_t *event);
    /* Time between two timed events, both of which have been reached */
    ucs_status_t (*event_interval)(uct_replay_event_t *from,
                                   uct_replay_event_t *to, double *seconds_p);

    /* Enqueue a gather on a stream. The device must have runs_lists set, and
     * all addresses are device addresses. */
    ucs_status_t (*gather)(uct_replay_device_t *device, void *handle,
                           const uct_replay_gather_t *gather,
                           uct_replay_direction_t direction);
} uct_replay_stream_ops_t;

/*
 * A sampler's kernels. Each goes on a stream of the program, which may be
 * capturing a graph. The host engine ignores the stream, and does the work
 * before it returns. A GPU must have runs_lists set.
 */
typedef struct {
    /* Sets the arguments' tile_samples. */
    ucs_status_t (*sample)(uct_replay_device_t *device, void *handle,
                           uct_replay_sample_t *args,
                           uct_replay_direction_t direction);
    ucs_status_t (*update)(uct_replay_device_t *device, void *handle,
                           const uct_replay_update_t *args);
    /* Copy between pageable memory and the device, and wait */
    ucs_status_t (*write)(uct_replay_stream_t *stream,
                          const uct_replay_copy_t *copy);

    /* The remaining operations are NULL for the host engine */
    ucs_status_t (*append)(uct_replay_device_t *device, void *handle,
                           const uct_replay_append_t *args,
                           const uct_replay_table_layout_t *layout);
    ucs_status_t (*is_capturing)(uct_replay_device_t *device, void *handle,
                                 int *is_capturing_p);
} uct_replay_sampler_ops_t;

/* A whole allocation that was created for export, or imported */
typedef struct {
    uint64_t start;
    uint64_t size;
    void *foreign; /* The engine's handle, for memory of another API */
    int file;      /* File descriptor, for host memory only */
} uct_replay_allocation_t;

/* A timeline as a device sees it. Exactly one member is set. */
typedef struct {
    void *semaphore;
    uint64_t word; /* Device address of a word of pinned memory */
} uct_replay_counter_t;

/* Operations that share memory and timelines with other processes and APIs. The
 * caller keeps ownership of any file descriptor that it passes in. */
typedef struct {
    ucs_status_t (*allocation_create)(uct_replay_device_t *device,
                                      size_t length,
                                      uct_replay_allocation_t *alloc);
    ucs_status_t (*allocation_import)(uct_replay_device_t *device,
                                      const uct_replay_handle_t *handle,
                                      uct_replay_allocation_t *alloc);
    void (*allocation_destroy)(uct_replay_device_t *device,
                               const uct_replay_allocation_t *alloc);
    /* Sets the handle's fd, size and offset. The caller closes the fd. */
    ucs_status_t (*mem_export)(uct_replay_device_t *device, uint64_t address,
                               size_t length, uct_replay_handle_t *handle);

    /* The remaining operations exist only if the engine has stream_ops */
    ucs_status_t (*semaphore_import)(uct_replay_device_t *device, int fd,
                                     void **semaphore_p);
    void (*semaphore_destroy)(uct_replay_device_t *device, void *semaphore);
    /* Check that the device's streams can write and wait for a word */
    ucs_status_t (*check_words)(uct_replay_device_t *device);
    ucs_status_t (*counter_signal)(uct_replay_device_t *device,
                                   const uct_replay_counter_t *counter,
                                   uint64_t value, void *stream);
    ucs_status_t (*counter_await)(uct_replay_device_t *device,
                                  const uct_replay_counter_t *counter,
                                  uint64_t value, void *stream);
} uct_replay_interop_ops_t;

struct uct_replay_engine {
    /* UCX's name for the vendor, as in its memory types and modules */
    const char *name;
    /* Other names for its devices, as a NULL-terminated list. Optional. */
    const char *const *nicknames;
    uint64_t mem_types;
    size_t max_segment;
    /* Type of its ordinary, not managed, memory */
    ucs_memory_type_t plain_type;
    const uct_replay_sampler_ops_t *sampler_ops;
    /* These four are NULL for the host engine; interop is optional for GPUs */
    const uct_replay_interop_ops_t *interop;
    const uct_replay_gpu_ops_t *gpu;
    const uct_replay_stream_ops_t *stream_ops;
    const uct_replay_driver_t *driver; /* Private to src/uct/gpu */

    /* Append one line of text for each device */
    void (*report)(const uct_replay_engine_t *engine,
                   const uct_replay_device_config_t *config,
                   ucs_string_buffer_t *text);

    ucs_status_t (*device_open)(const uct_replay_context_t *context,
                                const uct_replay_device_config_t *config,
                                uct_replay_device_t **device_p);
    void (*device_close)(uct_replay_device_t *device);

    ucs_status_t (*stream_create)(uct_replay_device_t *device,
                                  uct_replay_stream_t **stream_p);
    void (*stream_destroy)(uct_replay_stream_t *stream);

    ucs_status_t (*event_create)(uct_replay_device_t *device,
                                 uct_replay_event_t **event_p);
    void (*event_destroy)(uct_replay_event_t *event);

    /* Start work, and poll it by its event. Both return UCS_INPROGRESS while
     * the work runs. After any other status, including an error, the work
     * accesses no more memory. */
    ucs_status_t (*launch)(uct_replay_stream_t *stream,
                           const uct_replay_work_t *work,
                           uct_replay_event_t *event);
    ucs_status_t (*event_query)(uct_replay_stream_t *stream,
                                uct_replay_event_t *event);

    /* Try to make one copy between the host and ordinary device memory more
     * quickly than a launch would, and wait for it. Returns zero if the caller
     * must launch it instead. NULL for the host engine. */
    int (*copy_now)(uct_replay_device_t *device, const uct_replay_copy_t *copy,
                    uct_replay_direction_t direction);

    /* Carry out an atomic operation on device memory, and wait for it. Returns
     * UCS_ERR_UNSUPPORTED, having done nothing, if no kernel can do it. NULL
     * for the host engine. */
    ucs_status_t (*amo)(uct_replay_device_t *device,
                        const uct_replay_amo_t *amo,
                        uct_replay_amo_word_t *old);

    /* Signal the eventfd when the event's work is done. The fd must stay open
     * until the stream is destroyed. If the status is not UCS_OK, no signal
     * will come and the caller must keep polling. */
    ucs_status_t (*event_notify)(uct_replay_stream_t *stream,
                                 uct_replay_event_t *event, int fd);
};

/* The context of all host memory */
extern const uct_replay_context_t uct_replay_host_context;

static inline int uct_replay_context_is_equal(const uct_replay_context_t *a,
                                              const uct_replay_context_t *b)
{
    return (a->id == b->id) && (a->engine == b->engine);
}

static inline uct_replay_direction_t
uct_replay_direction(ucs_memory_type_t src, ucs_memory_type_t dst)
{
    if (src == UCS_MEMORY_TYPE_HOST) {
        return (dst == UCS_MEMORY_TYPE_HOST) ? UCT_REPLAY_HOST_TO_HOST :
                                               UCT_REPLAY_HOST_TO_DEVICE;
    }

    return (dst == UCS_MEMORY_TYPE_HOST) ? UCT_REPLAY_DEVICE_TO_HOST :
                                           UCT_REPLAY_DEVICE_TO_DEVICE;
}

/* "auto", then the name of each GPU engine, then NULL */
extern const char *uct_replay_engine_choices[];

/**
 * Select the process's GPU engine by its index in uct_replay_engine_choices.
 * This has no effect after the first call to uct_replay_engine_gpu.
 */
void uct_replay_engine_choose(unsigned choice);

/**
 * @return The one GPU engine that this process uses, or NULL if none works.
 * None works in a child that was forked after one was loaded.
 */
const uct_replay_engine_t *uct_replay_engine_gpu(void);

/* Whether this process is such a child */
extern int uct_replay_engine_is_lost;

/**
 * @return UCX's system device id for a device of the process's GPU engine.
 */
ucs_sys_device_t uct_replay_engine_sys_dev(int ordinal);

/**
 * Call the GPU engine's context_get for a system device.
 * UCS_SYS_DEVICE_ID_UNKNOWN means any device.
 */
ucs_status_t uct_replay_engine_context_on(ucs_sys_device_t sys_dev,
                                          ucs_log_level_t log_level,
                                          uct_replay_context_t *context);

/**
 * @return A bitmap of the memory types that the available engines can copy.
 */
uint64_t uct_replay_engine_mem_types(void);

/**
 * Describe the memory at any address. For pageable memory, the result is
 * exactly the range that was passed in.
 */
ucs_status_t uct_replay_engine_mem_query(uint64_t address, size_t length,
                                         uct_replay_mem_t *mem);

/**
 * Describe a range that is known to be host memory.
 */
void uct_replay_mem_set_host(uct_replay_mem_t *mem, uint64_t start,
                             uint64_t end);

/* Like uct_replay_mem_set_host. Avoid it on the fast path, where copying the
 * returned structure causes a store-forwarding stall. */
static inline uct_replay_mem_t uct_replay_host_mem(uint64_t start, uint64_t end)
{
    uct_replay_mem_t mem;

    uct_replay_mem_set_host(&mem, start, end);
    return mem;
}

/**
 * Append a description of each engine: its devices, or why it is unavailable.
 */
void uct_replay_engine_report(const uct_replay_device_config_t *config,
                              ucs_string_buffer_t *text);

#endif
