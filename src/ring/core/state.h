/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The inside of a ring. An owner has a sequence, which numbers its jobs as the
 * ring does its tickets. A producer has a link to an owner in its place.
 *
 * One lock guards all of a ring, and only waiting drops it within a call.
 * Functions here are called with it held, unless they say otherwise.
 */

#ifndef UCX_REPLAY_RING_INTERNAL_H_
#define UCX_REPLAY_RING_INTERNAL_H_

#include "util/util.h"
#include "uct/replay/api/extension.h"

#include <ucs/datastruct/list.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>
#include <ucx_replay/interop.h>

#include <pthread.h>
#include <stdatomic.h>

/* Logs the cause, and gives the status */
#define ring_error(_status, ...) \
    ({ \
        ucs_error("ucx_replay: " __VA_ARGS__); \
        (_status); \
    })

_Static_assert((intptr_t)UCX_REPLAY_NO_STREAM == (intptr_t)UCT_REPLAY_NO_STREAM,
               "streams go to the plugin as they are");

/* A member of parameters that may be NULL, or its default */
#define RING_PARAM(_params, _field, _member, _default) \
    ((((_params) != NULL) && ((_params)->field_mask & (_field))) ? \
             (_params)->_member : \
             (_default))

/* Sets a member of attributes, if it was asked for */
#define RING_ATTR(_attr, _field, _member, _value) \
    do { \
        if ((_attr)->field_mask & (_field)) { \
            (_attr)->_member = (_value); \
        } \
    } while (0)

/* The bits up to and with the last that this release knows */
#define RING_BITS_TO(_last) ((2ul * (_last)) - 1)

typedef struct ucx_replay_ring ring_t;
typedef struct ring_server ring_server_t;
typedef struct ring_client ring_client_t;

typedef enum {
    RING_FOR_ANY,
    RING_FOR_OWNER
} ring_access_t;

typedef enum {
    RING_OP_SUBMIT,
    RING_OP_GATHER,
    RING_OP_APPEND
} ring_op_t;

/* What a transfer is to do. A producer sends this as it is. */
typedef struct {
    uint32_t op;
    uint32_t slot;
    uint32_t is_timed;
    uint32_t num_buffers;
    uint64_t tick;
    uint64_t seed;
    uint64_t sample_count;
    ucx_replay_table_t tables[UCX_REPLAY_MAX_TABLES];
    uint64_t lengths[UCX_REPLAY_MAX_TABLES];
} ring_request_t;

typedef struct {
    const void *indices;
    size_t index_size;
    size_t num_indices;
    size_t run_length;
    const size_t *offsets;
} ring_selection_t;

/* An order, with what only this process knows of it */
typedef struct {
    ring_request_t request;
    const void *sources[UCX_REPLAY_MAX_TABLES];
    ring_selection_t selection;
    void *destination; /* NULL unless it takes the place of a slot */
    size_t destination_size;
    void *stream;
    int is_remote;
    int may_be_in_place;
    double start_time;
} ring_transfer_t;

typedef struct {
    ring_request_t
            request; /* with the slot that it got, and a gather's lengths */
    uct_replay_outcome_t outcome;
    int is_remote;
    uct_replay_outcome_t
            *reply_outcome; /* gets the outcome too, unless it is NULL */
    int is_reported;        /* its failure, by a call */
    int thread_id;
    double submit_time;
    double submit_duration;
} ring_record_t;

typedef struct {
    ucs_list_link_t
            link; /* among the free or the untaken slots, if it is one */
    ucx_replay_ticket_t ticket; /* of its fill, or 0 if it is free */
    ring_record_t record;       /* of that fill, once it has left the history */
} ring_slot_t;

/* Memory that the ring has registered, allocated or adopted */
typedef struct {
    ucs_list_link_t link;
    char *address;
    size_t length;
    enum {
        RING_MEMORY_ADOPTED,
        RING_MEMORY_REGISTERED,
        RING_MEMORY_HOST_ALLOC,
        RING_MEMORY_DEVICE_ALLOC
    } kind;
    union {
        uct_mem_h memh;
        uct_allocated_memory_t allocation;
    };
} ring_memory_t;

typedef struct {
    ring_memory_t memory;
    ucx_replay_table_t id;
    size_t num_rows;
    size_t row_size;
    uint64_t num_issued; /* rows, of all appends that have a ticket */
    uint64_t num_done;
} ring_table_t;

struct ucx_replay_ring {
    const uct_replay_extension_t *plugin;
    uct_md_h md;
    uct_replay_cmdq_t *cmdq; /* NULL in a producer */
    ring_server_t *server;   /* NULL until an owner is shared */
    ring_client_t *client;   /* NULL in an owner */
    ucs_list_link_t local_producers_link;
    uint64_t flags;
    double patience;
    unsigned fork_count;

    pthread_mutex_t lock;
    atomic_uint num_contenders;
    atomic_uint num_handovers;
    struct {
        pthread_t id;
        int wake_fd; /* -1 if there is no thread */
        int is_asleep;
        int must_stop;
    } thread;

    unsigned depth;
    size_t slot_size;
    unsigned num_allocated_slots;
    void **slot_addresses;
    ring_slot_t *slots;
    ucs_list_link_t free_slots;       /* longest free first */
    ucs_list_link_t unacquired_slots; /* oldest fill first */

    ucs_list_link_t host_slots;
    ucs_list_link_t tables;
    ucx_replay_table_t last_table;

    ucx_replay_ticket_t issued;
    ucx_replay_ticket_t completed;
    /* The failed tickets that have left the history lie within these */
    ucx_replay_ticket_t first_evicted_failure;
    ucx_replay_ticket_t last_evicted_failure;
    ucs_status_t
            evicted_status;    /* the first of those that nobody was told of */
    ucs_status_t fatal_status; /* of the device, which ends all transfers */
    unsigned num_remote_in_flight; /* in an owner */
    uint64_t num_failed;
    uint64_t num_bytes;
    uint64_t num_stalls;

    struct {
        int fd; /* -1 if there is none */
        ucs_status_t status;
        double device_free_at;
    } trace;

    ring_record_t records[UCX_REPLAY_HISTORY];
};

/* A wait in progress */
typedef struct {
    double deadline;
    double idle_since;
    uct_replay_need_t need;
} ring_wait_t;

static inline ring_record_t *
ring_record(ring_t *ring, ucx_replay_ticket_t ticket)
{
    return &ring->records[ticket % UCX_REPLAY_HISTORY];
}

static inline const char *ring_op_name(ring_op_t op)
{
    return (op == RING_OP_SUBMIT) ? "ucx_replay_submit" :
           (op == RING_OP_GATHER) ? "ucx_replay_gather" :
                                    "ucx_replay_append";
}

static inline const char *ring_device_name(const ring_t *ring)
{
    return (ring->cmdq != NULL) ? ring->plugin->cmd->device_name(ring->cmdq) :
                                  "remote";
}

/* SIZE_MAX if it overflows, which every check of a length refuses */
static inline size_t ring_saturating_mul(size_t a, size_t b)
{
    size_t product;

    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static inline size_t ring_request_bytes(const ring_request_t *request)
{
    size_t bytes = 0;
    unsigned i;

    for (i = 0; i < request->num_buffers; ++i) {
        bytes += request->lengths[i];
    }

    return bytes;
}

/* check.c: these need no lock */

ucs_status_t ring_check_pointer(const void *pointer, const char *name);

ucs_status_t ring_check_bits(uint64_t bits, uint64_t known, const char *name);

ucs_status_t ring_check_timeout(double timeout, const char *name);

ucs_status_t ring_check_length(size_t length, const char *name);

ucs_status_t
ring_check_range(const void *address, size_t length, const char *name);

ucs_status_t ring_check_timeline_value(uint64_t value);

void *ring_calloc(size_t count, size_t size, const char *name);

/* plugin.c: this needs no lock */

ucs_status_t ring_open_plugin(ring_t *ring);

/* progress.c */

unsigned ring_fork_count(void);

void ring_lock(ring_t *ring);

/**
 * Check a caller's ring, and lock it if it is fit for the call.
 */
ucs_status_t ring_enter(ring_t *ring, ring_access_t access, const char *call);

/**
 * @return @a status.
 */
ucs_status_t ring_leave(ring_t *ring, ucs_status_t status);

/**
 * Give up the lock until those that wait for it have had it, and for at least
 * so long. A thread that spins would else take it back before another wakes.
 */
void ring_yield_lock(ring_t *ring, double seconds);

uct_replay_need_t ring_progress(ring_t *ring);

/**
 * Of the channel too, although the ring has a thread.
 */
uct_replay_need_t ring_progress_all(ring_t *ring);

/**
 * This makes progress too.
 */
ring_wait_t ring_wait_begin(ring_t *ring, double timeout);

/**
 * Let other threads in, sleep if the wait has been long, and make progress.
 *
 * @return Zero, having done none of that, if the time is up.
 */
int ring_wait_step(ring_t *ring, ring_wait_t *wait);

/* thread.c */

ucs_status_t ring_thread_start(ring_t *ring);

void ring_thread_stop(ring_t *ring);

void ring_thread_wake(ring_t *ring);

/* tickets.c */

/**
 * Give the next ticket to a transfer that has been started.
 */
void ring_issue(ring_t *ring, const ring_transfer_t *transfer);

/**
 * Complete the oldest ticket.
 */
void ring_complete(void *ring, const uct_replay_outcome_t *outcome);

/**
 * @return The first failure of a ticket that no call has returned.
 */
ucs_status_t ring_unreported_failure(ring_t *ring);

/**
 * Check a caller's ticket.
 *
 * @return Its failure, or UCS_OK if it has landed or may yet.
 */
ucs_status_t
ring_ticket_known_failure(ring_t *ring, ucx_replay_ticket_t ticket);

/**
 * @return The failure that has ended all transfers, if there is one.
 */
ucs_status_t ring_check_alive(const ring_t *ring);

/**
 * Wait until all the tickets so far are complete, for as long as one is every
 * so often.
 */
ucs_status_t ring_drain(ring_t *ring);

/* slots.c */

ucs_status_t ring_slots_init(ring_t *ring, void *const *adopted);

void ring_slots_cleanup(ring_t *ring);

/**
 * Check an order's slot and size, as a producer can too.
 */
ucs_status_t ring_slots_check(const ring_t *ring, unsigned slot, size_t length);

/**
 * Turn UCX_REPLAY_ANY_SLOT into a slot. UCS_ERR_BUSY, silently, if it is in
 * use.
 */
ucs_status_t ring_slots_choose(ring_t *ring, unsigned wanted, unsigned *slot_p);

void ring_slots_occupy(ring_t *ring, unsigned slot, ucx_replay_ticket_t ticket);

/* memory.c */

/**
 * Fill in @a memory for a length, and an address unless it is to be allocated.
 */
ucs_status_t ring_memory_register(ring_t *ring, ring_memory_t *memory);

ucs_status_t
ring_memory_alloc(ring_t *ring, ring_memory_t *memory, int is_on_device);

/**
 * Free or unpin memory that has left its list, and free @a memory itself.
 */
void ring_memory_destroy(ring_t *ring, ring_memory_t *memory);

/**
 * Take memory off its list, wait for the transfers that may use it, and destroy
 * it.
 */
ucs_status_t
ring_memory_remove(ring_t *ring, ucs_list_link_t *list, ring_memory_t *memory);

/**
 * Refuse a source that starts in a host slot and runs out of it.
 */
ucs_status_t
ring_memory_check_source(ring_t *ring, const void *source, size_t length);

/* table.c */

ucs_status_t
ring_table_get(ring_t *ring, ucx_replay_table_t id, ring_table_t **table_p);

void ring_table_commit(ring_t *ring, const ring_request_t *append);

/* start.c */

/**
 * Check an owner's transfer, start it and issue its ticket.
 *
 * @return UCS_ERR_BUSY or UCS_ERR_NO_RESOURCE, silently, if it has to wait.
 */
ucs_status_t ring_start(ring_t *ring, ring_transfer_t *transfer);

/* trace.c */

ucs_status_t ring_trace_open(ring_t *ring, const char *path);

void ring_trace_write(ring_t *ring, ucx_replay_ticket_t ticket);

ucs_status_t ring_trace_close(ring_t *ring);

#endif
