/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * What the plugin offers beyond UCT: making a stream wait, timing a batch, and
 * gathering by index. It is for libucx_replay of the same release, and is not a
 * public API. Any change here or in the headers that it includes needs a new
 * version.
 *
 * A command queue runs commands on one device, in order. Commands are numbered
 * from 1. A wait event marks a point in one of the program's streams, and a
 * command that names it starts after that point. Once the driver has failed,
 * every later command fails too. A shortage fails the command that met it and
 * those queued behind it, which may depend on it, but none pushed after its
 * end.
 *
 * Only one thread at a time may use a command queue. It logs its own errors.
 */

#ifndef UCT_REPLAY_EXTENSION_H_
#define UCT_REPLAY_EXTENSION_H_

#include "bounds.h"
#include "sampler.h"
#include "uct/engine/copy.h"
#include "uct/engine/gather.h"
#include "uct/engine/handle.h"

#include <uct/api/uct.h>

#define UCT_REPLAY_EXTENSION_VERSION 7

/* The most commands that may be pushed and not yet ended */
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

/* Whether an error is a lack of memory or file descriptors, which may pass */
static inline int uct_replay_status_is_shortage(ucs_status_t status)
{
    return (status == UCS_ERR_NO_MEMORY) || (status == UCS_ERR_EXCEEDS_LIMIT);
}

/* How a command ended. Times are in seconds of CLOCK_MONOTONIC, and are zero
 * unless the command was timed. */
typedef struct {
    ucs_status_t status;
    int is_final; /* every later command will fail the same way */
    unsigned paths;
    int fails_queued; /* it met a shortage, so all that are queued will fail */
    double start_time;
    double duration;
} uct_replay_outcome_t;

typedef struct {
    const char *device;
    unsigned num_wait_events;
    /* Progress calls this for each command, in order. It must not call the
     * command queue. */
    void (*on_end)(void *arg, const uct_replay_outcome_t *outcome);
    void *arg;
} uct_replay_cmdq_params_t;

/* A command is a list of copies or a gather, and no copy may be empty. A
 * command with neither only waits. */
typedef struct {
    const uct_replay_copy_t *copies;
    unsigned num_copies;
    /* Its error_index is ignored. Indices in host memory are read before push
     * returns. */
    const uct_replay_gather_t *gather;
    unsigned wait_event;
    void *stream; /* the command starts after the work now in this stream */
    int is_timed;
} uct_replay_cmd_params_t;

/* What a command queue needs from its caller, from least to most */
typedef enum {
    UCT_REPLAY_NEEDS_NOTHING, /* the device has all unfinished commands */
    UCT_REPLAY_NEEDS_PROGRESS,
    UCT_REPLAY_NEEDS_CPU /* progress did some work, and has more to do */
} uct_replay_need_t;

/* Pushing commands, and following their progress */
typedef struct {
    /* Call this only after every command has ended */
    void (*close)(uct_replay_cmdq_t *cmdq);
    const char *(*device_name)(const uct_replay_cmdq_t *cmdq);

    /* Returns UCS_ERR_NO_RESOURCE if an earlier command must end first. Only a
     * command whose destination is on the device may name a wait event that has
     * been set. */
    ucs_status_t (*push)(uct_replay_cmdq_t *cmdq,
                         const uct_replay_cmd_params_t *params);
    uct_replay_need_t (*progress)(uct_replay_cmdq_t *cmdq);
    /* Right after progress, have an eventfd signalled when progress has more to
     * do or a command can end. The fd must stay the same, and open until close.
     * Returns UCS_ERR_BUSY if that is so already, and UCS_ERR_NO_PROGRESS if
     * only polling can tell. */
    ucs_status_t (*arm)(uct_replay_cmdq_t *cmdq, int fd);
    uint64_t (*num_launched)(const uct_replay_cmdq_t *cmdq);
    /* The number of commands so far that copied from device to device */
    uint64_t (*num_device_copies)(const uct_replay_cmdq_t *cmdq);

    /* Record a wait event at the current end of the program's stream. Returns
     * UCS_INPROGRESS if it must be called again after progress. */
    ucs_status_t (*set_wait_event)(uct_replay_cmdq_t *cmdq, unsigned wait_event,
                                   void *stream);
    /* Make the program's stream wait for a command. Returns UCS_INPROGRESS if
     * it must be called again after progress. */
    ucs_status_t (*await)(uct_replay_cmdq_t *cmdq, uint64_t cmd, void *stream);

    /* Begin and end a range for the vendor's profiler. Any thread may call
     * these at any time. The name must be a string constant. */
    void (*range_push)(const uct_replay_cmdq_t *cmdq, const char *name,
                       uint64_t number);
    void (*range_pop)(const uct_replay_cmdq_t *cmdq);
} uct_replay_cmd_ops_t;

/* Memory on a command queue's device */
typedef struct {
    ucs_status_t (*alloc)(uct_replay_cmdq_t *cmdq, size_t length,
                          void **address_p);
    void (*free)(uct_replay_cmdq_t *cmdq, void *address, size_t length);
    /* Check that a range is in host memory or on this device, and tell which.
     * Without a GPU, host memory counts as being on the device. */
    ucs_status_t (*locate)(uct_replay_cmdq_t *cmdq, const char *what,
                           const void *address, size_t length,
                           int must_be_on_device, int *is_host_p);

    /* Import memory or, if the handle is NULL, allocate memory that can be
     * exported. The address identifies the allocation from then on. */
    ucs_status_t (*allocation_add)(uct_replay_cmdq_t *cmdq,
                                   const uct_replay_handle_t *handle,
                                   size_t length, void **address_p);
    /* Returns zero if allocation_add did not return this address */
    size_t (*allocation_length)(const uct_replay_cmdq_t *cmdq,
                                const void *address);
    void (*allocation_remove)(uct_replay_cmdq_t *cmdq, const void *address);
    ucs_status_t (*export_handle)(uct_replay_cmdq_t *cmdq, const void *address,
                                  size_t length, uct_replay_handle_t *handle);
} uct_replay_mem_ops_t;

/* Timelines, which order commands with other processes and APIs */
typedef struct {
    /* Import a timeline or, if the handle is NULL, create one */
    ucs_status_t (*add)(uct_replay_cmdq_t *cmdq,
                        const uct_replay_handle_t *handle, uint32_t *id_p);
    ucs_status_t (*export_handle)(uct_replay_cmdq_t *cmdq, uint32_t id,
                                  uct_replay_handle_t *handle);
    /* Make the next command that names this wait event also wait for the
     * timeline to reach a value */
    ucs_status_t (*set_wait_point)(uct_replay_cmdq_t *cmdq, unsigned wait_event,
                                   uint32_t id, uint64_t value);

    /* These three return UCS_INPROGRESS if they must be called again */
    ucs_status_t (*remove)(uct_replay_cmdq_t *cmdq, uint32_t id);
    ucs_status_t (*signal)(uct_replay_cmdq_t *cmdq, uint32_t id, uint64_t value,
                           uint64_t cmd, void *stream);
    ucs_status_t (*await)(uct_replay_cmdq_t *cmdq, uint32_t id, uint64_t value,
                          void *stream);
} uct_replay_timeline_ops_t;

typedef struct {
    uct_component_h component;
    ucs_status_t (*open)(const uct_replay_cmdq_params_t *params,
                         uct_replay_cmdq_t **cmdq_p);
    const uct_replay_cmd_ops_t *cmd;
    const uct_replay_mem_ops_t *mem;
    const uct_replay_timeline_ops_t *timeline;
    const uct_replay_sampling_ops_t *sampling;
    /* The last shortage for which an interface has turned a peer away, or
     * UCS_OK. UCT reports that only to the peer. */
    ucs_status_t (*iface_shortage)(uct_iface_h iface);
    /* See uct_replay_fork_block in util/fork.h */
    void (*fork_block)(void);
    void (*fork_unblock)(void);
} uct_replay_extension_t;

/**
 * @return NULL if the plugin has another version, or if it disabled itself
 *         because it was built for another UCX.
 */
const uct_replay_extension_t *uct_replay_extension(unsigned version);

#endif
