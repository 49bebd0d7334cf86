/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A command queue has its own scheduler, with a single stream. So a command
 * that waits for the program's stream never delays an endpoint's copies.
 *
 * A command is launched once all of its work is on that stream, followed by an
 * event. Only then may another stream wait for it. So no stream ever waits for
 * the host, unless the program asks for that with a timeline.
 *
 * A command that the CPU has to finish starts after all earlier commands have
 * ended, and counts as launched only when it is done. A command that meets a
 * shortage becomes such a command, and ends before the next one begins.
 */

#ifndef UCT_REPLAY_CMDQ_H_
#define UCT_REPLAY_CMDQ_H_

#include "uct/replay/api/extension.h"
#include "uct/replay/sched/sched.h"

typedef enum {
    UCT_REPLAY_CMD_WAITING,
    UCT_REPLAY_CMD_BEGUN,
    UCT_REPLAY_CMD_FETCHING, /* copying its indices from the device */
    UCT_REPLAY_CMD_FEEDING,  /* submitting copies to the scheduler */
    UCT_REPLAY_CMD_FED
} uct_replay_cmd_state_t;

/* A command's events. Push creates those that it will need, and later commands
 * in the same element of the array reuse them. */
enum {
    UCT_REPLAY_EVENT_AFTER, /* in the program's stream */
    UCT_REPLAY_EVENT_END,
    UCT_REPLAY_EVENT_TIMED_START,
    UCT_REPLAY_EVENT_TIMED_END,
    UCT_REPLAY_NUM_EVENTS
};

typedef struct {
    ucs_memory_type_t dst;
    ucs_memory_type_t src;
} uct_replay_types_t;

typedef struct uct_replay_timeline uct_replay_timeline_t;

/* A point on a timeline: a value that it is to reach */
typedef struct {
    uct_replay_timeline_t *timeline; /* NULL if there is none */
    uint64_t value;
} uct_replay_point_t;

/* A gather's indices and error index, in pinned memory */
typedef struct {
    _Alignas(UCT_REPLAY_CHUNK_ALIGN) uint32_t error_index;
    _Alignas(UCT_REPLAY_CHUNK_ALIGN) uint32_t rows[];
} uct_replay_index_list_t;

typedef struct {
    uct_replay_cmd_state_t state;
    uct_replay_outcome_t outcome;
    uct_replay_submitter_t submitter;
    int ends_on_cpu;
    /* The CPU may read a source before the stream reaches it */
    int may_be_staged;
    int is_timed;
    int is_gather;
    ucs_memory_type_t index_type;
    /* Events in the program's streams that it waits for. Either may be NULL. */
    uct_replay_event_t *after;
    uct_replay_event_t *wait_event;
    uct_replay_point_t point;
    uct_replay_event_t *end; /* NULL until it is recorded */
    uct_replay_event_t *events[UCT_REPLAY_NUM_EVENTS];
    uct_replay_chunk_t chunk;
    uint64_t last_sn;
    size_t num_fed; /* copies or runs submitted so far */
    unsigned num_copies;
    /* For each copy or column */
    uct_replay_types_t types[UCT_REPLAY_MAX_CMD_COPIES];
    union {
        uct_replay_copy_t copies[UCT_REPLAY_MAX_CMD_COPIES];
        uct_replay_gather_t gather;
    };
} uct_replay_cmd_t;

typedef struct {
    uct_replay_event_t *event;
    int is_recorded;
    uct_replay_point_t point;
    uint64_t last_cmd; /* the last command that named it */
} uct_replay_wait_event_t;

struct uct_replay_cmdq {
    uct_replay_cmdq_params_t params;
    uct_replay_context_t context;
    const uct_replay_stream_ops_t *stream_ops; /* NULL without a GPU */
    const uct_replay_interop_ops_t *interop;   /* may be NULL */
    int ordinal;
    ucs_sys_device_t sys_dev;
    char device_name[32];

    uct_replay_sched_t sched;
    uct_replay_stream_t *stream; /* the scheduler's only one in the context */
    uct_replay_device_t *device;
    ucs_status_t error; /* a failure of the device, which every command gets */
    uint64_t last_failed; /* the last command that a shortage has failed */
    uct_replay_staging_t index_lists;

    /* The last commands whose end, and whose "after" event, will signal the
     * caller's eventfd. The second kind has a stream of its own, since it may
     * come before or after the first. */
    uint64_t armed_end;
    uint64_t armed_after;
    uct_replay_stream_t *after_stream;

    /* The start of the last timed command, which relates the device's clock to
     * the host's */
    uct_replay_event_t *anchor;
    double anchor_time;

    ucs_list_link_t allocations;
    ucs_list_link_t timelines;
    uint32_t last_timeline;

    uint64_t num_device_copies;
    uint64_t num_pushed;
    uint64_t num_launched;
    uint64_t num_ended;
    uct_replay_cmd_t cmds[UCT_REPLAY_MAX_CMDS];
    uct_replay_wait_event_t wait_events[];
};

extern const uct_replay_cmd_ops_t uct_replay_cmd_ops;
extern const uct_replay_mem_ops_t uct_replay_mem_ops;
extern const uct_replay_timeline_ops_t uct_replay_timeline_ops;
extern const uct_replay_sampling_ops_t uct_replay_sampling_ops;

static inline uct_replay_cmd_t *
uct_replay_cmdq_cmd(uct_replay_cmdq_t *cmdq, uint64_t number)
{
    return &cmdq->cmds[number % UCT_REPLAY_MAX_CMDS];
}

static inline uct_replay_index_list_t *
uct_replay_cmd_list(const uct_replay_cmd_t *cmd)
{
    return (uct_replay_index_list_t *)cmd->chunk.start;
}

/* Whether the CPU, and not the stream, waits for the "after" event */
static inline int uct_replay_cmd_holds_cpu(const uct_replay_cmd_t *cmd)
{
    return cmd->ends_on_cpu || cmd->may_be_staged;
}

static inline unsigned uct_replay_cmd_end_event(const uct_replay_cmd_t *cmd)
{
    return cmd->is_timed ? UCT_REPLAY_EVENT_TIMED_END : UCT_REPLAY_EVENT_END;
}

static inline int
uct_replay_cmdq_uses_stream(const uct_replay_cmdq_t *cmdq, const void *stream)
{
    return (cmdq->stream_ops != NULL) && (stream != UCT_REPLAY_NO_STREAM);
}

/* device_name.c */

/**
 * Find the device that a user named, and create its context if necessary.
 *
 * @param ordinal_p  Left unchanged for the host.
 */
ucs_status_t uct_replay_device_by_name(const char *name,
                                       uct_replay_context_t *context,
                                       int *ordinal_p);

/* cmdq.c. Here and below, api/extension.h documents the functions that have no
 * comment. */

ucs_status_t uct_replay_cmdq_open(const uct_replay_cmdq_params_t *params,
                                  uct_replay_settings_t settings,
                                  uct_replay_cmdq_t **cmdq_p);

void uct_replay_cmdq_close(uct_replay_cmdq_t *cmdq);

const char *uct_replay_cmdq_device_name(const uct_replay_cmdq_t *cmdq);

void uct_replay_cmdq_range_push(const uct_replay_cmdq_t *cmdq, const char *name,
                                uint64_t number);

void uct_replay_cmdq_range_pop(const uct_replay_cmdq_t *cmdq);

/* memory.c */

ucs_status_t
uct_replay_cmdq_alloc(uct_replay_cmdq_t *cmdq, size_t length, void **address_p);

void uct_replay_cmdq_free(uct_replay_cmdq_t *cmdq, void *address,
                          size_t length);

ucs_status_t uct_replay_cmdq_locate(uct_replay_cmdq_t *cmdq, const char *what,
                                    const void *address, size_t length,
                                    int must_be_on_device, int *is_host_p);

/**
 * Check that the device can copy a range, and describe the memory at its start.
 */
ucs_status_t uct_replay_cmdq_check(const uct_replay_cmdq_t *cmdq,
                                   const char *what, uint64_t address,
                                   size_t length, uct_replay_mem_t *mem);

/**
 * Describe a range whose memory type is known, without asking the driver.
 */
uct_replay_mem_t uct_replay_cmdq_mem(const uct_replay_cmdq_t *cmdq,
                                     ucs_memory_type_t type, uint64_t start,
                                     size_t length);

/* push.c */

ucs_status_t uct_replay_cmdq_push(uct_replay_cmdq_t *cmdq,
                                  const uct_replay_cmd_params_t *params);

ucs_status_t uct_replay_cmdq_set_wait_event(uct_replay_cmdq_t *cmdq,
                                            unsigned index, void *stream);

ucs_status_t
uct_replay_cmdq_await(uct_replay_cmdq_t *cmdq, uint64_t number, void *stream);

uint64_t uct_replay_cmdq_num_device_copies(const uct_replay_cmdq_t *cmdq);

/* launch.c */

void uct_replay_cmdq_launch(uct_replay_cmdq_t *cmdq);

uint64_t uct_replay_cmdq_num_launched(const uct_replay_cmdq_t *cmdq);

uct_replay_need_t uct_replay_cmdq_progress(uct_replay_cmdq_t *cmdq);

/* arm.c */

ucs_status_t uct_replay_cmdq_arm(uct_replay_cmdq_t *cmdq, int fd);

/* gather.c. Each returns UCS_INPROGRESS if it has to be called again. */

/**
 * Allocate a new command's index list. If the indices are in host memory, check
 * them and copy them to it.
 */
ucs_status_t
uct_replay_gather_admit(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd);

ucs_status_t
uct_replay_gather_launch(uct_replay_cmdq_t *cmdq, uct_replay_cmd_t *cmd);

/**
 * @return An error if an index of the gather was out of range.
 */
ucs_status_t uct_replay_gather_status(const uct_replay_cmd_t *cmd);

/* host_interop.c */

extern const uct_replay_interop_ops_t uct_replay_host_interop_ops;

/**
 * Check that a handle's file has this size.
 */
ucs_status_t
uct_replay_handle_check_file(const uct_replay_handle_t *handle, uint64_t size);

/* allocations.c */

ucs_status_t uct_replay_cmdq_check_interop(const uct_replay_cmdq_t *cmdq);

/**
 * Check that a handle is open, belongs to this device, and is opaque or has the
 * given type.
 */
ucs_status_t uct_replay_cmdq_check_handle(const uct_replay_cmdq_t *cmdq,
                                          const uct_replay_handle_t *handle,
                                          uct_replay_handle_type_t ours);

ucs_status_t uct_replay_cmdq_allocation_add(uct_replay_cmdq_t *cmdq,
                                            const uct_replay_handle_t *handle,
                                            size_t length, void **address_p);

size_t uct_replay_cmdq_allocation_length(const uct_replay_cmdq_t *cmdq,
                                         const void *address);

void uct_replay_cmdq_allocation_remove(uct_replay_cmdq_t *cmdq,
                                       const void *address);

void uct_replay_cmdq_allocations_cleanup(uct_replay_cmdq_t *cmdq);

ucs_status_t uct_replay_cmdq_export(uct_replay_cmdq_t *cmdq,
                                    const void *address, size_t length,
                                    uct_replay_handle_t *handle);

/* timelines.c */

ucs_status_t uct_replay_cmdq_timeline_add(uct_replay_cmdq_t *cmdq,
                                          const uct_replay_handle_t *handle,
                                          uint32_t *id_p);

ucs_status_t
uct_replay_cmdq_timeline_remove(uct_replay_cmdq_t *cmdq, uint32_t id);

void uct_replay_cmdq_timelines_cleanup(uct_replay_cmdq_t *cmdq);

ucs_status_t uct_replay_cmdq_timeline_export(uct_replay_cmdq_t *cmdq,
                                             uint32_t id,
                                             uct_replay_handle_t *handle);

ucs_status_t uct_replay_cmdq_timeline_signal(uct_replay_cmdq_t *cmdq,
                                             uint32_t id, uint64_t value,
                                             uint64_t cmd, void *stream);

ucs_status_t uct_replay_cmdq_timeline_await(uct_replay_cmdq_t *cmdq,
                                            uint32_t id, uint64_t value,
                                            void *stream);

ucs_status_t uct_replay_cmdq_set_wait_point(uct_replay_cmdq_t *cmdq,
                                            unsigned wait_event, uint32_t id,
                                            uint64_t value);

/**
 * Make a stream wait for a point. With UCT_REPLAY_NO_STREAM, return
 * UCS_INPROGRESS until the point is reached.
 */
ucs_status_t uct_replay_point_await(uct_replay_cmdq_t *cmdq,
                                    const uct_replay_point_t *point,
                                    void *stream);

/**
 * Move a wait event's point to the command with this number.
 */
void uct_replay_point_hand_over(uct_replay_point_t *from,
                                uct_replay_point_t *to, uint64_t cmd);

#endif
