/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * An engine moves bytes for one family of memory. It knows nothing of
 * endpoints, batching or ordering: it starts a list of copies and says when
 * they are done.
 *
 * Every operation leaves the calling thread's driver state as it found it, and
 * logs its own errors. A device, with its streams and events, belongs to one
 * thread at a time; the other operations may be called from any thread.
 */

#ifndef UCT_REPLAY_ENGINE_H_
#define UCT_REPLAY_ENGINE_H_

#include "copy.h"
#include "gather.h"
#include "handle.h"

#include <ucs/config/types.h>
#include <ucs/datastruct/string_buffer.h>
#include <ucs/memory/memory_type.h>
#include <ucs/sys/topo/base/topo.h>
#include <ucs/type/status.h>

#define UCT_REPLAY_ANY_DEVICE (-1)

typedef struct uct_replay_engine uct_replay_engine_t;
typedef struct uct_replay_driver uct_replay_driver_t;

/* An engine derives its own types from these three */
typedef struct {
    const uct_replay_engine_t *engine;
    int runs_lists; /* see uct_replay_work_t.list */
} uct_replay_device_t;

typedef struct {
    uct_replay_device_t *device;
} uct_replay_stream_t;

typedef struct {
    uct_replay_device_t *device;
} uct_replay_event_t;

/* An address space of an engine. The program may destroy it at any time. */
typedef struct {
    const uct_replay_engine_t *engine;
    void *handle;
    uint64_t id; /* unlike the handle, never used again */
} uct_replay_context_t;

/* A range of one kind of memory, which one driver call can copy */
typedef struct {
    uint64_t start;
    uint64_t end;
    ucs_memory_type_t type;
    ucs_sys_device_t sys_dev;
    int is_pinned;     /* host memory, and the range is the pin */
    int is_exportable; /* a network card may register it */
    uct_replay_context_t context;
} uct_replay_mem_t;

/* Host memory that an engine has pinned, or is to */
typedef struct {
    uint64_t start;
    uint64_t end;
    uct_replay_context_t context;
    uint64_t id; /* the engine's own */
} uct_replay_pinning_t;

/* How a device sees a range of pinned host memory */
typedef struct {
    uint64_t start;
    uint64_t end;
    uint64_t dev_offset; /* add it to a host address to get the device's address
                          */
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

/* Copies that may run in any order. The arrays outlive the work. */
typedef struct {
    uct_replay_direction_t direction; /* of the whole way, staging aside */
    /* Started one by one. Only a GPU engine takes these. */
    const uct_replay_copy_t *dmas;
    unsigned num_dmas;
    /* Run all at once, by a kernel or by threads. The array and the ranges in
     * it are given as the device sees them. None exceeds the engine's grain. */
    const uct_replay_copy_t *list;
    unsigned list_length;
} uct_replay_work_t;

typedef struct {
    unsigned copy_threads;
    unsigned kernel_blocks;
    ucs_ternary_auto_value_t use_kernel;
} uct_replay_device_config_t;

/* How likely an engine is to be the one that the program needs */
typedef enum {
    UCT_REPLAY_PROBE_NONE,
    UCT_REPLAY_PROBE_POSSIBLE,
    UCT_REPLAY_PROBE_IN_USE
} uct_replay_probe_t;

/* What only an engine with memory of its own can do */
typedef struct {
    /* Load the driver, and create no context. NULL, or why it cannot work. */
    const char *(*load)(void);
    /* Without loading it. NULL stands for UCT_REPLAY_PROSPECT_POSSIBLE. */
    uct_replay_probe_t (*probe)(void);

    /* Describe the memory at address, as far as it is known to reach towards
     * address + length. UCS_ERR_NO_ELEM means pageable or another engine's. */
    ucs_status_t (*mem_query)(uint64_t address, size_t length,
                              uct_replay_mem_t *mem);
    ucs_status_t (*mem_alloc)(const uct_replay_context_t *context,
                              ucs_memory_type_t type, size_t length,
                              ucs_log_level_t log_level, uct_replay_mem_t *mem);
    ucs_status_t (*mem_free)(const uct_replay_mem_t *mem);

    int (*num_devices)(void);
    ucs_status_t (*device_uuid)(int ordinal, uint8_t *uuid);
    /* Slow; see uct_replay_engine_sys_dev */
    ucs_sys_device_t (*device_sys_dev)(int ordinal);

    /* The program's context on a device, or on UCT_REPLAY_ANY_DEVICE. If it has
     * none, this starts the primary one. */
    ucs_status_t (*context_get)(int ordinal, uct_replay_context_t *context);
    ucs_status_t (*context_device)(const uct_replay_context_t *context,
                                   int *ordinal_p);

    /* Have the program's blocking copies return only once they have landed.
     * NULL if the vendor has no such switch. */
    void (*context_sync_copies)(const uct_replay_context_t *context);

    /* A context that the program already has, or UCS_ERR_NO_ELEM */
    ucs_status_t (*context_find)(uct_replay_context_t *context);
    /* False after a device reset or the driver's exit handler. Every handle
     * from such a context dangles, and must not reach the driver. */
    int (*context_is_alive)(const uct_replay_context_t *context);

    /* Pin for every device. The end of the context may undo it, or not. Returns
     * UCS_ERR_ALREADY_EXISTS, silently, if a part of the range is pinned. */
    ucs_status_t (*pin)(uct_replay_pinning_t *pinning,
                        ucs_log_level_t log_level);
    /* Waits for all launched work first, since some may use the range */
    ucs_status_t (*unpin)(const uct_replay_pinning_t *pinning);
    /* UCS_ERR_NO_ELEM if address is pageable */
    ucs_status_t (*map)(uct_replay_device_t *device, uint64_t address,
                        uct_replay_mapping_t *mapping);

    /* For the vendor's profiler, or NULL. The name is a constant. */
    void (*range_push)(const char *name, uint64_t number);
    void (*range_pop)(void);
} uct_replay_gpu_ops_t;

/*
 * Ordering with the program's own streams. A handle is a stream as the vendor's
 * API names it. A marker is an event that stands for no work, but for a point
 * in a stream; event_destroy frees it.
 */
typedef struct {
    /* Logs why a stream of the program's cannot be ordered with the device's */
    ucs_status_t (*handle_check)(uct_replay_device_t *device, void *handle);
    /* To be asked for again after each launch */
    ucs_status_t (*stream_handle)(uct_replay_stream_t *stream, void **handle_p);
    void (*stream_drain)(uct_replay_stream_t *stream);

    ucs_status_t (*event_create)(uct_replay_device_t *device, int is_timed,
                                 uct_replay_event_t **event_p);
    ucs_status_t (*event_record)(uct_replay_event_t *event, void *handle);
    /* The stream's later work waits for the point that is recorded now */
    ucs_status_t (*event_await)(uct_replay_event_t *event, void *handle);
    ucs_status_t (*event_query)(uct_replay_event_t *event);
    /* Of timed markers that have both been passed */
    ucs_status_t (*event_interval)(uct_replay_event_t *from,
                                   uct_replay_event_t *to, double *seconds_p);

    /* Needs a device that runs lists. Addresses are as it sees them. */
    ucs_status_t (*gather)(uct_replay_device_t *device, void *handle,
                           const uct_replay_gather_t *gather,
                           uct_replay_direction_t direction);
} uct_replay_stream_ops_t;

/* A whole allocation that was made for export, or imported */
typedef struct {
    uint64_t start;
    uint64_t size;
    void *foreign; /* the engine's handle, if it is another API's */
    int file;      /* only on the host */
} uct_replay_allocation_t;

/* A timeline as a device knows it: one of these two */
typedef struct {
    void *semaphore;
    uint64_t word; /* of pinned memory, as the device sees it */
} uct_replay_counter_t;

/* Sharing with other processes and APIs. A descriptor stays the caller's. */
typedef struct {
    ucs_status_t (*allocation_create)(uct_replay_device_t *device,
                                      size_t length,
                                      uct_replay_allocation_t *alloc);
    ucs_status_t (*allocation_import)(uct_replay_device_t *device,
                                      const uct_replay_handle_t *handle,
                                      uct_replay_allocation_t *alloc);
    void (*allocation_destroy)(uct_replay_device_t *device,
                               const uct_replay_allocation_t *alloc);
    /* Fills in the descriptor, the size and the offset */
    ucs_status_t (*mem_export)(uct_replay_device_t *device, uint64_t address,
                               size_t length, uct_replay_handle_t *handle);

    /* The rest need streams */
    ucs_status_t (*semaphore_import)(uct_replay_device_t *device, int fd,
                                     void **semaphore_p);
    void (*semaphore_destroy)(uct_replay_device_t *device, void *semaphore);
    /* Whether a counter may be a word */
    ucs_status_t (*check_words)(uct_replay_device_t *device);
    ucs_status_t (*counter_signal)(uct_replay_device_t *device,
                                   const uct_replay_counter_t *counter,
                                   uint64_t value, void *stream);
    ucs_status_t (*counter_await)(uct_replay_device_t *device,
                                  const uct_replay_counter_t *counter,
                                  uint64_t value, void *stream);
} uct_replay_interop_ops_t;

struct uct_replay_engine {
    const char *name; /* as UCX calls the vendor's memory and modules */
    const char *const *nicknames; /* for its devices; NULL, or ending with it */
    uint64_t mem_types;
    size_t max_segment;
    ucs_memory_type_t plain_type; /* of the memory that it is for */
    /* These are NULL for the host engine, and the first may be for others */
    const uct_replay_interop_ops_t *interop;
    const uct_replay_gpu_ops_t *gpu;
    const uct_replay_stream_ops_t *stream_ops;
    const uct_replay_driver_t *driver; /* private to src/uct/gpu */

    /* Append a line for each device */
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

    /* Both return UCS_INPROGRESS while the work runs. After any other status,
     * errors included, it touches no memory. */
    ucs_status_t (*launch)(uct_replay_stream_t *stream,
                           const uct_replay_work_t *work,
                           uct_replay_event_t *event);
    ucs_status_t (*event_query)(uct_replay_stream_t *stream,
                                uct_replay_event_t *event);

    /* Signal the eventfd when the work ends, which must stay open until the
     * stream is destroyed. Any other status than UCS_OK means: keep polling. */
    ucs_status_t (*event_notify)(uct_replay_stream_t *stream,
                                 uct_replay_event_t *event, int fd);
};

/* Where host memory lives */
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
 * Say which of the choices the process uses, before it first asks for it.
 */
void uct_replay_engine_choose(unsigned choice);

/**
 * @return The one GPU engine that this process uses, or NULL if none works.
 */
const uct_replay_engine_t *uct_replay_engine_gpu(void);

/**
 * @return UCX's number for a device of that engine.
 */
ucs_sys_device_t uct_replay_engine_sys_dev(int ordinal);

/**
 * As the engine's context_get. An unknown device is any.
 */
ucs_status_t uct_replay_engine_context_on(ucs_sys_device_t sys_dev,
                                          ucs_log_level_t log_level,
                                          uct_replay_context_t *context);

/**
 * @return The memory types that the working engines can copy.
 */
uint64_t uct_replay_engine_mem_types(void);

/**
 * Describe any address. Pageable memory gets the range that was asked about.
 */
ucs_status_t uct_replay_engine_mem_query(uint64_t address, size_t length,
                                         uct_replay_mem_t *mem);

/**
 * Describe a range that is known to be host memory.
 */
void uct_replay_mem_set_host(uct_replay_mem_t *mem, uint64_t start,
                             uint64_t end);

/* Not for each row: a copy of the result stalls on the stores that made it */
static inline uct_replay_mem_t uct_replay_host_mem(uint64_t start, uint64_t end)
{
    uct_replay_mem_t mem;

    uct_replay_mem_set_host(&mem, start, end);
    return mem;
}

/**
 * Append each engine with its devices, or with the reason why it has none.
 */
void uct_replay_engine_report(const uct_replay_device_config_t *config,
                              ucs_string_buffer_t *text);

#endif
