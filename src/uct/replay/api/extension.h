/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * What UCT cannot say: make a stream wait, time a batch, gather by index. This
 * serves libucx_replay of the same release, and is no public API. Any change
 * here, or in the three engine headers, needs a new version.
 *
 * A sequence carries out jobs on one device, one after another. They are
 * numbered from 1. A gate is a point in a stream of the program's, behind which
 * a job waits. After a failure of the driver, every later job fails too.
 *
 * A sequence belongs to one thread at a time, and logs its own errors.
 */

#ifndef UCT_REPLAY_EXTENSION_H_
#define UCT_REPLAY_EXTENSION_H_

#include "bounds.h"
#include "uct/engine/copy.h"
#include "uct/engine/gather.h"
#include "uct/engine/handle.h"

#include <uct/api/uct.h>

#define UCT_REPLAY_EXTENSION_VERSION 2

/* Unfinished at one time */
#define UCT_REPLAY_MAX_CMDS 160

#define UCT_REPLAY_MAX_CMD_COPIES (2 * UCT_REPLAY_GATHER_MAX_COLUMNS)
#define UCT_REPLAY_MAX_INDICES    (1u << 20)

#define UCT_REPLAY_NO_WAIT_EVENT UINT_MAX
#define UCT_REPLAY_NO_STREAM     ((void *)-1)

enum {
    UCT_REPLAY_PATH_DMA    = UCS_BIT(0),
    UCT_REPLAY_PATH_KERNEL = UCS_BIT(1),
    UCT_REPLAY_PATH_STAGED = UCS_BIT(2),
    UCT_REPLAY_PATH_CPU    = UCS_BIT(3)
};

typedef struct uct_replay_cmdq uct_replay_cmdq_t;

/* Times are seconds of CLOCK_MONOTONIC, and zero unless the job was timed */
typedef struct {
    ucs_status_t status;
    int is_final; /* a failure that every later job would share */
    unsigned paths;
    double start_time;
    double duration;
} uct_replay_outcome_t;

typedef struct {
    const char *device;
    unsigned num_wait_events;
    /* Called by progress, for each job in turn. It must not call back. */
    void (*on_end)(void *arg, const uct_replay_outcome_t *outcome);
    void *arg;
} uct_replay_cmdq_params_t;

/* Copies or a gather, of at least one byte each. With neither, it only waits.
 */
typedef struct {
    const uct_replay_copy_t *copies;
    unsigned num_copies;
    /* Has no verdict. Indices in host memory are read before push returns. */
    const uct_replay_gather_t *gather;
    unsigned wait_event;
    void *stream; /* whose work so far comes first */
    int is_timed;
} uct_replay_cmd_params_t;

/* What a sequence needs from its owner, least first */
typedef enum {
    UCT_REPLAY_NEEDS_NOTHING, /* the device has all that is unfinished */
    UCT_REPLAY_NEEDS_PROGRESS,
    UCT_REPLAY_NEEDS_CPU /* progress copies, so do not pause */
} uct_replay_need_t;

typedef struct {
    uct_component_h component;

    ucs_status_t (*open)(const uct_replay_cmdq_params_t *params,
                         uct_replay_cmdq_t **cmdq_p);
    /* Every job has ended */
    void (*close)(uct_replay_cmdq_t *cmdq);
    const char *(*device_name)(const uct_replay_cmdq_t *cmdq);

    ucs_status_t (*alloc)(uct_replay_cmdq_t *cmdq, size_t length,
                          void **address_p);
    void (*free)(uct_replay_cmdq_t *cmdq, void *address, size_t length);
    /* Check that a range is in host memory or in the device's. Without a GPU,
     * those are one. */
    ucs_status_t (*locate)(uct_replay_cmdq_t *cmdq, const char *what,
                           const void *address, size_t length,
                           int must_be_on_device, int *is_host_p);

    /* UCS_ERR_NO_RESOURCE until an earlier job has ended. Only a job that ends
     * on the device may have a gate that was held. */
    ucs_status_t (*push)(uct_replay_cmdq_t *cmdq,
                         const uct_replay_cmd_params_t *params);
    uct_replay_need_t (*progress)(uct_replay_cmdq_t *cmdq);
    uint64_t (*num_launched)(const uct_replay_cmdq_t *cmdq);

    /* Both return UCS_INPROGRESS if progress must first get on with a job. To
     * hold a gate is to move it to the present end of a stream. */
    ucs_status_t (*set_wait_event)(uct_replay_cmdq_t *cmdq, unsigned wait_event,
                                   void *stream);
    ucs_status_t (*await)(uct_replay_cmdq_t *cmdq, uint64_t cmd, void *stream);

    /* Copies so far, pushed, from the device's memory to the device's */
    uint64_t (*num_device_copies)(const uct_replay_cmdq_t *cmdq);

    /* Import memory, or with no handle allocate some for export. A block is
     * known by that address, and its length is zero if there is none. */
    ucs_status_t (*allocation_add)(uct_replay_cmdq_t *cmdq,
                                   const uct_replay_handle_t *handle,
                                   size_t length, void **address_p);
    size_t (*allocation_length)(const uct_replay_cmdq_t *cmdq,
                                const void *address);
    void (*allocation_remove)(uct_replay_cmdq_t *cmdq, const void *address);
    ucs_status_t (*mem_export)(uct_replay_cmdq_t *cmdq, const void *address,
                               size_t length, uct_replay_handle_t *handle);

    /* Import a timeline, or with no handle make one */
    ucs_status_t (*timeline_add)(uct_replay_cmdq_t *cmdq,
                                 const uct_replay_handle_t *handle,
                                 uint32_t *id_p);
    ucs_status_t (*timeline_export)(uct_replay_cmdq_t *cmdq, uint32_t id,
                                    uct_replay_handle_t *handle);
    ucs_status_t (*set_wait_point)(uct_replay_cmdq_t *cmdq, unsigned wait_event,
                                   uint32_t id, uint64_t value);
    /* These three return UCS_INPROGRESS if they have to be called again */
    ucs_status_t (*timeline_remove)(uct_replay_cmdq_t *cmdq, uint32_t id);
    ucs_status_t (*timeline_signal)(uct_replay_cmdq_t *cmdq, uint32_t id,
                                    uint64_t value, uint64_t cmd, void *stream);
    ucs_status_t (*timeline_await)(uct_replay_cmdq_t *cmdq, uint32_t id,
                                   uint64_t value, void *stream);

    /* For a profiler, from any thread at any time. The name is a constant. */
    void (*range_push)(const uct_replay_cmdq_t *cmdq, const char *name,
                       uint64_t number);
    void (*range_pop)(const uct_replay_cmdq_t *cmdq);
} uct_replay_extension_t;

/**
 * @return NULL if the plugin has another version, or stays out of this UCX.
 */
const uct_replay_extension_t *uct_replay_extension(unsigned version);

#endif
